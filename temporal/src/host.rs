//! What the activities ask of an agent, and the caller's functions that make its turns.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tierline::agent::{self, Orphan, Resumed, Turn};
use tierline::store::Store;
use tierline::{Agent, BoxFuture, Error, Record, ToolError};

use crate::messages::{Command, Start, Supply};

/// The turn that a worker is about to work on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The turn's id.
    pub turn: Arc<str>,
    /// On whose instruction it runs.
    pub actor: Option<Arc<str>>,
}

impl Job {
    fn of(record: &Record) -> Self {
        Self {
            turn: record.turn().into(),
            actor: record.start().and_then(|start| start.actor.clone()),
        }
    }
}

pub(crate) type Made<T> = BoxFuture<'static, Result<T, ToolError>>;
type StoredTurn<Ctx, Out> = Turn<Ctx, Out, Resumed>;
type Prepare<Ctx, Out> =
    dyn Fn(Job, StoredTurn<Ctx, Out>) -> Made<StoredTurn<Ctx, Out>> + Send + Sync;

/// The caller's functions.
pub(crate) struct Makers<Ctx, Out> {
    pub(crate) context: Box<dyn Fn(Job) -> Made<Ctx> + Send + Sync>,
    pub(crate) prepare: Box<Prepare<Ctx, Out>>,
}

impl<Ctx, Out> Makers<Ctx, Out> {
    async fn stored_turn(
        &self,
        job: Job,
        turn: impl FnOnce(Ctx) -> StoredTurn<Ctx, Out>,
    ) -> Result<StoredTurn<Ctx, Out>, ToolError> {
        let context = (self.context)(job.clone()).await?;
        (self.prepare)(job, turn(context)).await
    }
}

/// An agent without its types, since the SDK's activities cannot be generic.
pub(crate) trait Host: Send + Sync {
    fn run<'a>(&'a self, turn: &'a str) -> BoxFuture<'a, Result<Record, Error>>;
    fn enqueue<'a>(&'a self, turn: &'a str, command: Command) -> BoxFuture<'a, Result<(), Error>>;
    fn cancel<'a>(&'a self, turn: &'a str) -> BoxFuture<'a, Result<Record, Error>>;
}

pub(crate) struct AgentHost<Ctx, Out> {
    agent: Agent<Ctx, Out>,
    makers: Arc<Makers<Ctx, Out>>,
    worker: agent::Worker<Ctx, Out>,
}

fn store_of<Ctx: Send + Sync + 'static, Out>(
    agent: &Agent<Ctx, Out>,
) -> Result<&Arc<dyn Store>, Error> {
    agent.store().ok_or_else(|| {
        let agent = agent.id();
        Error::bad_input(format!(
            "the agent `{agent}` has no store, and Temporal does not hold turns"
        ))
    })
}

/// The turn, if it is this agent's.
async fn load<Ctx: Send + Sync + 'static, Out>(
    agent: &Agent<Ctx, Out>,
    turn: &str,
) -> Result<Record, Error> {
    let is_own = |record: &Record| record.start().is_some_and(|it| *it.agent == *agent.id());
    let found = store_of(agent)?.load(turn).await?.filter(is_own);
    found.ok_or_else(|| {
        let agent = agent.id();
        Error::bad_input(format!("the agent `{agent}` has no turn `{turn}`"))
    })
}

/// Cancels the turn, if it is this agent's.
pub(crate) async fn cancel<Ctx: Send + Sync + 'static, Out>(
    agent: &Agent<Ctx, Out>,
    turn: &str,
) -> Result<Record, Error> {
    load(agent, turn).await?;
    tierline::cancel(store_of(agent)?, turn).await
}

impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> AgentHost<Ctx, Out> {
    pub(crate) fn new(
        agent: Agent<Ctx, Out>,
        makers: Makers<Ctx, Out>,
        concurrency: usize,
    ) -> Result<Self, Error> {
        store_of(&agent)?;
        if concurrency == 0 {
            return Err(Error::bad_input("concurrency must be above zero"));
        }
        let makers = Arc::new(makers);
        let for_worker = makers.clone();
        let worker = agent.worker(move |orphan: Orphan<Ctx, Out>| {
            let makers = for_worker.clone();
            async move {
                let job = Job::of(orphan.record());
                makers
                    .stored_turn(job, |context| orphan.resume(context))
                    .await
            }
        });
        Ok(Self {
            worker: worker.concurrency(concurrency),
            agent,
            makers,
        })
    }

    async fn start(&self, id: &str, start: Start) -> Result<Arc<str>, Error> {
        let job = Job {
            turn: id.into(),
            actor: start.actor.as_deref().map(Arc::from),
        };
        let context = (self.makers.context)(job).await.map_err(refused)?;
        let mut turn = self
            .agent
            .turn(context, start.input)
            .id(id)
            .grants(start.grants);
        if let Some(actor) = start.actor {
            turn = turn.actor(actor);
        }
        if let Some(instructions) = start.instructions {
            turn = turn.instructions(instructions);
        }
        if let Some(earlier) = start.after {
            turn = turn.after_own(earlier);
        }
        turn.enqueue().await
    }

    async fn answer(
        &self,
        id: &str,
        answer: impl FnOnce(Ctx) -> StoredTurn<Ctx, Out>,
    ) -> Result<Arc<str>, Error> {
        let record = load(&self.agent, id).await?;
        let turn = self.makers.stored_turn(Job::of(&record), answer).await;
        // Nothing runs yet. Grants that `prepare` takes away are taken when it is called for the run.
        let all_grants = record.start().into_iter().flat_map(|start| &start.grants);
        let turn = turn.map_err(refused)?.still_granted(all_grants);
        turn.enqueue().await
    }

    async fn supply(&self, id: &str, supply: Supply) -> Result<Arc<str>, Error> {
        let result = match (supply.result, supply.error) {
            (Some(result), None) => Ok(result.into()),
            (None, Some(error)) => Err(error.into()),
            _ => return Err(Error::bad_input("give either `result` or `error`")),
        };
        let supply = |context| self.agent.supply(context, id, supply.call, result);
        self.answer(id, supply).await
    }
}

impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> Host for AgentHost<Ctx, Out> {
    fn run<'a>(&'a self, turn: &'a str) -> BoxFuture<'a, Result<Record, Error>> {
        Box::pin(self.worker.run_turn(turn))
    }

    fn enqueue<'a>(&'a self, turn: &'a str, command: Command) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let stored = match command {
                Command::Start(start) => self.start(turn, start).await,
                Command::Supply(supply) => self.supply(turn, supply).await,
                Command::Decide(decide) => {
                    let decision = decide.decision();
                    let decide = |context| self.agent.decide(context, turn, decide.call, decision);
                    self.answer(turn, decide).await
                }
            };
            stored.map(drop)
        })
    }

    fn cancel<'a>(&'a self, turn: &'a str) -> BoxFuture<'a, Result<Record, Error>> {
        Box::pin(cancel(&self.agent, turn))
    }
}

fn refused(why: ToolError) -> Error {
    Error::bad_input(format!("the worker refused the turn: {why}"))
}
