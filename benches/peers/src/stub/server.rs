//! The stub's own process.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, process, thread};

use anyhow::Result;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use memchr::memmem;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use super::{Route, replies};
use crate::workload::Script;

/// Room for thousands of clients that connect at once. The kernel lowers it to its own limit.
const BACKLOG: u32 = 65_535;

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// Prints the address that it listens on, then serves until standard input closes.
pub async fn serve() -> Result<()> {
    thread::spawn(exit_with_parent);

    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    println!("{}", listener.local_addr()?);

    let server = Arc::new(Server::default());
    loop {
        let (connection, _) = listener.accept().await?;
        connection.set_nodelay(true)?;
        server.connections.fetch_add(1, Ordering::Relaxed);
        tokio::spawn(Arc::clone(&server).converse(connection));
    }
}

/// The parent holds the other end of standard input, which closes however the parent dies.
fn exit_with_parent() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(0);
}

#[derive(Default)]
struct Server {
    connections: AtomicUsize,
    /// Each held stream waits on one receiver.
    release: watch::Sender<()>,
}

impl Server {
    async fn converse(self: Arc<Self>, connection: TcpStream) {
        let service = service_fn(|request| self.respond(request));
        // A client is free to hang up in the middle of a reply.
        let _ = http1::Builder::new()
            .serve_connection(TokioIo::new(connection), service)
            .await;
    }

    async fn respond(&self, request: Request<Incoming>) -> hyper::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok(match (head.method, head.uri.path()) {
            (Method::GET, "/connections") => {
                self.control(|| self.connections.load(Ordering::Relaxed))
            }
            (Method::GET, "/held") => self.control(|| self.release.receiver_count()),
            (Method::POST, "/release") => self.control(|| self.release_held()),
            (_, path) => match Route::parse(path) {
                Some(Route::Turn(script)) => play(script, &body),
                Some(Route::Hold { words }) => self.hold(words),
                Some(Route::Unavailable) => {
                    json(StatusCode::SERVICE_UNAVAILABLE, replies::UNAVAILABLE)
                }
                None => json(
                    StatusCode::NOT_FOUND,
                    r#"{"error":{"message":"No such route."}}"#,
                ),
            },
        })
    }

    /// A control request uses up its connection and takes it off the count, so asking changes no
    /// number.
    fn control(&self, number: impl FnOnce() -> usize) -> Response {
        self.connections.fetch_sub(1, Ordering::Relaxed);
        let mut response = json(StatusCode::OK, number().to_string());
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
        response
    }

    fn hold(&self, words: usize) -> Response {
        let [first, rest] = replies::streamed_answer(Script {
            tool_calls: 0,
            words,
        });
        let mut release = self.release.subscribe();
        let rest = async move {
            let _ = release.changed().await;
            rest
        };
        events(stream::iter([first]).chain(stream::once(rest)))
    }

    fn release_held(&self) -> usize {
        let held = self.release.receiver_count();
        self.release.send_replace(());
        held
    }
}

/// Searches the compact JSON instead of parsing it, to leave the machine to the client. Text within
/// a string cannot match, because its quotes are escaped.
fn play(script: Script, request: &[u8]) -> Response {
    let step = memmem::find_iter(request, br#""tool_call_id""#).count();
    let streamed = memmem::find(request, br#""stream":true"#).is_some();
    let body = replies::body(script, step, streamed);
    if streamed {
        events(stream::iter([body]))
    } else {
        json(StatusCode::OK, body)
    }
}

fn json(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn events(writes: impl Stream<Item = String> + Send + 'static) -> Response {
    let frames = writes.map(|text| Ok(Frame::data(Bytes::from(text))));
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    response
}
