//! The process that runs turns.

use std::fmt;
use std::future::ready;
use std::pin::pin;
use std::time::Duration;

use serde::de::DeserializeOwned;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};
use tierline::agent::{Resumed, Turn};
use tierline::{Agent, ToolError};

use crate::activities::Activities;
use crate::host::{AgentHost, Makers};
use crate::workflow::TurnWorkflow;
use crate::{Error, Job, Queue};

const DEFAULT_CONCURRENCY: usize = 100;
/// Places for each kind of task that is not a turn. This is the SDK's own default.
const OTHER_PLACES: usize = 100;
const HEARTBEATS_PER_LEASE: u32 = 3;

/// Runs an agent's turns as Temporal hands them out. Any number of workers can share a queue, if
/// their agents share a store.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker<Ctx = (), Out = String> {
    agent: Agent<Ctx, Out>,
    makers: Makers<Ctx, Out>,
    concurrency: usize,
}

impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> Worker<Ctx, Out> {
    /// A worker for `agent`, which needs a store. `context` makes a turn's context each time that
    /// the worker takes the turn up.
    ///
    /// If it gives an error, a start or a decision that came through Temporal is refused, and a turn
    /// that is already stored is tried again later.
    pub fn new<Fut>(
        agent: Agent<Ctx, Out>,
        context: impl Fn(Job) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Ctx, ToolError>> + Send + 'static,
    {
        Self {
            agent,
            makers: Makers {
                context: Box::new(move |job| Box::pin(context(job))),
                prepare: Box::new(|_, turn| Box::pin(ready(Ok(turn)))),
            },
            concurrency: DEFAULT_CONCURRENCY,
        }
    }

    /// Lets `prepare` add to each stored turn what is never stored, such as a tenant's key.
    pub fn prepare<Fut>(
        mut self,
        prepare: impl Fn(Job, Turn<Ctx, Out, Resumed>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Turn<Ctx, Out, Resumed>, ToolError>> + Send + 'static,
    {
        self.makers.prepare = Box::new(move |job, turn| Box::pin(prepare(job, turn)));
        self
    }

    /// Sets how many turns it runs at once. The default is 100, and zero is an error when it runs.
    pub fn concurrency(mut self, turns: usize) -> Self {
        self.concurrency = turns;
        self
    }

    /// Works until `stop` is ready. It then [shuts the agent down](Agent::shut_down), lets the writes
    /// that have started finish, and leaves their turns to other workers.
    ///
    /// The SDK's worker cannot move between threads, so await this where you made it, and do not
    /// spawn it.
    pub async fn run_until(self, queue: &Queue, stop: impl Future) -> Result<(), Error> {
        let agent = self.agent.clone();
        let options = self.options(queue)?;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(Error::temporal)?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, queue.temporal.clone(), options)
            .map_err(Error::temporal)?;
        let stop_polling = worker.shutdown_handle();

        let mut working = pin!(worker.run());
        let broken_off = tokio::select! {
            ended = &mut working => Some(ended),
            _ = stop => None,
        };
        stop_polling();
        agent.shut_down();
        let ended = match broken_off {
            Some(ended) => ended,
            None => working.await,
        };
        agent.drain().await;
        ended.map_err(Error::temporal)
    }

    fn options(self, queue: &Queue) -> Result<WorkerOptions, Error> {
        // Another worker can take a turn once its lease has run out, so Temporal waits that long too.
        let lease = self.agent.lease().max(Duration::from_secs(1));
        let between_heartbeats = lease / HEARTBEATS_PER_LEASE;
        let places = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.concurrency))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(OTHER_PLACES))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(OTHER_PLACES))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(OTHER_PLACES));
        let activities = Activities {
            host: Box::new(AgentHost::new(self.agent, self.makers, self.concurrency)?),
            between_heartbeats,
        };
        let options = WorkerOptions::new(&queue.name)
            .tuner(places.build())
            .max_heartbeat_throttle_interval(between_heartbeats)
            .register_activities(activities)
            .register_workflow_with_factory(move || TurnWorkflow::with_heartbeat_timeout(lease));
        Ok(options.map_err(Error::temporal)?.build())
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
