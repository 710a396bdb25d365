//! A tool call, and what became of it.

use std::collections::HashSet;
use std::sync::Arc;
use std::{mem, slice};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tierline_providers::internal::{call_id, call_with_id};

use super::child::{ChildWrite, PendingCall};
use super::{CallOutcome, Cause, Change, Decision, Effect, Event, Start, Timestamp};
use crate::facts;
use crate::providers::{Content, Message, ToolCall};

/// One tool call, and what became of it. A reply that says "I sent it" can be held against these.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    /// With the arguments that run.
    pub(crate) call: ToolCall,
    /// As the model made it, if its arguments were replaced.
    proposed: Option<ToolCall>,
    effect: Option<Effect>,
    tier: Arc<str>,
    actor: Option<Arc<str>>,
    outcome: CallOutcome,
    cause: Option<Cause>,
    result: Option<Arc<str>>,
    draft: Option<Arc<str>>,
    expires_at: Option<Timestamp>,
    decision: Option<Arc<Decision>>,
    is_supplied: bool,
    files: Vec<Content>,
    child: Option<Box<Child>>,
}

/// The turn that answers a call.
#[derive(Clone, Debug, PartialEq)]
struct Child {
    turn: Arc<str>,
    /// The calls for which it is paused.
    pending: Vec<Action>,
    /// Those for which it has ever been.
    ever_pending: HashSet<Arc<str>>,
    /// As it last reported them.
    writes: Vec<ChildWrite>,
}

impl Action {
    /// A call that `tier` has just made, in the turn that began with `start`.
    pub(super) fn queued(call: &ToolCall, tier: &Arc<str>, start: Option<&Start>) -> Self {
        let offer = start.and_then(|start| start.offer(call.name()));
        let actor = start.and_then(|start| start.actor.clone());
        Self::new(
            call.clone(),
            offer.map(|offer| offer.effect),
            tier.clone(),
            actor,
        )
    }

    fn new(
        call: ToolCall,
        effect: Option<Effect>,
        tier: Arc<str>,
        actor: Option<Arc<str>>,
    ) -> Self {
        Self {
            call,
            proposed: None,
            effect,
            tier,
            actor,
            outcome: CallOutcome::Queued,
            cause: None,
            result: None,
            draft: None,
            expires_at: None,
            decision: None,
            is_supplied: false,
            files: Vec::new(),
            child: None,
        }
    }

    /// A held call as a parent's record keeps it.
    pub(super) fn as_pending(&self) -> PendingCall {
        PendingCall {
            id: self.id(),
            name: self.tool().into(),
            arguments: self.call.arguments().to_owned(),
            effect: self.effect,
            tier: self.tier.clone(),
            supplied: self.is_supplied,
            expires_at: self.expires_at,
        }
    }

    fn from_pending(held: PendingCall, actor: Option<Arc<str>>) -> Self {
        let call = call_with_id(held.id, held.name, held.arguments);
        Self {
            outcome: CallOutcome::Held,
            is_supplied: held.supplied,
            expires_at: held.expires_at,
            ..Self::new(call, held.effect, held.tier, actor)
        }
    }

