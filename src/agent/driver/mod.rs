//! The one loop: it asks the machine what is next, does the I/O, and feeds the events back.

mod asking;
mod calling;
mod delegating;
mod making_room;

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument as _;

pub(super) use self::making_room::Summariser;
use super::Outcome;
use super::cancel::cancel_children;
use super::interrupt::Interrupts;
use super::machine::{Delivery, Machine, Next, Work, cancellation};
use super::ownership::Ownership;
use super::setup::Setup;
use crate::hook::TurnContext;
use crate::record::{ErrorKind, Event, Record, Status, Timestamp};
use crate::run::{Audience, Journal, Log};
use crate::{Budget, Context, Error, clock, telemetry};

pub(super) struct Driver<Ctx> {
    setup: Setup<Ctx>,
    machine: Machine,
    log: Arc<Log>,
    /// How many of the log's events the machine has seen.
    applied: usize,
    grants: BTreeSet<String>,
    deadline: Instant,
    /// The agent's limits on this turn's tokens and cost. It is among the log's budgets.
    allowance: Option<Budget>,
    delivery: Option<Delivery>,
}

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    pub(super) fn new(
        ownership: Ownership,
        Work {
            machine,
            first_events,
            delivery,
        }: Work,
        setup: Setup<Ctx>,
        audience: Option<Audience>,
    ) -> Self {
        let definition = &setup.definition;
        let record = ownership.record();
        let applied = record.entries().len();
        let own_deadline = clock::after(definition.turn_timeout.saturating_sub(time_used(record)));
        let deadline = setup
            .parent_deadline
            .map_or(own_deadline, |parent| parent.min(own_deadline));
        let allowance = definition.allowance.left_after(record);
        if setup.lacks_unnamed_budget(&machine.start) {
            let turn = &machine.start.turn;
            tracing::warn!("turn `{turn}` began with a budget, and goes on without one");
        }
        let mut budgets = setup.budgets.clone();
        if let Some(allowance) = &allowance {
            allowance.join(&mut budgets);
        }

        let log = Arc::new(ownership.into_log(audience, budgets));
        log.note_all(first_events);
        if let Some(journal) = log.journal().filter(|_| setup.is_enqueued) {
            journal.hand_over();
        }
        Self {
            grants: machine.start.grants.clone(),
            setup,
            machine,
            log,
            applied,
            deadline,
            allowance,
            delivery,
        }
    }

    /// Takes from the turn the grants that its actor has lost since it began.
    pub(super) fn still_granted(mut self, held: Option<BTreeSet<String>>) -> Self {
        if let Some(held) = held {
            self.grants.retain(|grant| held.contains(grant));
        }
        self
    }

    pub(super) async fn run<Out: DeserializeOwned + 'static>(
        mut self,
    ) -> Result<Outcome<Out>, Error> {
        let span = telemetry::turn_span(&self.setup.definition.id, &self.machine.start.turn);
        let ended = self.drive().instrument(span.clone()).await;
        let closed = self.close(ended).await;
        let outcome = closed.and_then(|record| Outcome::of(record, &self.setup.definition));
        outcome.inspect_err(|error| telemetry::turn_failed(&span, error.kind()))
    }

    /// Runs until the machine stops, and gives the turn's last event.
    ///
    /// The rarer branches are boxed, so that their futures do not add to the size of every turn's.
    /// The common ones are pinned here, since each wrapper would hold another copy of them.
    async fn drive(&mut self) -> Result<Option<Event>, Error> {
        if self.delivery.is_some() || !self.setup.on_stored.is_empty() {
            Box::pin(self.take_command()).await?;
        }
        if self.setup.is_enqueued {
            return Ok(None);
        }
        loop {
            self.catch_up();
            match self.machine.next(Timestamp::now) {
                Next::Note(event) => self.log.note(event),
                Next::Ask { force } => {
                    if !self.setup.definition.hooks.is_empty() {
                        Box::pin(self.interrupts().unless(self.review_request())).await?;
                        self.catch_up();
                    }
                    let ask = pin!(self.ask(force));
                    self.interrupts().unless(self.in_time(ask)).await?;
                }
                Next::Delegate(at) => Box::pin(self.delegate(at, None)).await?,
                Next::Read(calls) => self.interrupts().unless(pin!(self.read_all(calls))).await?,
                Next::Write(at) => Box::pin(self.write(at)).await?,
                Next::Rerun(at) => Box::pin(self.rerun(at)).await?,
                Next::Judge(at) => Box::pin(self.interrupts().unless(self.judge(at))).await?,
                Next::Pause(later_calls) => {
                    Box::pin(self.interrupts().unless(self.hold_ahead(later_calls))).await?;
                    return Ok(Some(Event::Paused));
                }
                Next::Stop(last) => return Ok(last),
            }
        }
    }

    /// Records the rest of the command, and tells a caller that has detached once that is stored.
    async fn take_command(&mut self) -> Result<(), Error> {
        self.catch_up();
        let mut for_child = None;
        match self.delivery.take() {
            Some(Delivery::Result(at, result)) => self.settle(at, result.map(Ok)).await,
            Some(Delivery::ToChild(at, answer)) => for_child = Some((at, answer)),
            None => {}
        }
        if !self.setup.on_stored.is_empty() {
            self.log.flush().await?;
            for report in self.setup.on_stored.drain(..) {
                report(self.machine.start.turn.clone());
            }
        }
        match for_child {
            Some((at, answer)) => self.delegate(at, Some(answer)).await,
            None => Ok(()),
        }
    }

    fn catch_up(&mut self) {
        self.log.read(|record| {
            for entry in &record.entries()[self.applied..] {
                self.machine.apply(&entry.event);
            }
            self.applied = record.entries().len();
        });
    }

    async fn close(&mut self, mut ended: Result<Option<Event>, Error>) -> Result<Record, Error> {
        if let Err(error) = &ended
            && error.kind() == ErrorKind::Cancelled
        {
            let store = self.setup.definition.store.as_ref();
            ended = cancel_children(store, &self.log).await.and(ended);
        }
        self.catch_up();
        let last_events = match &ended {
            Ok(last) => Vec::from_iter(last.clone()),
            Err(error) => self.events_of_failure(error),
        };
        let closed = self.log.close(last_events).await;
        let record = self.log.take_record();
        match closed.and(ended) {
            Ok(_) => Ok(record),
            Err(error) => Err(error.with_record(record)),
        }
    }

    fn events_of_failure(&self, error: &Error) -> Vec<Event> {
        if error.kind() == ErrorKind::Cancelled {
            return self.log.read(cancellation).unwrap_or_default();
        }
        let is_shutdown = self.log.journal().is_some_and(Journal::is_shutting_down);
        if is_shutdown && error.kind() == ErrorKind::Conflict {
            return Vec::new();
        }
        // Trouble with a draft does not fail a turn that had already paused or ended.
        if self.machine.status() != Status::Running {
            return Vec::new();
        }
        vec![Event::Failed {
            kind: error.kind(),
            message: error.to_string(),
        }]
    }

    fn interrupts(&self) -> Interrupts<'_> {
        Interrupts {
            journal: self.log.journal(),
            signal: self.setup.cancel_signal.as_ref(),
            can_be_cancelled: self.machine.status() != Status::Completed,
        }
    }

    /// Does `work` if the turn has time left, and for no longer than that.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.time_left()?;
        let done = timeout_at(self.deadline, work).await;
        done.map_err(|_| self.out_of_time())?
    }

    async fn judge(&self, at: usize) -> Result<(), Error> {
        let definition = &self.setup.definition;
        let missing = || Error::setup("the turn owes a deliverable that this agent does not have");
        let deliverable = definition.deliverable.as_ref().ok_or_else(missing)?;
        let verdict = deliverable.judge(&definition.chain, self.context(at));
        let verdict = timeout_at(self.deadline, verdict).await;
        self.log.note(verdict.map_err(|_| self.out_of_time())?);
        Ok(())
    }

    fn turn_context(&self) -> TurnContext<Ctx> {
        TurnContext {
            app: self.setup.context.clone(),
            start: self.machine.start.clone(),
            actions: self.machine.actions().clone(),
        }
    }

    fn context(&self, at: usize) -> Context<Ctx> {
        Context {
            app: self.setup.context.clone(),
            start: self.machine.start.clone(),
            actions: self.machine.actions().clone(),
            at,
            keyed_by: self.machine.keyed_by(at),
        }
    }

    /// A person's approval is acted on however little time the turn has left.
    fn time_left_for(&self, call: usize) -> Result<Duration, Error> {
        if self.machine.actions()[call].is_approved() {
            return Ok(Duration::MAX);
        }
        self.time_left()
    }

    fn time_left(&self) -> Result<Duration, Error> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(self.out_of_time());
        }
        Ok(left)
    }

    fn out_of_time(&self) -> Error {
        if Some(self.deadline) == self.setup.parent_deadline {
            return Error::of(
                ErrorKind::Limit,
                "the turn_timeout of the parent turn passed",
            );
        }
        let limit = self.setup.definition.turn_timeout;
        Error::of(
            ErrorKind::Limit,
            format!("turn_timeout of {limit:?} passed"),
        )
    }
}

/// The time that a paused turn has already run for. Pauses do not count, and a failure starts it
/// afresh.
fn time_used(record: &Record) -> Duration {
    let mut used = Duration::ZERO;
    let mut running_since = None;
    for entry in record.entries() {
        match (Status::after(&entry.event), running_since) {
            (Some(Status::Running), _) => running_since = Some(entry.at),
            (Some(Status::Paused), Some(since)) => used += entry.at.since(since),
            (Some(Status::Failed), _) => used = Duration::ZERO,
            _ => {}
        }
    }
    used
}
