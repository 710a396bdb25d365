//! An agent as another agent's tool.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::launch::{Launch, Terms};
use super::machine::Command;
use super::ownership::Ownership;
use super::setup::Setup;
use super::{Fresh, Turn, lookup, start};
use crate::providers::Reply;
use crate::record::{Caller, ChildWrite, Event, Record};
use crate::run::Audience;
use crate::tool::{Answer, ChildTurn, Heritage, Input};
use crate::{BoxFuture, Context, Effect, Error, Tool, facts};

impl<Ctx: Send + Sync + 'static, Args: DeserializeOwned + JsonSchema + 'static> Tool<Ctx, Args> {
    /// A tool whose calls are answered by a turn of another agent. `turn` makes that child turn
    /// from the call, and is called again whenever the child goes on. Its output is the call's
    /// result.
    ///
    /// The child has its parent's actor, deadline, budgets and store, and no more than its grants.
    /// On a clone of the parent's chain it also has the parent's [key](Turn::key).
    /// Its cost and events reach the parent. If it pauses, so does the parent, whose
    /// [pending](Record::pending) calls are then the child's. After a crash the same child goes on.
    ///
    /// Only an agent whose tools are all reads can be a [read](Effect::Read).
    ///
    /// ```
    /// # use tierline::testing::{Say, Script};
    /// use tierline::{Agent, Chain, Context, Effect, Tool};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Question {
    ///     question: String,
    /// }
    ///
    /// # fn main() -> Result<(), tierline::Error> {
    /// # let chain = Chain::new("chain", Script::new([Say::text("Yes.")]).forced("model"));
    /// let billing = Agent::builder("billing", chain.clone()).build()?;
    /// let ask = move |_: Context, asked: Question| billing.turn((), asked.question);
    /// let desk = Agent::builder("desk", chain)
    ///     .tool(Tool::agent("ask_billing", "Ask the billing team.", Effect::Read, ask))
    ///     .build()?;
    /// # Ok(()) }
    /// ```
    pub fn agent<ChildCtx: Send + Sync + 'static, Out>(
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        turn: impl Fn(Context<Ctx>, Args) -> Turn<ChildCtx, Out> + Send + Sync + 'static,
    ) -> Self {
        let input = Input::of_tool::<Args>(name.into(), description.into());
        Self::delegating(input, effect, move |context, arguments, heritage| {
            Ok(Box::new(Child::new(turn(context, arguments), heritage)?))
        })
    }
}

struct Child<Ctx> {
    setup: Setup<Ctx>,
    fresh: Fresh,
    turn: Arc<str>,
    caller: Caller,
    conversation: Option<Arc<str>>,
    grants: BTreeSet<String>,
    audience: Audience,
}

impl<Ctx: Send + Sync + 'static> Child<Ctx> {
    fn new<Out>(turn: Turn<Ctx, Out>, heritage: Heritage) -> Result<Self, Error> {
        let (mut setup, mut fresh) = turn.cancel_when(heritage.cancelled).into_parts();
        let has_other_store = setup.definition.store.as_ref().is_some_and(|own| {
            heritage
                .store
                .as_ref()
                .is_none_or(|parents| !Arc::ptr_eq(own, parents))
        });
        if has_other_store {
            return Err(Error::setup(
                "its agent has a store that the parent's does not have",
            ));
        } else if fresh.id.is_some() || (fresh.actor.is_some() && fresh.actor != heritage.actor) {
            return Err(Error::setup(
                "a child turn takes its id and its actor from its parent",
            ));
        }

        let definition = Arc::make_mut(&mut setup.definition);
        definition.store = heritage.store;
        definition.lease = heritage.lease;
        definition.background = heritage.background;
        // Else a tenant who brought a key would have its children paid for by the chain's owner.
        for tier in heritage.own_keys {
            if !definition.own_keys.contains(&tier)
                && definition.chain.borrow_key(&tier, &heritage.chain)
            {
                if heritage.pinned.as_ref() == Some(&tier) {
                    fresh.pinned.get_or_insert_with(|| tier.clone());
                }
                definition.own_keys.push(tier);
            }
        }
        setup.parent_deadline = Some(heritage.deadline);
        setup.is_enqueued = heritage.is_enqueued;
        setup.buffered |= heritage.buffered;
        for budget in &heritage.budgets {
            budget.join(&mut setup.budgets);
        }
        setup.check(fresh.pinned.as_deref())?;
        fresh.check()?;

        let mut grants = heritage.grants;
        if !fresh.grants.is_empty() {
            grants.retain(|grant| fresh.grants.contains(grant));
        }
        fresh.grants.clone_from(&grants);
        fresh.id = Some(heritage.turn.clone());
        fresh.actor = heritage.actor;
        Ok(Self {
            setup,
            fresh,
            audience: Audience::Parent {
                log: heritage.log,
                call: heritage.caller.call.clone(),
                turn: heritage.turn.clone(),
            },
            turn: heritage.turn,
            caller: heritage.caller,
            conversation: heritage.conversation,
            grants,
        })
    }

    async fn store_start(&mut self) -> Result<Record, Error> {
        let definition = &self.setup.definition;
        if let Some(stored) = lookup::find_if_stored(definition, &self.turn).await? {
            return Ok(stored);
        }
        let fresh = mem::replace(&mut self.fresh, Fresh::new("".into()));
        let mut start = start::compose(&self.setup, fresh).await?;
        start.caller = Some(self.caller.clone());
        start.conversation = start.conversation.or_else(|| self.conversation.clone());
        let log = Ownership::of_new_turn(definition, &self.turn).into_log(None, Vec::new());
        log.close(vec![Event::Started(Arc::new(start))]).await?;
        Ok(log.take_record())
    }
}

impl<Ctx: Send + Sync + 'static> ChildTurn for Child<Ctx> {
    fn can_write(&self) -> bool {
        let offers = &self.setup.definition.offers;
        offers.iter().any(|offer| offer.effect != Effect::Read)
    }

    fn create(&mut self) -> BoxFuture<'_, Result<Record, Error>> {
        Box::pin(self.store_start())
    }

    fn run(
        self: Box<Self>,
        record: Record,
        answer: Option<Answer>,
    ) -> BoxFuture<'static, Result<Record, Error>> {
        if let [started] = record.entries() {
            self.audience.show([started.event.clone()]);
        }
        let command = answer.map_or(Command::Resume, Command::Answer);
        let terms = Terms {
            // Whoever had the child had the parent too, and has lost that.
            force: true,
            still_granted: Some(self.grants),
        };
        let launch = Launch::new(self.setup, Some(self.audience));
        Box::pin(async move {
            let outcome = launch.reopen::<Value>(record, command, terms).await?;
            Ok(outcome.into_record())
        })
    }
}

/// What a child that has completed gives its parent.
pub(super) fn output_of(child: &Record) -> String {
    match child.deliverable() {
        Some(Value::String(text)) => text,
        Some(deliverable) => deliverable.to_string(),
        None => child.reply().map(Reply::text).unwrap_or_default(),
    }
}

/// Why a child gave nothing, with what it had done by then, so that no model does that again.
pub(super) fn failure_of(child: &Record) -> String {
    let why = child.failure().map_or("it was stopped", |(_, why)| why);
    ChildWrite::told_after(&facts::child_failed(why), &ChildWrite::of(child))
}