    /// Takes an event that is about this call.
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Held {
                draft,
                expires_at,
                supplied,
                ..
            } => {
                self.is_supplied = *supplied;
                self.outcome = CallOutcome::Held;
                self.draft.clone_from(draft);
                self.expires_at = *expires_at;
            }
            Event::Decided { decision, .. } => {
                self.outcome = CallOutcome::Queued;
                self.decision = Some(decision.clone());
                if let Some(arguments) = &decision.arguments {
                    self.replace_arguments(arguments);
                }
            }
            Event::Hooked(intervention) => {
                if let Change::Arguments { arguments } = &intervention.change {
                    self.replace_arguments(arguments);
                }
            }
            Event::Delegated { turn, .. } => {
                let child = self.child.get_or_insert_with(|| {
                    Box::new(Child {
                        turn: turn.clone(),
                        pending: Vec::new(),
                        ever_pending: HashSet::new(),
                        writes: Vec::new(),
                    })
                });
                child.pending.clear();
                self.outcome = if self.is_write() {
                    CallOutcome::Unknown
                } else {
                    CallOutcome::Queued
                };
            }
            Event::Reported(report) => {
                if let Some(child) = &mut self.child {
                    child.writes.clone_from(&report.writes);
                }
                self.wait_for(&report.pending);
            }
            Event::Running { .. } => self.outcome = CallOutcome::Unknown,
            Event::Settled {
                outcome,
                cause,
                result,
                files,
                ..
            } => {
                self.files.clone_from(files);
                self.outcome = *outcome;
                self.cause = *cause;
                self.result = Some(result.clone());
            }
            _ => {}
        }
    }

    fn replace_arguments(&mut self, arguments: &str) {
        let replaced = call_with_id(self.id(), self.tool().into(), arguments.to_owned());
        let before = mem::replace(&mut self.call, replaced);
        self.proposed.get_or_insert(before);
    }

    fn wait_for(&mut self, pending: &[PendingCall]) {
        let Some(child) = self.child.as_mut().filter(|_| !pending.is_empty()) else {
            return;
        };
        let as_action = |held: &PendingCall| Self::from_pending(held.clone(), self.actor.clone());
        child.pending = pending.iter().map(as_action).collect();
        child
            .ever_pending
            .extend(pending.iter().map(|held| held.id.clone()));
        self.outcome = CallOutcome::Held;
    }

    /// The call's id, which is what a decision names.
    pub fn call(&self) -> &str {
        self.call.id()
    }

    /// The tool's name. No such tool need exist.
    pub fn tool(&self) -> &str {
        self.call.name()
    }

    /// The arguments that ran or would run, or `None` if they are not JSON.
    pub fn arguments(&self) -> Option<Value> {
        serde_json::from_str(self.call.arguments()).ok()
    }

    /// The model's own arguments, if a person or a hook replaced them.
    pub fn proposed_arguments(&self) -> Option<Value> {
        serde_json::from_str(self.proposed.as_ref()?.arguments()).ok()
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

    /// The images and PDFs in its result.
    pub fn files(&self) -> &[Content] {
        &self.files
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

    /// Whether it was held for a [supplied](crate::Agent::supply) result, and not for a decision.
    pub fn is_supplied(&self) -> bool {
        self.is_supplied
    }

    /// The id of the turn that answers it, if its tool is [an agent](crate::Tool::agent).
    pub fn child(&self) -> Option<&str> {
        self.child.as_ref().map(|child| &*child.turn)
    }

    /// The calls that must be answered before this one can go on: none, itself, or its child's.
    pub fn pending(&self) -> &[Self] {
        match (self.outcome, &self.child) {
            (CallOutcome::Held, Some(child)) => &child.pending,
            (CallOutcome::Held, None) => slice::from_ref(self),
            _ => &[],
        }
    }

    /// Its child turn, if that has not given it a result yet.
    pub(crate) fn open_child(&self) -> Option<&Arc<str>> {
        let child = self.child.as_ref().filter(|_| self.result.is_none())?;
        Some(&child.turn)
    }

    pub(crate) fn child_ever_waited_for(&self, call: &str) -> bool {
        let child = self.child.as_ref();
        child.is_some_and(|child| child.ever_pending.contains(call))
    }

    /// Whether its child was set going again after a pause, and so may be acting on an approval.
    pub(crate) fn child_is_resumed(&self) -> bool {
        let child = self.child.as_ref().filter(|_| self.result.is_none());
        child.is_some_and(|child| child.pending.is_empty() && !child.ever_pending.is_empty())
    }

    /// The call as it stands in the model's reply.
    pub(crate) fn as_proposed(&self) -> &ToolCall {
        self.proposed.as_ref().unwrap_or(&self.call)
    }

    pub(crate) fn is_amended(&self) -> bool {
        self.proposed.is_some()
    }

    /// `answer`, after a notice of the arguments that took the place of the model's, if any did.
    pub(crate) fn telling(&self, answer: &Arc<str>) -> Arc<str> {
        match self.proposed {
            Some(_) => facts::arguments_replaced(self.call.arguments(), answer).into(),
            None => answer.clone(),
        }
    }

    pub(super) fn child_writes(&self) -> &[ChildWrite] {
        self.child.as_ref().map_or(&[], |child| &child.writes)
    }

    /// Whether its child made a write that took effect, or still may, whatever became of the call.
    pub(crate) fn child_may_have_written(&self) -> bool {
        self.child_writes().iter().any(ChildWrite::may_take_effect)
    }

    /// `answer`, for a model that will not get the output of the call's child, if it has one.
    pub(super) fn with_child_writes(&self, answer: &str) -> String {
        ChildWrite::told_after(answer, self.child_writes())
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
            files: Vec::new(),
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
        let result = self.telling(self.result.as_ref()?);
        let notice =
            facts::draft_settled(self.tool(), self.as_proposed().arguments(), ran, &result);
        let mut content = vec![Content::text(notice)];
        content.extend_from_slice(&self.files);
        Some(Message::User(content))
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
        let waits_for = self.child.as_ref().map(|_| self.pending());
        // The arguments that it gave are the action's own.
        let decision = self.decision().map(|decision| Decision {
            arguments: None,
            ..decision.clone()
        });
        let occasional = [
            ("proposed_arguments", json!(self.proposed_arguments())),
            ("supplied", json!(self.is_supplied.then_some(true))),
            ("child", json!(self.child())),
            (
                "waits_for",
                json!(waits_for.filter(|calls| !calls.is_empty())),
            ),
            ("cause", json!(self.cause)),
            ("actor", json!(self.actor)),
            ("decision", json!(decision)),
            ("expires_at", json!(self.expires_at)),
        ];
        for (name, value) in occasional.into_iter().filter(|(_, value)| !value.is_null()) {
            fields[name] = value;
        }
        fields.serialize(serializer)
    }
}
