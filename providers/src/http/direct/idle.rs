//! The connections to one host that can take a request now.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use hyper::client::conn::{http1, http2};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Body, Connection};

/// A connection is closed if no request takes it from one sweep to the next.
const SWEEP_INTERVAL: Duration = Duration::from_secs(45);

#[derive(Default)]
pub(super) struct Idle(Arc<Mutex<Connections>>);

#[derive(Default)]
struct Connections {
    /// Those that were used since the last sweep, with the latest last.
    recent: Vec<Connection>,
    older: Vec<Connection>,
    sweeper: Option<JoinHandle<()>>,
}

impl Idle {
    /// The connection that was used last, so that those which are not needed grow old.
    pub(super) fn take(&self) -> Option<Connection> {
        let mut idle = lock(&self.0);
        loop {
            match idle.recent.pop().or_else(|| idle.older.pop())? {
                Connection::Http1(sender) if sender.is_ready() => {
                    return Some(Connection::Http1(sender));
                }
                Connection::Http2(sender) if !sender.is_closed() => {
                    idle.recent.push(Connection::Http2(sender.clone()));
                    return Some(Connection::Http2(sender));
                }
                Connection::Http1(_) | Connection::Http2(_) => {}
            }
        }
    }

    /// Offers a new connection to every later request.
    pub(super) fn share(&self, sender: http2::SendRequest<Body>) {
        keep(&self.0, Connection::Http2(sender));
    }

    /// Keeps a connection once the body of its response has arrived.
    pub(super) fn keep_once_free(&self, mut sender: http1::SendRequest<Body>) {
        if sender.is_ready() {
            return keep(&self.0, Connection::Http1(sender));
        }
        let idle = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            if sender.ready().await.is_ok()
                && let Some(idle) = idle.upgrade()
            {
                keep(&idle, Connection::Http1(sender));
            }
        });
    }
}

fn keep(shared: &Arc<Mutex<Connections>>, connection: Connection) {
    let mut idle = lock(shared);
    idle.recent.push(connection);
    // A sweeper also ends with its runtime, which this client may outlive.
    if idle.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
        idle.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(shared))));
    }
}

/// Runs for as long as there is a connection to close.
async fn sweep(shared: Weak<Mutex<Connections>>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(shared) = shared.upgrade() else {
            return;
        };
        let mut idle = lock(&shared);
        idle.older = mem::take(&mut idle.recent);
        if idle.older.is_empty() {
            idle.sweeper = None;
            return;
        }
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        if let Some(sweeper) = &self.sweeper {
            sweeper.abort();
        }
    }
}

fn lock(shared: &Mutex<Connections>) -> MutexGuard<'_, Connections> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
