//! One reading of the file. A request keeps the one that it began under.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tierline::config::{ANY_MODEL, Config};
use tierline::relay::{RelayError, Route};
use tierline::store::Store;
use tierline::{Agent, Error};
use tokio_util::sync::CancellationToken;

use crate::callers::{Caller, Callers};

/// The agent that a file describes.
pub(crate) type FileAgent = Agent<(), Value>;

pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) agent: FileAgent,
    pub(crate) callers: Arc<Callers>,
    /// Set when a later reading has taken its place.
    pub(crate) replaced: CancellationToken,
    /// Set when nothing uses it any more.
    pub(crate) dropped: CancellationToken,
}

impl Setup {
    pub(crate) async fn new(
        mut config: Config,
        store: &Arc<dyn Store>,
        earlier: Option<&Self>,
    ) -> Result<Arc<Self>, Error> {
        let clients = config.clients()?;
        if let Some(earlier) = earlier {
            config = config.with_health_of(&earlier.config);
        }
        let config = config.with_store(store.clone()).await?;
        let callers = Callers::new(clients, &config, earlier.map(|it| &*it.callers))?;
        Ok(Arc::new(Self {
            agent: config.agent().await?.build()?,
            config,
            callers: Arc::new(callers),
            replaced: CancellationToken::new(),
            dropped: CancellationToken::new(),
        }))
    }

    pub(crate) fn require_clients(&self) -> Result<(), Error> {
        if self.callers.are_anyone() {
            return Err(Error::bad_input(
                "beyond loopback, anyone could spend the providers' keys: add a [[client]] to the \
                 file",
            ));
        }
        Ok(())
    }

    /// The route for the model that `caller` asks for.
    pub(crate) fn route(&self, model: &str, caller: &Caller) -> Result<&Route, RelayError> {
        let routes = self.config.routes();
        let named = |name: &str| routes.iter().find(|route| route.model() == name);
        let refuse = |status, why: &str| {
            let own = Vec::from_iter(self.routes_of(caller).map(Route::model)).join(", ");
            RelayError::new(status, format!("{why} `{model:.100}` (yours: {own})"))
        };
        match named(model).or_else(|| named(ANY_MODEL)) {
            Some(route) if caller.may_use(route) => Ok(route),
            Some(_) => Err(refuse(403, "this key may not use the model")),
            None => Err(refuse(404, "no route has the model")),
        }
    }

    pub(crate) fn routes_of(&self, caller: &Caller) -> impl Iterator<Item = &Route> {
        let routes = self.config.routes().iter();
        routes.filter(|route| caller.may_use(route))
    }

    /// The longest that any route lets its stream go unread.
    pub(crate) fn reader_timeout(&self) -> Duration {
        let routes = self.config.routes().iter();
        let limits = routes.map(|route| route.chain().settings().reader_timeout);
        limits.fold(self.config.chain().settings().reader_timeout, Ord::max)
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}
