//! The gates between a model's call and a tool, in order: known, granted, valid, in scope,
//! approved, run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument as _;

use super::handler::guarded;
use super::{Approval, Context, MAX_RESULT_BYTES, Slot, Tool, ToolError};
use crate::record::{CallOutcome, Cause, Effect, Event, Timestamp};
use crate::{Chain, Error, clock, facts, telemetry};

/// Where the gates leave a call.
pub(crate) enum Verdict<Ctx> {
    Cleared(Cleared<Ctx>),
    /// It was refused or is held, as the event says.
    Stopped(Event),
}

/// A call that has passed every gate.
pub(crate) struct Cleared<Ctx> {
    tool: Arc<Tool<Ctx>>,
    context: Context<Ctx>,
    arguments: Value,
    slot: Option<Slot>,
}

pub(crate) async fn screen<Ctx>(
    tools: &[Arc<Tool<Ctx>>],
    grants: &BTreeSet<String>,
    chain: &Chain,
    context: Context<Ctx>,
) -> Verdict<Ctx> {
    let action = context.action();
    let refuse = |cause: Cause, mut fact: String| {
        chain.redact(&mut fact);
        Verdict::Stopped(action.refuse(cause, fact))
    };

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
    if let Some(grant) = tool
        .info
        .grant
        .as_ref()
        .filter(|grant| !grants.contains(*grant))
    {
        return refuse(Cause::NotGranted, facts::not_granted(grant));
    }
    let arguments = match tool.input.admit(action.call.arguments()) {
        Ok(arguments) => arguments,
        Err(why) => return refuse(Cause::Invalid, facts::invalid(&why)),
    };
    // Boxed so that a tool without a check does not carry one in its future.
    if let Some(check) = &tool.check
        && let Err(why) = Box::pin(check.run(context.clone(), &arguments, tool.info.timeout)).await
    {
        return refuse(Cause::OutOfScope, facts::out_of_scope(&why.message));
    }
    // A call that was approved, or that had started before a crash, is past this gate.
    let is_new = action.decision().is_none() && action.outcome() == CallOutcome::Queued;
    let is_gated = tool.info.approval != Approval::Auto;
    if is_new
        && is_gated
        && tool
            .approval_rule
            .as_ref()
            .is_none_or(|rule| rule(&context, &arguments))
    {
        return Verdict::Stopped(Event::Held {
            call: action.id(),
            draft: (tool.info.approval == Approval::Draft).then(|| facts::DRAFTED.into()),
            expires_at: tool
                .info
                .approval_expires_after
                .map(|limit| Timestamp::now().plus(limit)),
        });
    }
    Verdict::Cleared(Cleared {
        tool: tool.clone(),
        context,
        arguments,
        slot: None,
    })
}

impl<Ctx> Cleared<Ctx> {
    /// Waits until the machine has room for the call, which then keeps that room until it has run.
    pub(crate) async fn reserve(&mut self) -> Result<(), Error> {
        self.slot = self.tool.handler.reserve().await?;
        Ok(())
    }

    /// Runs the tool for its timeout or `time_left`, whichever is less, and gives the event that
    /// settles the call.
    pub(crate) async fn run(self, chain: &Chain, time_left: Duration) -> Event {
        let Self {
            tool,
            context,
            arguments,
            slot: _slot,
        } = self;
        let (action, started) = (context.action(), Instant::now());
        let span = telemetry::tool_span(action);
        let run = guarded(
            &tool.handler,
            context.clone(),
            arguments,
            tool.info.timeout.min(time_left),
        );
        let (outcome, mut result) = describe(run.instrument(span.clone()).await, tool.info.effect);
        chain.redact(&mut result);
        let content = chain
            .settings()
            .trace_content
            .then_some((action.call.arguments(), &*result));
        telemetry::tool_ended(&span, outcome, content);
        let elapsed_ms = Some(clock::millis(started.elapsed()));
        Event::Settled {
            call: action.id(),
            outcome,
            cause: None,
            result: result.into(),
            elapsed_ms,
        }
    }
}

fn describe(
    ran: Result<Result<String, serde_json::Error>, ToolError>,
    effect: Effect,
) -> (CallOutcome, String) {
    let is_read = effect == Effect::Read;
    let lost_result = match ran {
        Ok(Ok(text)) if text.trim().is_empty() => {
            return (CallOutcome::Ran, facts::EMPTY_RESULT.to_owned());
        }
        Ok(Ok(text)) if text.len() <= MAX_RESULT_BYTES => return (CallOutcome::Ran, text),
        Ok(Ok(_)) => facts::oversized_result(MAX_RESULT_BYTES),
        Ok(Err(error)) => format!("its result could not be written as JSON ({error})"),
        Err(ToolError {
            mut message,
            in_doubt,
        }) => {
            message.truncate(message.floor_char_boundary(MAX_RESULT_BYTES));
            return if in_doubt && !is_read {
                (CallOutcome::Unknown, facts::in_doubt(&message))
            } else {
                (CallOutcome::Failed, facts::failed(&message))
            };
        }
    };
    // A write took effect whether or not its result can be told.
    if is_read {
        (CallOutcome::Failed, facts::failed(&lost_result))
    } else {
        (CallOutcome::Ran, facts::ran_without_result(&lost_result))
    }
}
