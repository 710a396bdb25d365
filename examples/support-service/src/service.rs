//! What the routes share.

use std::sync::Arc;

use tierline::store::Store;
use tierline::{Agent, Record};

use crate::desk::{Desk, Desks};
use crate::failure::Failure;

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) agent: Agent<Desk>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) desks: Desks,
}

/// A stored turn, and whose it is.
pub(crate) struct Stored {
    pub(crate) record: Record,
    pub(crate) tenant: String,
    pub(crate) name: String,
}

impl Service {
    pub(crate) async fn load(&self, turn: &str) -> Result<Stored, Failure> {
        Stored::of(self.store.load(turn).await?.ok_or(Failure::NotFound)?)
    }
}

impl Stored {
    pub(crate) fn of(record: Record) -> Result<Self, Failure> {
        let actor = record.start().and_then(|start| start.actor.as_deref());
        let owner = actor.and_then(|actor| actor.split_once('/'));
        let (tenant, name) = owner.ok_or(Failure::NotFound)?;
        Ok(Self {
            tenant: tenant.to_owned(),
            name: name.to_owned(),
            record,
        })
    }
}
