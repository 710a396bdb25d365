//! The one loop: it asks the machine what is next, does the I/O, and feeds the events back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::{Instrument as _, Span};

use super::Outcome;
use super::asking::Asking;
use super::interrupt::Interrupts;
use super::machine::{Machine, Next, Work, cancellation};
use super::ownership::Ownership;
use super::turn::Setup;
use crate::record::{ErrorKind, Event, Record, Status, Timestamp};
use crate::run::{Listener, Log};
use crate::tool::pipeline::{self, Cleared, Verdict};
use crate::{Context, Error, clock, telemetry};

pub(super) struct Driver<Ctx> {
    setup: Setup<Ctx>,
    machine: Machine,
    log: Arc<Log>,
    /// How many of the log's events the machine has seen.
    applied: usize,
    grants: BTreeSet<String>,
    deadline: Instant,
}

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    pub(super) fn new(
        ownership: Ownership,
        Work {
            machine,
            first_events,
        }: Work,
        setup: Setup<Ctx>,
        listener: Option<Arc<Listener>>,
    ) -> Self {
        let definition = &setup.definition;
        let record = ownership.record();
        let applied = record.entries().len();
        let deadline = clock::after(definition.turn_timeout.saturating_sub(time_used(record)));
        let mut budgets = setup.budgets.clone();
        if let Some(allowance) = definition.allowance.left_after(record) {
            budgets.push(allowance);
        }

        let log = Arc::new(ownership.into_log(listener, budgets));
        for event in first_events {
            log.note(event);
        }
        Self {
            grants: machine.start.grants.clone(),
            setup,
            machine,
            log,
            applied,
            deadline,
        }
    }

    /// Takes from the turn the grants that its actor has lost since it began.
    pub(super) fn still_granted(mut self, held: Option<BTreeSet<String>>) -> Self {
        if let Some(held) = held {
            self.grants.retain(|grant| held.contains(grant));
        }
        self
    }

    pub(super) async fn run<Out: DeserializeOwned>(mut self) -> Result<Outcome<Out>, Error> {
        let span = telemetry::turn_span(&self.setup.definition.id, &self.machine.start.turn);
        let ended = self.drive().instrument(span.clone()).await;
        let outcome = self.close(ended).await.and_then(Outcome::of);
        outcome.inspect_err(|error| telemetry::turn_failed(&span, error.kind()))
    }

    /// Runs until the machine stops, and gives the turn's last event.
    ///
    /// The rarer branches are boxed, so that their futures do not add to the size of every turn's.
    async fn drive(&mut self) -> Result<Option<Event>, Error> {
        loop {
            self.catch_up();
            match self.machine.next(Timestamp::now()) {
                Next::Note(event) => self.log.note(event),
                Next::Ask { force } => self.interrupts().unless(self.ask(force)).await?,
                Next::Read(calls) => self.interrupts().unless(self.read_all(calls)).await?,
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

    fn catch_up(&mut self) {
        self.log.read(|record| {
            for entry in &record.entries()[self.applied..] {
                self.machine.apply(&entry.event);
            }
            self.applied = record.entries().len();
        });
    }

    async fn close(self, ended: Result<Option<Event>, Error>) -> Result<Record, Error> {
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

    async fn ask(&self, force: bool) -> Result<(), Error> {
        self.time_left()?;
        let asking = Asking {
            setup: &self.setup,
            machine: &self.machine,
            log: &self.log,
        };
        let asked = timeout_at(self.deadline, asking.ask(force)).await;
        asked.map_err(|_| self.out_of_time())?
    }

    async fn read_all(&self, calls: Range<usize>) -> Result<(), Error> {
        self.time_left_for(calls.start)?;
        self.log.flush().await?;
        let reads = join_all(calls.map(|at| self.read(at))).await;
        reads.into_iter().collect()
    }

    async fn read(&self, at: usize) -> Result<(), Error> {
        self.log.note(match self.screen(at).await {
            Verdict::Cleared(mut call) => {
                self.reserve(at, &mut call).await?;
                let time_left = self.time_left_for(at).unwrap_or_default();
                call.run(&self.setup.definition.chain, time_left).await
            }
            Verdict::Stopped(event) => event,
        });
        Ok(())
    }

    /// Waits until the machine has room for a call. No intent is stored yet, so a turn that ends
    /// here runs the call when it is resumed.
    async fn reserve(&self, at: usize, call: &mut Cleared<Ctx>) -> Result<(), Error> {
        let time_left = self.time_left_for(at).unwrap_or_default();
        let reserved = timeout(time_left, call.reserve()).await;
        reserved.map_err(|_| self.out_of_time())?
    }

    async fn write(&self, at: usize) -> Result<(), Error> {
        self.time_left_for(at)?;
        match self.screen_write(at).await? {
            Verdict::Cleared(call) => return self.run_to_the_end(at, call).await,
            Verdict::Stopped(event) => self.log.note(event),
        }
        Ok(())
    }

    async fn rerun(&self, at: usize) -> Result<(), Error> {
        match self.screen_write(at).await? {
            Verdict::Cleared(call) => return self.run_to_the_end(at, call).await,
            Verdict::Stopped(_) => self.log.note(self.machine.actions()[at].give_up()),
        }
        Ok(())
    }

    /// A write runs in a task of its own, so that it finishes and is recorded even if the turn is
    /// dropped.
    async fn run_to_the_end(&self, at: usize, mut call: Cleared<Ctx>) -> Result<(), Error> {
        self.interrupts()
            .unless(self.reserve(at, &mut call))
            .await?;
        let log = self.log.clone();
        let chain = self.setup.definition.chain.clone();
        let intent = Event::Running {
            call: self.machine.actions()[at].id(),
        };
        let busy = self.setup.definition.background.subscribe();
        let write = async move {
            let _busy = busy;
            log.commit(intent).await?;
            log.note(call.run(&chain, Duration::MAX).await);
            log.flush().await
        };
        let stopped = |error| {
            let message = format!("a write was cut off before it was recorded: {error}");
            Error::of(ErrorKind::Store, message)
        };
        tokio::spawn(write.instrument(Span::current()))
            .await
            .map_err(stopped)?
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

    /// Only a hold that pauses is recorded now. Any other verdict may change once the calls before
    /// it have run.
    async fn hold_ahead(&self, calls: Vec<usize>) -> Result<(), Error> {
        for at in calls {
            if let Verdict::Stopped(hold @ Event::Held { draft: None, .. }) = self.screen(at).await
            {
                self.log.note(hold);
            }
        }
        Ok(())
    }

    async fn screen(&self, at: usize) -> Verdict<Ctx> {
        let definition = &self.setup.definition;
        pipeline::screen(
            &definition.tools,
            &self.grants,
            &definition.chain,
            self.context(at),
        )
        .await
    }

    /// A write that has started is always waited for, so only its gates can be interrupted.
    async fn screen_write(&self, at: usize) -> Result<Verdict<Ctx>, Error> {
        self.interrupts()
            .unless(async { Ok(self.screen(at).await) })
            .await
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
