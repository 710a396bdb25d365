//! The server's life: starting, reading the file again, and stopping.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use tierline::Error;
use tierline::config::Config;
use tierline::store::Store;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::metrics::Metrics;
use crate::recorder::Recorder;
use crate::setup::Setup;
use crate::turns::Feeds;
use crate::{Listener, lock, recovery, router};

/// A file's routes, clients and agent, ready to answer HTTP requests. Clones are the same server.
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Shared>);

/// All that outlives a reload.
pub(crate) struct Shared {
    setup: Mutex<Arc<Setup>>,
    /// Whether it listens beyond loopback. This is held across a reload, so that none overlap.
    is_exposed: tokio::sync::Mutex<bool>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) metrics: Metrics,
    pub(crate) recorder: Recorder,
    pub(crate) feeds: Feeds,
    /// The work that goes on behind responses.
    pub(crate) tasks: TaskTracker,
    /// Set when no more requests are accepted.
    pub(crate) stopping: CancellationToken,
    /// Set when turns are to be left to another process.
    pub(crate) draining: CancellationToken,
}

impl Server {
    /// Reads the clients' keys, builds the file's agent, and starts to recover that agent's turns.
    /// `store` keeps the records, the budgets and any shared health.
    pub async fn new(config: Config, store: Arc<dyn Store>) -> Result<Self, Error> {
        let setup = Setup::new(config, &store, None).await?;
        let shared = Arc::new(Shared {
            setup: Mutex::new(setup.clone()),
            is_exposed: tokio::sync::Mutex::new(false),
            store,
            metrics: Metrics::new(),
            recorder: Recorder::new(),
            feeds: Feeds::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            draining: CancellationToken::new(),
        });
        recovery::start(&setup, &shared);
        Ok(Self(shared))
    }

    /// The HTTP routes, to mount in your own service on axum 0.8. That service's limits on
    /// connections then stand in for those of a [`Listener`].
    ///
    /// A file with no client asks for no key, so give it one before others can reach the service.
    pub fn router(&self) -> Router {
        router::router(self.0.clone())
    }

    /// Opens a port. An address beyond loopback is an error unless the file has a client.
    pub async fn listen(&self, address: SocketAddr) -> Result<Listener, Error> {
        let mut is_exposed = self.0.is_exposed.lock().await;
        if !address.ip().to_canonical().is_loopback() {
            self.0.setup().require_clients()?;
            *is_exposed = true;
        }
        Listener::bind(self.clone(), address)
    }

    /// Goes on with another file. Requests in flight finish under the old one, and tiers keep their
    /// health. After an error nothing has changed.
    pub async fn reload(&self, config: Config) -> Result<(), Error> {
        let shared = &self.0;
        let is_exposed = shared.is_exposed.lock().await;
        let earlier = shared.setup();
        let setup = Setup::new(config, &shared.store, Some(&earlier)).await?;
        if *is_exposed {
            setup.require_clients()?;
        }
        recovery::start(&setup, shared);
        *lock(&shared.setup) = setup;
        earlier.replaced.cancel();
        Ok(())
    }

    /// Waits for the model requests that are in flight, and stores their records. Turns that are
    /// still running finish any write that has started, and are left to another process. Call it
    /// last.
    pub async fn drain(&self) {
        self.0.stopping.cancel();
        self.0.draining.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }
}

impl Shared {
    pub(crate) fn setup(&self) -> Arc<Setup> {
        lock(&self.setup).clone()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
