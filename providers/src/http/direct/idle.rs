//! The connections to one host that can take a request now.

use std::mem;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::Connection;

/// A connection is closed if no request takes it from one sweep to the next.
const SWEEP_INTERVAL: Duration = Duration::from_secs(45);

#[derive(Default)]
pub(super) struct Idle {
    connections: Mutex<Connections>,
    arrivals: Notify,
}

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
        let mut idle = self.connections();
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

    /// Takes a connection as soon as there is one.
    pub(super) async fn wait(&self) -> Connection {
        loop {
            let mut arrival = pin!(self.arrivals.notified());
            arrival.as_mut().enable();
            if let Some(connection) = self.take() {
                return connection;
            }
            arrival.await;
        }
    }

    pub(super) fn keep(self: &Arc<Self>, connection: Connection) {
        let mut idle = self.connections();
        if let Connection::Http2(_) = connection {
            // It serves every request. The others close when their own have ended.
            idle.recent = vec![connection];
            idle.older.clear();
            self.arrivals.notify_waiters();
        } else {
            idle.recent.push(connection);
            self.arrivals.notify_one();
        }
        // A sweeper also ends with its runtime, which the client may outlive.
        if idle.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            idle.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(self))));
        }
    }

    pub(super) fn keep_later(
        self: &Arc<Self>,
        connection: impl Future<Output = Option<Connection>> + Send + 'static,
    ) {
        let idle = Arc::downgrade(self);
        tokio::spawn(async move {
            if let Some(connection) = connection.await
                && let Some(idle) = idle.upgrade()
            {
                idle.keep(connection);
            }
        });
    }

    fn connections(&self) -> MutexGuard<'_, Connections> {
        let connections = self.connections.lock();
        connections.unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs for as long as there is a connection to close.
async fn sweep(idle: Weak<Idle>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.connections();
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
