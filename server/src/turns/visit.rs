//! A request whose sender is known.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use tierline::record::Start;
use tierline::relay::Trace;
use tierline::{Error, Record};

use super::Problem;
use crate::callers::Caller;
use crate::headers;
use crate::server::Shared;
use crate::setup::Setup;

pub(crate) struct Visit {
    pub(crate) shared: Arc<Shared>,
    pub(crate) setup: Arc<Setup>,
    pub(super) caller: Arc<Caller>,
    pub(super) trace: Trace,
}

impl FromRequestParts<Arc<Shared>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let setup = shared.setup();
        Ok(Self {
            caller: setup.callers.identify(&head.headers)?,
            trace: headers::trace(&head.headers),
            shared: shared.clone(),
            setup,
        })
    }
}

impl Visit {
    /// A turn of the file's agent. One that the caller may not see is told as one that is not there.
    pub(super) async fn find(&self, id: &str) -> Result<Record, Problem> {
        let missing = || Problem::new(404, format!("there is no turn `{id:.200}`"));
        // No turn has such an id, and Postgres would answer some with an error.
        if id.contains(char::is_control) {
            return Err(missing());
        }
        let found = self.shared.store.load(id).await.map_err(Error::from)?;
        let is_visible = |start: &Start| {
            let is_the_agents = *start.agent == *self.setup.agent.id() && start.api.is_none();
            is_the_agents && self.caller.may_see(start)
        };
        let found = found.filter(|record| record.start().is_some_and(is_visible));
        found.ok_or_else(missing)
    }
}

/// The ids in a path.
pub(crate) struct Ids<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<Shared>> for Ids<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Problem> {
        match Path::from_request_parts(head, shared).await {
            Ok(Path(ids)) => Ok(Self(ids)),
            Err(rejection) => Err(Problem::new(400, rejection.body_text())),
        }
    }
}
