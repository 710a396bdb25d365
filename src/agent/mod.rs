//! Agents, and their turns.

mod builder;
mod cancel;
mod child;
mod definition;
mod detach;
mod driver;
mod follow;
mod forget;
mod interrupt;
mod launch;
mod lookup;
mod machine;
mod outcome;
mod ownership;
#[cfg(feature = "measure")]
pub(crate) mod rehearsal;
mod setup;
mod start;
mod turn;
mod worker;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

pub use builder::AgentBuilder;
pub use cancel::cancel;
pub use follow::{Following, follow};
pub use forget::forget;
#[cfg(feature = "mcp")]
pub(crate) use machine::schemas::differ_only_in_descriptions;
pub use outcome::{Completed, Outcome, Paused};
pub use turn::{Fresh, Resumed, Turn, TurnRef};
pub use worker::{Orphan, Recovered, Worker};

use self::definition::Definition;
use self::machine::Command;
use crate::providers::{Input, Level, ToolSpec};
use crate::record::{Decision, Timestamp};
pub use crate::room::{Excerpt, WhenFull};
use crate::store::Store;
use crate::tool::{Answer, AnswerContent, ToolInfo};
use crate::{Chain, Error, ToolError};

/// A chain with a prompt, tools and perhaps a deliverable. `Ctx` is what its tools get from each
/// turn, and `Out` is what a turn gives: the deliverable, or else the last reply's text.
///
/// Cloning is cheap, and any number of turns can run at once.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::{Agent, Chain};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let model = Script::new([Say::text("Hello."), Say::text("You said hi.")]).text_only("model");
/// let agent = Agent::builder("greeter", Chain::new("chain", model)).prompt("Be brief.").build()?;
///
/// let first = agent.turn((), "Hi").await?.completed()?;
/// let second = agent.turn((), "What did I say?").history(first.record.history());
/// assert_eq!(second.await?.completed()?.output, "You said hi.");
/// # Ok(()) }
/// ```
pub struct Agent<Ctx = (), Out = String> {
    definition: Arc<Definition<Ctx>>,
    out: PhantomData<fn() -> Out>,
}

impl<Ctx: Send + Sync + 'static> Agent<Ctx> {
    /// Starts an agent on `chain`. Records name the agent by its `id`, and only that agent can
    /// resume them.
    pub fn builder<L: Level>(id: impl Into<Arc<str>>, chain: Chain<L>) -> AgentBuilder<L, Ctx> {
        AgentBuilder::new(Definition::new(id.into(), chain.relabel()))
    }
}

