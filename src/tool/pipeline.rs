//! The gates between a model's call and a tool, in order: known, granted, valid, in scope,
//! approved, run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument as _;

use super::handler::{Handler, guarded};
use super::{Approval, Context, Settlement, Slot, Tool};
use crate::record::{Action, CallOutcome, Cause, Event, Timestamp};
use crate::{Chain, Error, clock, facts, telemetry};

/// A call to a known tool, with its grant and with valid arguments.
pub(crate) struct Admitted<Ctx> {
    pub(crate) tool: Arc<Tool<Ctx>>,
    context: Context<Ctx>,
    pub(crate) arguments: Value,
}

/// Where the gates leave a call.
pub(crate) enum Verdict<Ctx> {
    Cleared(Cleared<Ctx>),
    /// It was refused or is held, as the event says.
    Stopped(Event),
}

/// A call that has passed every gate.
pub(crate) struct Cleared<Ctx> {
    call: Admitted<Ctx>,
    slot: Option<Slot>,
}

/// The first three gates. The error is the event that refuses the call.
pub(crate) fn admit<Ctx>(
    tools: &[Arc<Tool<Ctx>>],
    grants: &BTreeSet<String>,
    chain: &Chain,
    context: Context<Ctx>,
) -> Result<Admitted<Ctx>, Event> {
    let action = context.action();
    let refuse = |cause, fact| Err(refusal(action, chain, cause, fact));

    // A tool that the agent gained after this turn began was never on offer.
    let offered = |tool: &&Arc<Tool<Ctx>>| {
        tool.info.spec.name() == action.tool() && Some(tool.info.effect) == action.effect()
    };
    let Some(tool) = tools.iter().find(offered) else {
        let others = context
            .start
            .tools
            .iter()
            .map(|offer| offer.spec.name())
            .filter(|name| *name != action.tool());
        return refuse(
            Cause::UnknownTool,
            facts::unknown_tool(action.tool(), others),
        );
    };
    if let Some(grant) = tool.missing_grant(grants) {
        return refuse(Cause::NotGranted, facts::not_granted(grant));
    }
    let arguments = match tool.input.admit(action.call.arguments()) {
        Ok(arguments) => arguments,
        Err(why) => return refuse(Cause::Invalid, facts::invalid(&why)),
    };
    Ok(Admitted {
        tool: tool.clone(),
        context,
        arguments,
    })
}

impl<Ctx> Tool<Ctx> {
    /// The grant that the tool needs, if it is not among these.
    pub(crate) fn missing_grant(&self, grants: &BTreeSet<String>) -> Option<&str> {
        let needed = self.info.grant.as_deref();
        needed.filter(|grant| !grants.contains(*grant))
    }
}

fn refusal(action: &Action, chain: &Chain, cause: Cause, mut fact: String) -> Event {
    chain.redact(&mut fact);
    action.refuse(cause, fact)
}

impl<Ctx> Admitted<Ctx> {
    /// Whether the call has been neither approved nor started. One that has is not held again.
    pub(crate) fn is_new(&self) -> bool {
        let action = self.context.action();
        action.decision().is_none() && action.outcome() == CallOutcome::Queued
    }

    /// In a replay, the events that stand for the other gates and for the run.
    pub(crate) fn recorded_answer(&self) -> Option<Vec<Event>> {
        match &self.tool.handler {
            Handler::Recorded(recollect) => Some(recollect(self.context.action())),
            _ => None,
        }
    }

    /// The other gates.
    pub(crate) async fn clear(self, chain: &Chain) -> Verdict<Ctx> {
        let Self {
            tool,
            context,
            arguments,
        } = &self;
        // Boxed so that a tool without a check does not carry one in its future.
        if let Some(check) = &tool.check
            && let Err(why) =
                Box::pin(check.run(context.clone(), arguments, tool.info.timeout)).await
        {
            let fact = facts::out_of_scope(&why.message);
            return Verdict::Stopped(refusal(context.action(), chain, Cause::OutOfScope, fact));
        }
        if self.is_new() && (tool.info.is_supplied || self.needs_approval()) {
            let limit = tool.info.approval_expires_after;
            return Verdict::Stopped(Event::Held {
                call: context.action().id(),
                draft: (tool.info.approval == Approval::Draft).then(|| facts::DRAFTED.into()),
                expires_at: limit.map(|limit| Timestamp::now().plus(limit)),
                supplied: tool.info.is_supplied,
            });
        }
        Verdict::Cleared(Cleared {
            call: self,
            slot: None,
        })
    }

    fn needs_approval(&self) -> bool {
        let rule = self.tool.approval_rule.as_ref();
        self.tool.info.approval != Approval::Auto
            && rule.is_none_or(|rule| rule(&self.context, &self.arguments))
    }
}

impl<Ctx> Cleared<Ctx> {
    /// Whether a child turn answers it, so that there is nothing to [`run`](Self::run).
    pub(crate) fn is_for_an_agent(&self) -> bool {
        matches!(self.call.tool.handler, Handler::Agent(_))
    }

    /// Whether there is anything to [`reserve`](Self::reserve).
    pub(crate) fn needs_room(&self) -> bool {
        self.call.tool.handler.program().is_some()
    }

    /// Waits until the machine has room for the call, which then keeps that room until it has run.
    pub(crate) async fn reserve(&mut self) -> Result<(), Error> {
        if let Some(program) = self.call.tool.handler.program() {
            self.slot = Some(program.reserve().await?);
        }
        Ok(())
    }

    /// Runs the tool for its timeout or `time_left`, whichever is less.
    pub(crate) async fn run(self, chain: &Chain, time_left: Duration) -> Settlement {
        let Admitted {
            tool,
            context,
            arguments,
        } = self.call;
        let action = context.action();
        let started = Instant::now();
        let span = telemetry::tool_span(action);
        let limit = tool.info.timeout.min(time_left);
        let run = guarded(&tool.handler, context.clone(), arguments, limit);
        let ending = run.instrument(span.clone()).await;
        drop(self.slot);

        let mut settlement = Settlement::new(ending, action.effect(), chain);
        settlement.elapsed_ms = Some(clock::millis(started.elapsed()));
        let is_traced = chain.settings().trace_content;
        let content = is_traced.then_some((action.call.arguments(), &*settlement.told.text));
        telemetry::tool_ended(&span, settlement.outcome, content);
        settlement
    }
}
