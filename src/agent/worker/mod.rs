//! Finishing the turns that have work and have lost their owner.

mod named;
mod recovery;
mod shift;

use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::time::sleep;
use tracing::warn;

use self::named::Places;
use self::shift::Shift;
use super::{Agent, Resumed, Turn};
use crate::record::Record;
use crate::store::{OrphanSearch, Store, StoreError};
use crate::{BoxFuture, Error, ToolError};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const DEFAULT_CONCURRENCY: usize = 8;

type Resume<Ctx, Out> = dyn Fn(Orphan<Ctx, Out>) -> BoxFuture<'static, Result<Turn<Ctx, Out, Resumed>, ToolError>>
    + Send
    + Sync;

/// Recovers an agent's turns: those that crashed, that a [shutdown](Agent::shut_down) stopped, or
/// that hold an approval which has expired. It runs those that were [enqueued](Turn::enqueue) too.
/// Any number of workers can share a store.
///
/// It never takes a turn that failed, was cancelled or was dropped.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker<Ctx = (), Out = String> {
    agent: Agent<Ctx, Out>,
    resume: Arc<Resume<Ctx, Out>>,
    concurrency: usize,
    places: Places,
}

/// A turn that had work left and no live owner, and that a worker has claimed.
pub struct Orphan<Ctx = (), Out = String> {
    agent: Agent<Ctx, Out>,
    record: Record,
}

/// What a worker did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovered {
    /// How many turns it ran until they completed, paused or failed.
    pub turns: u64,
    /// How many it failed, since their owners kept dying while they ran.
    pub given_up: u64,
    /// How many it could not resume, as when a tool or a key was missing. They still have work.
    pub left: u64,
}

impl<Ctx: Send + Sync + 'static, Out> Orphan<Ctx, Out> {
    /// The turn so far. Its [start](Record::start) says whose it is.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Gives the turn, ready to go on with this context. Return it to the worker, which runs it.
    pub fn resume(self, context: Ctx) -> Turn<Ctx, Out, Resumed> {
        self.agent.resume(context, self.record.turn())
    }
}

impl<Ctx, Out> Worker<Ctx, Out> {
    pub(super) fn new(agent: Agent<Ctx, Out>, resume: Arc<Resume<Ctx, Out>>) -> Self {
        Self {
            agent,
            resume,
            concurrency: DEFAULT_CONCURRENCY,
            places: Places::new(DEFAULT_CONCURRENCY),
        }
    }

    /// Sets how many turns it runs at once. The default is 8, and zero is an error when it runs.
    pub fn concurrency(mut self, turns: usize) -> Self {
        self.concurrency = turns;
        self.places = Places::new(turns);
        self
    }

    /// Gives the store, if the worker is fit to run.
    fn check(&self) -> Result<&Arc<dyn Store>, Error> {
        if self.concurrency == 0 {
            return Err(Error::bad_input("concurrency must be above zero"));
        }
        let definition = &self.agent.definition;
        definition.store.as_ref().ok_or_else(|| {
            let agent = &definition.id;
            Error::setup(format!(
                "the agent `{agent}` has no store to recover turns from"
            ))
        })
    }

    /// A search under a new owner.
    fn search(&self) -> OrphanSearch {
        let definition = &self.agent.definition;
        let agent = definition.id.clone();
        OrphanSearch::new(agent, definition.recover_within, definition.lease)
    }

    /// The time between two looks at the oldest turns.
    fn pause(&self) -> Duration {
        LONGEST_PAUSE.min(self.agent.definition.lease / 2)
    }
}

impl<Ctx: Send + Sync + 'static, Out: 'static> Worker<Ctx, Out> {
    /// Runs until the agent [shuts down](Agent::shut_down), looking for turns at least twice in each
    /// lease. It outlasts a store that is down, and warns of it.
    ///
    /// To drop this future is to drop its turns, which are then not recovered.
    pub async fn run(self) -> Result<Recovered, Error> {
        self.run_until(pending::<()>()).await
    }

    /// As [`run`](Self::run), but it also stops looking once `stop` is ready, and then finishes the
    /// turns that it has. This lets an agent be replaced while its process lives on.
    pub async fn run_until(self, stop: impl Future) -> Result<Recovered, Error> {
        let pause = self.pause();
        let mut stop = pin!(stop);
        let mut shift = Shift::begin(self)?;
        while !shift.busy.is_shutting_down() {
            match shift.sweep().await {
                Err(error @ StoreError::Unavailable(_)) => {
                    warn!("no turn can be recovered now: {error}")
                }
                swept => swept?,
            }
            let (paused, shutdown) = (pin!(sleep(pause)), pin!(shift.busy.shutdown()));
            if let Either::Left(_) = select(&mut stop, select(paused, shutdown)).await {
                break;
            }
        }
        shift.wait_until_at_most(0).await;
        Ok(shift.recovered)
    }

    /// Runs until no turn is left that it can recover. It does not wait for live leases to run out.
    pub async fn run_until_idle(self) -> Result<Recovered, Error> {
        let mut shift = Shift::begin(self)?;
        loop {
            let before = shift.recovered.clone();
            let swept = shift.sweep().await;
            shift.wait_until_at_most(0).await;
            swept?;
            if let Some(error) = shift.store_failure.take() {
                return Err(error);
            }
            if shift.recovered == before {
                return Ok(before);
            }
        }
    }

    /// Runs this turn if it is one that [`run`](Self::run) would take, for a scheduler that says
    /// which turn is next. Gives the record once the turn has paused or ended, even in failure.
    ///
    /// After an error the turn may still have work. While it has a live owner, that is a
    /// [conflict](crate::ErrorKind::Conflict).
    pub async fn run_turn(&self, turn: &str) -> Result<Record, Error> {
        named::run(self, turn).await
    }
}

impl<Ctx, Out> fmt::Debug for Worker<Ctx, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("agent", &self.agent)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}

impl<Ctx, Out> fmt::Debug for Orphan<Ctx, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Orphan").field(&self.record.turn()).finish()
    }
}
