//! Building an agent. This is where a chain that is too weak fails to compile.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Agent, Definition, Excerpt, WhenFull};
use crate::hook::Hook;
use crate::providers::{CanDeliver, CanForceTool, Level, SupportsTools};
use crate::store::Store;
use crate::{Budget, Deliverable, Error, Tool, ToolError, clock};

/// An agent in the making, on a chain whose weakest level is `L`.
#[must_use]
pub struct AgentBuilder<L, Ctx = (), Out = String> {
    definition: Definition<Ctx>,
    /// Whether the agent itself declares tools or a deliverable. If only its turns do, the guard
    /// skips the tiers that are too weak.
    declares_tools: bool,
    known_budgets: Vec<Budget>,
    types: PhantomData<fn() -> (L, Out)>,
}

// The capability bounds sit on the methods: on the `impl` block they would lose their error
// messages.
impl<L: Level, Ctx: Send + Sync + 'static, Out> AgentBuilder<L, Ctx, Out> {
    pub(super) fn new(definition: Definition<Ctx>) -> Self {
        Self {
            definition,
            declares_tools: false,
            known_budgets: Vec::new(),
            types: PhantomData,
        }
    }

    /// Sets the system prompt.
    pub fn prompt(mut self, prompt: impl Into<Arc<str>>) -> Self {
        self.definition.prompt = prompt.into();
        self
    }

    /// Adds a tool. This compiles only if every tier supports tools.
    pub fn tool<Args: DeserializeOwned + 'static>(self, tool: Tool<Ctx, Args>) -> Self
    where
        L: SupportsTools,
    {
        self.dynamic_tools([tool.erase()])
    }

    /// Adds tools on any chain. [`build`](Self::build) then checks what the compiler could not.
    pub fn dynamic_tools(mut self, tools: impl IntoIterator<Item = Tool<Ctx>>) -> Self {
        self.definition
            .tools
            .extend(tools.into_iter().map(Arc::new));
        self.declares_tools |= !self.definition.tools.is_empty();
        self
    }

    /// Makes every turn owe a `T`. This compiles only if every tier has tools or schema output.
    pub fn deliverable<T: DeserializeOwned + 'static>(
        self,
        deliverable: Deliverable<Ctx, T>,
    ) -> AgentBuilder<L, Ctx, T>
    where
        L: CanDeliver,
    {
        self.dynamic_deliverable(deliverable)
    }

    /// Makes every turn owe a `T`, with every recovery round forced. If there is no other tool, as
    /// in extraction, the first request is forced too. This compiles only if every tier can force.
    pub fn forced_deliverable<T: DeserializeOwned + 'static>(
        mut self,
        deliverable: Deliverable<Ctx, T>,
    ) -> AgentBuilder<L, Ctx, T>
    where
        L: CanForceTool,
    {
        self.definition.always_forces = true;
        self.dynamic_deliverable(deliverable)
    }

    /// Makes every turn owe a `T` on any chain. [`build`](Self::build) then checks what the
    /// compiler could not.
    pub fn dynamic_deliverable<T: DeserializeOwned + 'static>(
        self,
        deliverable: Deliverable<Ctx, T>,
    ) -> AgentBuilder<L, Ctx, T> {
        AgentBuilder {
            declares_tools: true,
            ..self.guarded_deliverable(Some(deliverable.erase()))
        }
    }

    /// Gives each turn a deliverable as if the turn had added it.
    pub(crate) fn guarded_deliverable<T>(
        mut self,
        deliverable: Option<Deliverable<Ctx>>,
    ) -> AgentBuilder<L, Ctx, T> {
        self.definition.deliverable = deliverable;
        AgentBuilder {
            definition: self.definition,
            declares_tools: self.declares_tools,
            known_budgets: self.known_budgets,
            types: PhantomData,
        }
    }

    /// Adds a [hook](crate::hook). Hooks run in the order in which they were added, and each sees
    /// what the earlier ones amended. The record knows it by `name`, and a turn never goes on
    /// in an agent that lacks a hook with which it began.
    pub fn hook(mut self, name: impl Into<Arc<str>>, hook: impl Hook<Ctx>) -> Self {
        self.definition.hooks.add(name.into(), hook);
        self
    }

    /// Limits a turn's model replies, recovery rounds aside. The default is 50.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.definition.limits.max_steps = steps;
        self
    }

    /// Limits a turn's tool calls. Further ones are refused, and the turn ends as at its step
    /// limit.
    pub fn max_tool_calls(mut self, calls: usize) -> Self {
        self.definition.limits.max_tool_calls = calls;
        self
    }

    /// Limits how many times in a row a turn makes one call with the same arguments. Further ones
    /// are refused as repeated. By default there is no limit, since a tool may be polled.
    pub fn max_repeats(mut self, calls: u32) -> Self {
        self.definition.limits.max_repeats = calls;
        self
    }

    /// Limits a turn's tokens over all attempts. It is checked before each request.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.definition.allowance = self.definition.allowance.max_tokens(tokens);
        self
    }

    /// Limits a turn's cost in US dollars. It is checked before each request, and every tier needs
    /// a price.
    pub fn max_cost(mut self, dollars: f64) -> Self {
        self.definition.allowance = self.definition.allowance.max_cost(dollars);
        self
    }

    /// Gives the agent the [named](Budget::named) budgets that its turns may have begun with, so
    /// that a turn draws on them again when it is resumed, decided on or recovered. A new turn
    /// draws only on those that it is [given](super::Turn::budget).
    pub fn known_budgets(mut self, budgets: impl IntoIterator<Item = Budget>) -> Self {
        self.known_budgets.extend(budgets);
        self
    }

    /// Limits a turn's time, pauses aside. A write that has started still finishes. The default is
    /// one hour.
    pub fn turn_timeout(mut self, limit: Duration) -> Self {
        self.definition.turn_timeout = clock::bounded(limit);
        self
    }

    /// Says what may be left out of a conversation that is too large for every tier that is up. The
    /// default is [`WhenFull::Summarise`].
    pub fn when_full(mut self, when_full: WhenFull) -> Self {
        self.definition.when_full = when_full;
        self
    }

    /// Makes room in the conversation once a request reaches about this many tokens, even if a tier
    /// could take more. Off by default.
    pub fn compact_at_tokens(mut self, tokens: u64) -> Self {
        self.definition.compact_at_tokens = Some(tokens);
        self
    }

    /// Has this function write the summaries that make room in a conversation, in place of the
    /// chain. It gets the turn's context. What it spends is not in the turn's record, and if it
    /// fails, so does the turn.
    #[doc(alias = "summarizer")]
    pub fn summariser<Fut>(
        mut self,
        summarise: impl Fn(Arc<Ctx>, Excerpt) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        self.definition.summariser = Some(Arc::new(move |context, excerpt| {
            Box::pin(summarise(context, excerpt))
        }));
        self
    }

    /// Records every turn. Without a store the agent keeps nothing between turns.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        self.definition.store = Some(store);
        self
    }

    /// How long after a crash a turn can be resumed without force. The default is 30 seconds.
    pub fn lease(mut self, length: Duration) -> Self {
        self.definition.lease = length;
        self
    }

    /// Limits how long a turn's work may have waited for a [worker](crate::Agent::worker) to still
    /// take it, since after that its user has probably moved on. The default is 24 hours.
    pub fn recover_within(mut self, limit: Duration) -> Self {
        self.definition.recover_within = clock::bounded(limit);
        self
    }

    /// Checks the tiers, keys, tool names and schemas. No request is sent.
    pub fn build(self) -> Result<Agent<Ctx, Out>, Error> {
        let Self {
            mut definition,
            declares_tools,
            known_budgets,
            ..
        } = self;
        if declares_tools && let Some(tiers) = definition.chain.below(definition.least_level()) {
            let (agent, chain) = (&definition.id, definition.chain.id());
            // A model with no declared capability is reported as that, not as text-only.
            definition.chain.check(&[])?;
            let need = if definition.tools.is_empty() {
                "owes a deliverable"
            } else {
                "declares tools"
            };
            return Err(Error::setup(format!(
                "the agent `{agent}` {need}, but its chain `{chain}` has {tiers}"
            )));
        }
        definition.know_budgets(known_budgets)?;
        definition.seal()?;
        Ok(Agent {
            definition: Arc::new(definition),
            out: PhantomData,
        })
    }
}

impl<L, Ctx, Out> fmt::Debug for AgentBuilder<L, Ctx, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentBuilder")
            .field(&self.definition)
            .finish()
    }
}
