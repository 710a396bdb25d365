//! From a turn that a caller awaits to a driver: the I/O around [`Machine::open`], which decides.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::detach::check_enqueued;
use super::driver::Driver;
use super::machine::{Command, Machine, Opening, Rules};
use super::ownership::Ownership;
use super::setup::Setup;
use super::{Fresh, Outcome, Resumed, lookup, start};
use crate::Error;
use crate::record::{Record, Timestamp};
use crate::run::Audience;

/// What a turn of any kind is launched with.
pub(super) struct Launch<Ctx> {
    setup: Setup<Ctx>,
    audience: Option<Audience>,
}

/// How a caller goes on with an earlier turn.
#[derive(Debug, Default)]
pub(super) struct Terms {
    pub(super) force: bool,
    /// The turn loses the grants that are not among these.
    pub(super) still_granted: Option<BTreeSet<String>>,
}

impl<Ctx: Send + Sync + 'static> Launch<Ctx> {
    pub(super) fn new(setup: Setup<Ctx>, audience: Option<Audience>) -> Self {
        Self { setup, audience }
    }

    pub(super) async fn fresh<Out: DeserializeOwned + 'static>(
        mut self,
        fresh: Fresh,
    ) -> Result<Outcome<Out>, Error> {
        self.setup.check(fresh.pinned.as_deref())?;
        fresh.check()?;
        let definition = &self.setup.definition;
        if let Some(id) = &fresh.id
            && let Some(seen) = lookup::find_if_stored(definition, id).await?
        {
            let terms = Terms {
                force: false,
                still_granted: Some(fresh.grants.clone()),
            };
            // Boxed so that every new turn does not carry this rarer path in its future.
            return Box::pin(self.reopen(seen, Command::Repeat(fresh), terms)).await;
        }
        let start = Arc::new(start::compose(&self.setup, fresh).await?);
        let ownership = Ownership::of_new_turn(definition, &start.turn);
        self.drive(ownership, &Command::Start(start), None).await
    }

    pub(super) async fn resumed<Out: DeserializeOwned + 'static>(
        mut self,
        resumed: Resumed,
    ) -> Result<Outcome<Out>, Error> {
        self.setup.check(None)?;
        let seen = lookup::find(&self.setup.definition, resumed.turn).await?;
        self.reopen(seen, resumed.command, resumed.terms).await
    }

    /// Whether a turn that is claimed for recovery can be resumed as it is set up.
    pub(super) fn check_orphan(&mut self, record: &Record) -> Result<(), Error> {
        self.setup.check(None)?;
        // A person who resumes such a turn is warned. Here nobody would be, and a shutdown would
        // lift the limit of a whole batch.
        if record
            .start()
            .is_some_and(|start| self.setup.lacks_unnamed_budget(start))
        {
            return Err(Error::setup(
                "it was limited by a budget without a name, such as a batch's, which a worker \
                does not have: run the batch again, or resume the turn",
            ));
        }
        self.open(record, &Command::Resume).map(drop)
    }

    /// A turn with nothing to do, or a command that cannot be carried out, takes no lease. So a
    /// caller that only wants a result is in nobody's way.
    pub(super) async fn reopen<Out: DeserializeOwned + 'static>(
        mut self,
        seen: Record,
        command: Command,
        terms: Terms,
    ) -> Result<Outcome<Out>, Error> {
        self.setup.warn_of_late_budgets(&seen);
        if let Opening::AtRest = self.open(&seen, &command)? {
            return Outcome::of(seen, &self.setup.definition);
        }
        let ownership = Ownership::claim(&self.setup.definition, seen, terms.force).await?;
        self.drive(ownership, &command, terms.still_granted).await
    }

    /// Only the record that came with the lease counts: the turn may have moved on before the
    /// claim.
    pub(super) async fn drive<Out: DeserializeOwned + 'static>(
        mut self,
        ownership: Ownership,
        command: &Command,
        still_granted: Option<BTreeSet<String>>,
    ) -> Result<Outcome<Out>, Error> {
        let opening = self.open(ownership.record(), command).and_then(|opening| {
            if let Opening::Work(work) = &opening
                && self.setup.is_enqueued
            {
                check_enqueued(ownership.record(), work, still_granted.as_ref())?;
            }
            Ok(opening)
        });
        match opening {
            Ok(Opening::Work(work)) => {
                let driver = Driver::new(ownership, *work, self.setup, self.audience);
                driver.still_granted(still_granted).run().await
            }
            Ok(Opening::AtRest) => Outcome::of(ownership.release().await?, &self.setup.definition),
            Err(error) => {
                ownership.release().await?;
                Err(error)
            }
        }
    }

    fn open(&mut self, record: &Record, command: &Command) -> Result<Opening, Error> {
        self.setup.recall_budgets(record);
        let rules = Rules {
            budgets: self.setup.budget_ids(),
            has_caller: self.setup.parent_deadline.is_some(),
            ..self.setup.definition.rules()
        };
        Machine::open(rules, record, command, Timestamp::now())
    }
}
