//! Accepting connections, and the limits that keep a slow client from holding one for ever.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tierline::Error;
use tokio::io::{AsyncWriteExt as _, copy, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use crate::Server;

/// How long a connection may take to send a request's head. This is also how long an idle one is
/// kept, which must be longer than the 60 seconds for which load balancers keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// The most that is buffered for a connection in each direction, and so the largest head.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// How long the rest of a refused body is read. To close with data unread would reset the
/// connection, and the client might never see the refusal.
const LINGER: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 4096;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);

/// A [`Server`] with an open port.
#[derive(Debug)]
#[must_use = "no request is answered until it is run"]
pub struct Listener {
    server: Server,
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub(crate) fn bind(server: Server, address: SocketAddr) -> Result<Self, Error> {
        let bound = open(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) = bound
            .map_err(|error| Error::bad_input(format!("cannot listen on {address}: {error}")))?;
        Ok(Self {
            server,
            socket,
            address,
        })
    }

    /// The address, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until `stop` is ready. It then closes the port, lets requests finish, and
    /// [drains](Server::drain) the server.
    pub async fn run_until(self, stop: impl Future) {
        let Self { server, socket, .. } = self;
        let (router, connections) = (server.router(), TaskTracker::new());
        let accept = async {
            loop {
                match socket.accept().await {
                    Ok((stream, _)) => {
                        let task =
                            serve(stream, router.clone(), server.clone(), connections.token());
                        tokio::spawn(task.with_current_subscriber());
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        warn!("a connection could not be accepted: {error}");
                        sleep(PAUSE_AFTER_ERROR).await;
                    }
                }
            }
        };
        tokio::select! {
            _ = stop => {}
            () = accept => {}
        }
        drop(socket);
        server.0.stopping.cancel();
        connections.close();
        connections.wait().await;
        server.drain().await;
    }
}

fn open(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this would let two servers have one port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// A connection's errors are all of its client's making, so none is reported.
async fn serve(stream: TcpStream, router: Router, server: Server, open: TaskTrackerToken) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(server.0.setup().reader_timeout()));
    let mut stream = pin!(stream);
    {
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_BUFFER_BYTES)
            .serve_connection(
                TokioIo::new(stream.as_mut()),
                TowerToHyperService::new(router),
            );
        let mut connection = pin!(connection);
        // A token of its own, so that connections do not wait for one lock.
        let stopping = server.0.stopping.child_token();
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = stopping.cancelled() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
    drop(open);
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, copy(&mut stream, &mut sink())).await;
}
