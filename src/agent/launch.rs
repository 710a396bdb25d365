//! From a turn that a caller awaits to a driver: the I/O around [`Machine::open`], which decides.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::driver::Driver;
use super::machine::{Command, Machine, Opening};
use super::ownership::Ownership;
use super::turn::Setup;
use super::{Fresh, Outcome, Resumed, lookup, start};
use crate::Error;
use crate::record::{Record, Timestamp};
use crate::run::Listener;

/// What a turn of any kind is launched with.
pub(super) struct Launch<Ctx> {
    setup: Setup<Ctx>,
    listener: Option<Arc<Listener>>,
}

/// How a caller goes on with an earlier turn.
#[derive(Debug, Default)]
pub(super) struct Terms {
    pub(super) force: bool,
    /// The turn loses the grants that are not among these.
    pub(super) still_granted: Option<BTreeSet<String>>,
}

impl<Ctx: Send + Sync + 'static> Launch<Ctx> {
    pub(super) fn new(setup: Setup<Ctx>, listener: Option<Arc<Listener>>) -> Self {
        Self { setup, listener }
    }

    pub(super) async fn fresh<Out: DeserializeOwned>(
        mut self,
        fresh: Fresh,
    ) -> Result<Outcome<Out>, Error> {
        self.check(fresh.pinned.as_deref())?;
        if fresh.parent.is_some() && !fresh.history.is_empty() {
            return Err(Error::bad_input(
                "a turn goes on from a stored turn or from a history, and this one was given both",
            ));
        }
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
        let start = Arc::new(start::compose(definition, fresh).await?);
        let ownership = Ownership::of_new_turn(definition, &start.turn);
        self.drive(ownership, &Command::Start(start), None).await
    }

    pub(super) async fn resumed<Out: DeserializeOwned>(
        mut self,
        resumed: Resumed,
    ) -> Result<Outcome<Out>, Error> {
        self.check(None)?;
        let seen = lookup::find(&self.setup.definition, resumed.turn).await?;
        self.reopen(seen, resumed.command, resumed.terms).await
    }

    fn check(&mut self, pinned: Option<&str>) -> Result<(), Error> {
        let Setup {
            definition,
            extended,
            budgets,
            ..
        } = &mut self.setup;
        if *extended {
            Arc::make_mut(definition).seal()?;
        }
        definition.chain.check_use(pinned, budgets)
    }

    /// A turn with nothing to do, or a command that cannot be carried out, takes no lease. So a
    /// caller that only wants a result is in nobody's way.
    async fn reopen<Out: DeserializeOwned>(
        self,
        seen: Record,
        command: Command,
        terms: Terms,
    ) -> Result<Outcome<Out>, Error> {
        if let Opening::AtRest = self.open(&seen, &command)? {
            return Outcome::of(seen);
        }
        let ownership = Ownership::claim(&self.setup.definition, seen, terms.force).await?;
        self.drive(ownership, &command, terms.still_granted).await
    }

    /// Only the record that came with the lease counts: the turn may have moved on before the claim.
    async fn drive<Out: DeserializeOwned>(
        self,
        ownership: Ownership,
        command: &Command,
        still_granted: Option<BTreeSet<String>>,
    ) -> Result<Outcome<Out>, Error> {
        match self.open(ownership.record(), command) {
            Ok(Opening::Work(work)) => {
                let driver = Driver::new(ownership, *work, self.setup, self.listener);
                driver.still_granted(still_granted).run().await
            }
            Ok(Opening::AtRest) => Outcome::of(ownership.release().await?),
            Err(error) => {
                ownership.release().await?;
                Err(error)
            }
        }
    }

    fn open(&self, record: &Record, command: &Command) -> Result<Opening, Error> {
        Machine::open(
            self.setup.definition.rules(),
            record,
            command,
            Timestamp::now(),
        )
    }
}
