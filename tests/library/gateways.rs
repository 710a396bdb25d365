//! What gateways and networks do to a healthy tier's traffic.

use std::convert::Infallible;
use std::io::{self, Write as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use futures_util::future::join_all;
use futures_util::stream;
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tierline::Chain;
use tierline::providers::Reason;
use tokio::net::TcpListener;

use crate::support::*;

const PLAIN: &str = r#"{"choices": [{"message": {"content": "Yes"}}]}"#;
const STREAMED: &str =
    "data: {\"choices\": [{\"delta\": {\"content\": \"Yes\"}}]}\n\ndata: [DONE]\n\n";

#[derive(Clone)]
struct Canned {
    status: u16,
    headers: Vec<(&'static str, &'static str)>,
    body: Vec<u8>,
    chunk_size: usize,
}

impl Canned {
    fn new(status: u16, text: &str, encoding: &'static str) -> Self {
        let mut body = Vec::new();
        let level = Compression::fast();
        let written = match encoding {
            "gzip" => GzEncoder::new(&mut body, level).write_all(text.as_bytes()),
            "deflate" => ZlibEncoder::new(&mut body, level).write_all(text.as_bytes()),
            _ => body.write_all(text.as_bytes()),
        };
        written.unwrap();
        let is_json = text.starts_with('{');
        let kind = if is_json {
            "application/json"
        } else {
            "text/event-stream"
        };
        Self {
            status,
            headers: vec![("content-type", kind), ("content-encoding", encoding)],
            body,
            chunk_size: 3,
        }
    }

    /// A chain on a server that gives this response. A connection that was opened under another
    /// value of `era` breaks when it is next used, and under `u32::MAX` every one does.
    async fn serve(self, era: Arc<AtomicU32>) -> Chain {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (canned, era) = (self.clone(), era.clone());
                let born = era.load(Ordering::SeqCst);
                let service = service_fn(move |_| {
                    let is_alive = born != u32::MAX && born == era.load(Ordering::SeqCst);
                    let mut response = hyper::Response::builder().status(canned.status);
                    for (name, value) in &canned.headers {
                        response = response.header(*name, *value);
                    }
                    let frame =
                        |chunk| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(chunk)));
                    let frames: Vec<_> = canned.body.chunks(canned.chunk_size).map(frame).collect();
                    let response = response
                        .body(StreamBody::new(stream::iter(frames)))
                        .unwrap();
                    async move {
                        is_alive
                            .then_some(response)
                            .ok_or(io::Error::other("forgotten"))
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Chain::new("c", hosted("openai-chat", &url)).retries(0)
    }

    async fn failure(self) -> String {
        let chain = self.serve(Arc::default()).await;
        chain.call("Hi").await.unwrap_err().to_string()
    }
}

#[tokio::test]
async fn a_compressed_reply_or_error_is_read() {
    for encoding in ["gzip", "deflate", "identity"] {
        for body in [PLAIN, STREAMED] {
            let chain = Canned::new(200, body, encoding).serve(Arc::default()).await;
            assert_eq!(chain.call("Hi").await.unwrap().reply.text(), "Yes");
        }
        let spent = r#"{"error": {"code": "insufficient_quota", "message": "Top up."}}"#;
        assert_mentions(
            Canned::new(429, spent, encoding).failure().await,
            &["quota: Top up."],
        );
    }
    assert_mentions(Canned::new(200, PLAIN, "br").failure().await, &["`br`"]);
}

#[tokio::test]
async fn the_limit_on_a_reply_counts_what_it_inflates_to() {
    let mut bomb = Canned::new(200, &"{".repeat(1 << 20), "gzip");
    bomb.body = bomb.body.repeat(40);
    bomb.chunk_size = usize::MAX;
    assert_mentions(bomb.failure().await, &["larger than 32 MiB"]);
}

#[tokio::test]
async fn no_header_has_a_safety_stop_retried() {
    let stop = r#"{"error": {"code": "misalignment_policy_violation"}}"#;
    let mut canned = Canned::new(403, stop, "identity");
    canned.headers.push(("x-should-retry", "true"));
    let chain = canned.serve(Arc::default()).await.retries(2);
    let error = chain.call("Hi").await.unwrap_err();
    let expected = [("openai-chat", Some(Reason::ContentFilter))];
    assert_eq!(attempts(error.record().unwrap()), expected);
}

#[tokio::test]
async fn dead_connections_cost_no_retry_and_no_blame_but_a_dead_server_does() {
    let era = Arc::new(AtomicU32::new(0));
    let chain = Canned::new(200, PLAIN, "identity").serve(era.clone()).await;
    let chain = chain.breaker_failures(1);
    for at_once in [8, 8, 1] {
        era.fetch_add(1, Ordering::SeqCst);
        for answer in join_all((0..at_once).map(|_| chain.call("Hi").into_future())).await {
            assert!(answer.unwrap().record.attempts().count() <= 2);
        }
    }
    era.store(u32::MAX, Ordering::SeqCst);
    for requests in [2, 0] {
        let error = chain.call("Hi").await.unwrap_err();
        assert_eq!(error.record().unwrap().attempts().count(), requests);
    }
}
