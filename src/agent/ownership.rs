//! The right to drive a turn.

use std::sync::Arc;

use super::Definition;
use super::lookup::unknown_turn;
use crate::record::Record;
use crate::run::{Audience, Busy, Journal, Log};
use crate::store::{Lease, Store};
use crate::{Budget, Error};

/// A turn that this process alone may add to, with its record as of the moment it got that right.
///
/// A driver can be made only from one of these, and both ways to make one take a lease if the agent
/// has a store. So a stored turn cannot be run unleased, or from a record that has gone stale.
pub(super) struct Ownership {
    record: Record,
    /// `None` only for an agent without a store.
    journal: Option<Journal>,
}

impl Ownership {
    pub(super) fn of_new_turn<Ctx>(definition: &Definition<Ctx>, turn: &Arc<str>) -> Self {
        let journal = definition.store.clone().map(|store| {
            let lease = Lease::new(turn.clone(), definition.lease);
            Journal::create(store, lease, definition.background.enter())
        });
        Self {
            record: Record::new(turn.clone()),
            journal,
        }
    }

    /// Takes over the turn that was last `seen` like this.
    pub(super) async fn claim<Ctx>(
        definition: &Definition<Ctx>,
        seen: Record,
        force: bool,
    ) -> Result<Self, Error> {
        let Some(store) = definition.store.clone() else {
            return Ok(Self {
                record: seen,
                journal: None,
            });
        };
        let lease = Lease::new(seen.turn(), definition.lease);
        let claimed = Journal::claim(store, lease, force, definition.background.enter());
        let (journal, record) = claimed.await?.ok_or_else(|| unknown_turn(seen.turn()))?;
        Ok(Self {
            record,
            journal: Some(journal),
        })
    }

    /// Takes up a turn that `lease` has claimed for recovery. `None` if it has been deleted since.
    pub(super) async fn of_orphan(
        store: &Arc<dyn Store>,
        lease: Lease,
        busy: Busy,
    ) -> Result<Option<Self>, Error> {
        let Some(record) = store.load(&lease.turn).await? else {
            return Ok(None);
        };
        let journal = Journal::of_claimed(store.clone(), lease, &record, busy).await?;
        Ok(Some(Self {
            record,
            journal: Some(journal),
        }))
    }

    /// Gives the turn up unchanged, and leaves it to recovery.
    pub(super) async fn hand_over(self) -> Result<(), Error> {
        if let Some(journal) = &self.journal {
            journal.hand_over();
        }
        self.release().await.map(drop)
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    /// Gives the turn up unchanged.
    pub(super) async fn release(self) -> Result<Record, Error> {
        if let Some(journal) = self.journal {
            journal.close().await?;
        }
        Ok(self.record)
    }

    pub(super) fn into_log(self, audience: Option<Audience>, budgets: Vec<Budget>) -> Log {
        Log::new(self.record, self.journal, audience, budgets)
    }
}
