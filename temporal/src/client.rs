//! Starting and answering turns from Rust. The content goes to the store, and Temporal gets an id.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use temporalio_client::errors::{WorkflowUpdateError, WorkflowUpdateWithStartError};
use temporalio_client::{
    WorkflowIdConflictPolicy, WorkflowStartOptions, WorkflowUpdateWithStartOptions,
};
use temporalio_common::data_converters::RawValue;
use tierline::agent::{Resumed, Turn};
use tierline::providers::Input;
use tierline::{Agent, Decision, ErrorKind, Outcome, Record, ToolError};
use tracing::warn;

use crate::error::with_causes;
use crate::messages::ID_PREFIX;
use crate::workflow::TurnWorkflow;
use crate::{Error, Queue, host};

/// Starts an agent's turns and decides on their calls, for the [workers](crate::Worker) on a queue
/// to run. It needs the same agent and store as they have, but asks no model and runs no tool.
/// Cloning is cheap.
///
/// Each method but [`wait`](Self::wait) returns once the store and Temporal have what it sent.
pub struct Client<Ctx = (), Out = String> {
    agent: Agent<Ctx, Out>,
    queue: Queue,
}

impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> Client<Ctx, Out> {
    /// A client for `agent`, which needs a store.
    pub fn new(agent: Agent<Ctx, Out>, queue: Queue) -> Self {
        Self { agent, queue }
    }

    /// Starts a turn that the agent has made, and gives its id. If you [choose](Turn::id) the id, it
    /// is safe to start the turn again after an error.
    pub async fn start(&self, turn: Turn<Ctx, Out>) -> Result<Arc<str>, Error> {
        let id = turn.enqueue().await?;
        self.wake(&id).await?;
        Ok(id)
    }

    /// Waits until the turn has paused or ended, and reads its outcome from the store.
    pub async fn wait(&self, turn: &str) -> Result<Outcome<Out>, Error> {
        loop {
            if let Some(outcome) = self.agent.outcome(turn).await? {
                return Ok(outcome);
            }
            self.wait_for_workflow(turn).await?;
        }
    }

    /// Decides on a held call, as [`Agent::decide`] does.
    pub async fn decide(
        &self,
        context: Ctx,
        turn: &str,
        call: &str,
        decision: Decision,
    ) -> Result<(), Error> {
        let decide = self.agent.decide(context, turn, call, decision);
        self.send(turn, decide).await
    }

    /// Gives a supplied call its result, as [`Agent::supply`] does.
    pub async fn supply(
        &self,
        context: Ctx,
        turn: &str,
        call: &str,
        result: Result<Input, ToolError>,
    ) -> Result<(), Error> {
        let supply = self.agent.supply(context, turn, call, result);
        self.send(turn, supply).await
    }

    /// Carries on a turn that has failed or was stopped, as [`Agent::resume`] does.
    pub async fn resume(&self, context: Ctx, turn: &str) -> Result<(), Error> {
        self.send(turn, self.agent.resume(context, turn)).await
    }

    /// Ends a turn for good, as [`tierline::cancel`] does, and has its workflow close.
    pub async fn cancel(&self, turn: &str) -> Result<Record, Error> {
        let record = host::cancel(&self.agent, turn).await?;
        self.wake(turn).await?;
        Ok(record)
    }

    /// Has the workers look at a turn, and starts its workflow if that is not open. Call it after you
    /// have [enqueued](Turn::enqueue) something yourself. It never revives a turn that has failed.
    pub async fn wake(&self, turn: &str) -> Result<(), Error> {
        let options = WorkflowStartOptions::new(&self.queue.name, workflow_id(turn))
            .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
            .build();
        let temporal = &self.queue.temporal;
        let signalled = temporal
            .signal_with_start_workflow(
                TurnWorkflow::run,
                no_argument(),
                TurnWorkflow::wake,
                no_argument(),
                options,
            )
            .await;
        signalled.map(drop).map_err(|error| Error::Unscheduled {
            turn: turn.into(),
            cause: with_causes(&error),
        })
    }

    async fn send(&self, id: &str, turn: Turn<Ctx, Out, Resumed>) -> Result<(), Error> {
        match turn.enqueue().await {
            Ok(_) => self.wake(id).await,
            // It may conflict with an earlier try, which was stored and never reached Temporal.
            Err(error) if error.kind() == ErrorKind::Conflict => {
                if let Err(unscheduled) = self.wake(id).await {
                    warn!("{unscheduled}");
                }
                Err(error.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn wait_for_workflow(&self, turn: &str) -> Result<(), Error> {
        let if_open = WorkflowIdConflictPolicy::UseExisting;
        let options =
            WorkflowUpdateWithStartOptions::new(&self.queue.name, workflow_id(turn), if_open);
        let temporal = &self.queue.temporal;
        let waited = temporal
            .execute_update_with_start_workflow(
                TurnWorkflow::run,
                no_argument(),
                TurnWorkflow::wait,
                (),
                options.build(),
            )
            .await;
        waited.map(drop).map_err(|error| match error {
            WorkflowUpdateWithStartError::Update(WorkflowUpdateError::Failed(failure)) => {
                Error::Temporal(failure.message)
            }
            other => Error::temporal(other),
        })
    }
}

fn workflow_id(turn: &str) -> String {
    format!("{ID_PREFIX}{turn}")
}

/// What `wake` takes, and the workflow of a turn that is in the store.
fn no_argument() -> RawValue {
    RawValue::new(Vec::new())
}

impl<Ctx, Out> Clone for Client<Ctx, Out> {
    fn clone(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            queue: self.queue.clone(),
        }
    }
}

impl<Ctx, Out> fmt::Debug for Client<Ctx, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("agent", &self.agent)
            .field("queue", &self.queue)
            .finish()
    }
}