impl<Ctx: Send + Sync + 'static, Out> Agent<Ctx, Out> {
    /// A new turn. The `context` goes to tools and checks, and is never stored.
    pub fn turn(&self, context: Ctx, input: impl Into<Input>) -> Turn<Ctx, Out> {
        Turn::new(self.definition.clone(), context, Fresh::new(input.into()))
    }

    /// Carries on a turn that crashed, was dropped or failed. No write runs twice. A completed turn
    /// gives its result.
    pub fn resume(&self, context: Ctx, turn: impl Into<TurnRef>) -> Turn<Ctx, Out, Resumed> {
        let resumed = Resumed::new(turn.into(), Command::Resume);
        Turn::new(self.definition.clone(), context, resumed)
    }

    /// Records a decision on a held call and acts on it. A paused turn goes on once nothing holds
    /// it up.
    ///
    /// A call is decided once: a second decision is a [conflict](crate::ErrorKind::Conflict).
    /// Deciding a draft of a failed turn leaves the turn failed, and gives an error that
    /// [says so](crate::Error::is_earlier_failure).
    pub fn decide(
        &self,
        context: Ctx,
        turn: impl Into<TurnRef>,
        call: impl Into<Arc<str>>,
        decision: Decision,
    ) -> Turn<Ctx, Out, Resumed> {
        let content = AnswerContent::Decision(Arc::new(decision));
        self.answer(context, turn.into(), call.into(), content)
    }

    /// Gives a call to a [supplied](crate::Tool::supplied) tool its result, as `Ok("yes".into())`
    /// or `Err("the window was closed".into())`. The turn goes on once nothing holds it up.
    ///
    /// A call is answered once: a second result is a [conflict](crate::ErrorKind::Conflict).
    pub fn supply(
        &self,
        context: Ctx,
        turn: impl Into<TurnRef>,
        call: impl Into<Arc<str>>,
        result: Result<Input, ToolError>,
    ) -> Turn<Ctx, Out, Resumed> {
        let content = AnswerContent::Result(result.map(|content| Vec::from(content).into()));
        self.answer(context, turn.into(), call.into(), content)
    }

    fn answer(
        &self,
        context: Ctx,
        turn: TurnRef,
        call: Arc<str>,
        content: AnswerContent,
    ) -> Turn<Ctx, Out, Resumed> {
        let resumed = Resumed::new(turn, Command::Answer(Answer { call, content }));
        Turn::new(self.definition.clone(), context, resumed)
    }

    /// Reads the outcome of a stored turn, or gives `None` while it has work left. This runs
    /// nothing, so a turn that has failed gives its error and stays failed.
    pub async fn outcome(&self, turn: &str) -> Result<Option<Outcome<Out>>, Error>
    where
        Out: DeserializeOwned + 'static,
    {
        let record = lookup::find_own(&self.definition, turn).await?;
        if record.state().goes_on(Timestamp::now()) {
            return Ok(None);
        }
        Outcome::of(record, &self.definition).map(Some)
    }

    /// Waits until dropped turns have finished their writes and stored their records, and a
    /// [shared](Chain::share) chain has stored its health. Call it before the process exits, once no
    /// turn is running.
    pub async fn drain(&self) {
        self.definition.background.drained().await;
        self.definition.chain.flush_health().await;
    }

    /// Stops this agent's workers and its running turns that have a store, and leaves those turns
    /// for a [worker](Self::worker) in another process. It cannot be undone.
    ///
    /// Each turn ends as a [conflict](crate::ErrorKind::Conflict). A write that has started
    /// finishes first, so call [`drain`](Self::drain) next.
    pub fn shut_down(&self) {
        self.definition.background.shut_down();
    }

    /// A worker that finishes this agent's turns that lost their owner or were enqueued.
    ///
    /// For each turn, your function `resume` makes the context and calls [`Orphan::resume`]. It can
    /// then add again what is never stored, such as a key. If it gives an error, the turn is left
    /// for later.
    pub fn worker<Fut>(
        &self,
        resume: impl Fn(Orphan<Ctx, Out>) -> Fut + Send + Sync + 'static,
    ) -> Worker<Ctx, Out>
    where
        Fut: Future<Output = Result<Turn<Ctx, Out, Resumed>, ToolError>> + Send + 'static,
    {
        Worker::new(
            self.clone(),
            Arc::new(move |orphan| Box::pin(resume(orphan))),
        )
    }

    /// The agent's id.
    pub fn id(&self) -> &str {
        &self.definition.id
    }

    /// The chain, whose health the agent's turns share.
    pub fn chain(&self) -> &Chain {
        &self.definition.chain
    }

    /// The store, if the agent has one.
    pub fn store(&self) -> Option<&Arc<dyn Store>> {
        self.definition.store.as_ref()
    }

    /// The length of a [lease](AgentBuilder::lease): how long after its owner dies a turn can be
    /// taken over.
    pub fn lease(&self) -> Duration {
        self.definition.lease
    }

    /// The tool inventory.
    pub fn tools(&self) -> impl Iterator<Item = &ToolInfo> {
        self.definition.tools.iter().map(|tool| &tool.info)
    }

    /// The submission tool, if turns owe a deliverable.
    pub fn deliverable(&self) -> Option<&ToolSpec> {
        self.definition
            .deliverable
            .as_ref()
            .map(|deliverable| &deliverable.input.spec)
    }
}

impl<Ctx, Out> Clone for Agent<Ctx, Out> {
    fn clone(&self) -> Self {
        Self {
            definition: self.definition.clone(),
            out: PhantomData,
        }
    }
}

impl<Ctx, Out> fmt::Debug for Agent<Ctx, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.definition).finish()
    }
}
