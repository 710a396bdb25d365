//! A turn's tool calls as they stand now: on one line, in full, and as cards for a person to decide.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde_json::{Value, json};
use tierline::providers::ToolCall;
use tierline::record::{Action, CallOutcome, Status};
use tierline::{Effect, Event, Record};

use super::fields::{editable, fields, whole};
use super::files::files;
use super::relayed::Relayed;
use super::{Activity, Commands, Standing, label, shown};

pub(crate) struct Calls<'a> {
    record: &'a Record,
    standing: Standing,
    pub(super) actions: Vec<Action>,
    /// Each call as the model wrote it.
    written: HashMap<&'a str, &'a ToolCall>,
    changed_at: HashMap<&'a str, u64>,
    /// The reads that the turn has got to. Only a write stores an event as it starts.
    begun_reads: HashSet<String>,
}

/// An outcome, or what the record's outcome means at this moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Running,
    /// A read whose owner stopped. It runs again when the turn goes on.
    Interrupted,
    /// It is still held, but can no longer be approved.
    Expired,
    /// It went to the client of a model request, which runs its own tools.
    Sent,
    Recorded(CallOutcome),
}

impl<'a> Calls<'a> {
    pub(crate) fn of(record: &'a Record, standing: Standing) -> Self {
        let mut written = HashMap::new();
        let mut changed_at = HashMap::new();
        for entry in record.entries() {
            if let Event::Replied { reply, .. } = &entry.event {
                for call in reply.calls() {
                    written.insert(call.id(), call);
                    changed_at.insert(call.id(), entry.at.unix_millis());
                }
            } else if let Some(call) = call_of(&entry.event) {
                changed_at.insert(call, entry.at.unix_millis());
            }
        }
        let actions = record.actions();
        Self {
            begun_reads: begun_reads(record, &actions),
            record,
            standing,
            actions,
            written,
            changed_at,
        }
    }

    pub(crate) fn decision_log(&self) -> impl Iterator<Item = &Action> {
        let is_logged = |action: &&Action| action.effect() != Some(Effect::Read);
        self.actions.iter().filter(is_logged)
    }

    /// The time of the call's latest event.
    pub(crate) fn changed_at(&self, action: &Action) -> u64 {
        self.changed_at.get(action.call()).copied().unwrap_or(0)
    }

    pub(super) fn state(&self, action: &Action) -> State {
        let outcome = action.outcome();
        let has_expired = |held: &Action| {
            let expiry = held.expires_at();
            expiry.is_some_and(|expiry| self.standing.has_passed(expiry))
        };
        let is_unfinished_write = outcome == CallOutcome::Unknown && action.result().is_none();
        let is_begun_read = self.begun_reads.contains(action.call());
        match self.standing.activity {
            _ if outcome == CallOutcome::Queued && Relayed::of(self.record).is_some() => {
                State::Sent
            }
            Activity::Live if is_unfinished_write || is_begun_read => State::Running,
            Activity::Ownerless if is_begun_read => State::Interrupted,
            _ if outcome == CallOutcome::Held && action.pending().iter().all(has_expired) => {
                State::Expired
            }
            _ => State::Recorded(outcome),
        }
    }

