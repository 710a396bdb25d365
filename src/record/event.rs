//! The events of a turn. They are its live stream, its record and the log from which it resumes.
//!
//! Their JSON is a stored format: a change that an older reader would misread needs a new `FORMAT`.

use std::collections::BTreeSet;
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Attempt, CallOutcome, Caller, Cause, ChildReport, Compaction, Decision, Effect, Fallback,
    Intervention, Timestamp,
};
use crate::providers::{Content, Message, Reply, ToolSpec};

/// An event, with its place and time in the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its place, from zero.
    pub seq: u64,
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// How the turn began, if this is that event.
    pub(crate) fn start(&self) -> Option<&Start> {
        match &self.event {
            Event::Started(start) => Some(start),
            _ => None,
        }
    }
}

/// Something that happened in a turn. All but `Text`, `Reasoning`, `Arguments`, `Discard` and
/// `Child` are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// The turn began.
    Started(Arc<Start>),
    /// A piece of a reply's text. It is provisional until `Replied`.
    #[non_exhaustive]
    Text {
        /// The piece.
        text: String,
    },
    /// A piece of the model's reasoning, where its provider shows that.
    #[non_exhaustive]
    Reasoning {
        /// The piece.
        text: String,
    },
    /// A piece of a call's arguments. It is provisional until `Replied`, and no gate has seen it.
    #[non_exhaustive]
    Arguments {
        /// The tool's name.
        tool: Arc<str>,
        /// The call's place among the reply's calls, from zero.
        index: usize,
        /// The piece.
        text: String,
        /// For a submission, the JSON pointer to the deliverable: empty, or `/value` in a wrapper.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deliverable_at: Option<String>,
    },
    /// The attempt in progress died: drop the text, reasoning and arguments that it showed.
    Discard,
    /// A request is being sent.
    #[non_exhaustive]
    Requested {
        /// The attempt's number in the turn, from one.
        attempt: u32,
        /// Where it goes.
        tier: Arc<str>,
        /// The tier's model.
        model: Arc<str>,
        /// Who serves that model.
        provider: Arc<str>,
        /// How many messages of the conversation it holds.
        messages: usize,
        /// The tool that the model must call.
        forced: Option<Arc<str>>,
        /// Whether the reply is held to a schema.
        #[serde(default, skip_serializing_if = "Not::not")]
        by_schema: bool,
        /// The output limit, if the caller set one or the chain lowered the tier's to fit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_output_tokens: Option<u32>,
        /// Whether it asks for a summary of the conversation, and not for its next reply.
        #[serde(default, skip_serializing_if = "Not::not")]
        for_summary: bool,
    },
    /// A request ended, well or not.
    Attempted(Arc<Attempt>),
    /// The chain moved past a tier.
    Fallback(Fallback),
    /// A complete reply entered the conversation.
    #[non_exhaustive]
    Replied {
        /// Who gave it.
        tier: Arc<str>,
        /// Which of that tier's endpoints, from zero.
        endpoint: usize,
        /// Whether the request forced a tool, or held the reply to a deliverable's schema.
        forced: bool,
        /// The reply.
        reply: Arc<Reply>,
    },
    /// A part of the conversation was left out, to make room in the window.
    Compacted(Arc<Compaction>),
    /// The close gate began a recovery round.
    #[non_exhaustive]
    Recovery {
        /// The round's number in the turn, from one.
        round: u32,
        /// What the model is told, unless a rejected submission's result already says it.
        notice: Option<Arc<str>>,
    },
    /// The model was told that it keeps making one call and getting one result.
    #[non_exhaustive]
    Repeated {
        /// How many times in a row it has done so.
        times: u32,
        /// What the model is told.
        notice: Arc<str>,
    },
    /// A hook amended or refused something.
    Hooked(Arc<Intervention>),
    /// A call waits for a person, or for a supplied result.
    #[non_exhaustive]
    Held {
        /// The call's id.
        call: Arc<str>,
        /// For a draft, what the model is told as the turn goes on. `None` if the turn pauses.
        draft: Option<Arc<str>>,
        /// When it can no longer be approved.
        expires_at: Option<Timestamp>,
        /// Whether it waits for a supplied result.
        #[serde(default, skip_serializing_if = "Not::not")]
        supplied: bool,
    },
    /// A person decided on a held call.
    #[non_exhaustive]
    Decided {
        /// The call's id.
        call: Arc<str>,
        /// The decision.
        decision: Arc<Decision>,
    },
    /// A write is about to run. This is stored first.
    #[non_exhaustive]
    Running {
        /// The call's id.
        call: Arc<str>,
    },
    /// A child turn is about to run, or to go on, in answer to a call. This is stored first.
    #[non_exhaustive]
    Delegated {
        /// The call's id.
        call: Arc<str>,
        /// The child's id.
        turn: Arc<str>,
    },
    /// Something happened in a child turn. Its own record keeps that.
    #[non_exhaustive]
    Child {
        /// The id of the call that it answers.
        call: Arc<str>,
        /// The child's id.
        turn: Arc<str>,
        /// What happened.
        event: Box<Event>,
    },
    /// A child turn paused or ended.
    Reported(Arc<ChildReport>),
    /// A call got its result.
    #[non_exhaustive]
    Settled {
        /// The call's id.
        call: Arc<str>,
        /// What became of it.
        outcome: CallOutcome,
        /// The gate that stopped it, if one did.
        cause: Option<Cause>,
        /// What the model is told.
        result: Arc<str>,
        /// The images and PDFs that go with that.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files: Vec<Content>,
        /// How long the tool took.
        elapsed_ms: Option<f64>,
    },
    /// The turn waits for a decision.
    Paused,
    /// The turn goes on after a pause, a failure or a crash.
    Resumed,
    /// The turn is done.
    #[non_exhaustive]
    Completed {
        /// The id of the call that delivered, if the turn owed a deliverable.
        submission: Option<Arc<str>>,
    },
    /// The turn failed. It can be resumed, unless it was cancelled.
    #[non_exhaustive]
    Failed {
        /// What kind of failure.
        kind: ErrorKind,
        /// The cause.
        message: String,
    },
}

