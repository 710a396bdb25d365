//! A turn that has not started yet.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::select;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::detach::{detach, enqueue};
use super::launch::{Launch, Terms};
use super::machine::Command;
use super::setup::Setup;
use super::{Definition, Outcome};
use crate::providers::{Input, Message};
use crate::record::Record;
use crate::run::Audience;
use crate::{BoxFuture, Budget, Deliverable, Error, Events, Tool, facts};

/// A turn that has not started. Await it, or [`stream`](Self::stream) it: both run the same code.
///
/// Dropping a running turn closes its connection and blames no tier. A write that has started
/// finishes and is recorded, and with a store the turn can be resumed.
#[must_use = "a turn does nothing until it is awaited or streamed"]
pub struct Turn<Ctx = (), Out = String, Kind = Fresh> {
    setup: Setup<Ctx>,
    kind: Kind,
    out: PhantomData<fn() -> Out>,
}

/// Marks a [`Turn`] that is new.
#[derive(Debug)]
pub struct Fresh {
    pub(super) input: Message,
    pub(super) id: Option<Arc<str>>,
    pub(super) history: Vec<Message>,
    pub(super) parent: Option<Arc<str>>,
    /// Whether the parent must have this turn's agent and actor.
    pub(super) owns_parent: bool,
    pub(super) instructions: Option<Arc<str>>,
    pub(super) actor: Option<Arc<str>>,
    pub(super) client: Option<Arc<str>>,
    pub(super) grants: BTreeSet<String>,
    pub(super) pinned: Option<Arc<str>>,
}

/// Marks a [`Turn`] that carries on an earlier one.
#[derive(Debug)]
pub struct Resumed {
    pub(super) turn: TurnRef,
    pub(super) command: Command,
    pub(super) terms: Terms,
}

/// An earlier turn: its id in the agent's store or, for an agent without one, its [`Record`].
#[derive(Clone, Debug)]
pub struct TurnRef {
    pub(super) id: Arc<str>,
    pub(super) record: Option<Record>,
}

impl Fresh {
    pub(super) fn new(input: Input) -> Self {
        let input = Message::user(input);
        Self {
            input,
            id: None,
            history: Vec::new(),
            parent: None,
            owns_parent: false,
            instructions: None,
            actor: None,
            client: None,
            grants: BTreeSet::new(),
            pinned: None,
        }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.parent.is_some() && !self.history.is_empty() {
            return Err(Error::bad_input(
                "a turn goes on from a stored turn or from a history, and this one was given both",
            ));
        }
        Ok(())
    }
}

impl Resumed {
    pub(super) fn new(turn: TurnRef, command: Command) -> Self {
        Self {
            turn,
            command,
            terms: Terms::default(),
        }
    }
}

impl<Ctx: Send + Sync + 'static, Out, Kind> Turn<Ctx, Out, Kind> {
    pub(super) fn new(definition: Arc<Definition<Ctx>>, context: Ctx, kind: Kind) -> Self {
        Self {
            setup: Setup::new(definition, context),
            kind,
            out: PhantomData,
        }
    }

    /// Adds a tool for this turn alone. Text-only tiers are then skipped, loudly. The turn
    /// goes on after a pause or a failure only if the tool is added again.
    pub fn tool<Args: DeserializeOwned + 'static>(mut self, tool: Tool<Ctx, Args>) -> Self {
        let definition = self.setup.extend();
        definition.own_tools.push(tool.info.spec.name().into());
        definition.tools.push(Arc::new(tool.erase()));
        self
    }

    /// Uses `key` as this tier's API key, as for a tenant who brings their own. The key has
    /// breakers of its own, so its failures do not affect other keys.
    ///
    /// It is never stored. The turn goes on after a pause or a failure only if it is given a key
    /// for that tier again.
    pub fn key(mut self, tier: impl Into<Arc<str>>, key: impl AsRef<str>) -> Self {
        self.setup.use_key(tier.into(), key.as_ref());
        self
    }

    /// Makes this turn owe a `T`, in place of the agent's deliverable. Tiers that cannot give
    /// it are then skipped, loudly. Add it again to resume the turn.
    pub fn deliverable<T: DeserializeOwned + 'static>(
        mut self,
        deliverable: Deliverable<Ctx, T>,
    ) -> Turn<Ctx, T, Kind> {
        self.setup.extend().deliverable = Some(deliverable.erase());
        Turn {
            setup: self.setup,
            kind: self.kind,
            out: PhantomData,
        }
    }

    /// Draws on a budget that other turns share, beside the agent's limits for one turn. With
    /// several, each is checked and charged.
    pub fn budget(mut self, budget: &Budget) -> Self {
        budget.join(&mut self.setup.budgets);
        self
    }

    /// Holds each reply's text back until the reply is complete, for a reader that cannot take text
    /// back.
    pub fn buffered(mut self) -> Self {
        self.setup.buffered = true;
        self
    }

    /// Cancels the turn as soon as `signal` is ready, as a user's stop button should. It ends as
    /// [`cancel`](crate::cancel) would end it, and needs no store. With several signals, the first
    /// counts.
    pub fn cancel_when(mut self, signal: impl Future + Send + 'static) -> Self {
        let mut signal = signal.map(drop).boxed();
        if let Some(earlier) = self.setup.cancel_signal.take() {
            signal = select(earlier, signal).map(drop).boxed();
        }
        self.setup.cancel_signal = Some(signal.shared());
        self
    }

    /// Calls `report` with the turn's id as soon as the store has the new turn, the decision or the
    /// supplied result, and before any model is asked. It is not called if the turn fails before
    /// that, or has nothing left to do.
    pub fn on_stored(mut self, report: impl FnOnce(Arc<str>) + Send + Sync + 'static) -> Self {
        self.setup.on_stored.push(Box::new(report));
        self
    }

    pub(super) fn into_parts(self) -> (Setup<Ctx>, Kind) {
        (self.setup, self.kind)
    }
}

