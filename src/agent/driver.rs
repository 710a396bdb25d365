//! The one loop: it asks the machine for a step, does the I/O, and feeds the events back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};
use tracing::{Instrument as _, Span};

use super::Outcome;
use super::machine::{Machine, Step};
use super::opening::{Opened, Opening};
use super::turn::Setup;
use crate::chain::Route;
use crate::record::{CallOutcome, ErrorKind, Event, Record, Status, Timestamp};
use crate::run::{Listener, Log};
use crate::tool::pipeline::{self, Cleared, Verdict};
use crate::{Budget, Context, Error, clock, facts, telemetry};

pub(super) async fn run<Ctx: Send + Sync + 'static, Out: DeserializeOwned>(
    mut setup: Setup<Ctx>,
    opening: Opening,
    listener: Option<Arc<Listener>>,
) -> Result<Outcome<Out>, Error> {
    if setup.extended {
        Arc::make_mut(&mut setup.definition).seal()?;
    }
    let definition = &setup.definition;
    let pinned = if let Opening::Fresh(fresh) = &opening {
        fresh.pinned.as_deref()
    } else {
        None
    };
    definition.chain.check_use(pinned, setup.budget.as_ref())?;
    let Opened {
        start,
        record,
        journal,
        events,
        grants,
    } = opening.open(definition).await?;

    let span = telemetry::turn_span(&definition.id, &start.turn);
    let deadline = clock::after(
        definition
            .limits
            .turn_timeout
            .saturating_sub(time_used(&record)),
    );
    let budgets = allowance_left(&definition.allowance, &record)
        .into_iter()
        .chain(setup.budget.clone())
        .collect();
    let log = Arc::new(Log::new(record, journal, listener, budgets));
    events.into_iter().for_each(|event| log.note(event));

    let mut driver = Driver {
        machine: Machine::new(definition, start),
        applied: 0,
        setup,
        log,
        grants,
        deadline,
    };
    let ended = driver.drive().instrument(span.clone()).await;
    driver
        .close(ended)
        .await
        .and_then(Outcome::of)
        .inspect_err(|error| telemetry::turn_failed(&span, error.kind()))
}

struct Driver<Ctx> {
    setup: Setup<Ctx>,
    machine: Machine,
    log: Arc<Log>,
    /// How many of the log's events the machine has seen.
    applied: usize,
    grants: BTreeSet<String>,
    deadline: Instant,
}

