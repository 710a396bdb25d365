//! A tool call, and what became of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use tierline_providers::internal::call_id;

use super::{Event, Start, Timestamp};
use crate::facts;
use crate::providers::{Message, ToolCall};

/// What running a tool does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    /// Changes nothing. Reads run side by side, and may run again after a crash.
    Read,
    /// Changes something. Writes run one at a time, in order.
    Write,
    /// Cannot be undone, or leaves the system. It waits for a person unless you say otherwise.
    Consequential,
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CallOutcome {
    /// Its turn to run has not come, as behind a held call.
    Queued,
    /// It waits for a person.
    Held,
    /// It ran. For a submission: it was accepted.
    Ran,
    /// It ran and reported an error, or it is a read that timed out or panicked.
    Failed,
    /// A gate stopped it. The [`Cause`] says which.
    Refused,
    /// A person declined it, or nobody approved it in time.
    Denied,
    /// A write started and has no result: it timed out, panicked, was cut by a crash, or is still
    /// running.
    Unknown,
}

/// The gate that stopped a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// No tool has that name.
    UnknownTool,
    /// The tool's grant was not held.
    NotGranted,
    /// The arguments failed the schema or the type.
    Invalid,
    /// The tool's own check refused it.
    OutOfScope,
    /// The output limit cut its reply off.
    Truncated,
    /// The turn had already made the same consequential call, or the same call `max_repeats` times
    /// in a row.
    Repeated,
    /// The turn had used all its tool calls.
    Limit,
    /// The round was forced to the submission tool.
    ForcedRound,
    /// The submission failed the deliverable's check.
    Rejected,
    /// The submission shared its reply with a call that did not succeed.
    Premature,
    /// An earlier submission in the same reply was accepted.
    Superseded,
    /// Nobody approved it in time.
    Expired,
    /// Its turn was cancelled first.
    Cancelled,
}

/// A person's answer to a held call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the call may run.
    pub approved: bool,
    /// Who decided.
    pub by: String,
    /// Why it was denied.
    pub reason: Option<String>,
}

impl Decision {
    /// Lets the call run once, with exactly the arguments that were held.
    pub fn approve(by: impl Into<String>) -> Self {
        Self {
            approved: true,
            by: by.into(),
            reason: None,
        }
    }

    /// Declines the call. The model is told the reason.
    pub fn deny(by: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            approved: false,
            by: by.into(),
            reason: Some(reason.into()),
        }
    }
}

/// One tool call, and what became of it. A reply that says "I sent it" can be held against these.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub(crate) call: ToolCall,
    effect: Option<Effect>,
    tier: Arc<str>,
    actor: Option<Arc<str>>,
    outcome: CallOutcome,
    cause: Option<Cause>,
    result: Option<Arc<str>>,
    draft: Option<Arc<str>>,
    expires_at: Option<Timestamp>,
    decision: Option<Arc<Decision>>,
}

impl Action {
    /// A call that `tier` has just made, in the turn that began with `start`.
    pub(super) fn queued(call: &ToolCall, tier: &Arc<str>, start: Option<&Start>) -> Self {
        let offer = start.and_then(|start| start.offer(call.name()));
        Self {
            call: call.clone(),
            effect: offer.map(|offer| offer.effect),
            tier: tier.clone(),
            actor: start.and_then(|start| start.actor.clone()),
            outcome: CallOutcome::Queued,
            cause: None,
            result: None,
            draft: None,
            expires_at: None,
            decision: None,
        }
    }

    /// Takes an event that is about this call.
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Held {
                draft, expires_at, ..
            } => {
                self.outcome = CallOutcome::Held;
                self.draft.clone_from(draft);
                self.expires_at = *expires_at;
            }
            Event::Decided { decision, .. } => {
                self.outcome = CallOutcome::Queued;
                self.decision = Some(decision.clone());
            }
            Event::Running { .. } => self.outcome = CallOutcome::Unknown,
            Event::Settled {
                outcome,
                cause,
                result,
                ..
            } => {
                self.outcome = *outcome;
                self.cause = *cause;
                self.result = Some(result.clone());
            }
            _ => {}
        }
    }

    /// The call's id, which is what a decision names.
    pub fn call(&self) -> &str {
        self.call.id()
    }

    /// The tool's name, as the model wrote it.
    pub fn tool(&self) -> &str {
        self.call.name()
    }

    /// The arguments, or `None` if they are not JSON.
    pub fn arguments(&self) -> Option<Value> {
        serde_json::from_str(self.call.arguments()).ok()
    }

    /// The tool's effect, or `None` if there is no such tool.
    pub fn effect(&self) -> Option<Effect> {
        self.effect
    }

    /// What became of the call.
    pub fn outcome(&self) -> CallOutcome {
        self.outcome
    }

    /// The gate that stopped it, if one did.
    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    /// The tool's output, or why there is none. `None` until the call is settled.
    pub fn result(&self) -> Option<&str> {
        self.result.as_deref()
    }

    /// The tier that proposed it.
    pub fn tier(&self) -> &str {
        &self.tier
    }

    /// On whose instruction the turn ran.
    pub fn actor(&self) -> Option<&str> {
        self.actor.as_deref()
    }

    /// What a person decided about it.
    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_deref()
    }

    /// When it can no longer be approved.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    /// Whether it was held as a draft, so that its turn went on without it.
    pub fn is_draft(&self) -> bool {
        self.draft.is_some()
    }

    pub(crate) fn id(&self) -> Arc<str> {
        call_id(&self.call).clone()
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.decision().is_some_and(|decision| decision.approved)
    }

    pub(crate) fn is_write(&self) -> bool {
        self.effect.is_some_and(|effect| effect != Effect::Read)
    }

    /// What the model is told in answer to the call. A draft is answered when it is held.
    pub(crate) fn answer(&self) -> Option<&Arc<str>> {
        self.draft.as_ref().or(self.result.as_ref())
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.outcome == CallOutcome::Held && self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// The event that settles the call without running it.
    pub(crate) fn settle(
        &self,
        outcome: CallOutcome,
        cause: Option<Cause>,
        result: impl Into<Arc<str>>,
    ) -> Event {
        Event::Settled {
            call: self.id(),
            outcome,
            cause,
            result: result.into(),
            elapsed_ms: None,
        }
    }

    pub(crate) fn refuse(&self, cause: Cause, result: impl Into<Arc<str>>) -> Event {
        self.settle(CallOutcome::Refused, Some(cause), result)
    }

    /// The event that settles a write which a crash cut off, and which does not run again.
    pub(crate) fn give_up(&self) -> Event {
        self.settle(CallOutcome::Unknown, None, facts::INTERRUPTED)
    }

    /// What tells a conversation how its draft ended, once it has.
    pub(crate) fn draft_notice(&self) -> Option<Message> {
        if !self.is_draft() {
            return None;
        }
        let ran = self.outcome == CallOutcome::Ran;
        let notice = facts::draft_settled(self.tool(), self.call.arguments(), ran, self.result()?);
        Some(Message::user(notice))
    }
}

impl Serialize for Action {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = json!({
            "call": self.call(),
            "tool": self.tool(),
            "effect": self.effect,
            "arguments": self.arguments(),
            "outcome": self.outcome,
            "tier": self.tier,
        });
        let occasional = [
            ("cause", json!(self.cause)),
            ("actor", json!(self.actor)),
            ("decision", json!(self.decision)),
            ("expires_at", json!(self.expires_at)),
        ];
        for (name, value) in occasional.into_iter().filter(|(_, value)| !value.is_null()) {
            fields[name] = value;
        }
        fields.serialize(serializer)
    }
}
