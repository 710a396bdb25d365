//! The link between a turn and a child: a turn of another agent that answers one of its calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Amount, CallOutcome, Effect, Event, Record, Status, Timestamp};
use crate::facts;
use crate::providers::Usage;

/// The tool call that started a child turn, when [an agent is a tool](crate::Tool::agent).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The turn that made it.
    pub turn: Arc<str>,
    /// The call's id.
    pub call: Arc<str>,
    /// One for the child of an ordinary turn, two for its child, and so on.
    pub depth: u32,
}

/// Where a child turn stood when it paused or ended. Its figures are totals, its own children's
/// included, so a later report replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChildReport {
    /// The id of the call that it answers.
    pub call: Arc<str>,
    /// The child's id.
    pub turn: Arc<str>,
    /// Where it stood.
    pub status: Status,
    /// As [`Record::usage`].
    pub usage: Usage,
    /// As [`Record::cost`].
    pub cost: Option<f64>,
    pub(crate) charged: Amount,
    /// The calls for which it paused.
    pub(crate) pending: Vec<PendingCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) writes: Vec<ChildWrite>,
    /// The child itself, if it has not completed and no store keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) record: Option<Record>,
}

/// All that someone must know of a child's call to decide on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingCall {
    pub(super) id: Arc<str>,
    pub(super) name: Arc<str>,
    pub(super) arguments: String,
    pub(super) effect: Option<Effect>,
    pub(super) tier: Arc<str>,
    pub(super) supplied: bool,
    pub(super) expires_at: Option<Timestamp>,
}

/// A call of a child's, or of its children's, that is no read. A model that does not get the
/// child's output is told of these, or it might ask for them again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildWrite {
    tool: Arc<str>,
    arguments: String,
    outcome: CallOutcome,
}

impl ChildWrite {
    pub(crate) fn of(child: &Record) -> Vec<Self> {
        let mut writes = Vec::new();
        for action in child.decision_log() {
            if action.outcome() != CallOutcome::Refused {
                writes.push(Self {
                    tool: action.tool().into(),
                    arguments: action.call.arguments().to_owned(),
                    outcome: action.outcome(),
                });
                writes.extend_from_slice(action.child_writes());
            }
        }
        writes
    }

    pub(super) fn may_take_effect(&self) -> bool {
        matches!(
            self.outcome,
            CallOutcome::Ran | CallOutcome::Unknown | CallOutcome::Held
        )
    }

    /// `answer`, followed by the writes if there are any.
    pub(crate) fn told_after(answer: &str, writes: &[Self]) -> String {
        if writes.is_empty() {
            return answer.to_owned();
        }
        let told = writes.iter().map(|write| {
            let arguments: Option<Value> = serde_json::from_str(&write.arguments).ok();
            json!({"tool": write.tool, "arguments": arguments, "outcome": write.outcome})
        });
        facts::with_child_writes(answer, &told.collect::<Value>().to_string())
    }
}

impl ChildReport {
    pub(crate) fn new(call: Arc<str>, child: &Record, is_stored: bool) -> Self {
        let status = child.status();
        let pending = match status {
            Status::Paused => child.pending(),
            _ => Vec::new(),
        };
        Self {
            call,
            turn: child.turn.clone(),
            status,
            usage: child.usage(),
            cost: child.cost(),
            charged: child.charged(),
            pending: pending.iter().map(super::Action::as_pending).collect(),
            writes: ChildWrite::of(child),
            record: (!is_stored && status != Status::Completed).then(|| child.clone()),
        }
    }
}

impl Record {
    /// The latest report of each child turn.
    pub fn children(&self) -> impl Iterator<Item = &ChildReport> {
        let mut latest = BTreeMap::new();
        for event in self.events() {
            if let Event::Reported(report) = event {
                latest.insert(&report.turn, &**report);
            }
        }
        latest.into_values()
    }

    /// The latest report of one child turn.
    pub(crate) fn child(&self, turn: &str) -> Option<&ChildReport> {
        self.children().find(|report| *report.turn == *turn)
    }

    pub(crate) fn charged(&self) -> Amount {
        let own = self.attempts().map(|attempt| attempt.charged());
        own.chain(self.children().map(|child| child.charged)).sum()
    }
}
