//! A script played over HTTP.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt as _};
use http_body_util::{BodyExt as _, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

use super::read::{self, Protocol};
use super::script::Fault;
use super::{Say, Script, write};
use crate::providers::Reason;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

/// A simulated provider on loopback, which stops when it is dropped. It speaks whichever protocol
/// a request's path asks for, streamed or not. Bedrock's needs the feature `bedrock`.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    connections: Arc<Connections>,
    task: AbortHandle,
}

#[derive(Debug, Default)]
struct Connections {
    accepted: AtomicUsize,
    open: AtomicUsize,
}

impl Script {
    /// Starts a server that plays this script.
    pub async fn serve(&self) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let connections = Arc::<Connections>::default();
        let task = tokio::spawn(accept(listener, self.clone(), connections.clone())).abort_handle();
        Ok(Server {
            address,
            connections,
            task,
        })
    }
}

impl Server {
    /// The base URL to give a provider.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.accepted.load(Ordering::SeqCst)
    }

    /// How many of those are still open.
    pub fn open_connections(&self) -> usize {
        self.connections.open.load(Ordering::SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(
    listener: TcpListener,
    script: Script,
    connections: Arc<Connections>,
) -> io::Result<()> {
    let mut served = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        connections.accepted.fetch_add(1, Ordering::SeqCst);
        connections.open.fetch_add(1, Ordering::SeqCst);
        let script = script.clone();
        let connections = connections.clone();
        served.spawn(async move {
            let service = service_fn(|request| answer(&script, request));
            // A client that hangs up is routine here.
            let _ = http1::Builder::new()
                .serve_connection(TokioIo::new(socket), service)
                .await;
            connections.open.fetch_sub(1, Ordering::SeqCst);
        });
        while served.try_join_next().is_some() {}
    }
}

async fn answer(script: &Script, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = serde_json::from_slice(&body.collect().await.map_err(io::Error::other)?.to_bytes())?;
    let protocol = Protocol::of(head.uri.path());
    let mut seen = read::request(protocol, body);
    seen.path = head.uri.to_string();
    let headers = head.headers.iter();
    seen.headers = headers
        .map(|(name, value)| {
            (
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            )
        })
        .collect();
    let streamed = seen.body["stream"] == true
        || seen.path.contains("alt=sse")
        || head.uri.path().ends_with("/converse-stream");

    let say = script.play(seen);
    if !say.delay.is_zero() {
        tokio::time::sleep(say.delay).await;
    }
    let (status, chunks) = content(&say, protocol, streamed);
    let is_json = chunks.first().is_some_and(|chunk| chunk.starts_with(b"{"));
    let content_type = match protocol {
        _ if is_json => "application/json",
        #[cfg(feature = "bedrock")]
        Protocol::Converse => "application/vnd.amazon.eventstream",
        _ => "text/event-stream",
    };
    let mut response = Response::builder()
        .status(status)
        .header("content-type", content_type);
    if let Some(wait) = say.retry_after {
        response = response.header("retry-after", wait.as_secs_f64().to_string());
    }
    let stalls = matches!(say.fault, Some(Fault::Stall | Fault::Fail(Reason::Timeout)));
    let frames = stream::iter(chunks).map(|chunk| Ok(Frame::data(chunk)));
    let body = if stalls {
        frames.chain(stream::pending()).boxed()
    } else {
        frames.boxed()
    };
    response
        .body(StreamBody::new(body))
        .map_err(io::Error::other)
}

fn content(say: &Say, protocol: Protocol, streamed: bool) -> (u16, Vec<Bytes>) {
    let (status, code) = match &say.fault {
        Some(Fault::Raw { status, body }) => return (*status, vec![body.clone().into()]),
        Some(Fault::Fail(Reason::Timeout)) => return (200, vec![write::ping(protocol)]),
        Some(Fault::Fail(Reason::BadResponse)) => return (200, vec!["{ not JSON".into()]),
        Some(Fault::Fail(Reason::RateLimited)) => (429, "rate_limit_exceeded"),
        Some(Fault::Fail(Reason::Quota)) => (429, "insufficient_quota"),
        Some(Fault::Fail(Reason::Auth)) => (401, "invalid_api_key"),
        Some(Fault::Fail(Reason::ModelNotFound)) => (404, "model_not_found"),
        Some(Fault::Fail(Reason::ContextOverflow)) => (400, "context_length_exceeded"),
        Some(Fault::Fail(Reason::ContentFilter)) => (400, "content_filter"),
        Some(Fault::Fail(Reason::BadRequest)) => (400, "invalid_value"),
        Some(Fault::Fail(_)) => (503, "overloaded"),
        Some(Fault::Cut | Fault::Stall) => {
            return (200, write::events_before_the_end(protocol, say));
        }
        None if streamed => return (200, write::events(protocol, say)),
        None => {
            return (
                200,
                vec![write::reply(protocol, say).whole.to_string().into()],
            );
        }
    };
    let error = json!({"error": {"code": code, "message": format!("simulated {status} {code}")}});
    (status, vec![error.to_string().into()])
}
