//! The client for a host that needs no proxy: hyper's connections, kept for the next request.
//!
//! A general client parses, hashes and copies each request for redirects, retries and a pool of many
//! hosts. That costs a short turn about as much CPU as all of tierline's own work.

mod connect;
mod idle;

use std::mem;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, HeaderValue};
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};

use self::connect::{BoxError, Connector};
use self::idle::Idle;
use super::causes::connection_failure;
use super::transport::Unanswered;

type Body = Full<Bytes>;

/// It serves one host.
pub(super) struct Client {
    connector: Connector,
    host: HeaderValue,
    idle: Idle,
}

enum Connection {
    /// It carries one request at a time.
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    pub(super) fn new(uri: &Uri, connect_timeout: Duration) -> Result<Self, BoxError> {
        let host = uri.authority().ok_or("the address has no host")?;
        Ok(Self {
            connector: Connector::new(uri, connect_timeout)?,
            host: host.as_str().parse()?,
            idle: Idle::default(),
        })
    }

    pub(super) async fn send(
        &self,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Unanswered> {
        loop {
            let (connection, is_new) = match self.idle.take() {
                Some(connection) => (connection, false),
                // Boxed, so that it adds nothing to the size of this future.
                None => (Box::pin(self.connect()).await?, true),
            };
            let uri = request.uri().clone();
            let mut error = match self.send_on(connection, request).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            // A server may close an idle connection just as it is taken. Then nothing was sent.
            match error.take_message() {
                Some(unsent) if !is_new => request = unsent,
                _ => return Err(Unanswered::Broken(connection_failure(&error.into_error()))),
            }
            *request.uri_mut() = uri;
        }
    }

    async fn connect(&self) -> Result<Connection, Unanswered> {
        let connection = self.connector.connect().await;
        let connection =
            connection.map_err(|error| Unanswered::Failed(connection_failure(&*error)))?;
        if let Connection::Http2(shared) = &connection {
            self.idle.share(shared.clone());
        }
        Ok(connection)
    }

    async fn send_on(
        &self,
        connection: Connection,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        match connection {
            Connection::Http2(mut sender) => sender.try_send_request(request).await,
            Connection::Http1(mut sender) => {
                let path = mem::take(request.uri_mut()).into_parts().path_and_query;
                *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
                let headers = request.headers_mut();
                headers.entry(HOST).or_insert_with(|| self.host.clone());
                let response = sender.try_send_request(request).await?;
                self.idle.keep_once_free(sender);
                Ok(response)
            }
        }
    }
}
