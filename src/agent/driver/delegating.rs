//! Running the child turn that answers a call, and bringing back what became of it.

use std::sync::Arc;

use tokio::time::Instant;

use super::Driver;
use crate::agent::cancel::stop_child;
use crate::agent::child::{failure_of, output_of};
use crate::agent::interrupt::Interrupts;
use crate::agent::lookup::MAX_ID_BYTES;
use crate::record::{Caller, Cause, ChildReport, ErrorKind, Event, Record, Status};
use crate::tool::{Answer, ChildTurn, Heritage};
use crate::{Advice, Budget, Error, facts, run};

/// An agent that is among its own tools could otherwise call itself until the stack is full.
const MAX_DEPTH: u32 = 8;

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    /// Starts the call's child or goes on with it, and passes it `answer` if there is one.
    pub(super) async fn delegate(&self, at: usize, answer: Option<Answer>) -> Result<(), Error> {
        let action = &self.machine.actions()[at];
        let heritage = self.heritage(at);
        if heritage.caller.depth > MAX_DEPTH {
            self.log
                .note(action.refuse(Cause::Limit, facts::too_deep(MAX_DEPTH)));
            return Ok(());
        }
        let tool = self.setup.definition.tool(action.tool());
        let tool =
            tool.ok_or_else(|| Error::setup(format!("the tool `{}` is missing", action.tool())))?;
        // A call that has begun meets no gate again, but its child could start new writes.
        if tool.missing_grant(&self.grants).is_some() {
            let store = self.setup.definition.store.as_ref();
            return stop_child(store, &self.log, action, Cause::NotGranted).await;
        }
        let mut child = tool.child(self.context(at), heritage)?;
        let Some(before) = self.child_record(at, &mut *child).await? else {
            // It was deleted. To start it afresh could repeat its writes.
            self.log.note(action.give_up());
            return Ok(());
        };
        if action.child().is_none() || !action.pending().is_empty() {
            self.log.note(Event::Delegated {
                call: action.id(),
                turn: before.turn().into(),
            });
        }
        self.log.flush().await?;
        self.charge_unreported(&before);

        let is_answer = answer.is_some();
        // The child hears of a cancellation itself, so that a write of its can finish.
        let while_owned = Interrupts {
            can_be_cancelled: false,
            ..self.interrupts()
        };
        let run = async { Ok(child.run(before.clone(), answer).await) };
        let ended = while_owned.unless(run).await?;
        if self.setup.is_enqueued && ended.is_ok() {
            // The child has stored the answer, and goes on when a worker takes this turn.
            return Ok(());
        }
        let after = match &ended {
            Ok(record) => record,
            Err(error) => error.record().unwrap_or(&before),
        };
        let is_stored = self.setup.definition.store.is_some();
        let report = ChildReport::new(action.id(), after, is_stored);
        self.log.note(Event::Reported(Arc::new(report)));

        match &ended {
            Ok(_) if after.status() == Status::Paused => {}
            Ok(_) => self.settle(at, Ok(Ok(output_of(after).into()))).await,
            Err(error) if after.is_cancelled() || self.is_for_good(error) => {
                self.settle(at, Err(failure_of(after).into())).await;
            }
            Err(error) => {
                // The child could not take the answer, so both turns stand as they did.
                if is_answer && after.status() == Status::Paused {
                    self.log.note(Event::Paused);
                }
                let doing = format!("running the child turn `{}`", after.turn());
                return Err(error.clone().while_doing(&doing));
            }
        }
        Ok(())
    }

    fn heritage(&self, at: usize) -> Heritage {
        let definition = &self.setup.definition;
        let start = &self.machine.start;
        let action = &self.machine.actions()[at];
        // An id that follows from the call is found again after a crash that came before any link.
        let turn = match (
            action.open_child(),
            format!("{}/{}", start.turn, action.call()),
        ) {
            (Some(turn), _) => turn.clone(),
            (None, derived) if derived.len() <= MAX_ID_BYTES => derived.into(),
            (None, _) => run::new_id(),
        };
        let log = self.log.clone();
        let signal = self.setup.cancel_signal.clone();
        let cancelled = async move {
            let interrupts = Interrupts {
                journal: log.journal(),
                signal: signal.as_ref(),
                can_be_cancelled: true,
            };
            interrupts.cancelled().await;
        };
        Heritage {
            turn,
            caller: Caller {
                turn: start.turn.clone(),
                call: action.id(),
                depth: start
                    .caller
                    .as_ref()
                    .map_or(0, |caller| caller.depth)
                    .saturating_add(1),
            },
            conversation: self.log.read(|record| record.conversation().map(Arc::from)),
            actor: start.actor.clone(),
            grants: self.grants.clone(),
            chain: definition.chain.clone(),
            own_keys: definition.own_keys.clone(),
            pinned: start.pinned.clone(),
            budgets: self.log.budgets().to_vec(),
            deadline: self.deadline,
            is_enqueued: self.setup.is_enqueued,
            buffered: self.setup.buffered,
            store: definition.store.clone(),
            lease: definition.lease,
            background: definition.background.clone(),
            log: self.log.clone(),
            cancelled: Box::pin(cancelled),
        }
    }

    /// The child as it stands. It is stored before this turn links to it, so `None` means that it
    /// has been deleted.
    async fn child_record(
        &self,
        at: usize,
        child: &mut dyn ChildTurn,
    ) -> Result<Option<Record>, Error> {
        let Some(turn) = self.machine.actions()[at].open_child() else {
            self.log.flush().await?;
            return child.create().await.map(Some);
        };
        match &self.setup.definition.store {
            Some(store) => Ok(store.load(turn).await?),
            None => Ok(self.log.read(|record| record.child(turn)?.record.clone())),
        }
    }

    /// Counts against this turn's limits what the child spent before a crash.
    fn charge_unreported(&self, child: &Record) {
        let Some(allowance) = &self.allowance else {
            return;
        };
        let spent = child.charged();
        let reported = self
            .log
            .read(|record| Some(record.child(child.turn())?.charged));
        allowance.charge(spent.less(reported.unwrap_or_default()));
    }

    /// Whether resuming the child would be of no use, so that the model is told of its failure.
    ///
    /// Any other failure fails this turn too. If the model were told, it might ask a new child to
    /// do again what this one has half done.
    fn is_for_good(&self, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::Undelivered | ErrorKind::Refused => true,
            ErrorKind::Exhausted => error.advice() == Advice::FixInput,
            // The limit was the child's own.
            ErrorKind::Limit => {
                let mut budgets = self.log.budgets().iter();
                Instant::now() < self.deadline && budgets.all(Budget::has_any_left)
            }
            _ => false,
        }
    }
}
