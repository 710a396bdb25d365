//! One stored turn beside one tier's replay of it.

use std::sync::Arc;

use crate::agent::rehearsal::{CallValue, is_same_value};
use crate::facts;
use crate::record::{Action, Record, Status};

/// A stored turn, and what one tier did in its place.
///
/// Calls are compared by their tool and the value of the arguments that the model wrote, in any
/// order. Submissions are not among them, and the text of replies is not compared.
#[derive(Clone, Debug)]
pub struct Comparison {
    tier: Arc<str>,
    recorded: Arc<Record>,
    replayed: Arc<Record>,
    missing: Vec<Action>,
    extra: Vec<Action>,
}

impl Comparison {
    pub(super) fn new(tier: Arc<str>, recorded: Arc<Record>, replayed: Record) -> Self {
        let mut unmatched: Vec<(CallValue, Action)> = calls(&recorded)
            .map(|action| (value_of(&action), action))
            .collect();
        let mut extra = Vec::new();
        for action in calls(&replayed) {
            let value = value_of(&action);
            match unmatched.iter().position(|(other, _)| *other == value) {
                Some(at) => drop(unmatched.remove(at)),
                None => extra.push(action),
            }
        }
        Self {
            tier,
            recorded,
            replayed: Arc::new(replayed),
            missing: unmatched.into_iter().map(|(_, action)| action).collect(),
            extra,
        }
    }

    /// The tier that replayed the turn.
    pub fn tier(&self) -> &str {
        &self.tier
    }

    /// The stored turn.
    pub fn recorded(&self) -> &Record {
        &self.recorded
    }

    /// The replay, with its reply, deliverable, actions, cost and any failure. It is in no store.
    pub fn replayed(&self) -> &Record {
        &self.replayed
    }

    /// The stored turn's calls that the tier did not make.
    pub fn missing_calls(&self) -> &[Action] {
        &self.missing
    }

    /// The tier's calls that the stored turn did not make.
    pub fn extra_calls(&self) -> &[Action] {
        &self.extra
    }

    /// Whether the tier made the same calls, each as often, and did not fail.
    pub fn same_calls(&self) -> bool {
        !self.has_failed() && self.missing.is_empty() && self.extra.is_empty()
    }

    /// Whether both turns completed with the same deliverable or owed none, or both paused.
    pub fn same_deliverable(&self) -> bool {
        if self.has_failed() || self.replayed.status() != self.recorded.status() {
            return false;
        }
        match (self.recorded.deliverable(), self.replayed.deliverable()) {
            (Some(recorded), Some(replayed)) => is_same_value(&recorded, &replayed),
            (recorded, replayed) => recorded.is_none() && replayed.is_none(),
        }
    }

    /// Whether the calls or the deliverable differ.
    pub fn has_diverged(&self) -> bool {
        !(self.same_calls() && self.same_deliverable())
    }

    pub(super) fn has_failed(&self) -> bool {
        self.replayed.status() == Status::Failed
    }

    /// Whether the tier made a call that the record has no result for.
    pub(super) fn left_the_record(&self) -> bool {
        calls(&self.replayed).any(|action| action.result() == Some(facts::NOT_ON_RECORD))
    }

    /// Whether the calls are the same, and the writes among them came in another order.
    pub(super) fn reordered_writes(&self) -> bool {
        let writes = |record| {
            let writes = calls(record).filter(Action::is_write);
            writes.map(|action| value_of(&action))
        };
        self.same_calls() && !writes(&self.recorded).eq(writes(&self.replayed))
    }
}

fn calls(record: &Record) -> impl Iterator<Item = Action> {
    let submission = record
        .start()
        .and_then(|start| start.deliverable.as_deref());
    let actions = record.actions().into_iter();
    actions.filter(move |action| Some(action.tool()) != submission)
}

fn value_of(action: &Action) -> CallValue {
    CallValue::of(action.as_proposed())
}
