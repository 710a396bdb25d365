//! The client for a host that needs no proxy: hyper's connections, kept for the next request.
//!
//! A general client parses, hashes and copies each request for redirects, retries and a pool of
//! many hosts. That costs a short turn about as much CPU as all of tierline's own work.

mod connect;
mod idle;

use std::error::Error as _;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::header::{HOST, HeaderValue};
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};

use self::connect::{BoxError, Connector};
use self::idle::Idle;
use super::causes::connection_failure;
use super::transport::Unanswered;

type Body = Full<Bytes>;

/// It serves one host.
pub(super) struct Client {
    connector: Connector,
    host: HeaderValue,
    idle: Arc<Idle>,
}

enum Connection {
    /// It carries one request at a time.
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

/// A connection's failure, with the request if the server cannot have read it.
struct Mishap {
    error: hyper::Error,
    unread: Option<Box<Request<Body>>>,
}

impl Client {
    pub(super) fn new(uri: &Uri, connect_timeout: Duration) -> Result<Self, BoxError> {
        let host = uri.authority().ok_or("the address has no host")?;
        Ok(Self {
            connector: Connector::new(uri, connect_timeout)?,
            host: host.as_str().parse()?,
            idle: Arc::default(),
        })
    }

    /// A server may close a connection just as it is used. A request that it is known not to have
    /// read is sent once more, on a connection of its own.
    pub(super) async fn send(
        &self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Unanswered> {
        // The rarer steps are boxed, so that they add nothing to the size of this future.
        let connection = match self.idle.take() {
            Some(connection) => connection,
            None => Box::pin(self.new_or_freed_connection()).await?,
        };
        match self.send_on(connection, request).await {
            Ok(response) => Ok(response),
            Err(Mishap {
                unread: Some(request),
                ..
            }) => Box::pin(self.send_again(*request)).await,
            Err(mishap) => Err(mishap.into()),
        }
    }

    async fn send_again(&self, request: Request<Body>) -> Result<Response<Incoming>, Unanswered> {
        let connection = self.adopt(self.connector.clone().connect().await)?;
        Ok(self.send_on(connection, request).await?)
    }

    /// Whichever comes first, since a server that limits its connections leaves new ones waiting.
    async fn new_or_freed_connection(&self) -> Result<Connection, Unanswered> {
        let connecting = Box::pin(self.connector.clone().connect());
        match select(connecting, pin!(self.idle.wait())).await {
            Either::Left((connected, _)) => self.adopt(connected),
            Either::Right((freed, connecting)) => {
                self.idle.keep_later(async { connecting.await.ok() });
                Ok(freed)
            }
        }
    }

    fn adopt(&self, connected: Result<Connection, BoxError>) -> Result<Connection, Unanswered> {
        let connection =
            connected.map_err(|error| Unanswered::Failed(connection_failure(&*error)))?;
        if let Connection::Http2(shared) = &connection {
            self.idle.keep(Connection::Http2(shared.clone()));
        }
        Ok(connection)
    }

    async fn send_on(
        &self,
        connection: Connection,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Mishap> {
        match connection {
            Connection::Http1(sender) => self.send_http1(sender, request).await,
            Connection::Http2(sender) => send_http2(sender, request).await,
        }
    }

    async fn send_http1(
        &self,
        mut sender: http1::SendRequest<Body>,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Mishap> {
        let path = request.uri().path_and_query().cloned();
        let whole_uri = mem::replace(request.uri_mut(), path.map(Uri::from).unwrap_or_default());
        let headers = request.headers_mut();
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        let response = sender
            .try_send_request(request)
            .await
            .map_err(|mut error| {
                let mut unread = error.take_message().map(Box::new);
                if let Some(request) = &mut unread {
                    *request.uri_mut() = whole_uri;
                }
                let error = error.into_error();
                Mishap { error, unread }
            })?;
        if sender.is_ready() {
            self.idle.keep(Connection::Http1(sender));
        } else {
            // It is free once the response's body has arrived.
            self.idle.keep_later(async move {
                sender.ready().await.ok()?;
                Some(Connection::Http1(sender))
            });
        }
        Ok(response)
    }
}

async fn send_http2(
    mut sender: http2::SendRequest<Body>,
    request: Request<Body>,
) -> Result<Response<Incoming>, Mishap> {
    let sent = sender.try_send_request(request.clone()).await;
    sent.map_err(|mut error| {
        let is_unsent = error.take_message().is_some();
        let error = error.into_error();
        let unread = (is_unsent || is_refusal(&error)).then(|| Box::new(request));
        Mishap { error, unread }
    })
}

/// Whether the server has said, in either of HTTP/2's ways, that it did not act on the request.
fn is_refusal(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| match cause.reason().filter(|_| cause.is_remote()) {
        Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => true,
        _ => false,
    })
}

impl From<Mishap> for Unanswered {
    fn from(mishap: Mishap) -> Self {
        Self::Broken(connection_failure(&mishap.error))
    }
}