impl<Ctx, Out> Turn<Ctx, Out> {
    /// Chooses the turn's id. With a store, running the same turn again gives the stored result, or
    /// resumes it if it has none. The same id with other input, another actor or another
    /// conversation is a conflict, as it is with other instructions.
    pub fn id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.kind.id = Some(id.into());
        self
    }

    /// Carries on a conversation, such as an earlier turn's [`Record::history`]. It is checked
    /// before it is sent.
    pub fn history(mut self, history: impl IntoIterator<Item = Message>) -> Self {
        self.kind.history = history.into_iter().collect();
        self
    }

    /// Carries on the conversation of a stored turn, with news of the drafts that were decided
    /// since.
    /// A turn that is also given a [`history`](Self::history) is an error.
    ///
    /// It takes any turn in the store. If the id comes from a user, use
    /// [`after_own`](Self::after_own), or one user can read another's conversation.
    pub fn after(mut self, turn: impl Into<Arc<str>>) -> Self {
        self.kind.parent = Some(turn.into());
        self
    }

    /// As [`after`](Self::after), but only a turn of the same agent and [actor](Self::actor) is
    /// found. Any other is reported as if the store did not have it.
    pub fn after_own(mut self, turn: impl Into<Arc<str>>) -> Self {
        self.kind.owns_parent = true;
        self.after(turn)
    }

    /// Adds to the system prompt for this turn alone, also when it is resumed or decided on.
    pub fn instructions(mut self, instructions: impl AsRef<str>) -> Self {
        let earlier = self.kind.instructions.as_deref().unwrap_or_default();
        let all = facts::paragraphs(&[earlier, instructions.as_ref()]);
        self.kind.instructions = (!all.is_empty()).then(|| all.into());
        self
    }

    /// Says on whose instruction the turn runs, for the tools and the record.
    pub fn actor(mut self, actor: impl Into<Arc<str>>) -> Self {
        self.kind.actor = Some(actor.into());
        self
    }

    /// Says which service sent the turn, for the record. Another client that uses the same
    /// [`id`](Self::id) gets a conflict, and not this turn's result.
    pub fn client(mut self, client: impl Into<Arc<str>>) -> Self {
        self.kind.client = Some(client.into());
        self
    }

    /// Adds grants that the actor holds.
    pub fn grants(mut self, grants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kind.grants.extend(grants.into_iter().map(Into::into));
        self
    }

    /// Uses only this tier.
    pub fn pin(mut self, tier: impl Into<Arc<str>>) -> Self {
        self.kind.pinned = Some(tier.into());
        self
    }
}

impl<Ctx, Out> Turn<Ctx, Out, Resumed> {
    /// Takes the turn over at once from an owner that is known to be dead. If it is alive, it can
    /// start no further write.
    pub fn force(mut self) -> Self {
        self.kind.terms.force = true;
        self
    }

    /// Says which grants the original actor still holds. The turn loses the others, and gains none.
    pub fn still_granted(mut self, grants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kind.terms.still_granted = Some(grants.into_iter().map(Into::into).collect());
        self
    }
}

macro_rules! runnable {
    ($kind:ident, $launch:ident) => {
        impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> Turn<Ctx, Out, $kind> {
            /// Gives the events as they happen, and then the outcome.
            pub fn stream(self) -> Events<Outcome<Out>> {
                let reader_timeout = self.setup.definition.chain.settings().reader_timeout;
                Events::new(reader_timeout, |listener| {
                    Launch::new(self.setup, Some(Audience::Reader(listener))).$launch(self.kind)
                })
            }

            /// Runs the turn in a task of its own, and gives its id as soon as the store has it. From
            /// then on any replica can [`follow`](crate::follow) it. The agent needs a store.
            pub async fn detach(self) -> Result<Arc<str>, Error> {
                let run = |setup| Launch::new(setup, None).$launch::<Value>(self.kind);
                detach(self.setup, run).await
            }

            /// Stores the turn, or the decision or result, and gives the turn's id. It asks no model
            /// and runs no tool: that is left to a [worker](crate::Agent::worker).
            ///
            /// Keys and tools are never stored, nor any budget but the named ones that a turn began
            /// with. The worker's function must add them again.
            pub async fn enqueue(self) -> Result<Arc<str>, Error> {
                let run = |setup| Launch::new(setup, None).$launch::<Value>(self.kind);
                enqueue(self.setup, run).await
            }
        }

        impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> IntoFuture
            for Turn<Ctx, Out, $kind>
        {
            type Output = Result<Outcome<Out>, Error>;
            type IntoFuture = BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(Launch::new(self.setup, None).$launch(self.kind))
            }
        }
    };
}
runnable!(Fresh, fresh);
runnable!(Resumed, resumed);

impl From<&str> for TurnRef {
    fn from(id: &str) -> Self {
        Self {
            id: id.into(),
            record: None,
        }
    }
}

impl From<&String> for TurnRef {
    fn from(id: &String) -> Self {
        id.as_str().into()
    }
}

impl From<String> for TurnRef {
    fn from(id: String) -> Self {
        id.as_str().into()
    }
}

impl From<Arc<str>> for TurnRef {
    fn from(id: Arc<str>) -> Self {
        Self { id, record: None }
    }
}

impl From<Record> for TurnRef {
    fn from(record: Record) -> Self {
        Self {
            id: record.turn().into(),
            record: Some(record),
        }
    }
}

impl<Ctx, Out, Kind: fmt::Debug> fmt::Debug for Turn<Ctx, Out, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn")
            .field("agent", &self.setup.definition.id)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