impl<Ctx: Send + Sync + 'static> Driver<Ctx> {
    /// Runs until the machine stops, and gives the turn's last event.
    async fn drive(&mut self) -> Result<Option<Event>, Error> {
        loop {
            self.log.read(|record| {
                record.entries()[self.applied..]
                    .iter()
                    .for_each(|entry| self.machine.apply(&entry.event));
                self.applied = record.entries().len();
            });
            match self.machine.next(Timestamp::now()) {
                Step::Note(event) => self.log.note(event),
                Step::Ask { force } => self.ask(force).await?,
                Step::Read(calls) => {
                    let time_left = self.time_left()?;
                    self.log.flush().await?;
                    join_all(calls.map(|at| self.read(at, time_left))).await;
                }
                Step::Write(at) => Box::pin(self.write(at)).await?,
                Step::Recover(at) => Box::pin(self.recover(at)).await?,
                Step::Judge(at) => Box::pin(self.judge(at)).await?,
                Step::Pause(later_writes) => {
                    Box::pin(self.hold_ahead(later_writes)).await;
                    return Ok(Some(Event::Paused));
                }
                Step::Stop(last) => return Ok(last),
            }
        }
    }

    async fn close(self, ended: Result<Option<Event>, Error>) -> Result<Record, Error> {
        let (last, failure) = match ended {
            Ok(last) => (last, None),
            Err(error) => (
                Some(Event::Failed {
                    kind: error.kind(),
                    message: error.to_string(),
                }),
                Some(error),
            ),
        };
        let closed = self.log.close(last).await;
        let record = self.log.take_record();
        match closed.err().or(failure) {
            Some(error) => Err(error.with_record(record)),
            None => Ok(record),
        }
    }

    async fn ask(&self, force: bool) -> Result<(), Error> {
        self.time_left()?;
        let Machine { start, request, .. } = &self.machine;
        let rounds = self.machine.rounds();
        let route = Route {
            chain: &self.setup.definition.chain,
            request,
            log: &self.log,
            force: start.deliverable.as_deref().filter(|_| force),
            start: self.machine.place(),
            given_up: rounds.given_up(),
            pinned: start.pinned.as_deref(),
            may_hedge: !rounds.have_begun(),
            buffered: self.setup.buffered,
        };
        match timeout_at(self.deadline, route.run())
            .await
            .map_err(|_| self.out_of_time())?
        {
            // A tier did answer, and the turn failed because its answers were not enough.
            Err(error) if error.kind() == ErrorKind::Exhausted && !rounds.given_up().is_empty() => {
                let message = format!("{}, and then {error}", self.machine.undelivered());
                Err(Error::of(ErrorKind::Undelivered, message)
                    .with_retry_after(error.retry_after()))
            }
            other => other,
        }
    }

    async fn read(&self, at: usize, time_left: Duration) {
        self.log.note(match self.screen(at).await {
            Verdict::Cleared(call) => call.run(&self.setup.definition.chain, time_left).await,
            Verdict::Stopped(event) => event,
        });
    }

    async fn write(&self, at: usize) -> Result<(), Error> {
        // A person's approval is acted on however little time the turn has left.
        if self.machine.actions()[at].decision().is_none() {
            self.time_left()?;
        }
        match self.screen(at).await {
            Verdict::Cleared(call) => return self.run_to_the_end(at, call).await,
            Verdict::Stopped(event) => self.log.note(event),
        }
        Ok(())
    }

    async fn recover(&self, at: usize) -> Result<(), Error> {
        let action = &self.machine.actions()[at];
        if self
            .setup
            .definition
            .tool(action.tool())
            .is_some_and(|tool| tool.info.idempotent)
            && let Verdict::Cleared(call) = self.screen(at).await
        {
            return self.run_to_the_end(at, call).await;
        }
        self.log
            .note(action.settle(CallOutcome::Unknown, None, facts::INTERRUPTED));
        Ok(())
    }

    /// A write runs in a task of its own, so that it finishes and is recorded even if the turn is
    /// dropped.
    async fn run_to_the_end(&self, at: usize, call: Cleared<Ctx>) -> Result<(), Error> {
        let (log, chain) = (self.log.clone(), self.setup.definition.chain.clone());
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
            Error::of(
                ErrorKind::Store,
                format!("a write was cut off before it was recorded: {error}"),
            )
        };
        tokio::spawn(write.instrument(Span::current()))
            .await
            .map_err(stopped)?
    }

    async fn judge(&self, at: usize) -> Result<(), Error> {
        let missing = || Error::setup("the turn owes a deliverable that this agent does not have");
        let deliverable = self
            .setup
            .definition
            .deliverable
            .as_ref()
            .ok_or_else(missing)?;
        let verdict = timeout_at(self.deadline, deliverable.judge(self.context(at))).await;
        self.log.note(verdict.map_err(|_| self.out_of_time())?);
        Ok(())
    }

    /// Only a hold that pauses is recorded now. Any other verdict may change once the calls before
    /// it have run.
    async fn hold_ahead(&self, writes: Vec<usize>) {
        for at in writes {
            if let Verdict::Stopped(hold @ Event::Held { draft: None, .. }) = self.screen(at).await
            {
                self.log.note(hold);
            }
        }
    }

    async fn screen(&self, at: usize) -> Verdict<Ctx> {
        pipeline::screen(&self.setup.definition.tools, &self.grants, self.context(at)).await
    }

    fn context(&self, at: usize) -> Context<Ctx> {
        let (start, actions) = (self.machine.start.clone(), self.machine.actions().clone());
        Context {
            app: self.setup.context.clone(),
            start,
            actions,
            at,
        }
    }

    fn time_left(&self) -> Result<Duration, Error> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            Err(self.out_of_time())
        } else {
            Ok(left)
        }
    }

    fn out_of_time(&self) -> Error {
        Error::of(
            ErrorKind::Limit,
            format!(
                "turn_timeout of {:?} passed",
                self.setup.definition.limits.turn_timeout
            ),
        )
    }
}

/// The time that a paused turn has already run for. Pauses do not count, and a failure starts it
/// afresh.
fn time_used(record: &Record) -> Duration {
    let (mut used, mut running_since) = (Duration::ZERO, None);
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

fn allowance_left(allowance: &Budget, record: &Record) -> Option<Budget> {
    let left = allowance.fresh()?;
    left.charge(
        record.usage().total_tokens().unwrap_or_default(),
        record.cost().unwrap_or_default(),
    );
    Some(left)
}