impl Event {
    /// The id of the call that the event is about, if it is about one.
    pub(crate) fn call(&self) -> Option<&str> {
        match self {
            Self::Held { call, .. }
            | Self::Decided { call, .. }
            | Self::Running { call }
            | Self::Delegated { call, .. }
            | Self::Settled { call, .. } => Some(call),
            Self::Reported(report) => Some(&report.call),
            Self::Hooked(intervention) => intervention.call.as_deref(),
            _ => None,
        }
    }
}

/// How a turn began. The system prompt and the tools hold for its whole length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Start {
    /// The turn's id.
    pub turn: Arc<str>,
    /// The agent's id.
    pub agent: Arc<str>,
    /// The chain's id.
    pub chain: Arc<str>,
    /// On whose instruction the turn runs.
    pub actor: Option<Arc<str>>,
    /// The service that sent the turn, which may act for many actors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<str>>,
    /// The client's protocol, if this is a model request that was relayed, and no turn of an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<Arc<str>>,
    /// The grants that the actor held.
    pub grants: BTreeSet<String>,
    /// The system prompt as it was sent.
    pub system: Arc<str>,
    /// What this turn added to the agent's prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Arc<str>>,
    /// The tools on offer, the submission tool among them.
    pub tools: Arc<[Offer]>,
    /// The name of the submission tool.
    pub deliverable: Option<Arc<str>>,
    /// The only tier that the turn may use.
    pub pinned: Option<Arc<str>>,
    /// The stored turn that this one carries on.
    pub parent: Option<Arc<str>>,
    /// The first turn of the conversation, if that is not this one. Format 1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Arc<str>>,
    /// The call that this turn answers, if it is a child.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// The tiers for which the turn brought a key. It never goes on without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_keys: Vec<Arc<str>>,
    /// The tools that the turn brought. It never goes on without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_tools: Vec<Arc<str>>,
    /// The names of the agent's hooks. The turn never goes on without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Arc<str>>,
    /// The ids of the named budgets that it draws on. It never goes on without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Arc<str>>,
    /// Whether it was also limited by a budget that lived only in its process.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) had_unnamed_budget: bool,
    /// The drafts of earlier turns that still waited for a person.
    pub open_drafts: Vec<OpenDraft>,
    /// The conversation before this turn.
    pub history: Vec<Message>,
    /// What the user said.
    pub input: Message,
}

impl Start {
    /// The turn whose conversation this one is in: the one that it follows, or else its caller.
    pub(crate) fn forerunner(&self) -> Option<&Arc<str>> {
        let caller = self.caller.as_ref().map(|caller| &caller.turn);
        self.parent.as_ref().or(caller)
    }

    pub(crate) fn submission(&self) -> Option<&Offer> {
        self.offer(self.deliverable.as_deref()?)
    }

    /// The tool that was on offer under this name.
    pub(crate) fn offer(&self, name: &str) -> Option<&Offer> {
        self.tools.iter().find(|offer| offer.spec.name() == name)
    }
}

/// A tool on offer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offer {
    /// What the model sees.
    pub spec: ToolSpec,
    /// What running it does. A submission counts as a read.
    pub effect: Effect,
    /// The tool's [revision](crate::Tool::revision).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Whether it is a submission tool that takes the deliverable in the field `value`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub wrapped: bool,
}

impl Offer {
    /// The only field of a wrapper.
    pub(crate) const WRAPPED_IN: &str = "value";

    /// The JSON pointer to the deliverable in a submission's arguments.
    pub(crate) fn deliverable_at(&self) -> String {
        if self.wrapped {
            format!("/{}", Self::WRAPPED_IN)
        } else {
            String::new()
        }
    }
}

/// A draft in another turn of the same conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenDraft {
    /// The turn that holds it.
    pub turn: Arc<str>,
    /// The call's id.
    pub call: Arc<str>,
}

/// The kinds of failure of a turn or a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The set-up or the input is unusable, and nothing was sent.
    Config,
    /// No tier answered.
    Exhausted,
    /// The turn owed a deliverable, and no tier submitted a valid one.
    Undelivered,
    /// A content filter or the model refused.
    Refused,
    /// The turn ran out of steps, tool calls, time, tokens or money.
    Limit,
    /// The call was already decided, or another process owns the turn.
    Conflict,
    /// The store failed.
    Store,
    /// The turn was cancelled. Nothing resumes it, and a later turn can follow it.
    Cancelled,
}