    /// The calls that wait for a person, those of paused children included.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().flat_map(Action::pending)
    }

    /// A call on one line.
    pub(crate) fn brief(&self, action: &Action) -> Value {
        let arguments = match action.arguments() {
            Some(arguments) => label(&arguments.to_string()),
            None => label(self.as_written(action)),
        };
        let decision = action.decision().map(|decision| {
            json!({
                "approved": decision.approved,
                "edited": decision.arguments.is_some(),
                "by": label(&decision.by),
                "reason": decision.reason.as_deref().map(shown),
            })
        });
        json!({
            "turn": self.record.turn(),
            "call": action.call(),
            "tool": label(action.tool()),
            "arguments": arguments,
            "effect": action.effect(),
            "outcome": action.outcome(),
            "state": self.state(action).to_string(),
            "cause": action.cause(),
            "tier": action.tier(),
            "actor": action.actor().map(label),
            "decision": decision,
            "edited": action.proposed_arguments().is_some(),
            "supplied": action.is_supplied(),
            "draft": action.is_draft(),
            "child": action.child(),
            "expires_at": action.expires_at(),
            "at": self.changed_at(action),
        })
    }

    /// The call with this id, with its whole arguments and its result.
    pub(crate) fn detail(&self, call: &str) -> Option<Value> {
        let action = self.actions.iter().find(|action| action.call() == call)?;
        Some(self.full(action))
    }

    /// A card for each pending call. A paused child has none, since its calls are decided on its
    /// caller.
    pub(crate) fn approvals(&self, commands: &Commands) -> Vec<Value> {
        let start = self.record.start();
        let is_child = start.is_some_and(|start| start.caller.is_some());
        if is_child && self.record.status() == Status::Paused {
            return Vec::new();
        }
        let mut cards = Vec::new();
        for own in &self.actions {
            for held in own.pending() {
                let mut card = self.full(held);
                card["at"] = json!(self.changed_at(own));
                card["asked_by"] = json!(own.child());
                card["agent"] = json!(start.map(|start| &start.agent));
                card["title"] = json!(super::turn::title(self.record));
                card["commands"] = json!(self.commands(held, commands));
                cards.push(card);
            }
        }
        cards
    }

    fn full(&self, action: &Action) -> Value {
        let in_fields = |arguments: Value| fields(&arguments, whole);
        let arguments = action.arguments();
        let mut view = self.brief(action);
        view["arguments"] = match &arguments {
            Some(arguments) => editable(arguments).into(),
            None => shown(self.as_written(action)).into(),
        };
        view["fields"] = json!(arguments.map(in_fields));
        view["proposed"] = json!(action.proposed_arguments().map(in_fields));
        view["result"] = json!(action.result().map(shown));
        view["files"] = json!(files(action.files()));
        view
    }

    fn commands(&self, held: &Action, commands: &Commands) -> Vec<String> {
        let turn = self.record.turn();
        let call = held.call();
        if held.is_supplied() {
            vec![commands.supply(turn, call)]
        } else if self.state(held) == State::Expired {
            vec![commands.resume(turn), commands.deny(turn, call)]
        } else {
            vec![commands.approve(turn, call), commands.deny(turn, call)]
        }
    }

    fn as_written(&self, action: &Action) -> &str {
        let call = self.written.get(action.call());
        call.map_or("(not JSON)", |call| call.arguments())
    }
}

/// Calls run in order, reads side by side, and a submission is judged last.
fn begun_reads(record: &Record, actions: &[Action]) -> HashSet<String> {
    let submission = record
        .start()
        .and_then(|start| start.deliverable.as_deref());
    let is_in_line = |action: &&Action| {
        let is_waiting_draft = action.is_draft() && action.decision().is_none();
        action.result().is_none() && !is_waiting_draft && Some(action.tool()) != submission
    };
    let is_queued_read = |action: &&Action| {
        action.effect() == Some(Effect::Read) && action.outcome() == CallOutcome::Queued
    };
    let line = actions.iter().filter(is_in_line);
    let reads = line.take_while(is_queued_read);
    reads.map(|action| action.call().to_owned()).collect()
}

/// The call that an event is about.
pub(super) fn call_of(event: &Event) -> Option<&str> {
    match event {
        Event::Held { call, .. }
        | Event::Decided { call, .. }
        | Event::Running { call, .. }
        | Event::Delegated { call, .. }
        | Event::Settled { call, .. } => Some(call),
        Event::Reported(report) => Some(&report.call),
        _ => None,
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.write_str("running"),
            Self::Interrupted => f.write_str("interrupted"),
            Self::Expired => f.write_str("expired"),
            Self::Sent => f.write_str("sent"),
            Self::Recorded(outcome) => outcome.fmt(f),
        }
    }
}
