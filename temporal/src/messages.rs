//! The JSON that crosses Temporal. Programs in other languages, and stored histories, rely on it.

use serde::{Deserialize, Serialize};
use tierline::record::{CallOutcome, Index, Status, Timestamp};
use tierline::{Decision, ErrorKind, Record};

/// A workflow's id is this and then its turn's, so that a client never wakes a workflow of another
/// kind.
pub(crate) const ID_PREFIX: &str = "tierline:";

/// The workflow's argument, for a turn that is not in the store yet.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    pub(crate) input: String,
    pub(crate) actor: Option<String>,
    #[serde(default)]
    pub(crate) grants: Vec<String>,
    pub(crate) instructions: Option<String>,
    pub(crate) after: Option<String>,
}

/// The argument of the update `decide`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decide {
    pub(crate) call: String,
    approved: bool,
    by: String,
    reason: Option<String>,
    /// JSON text, as in the record, so that no number is rounded on its way.
    arguments: Option<String>,
}

/// The argument of the update `supply`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Supply {
    pub(crate) call: String,
    pub(crate) result: Option<String>,
    pub(crate) error: Option<String>,
}

/// What the workflow asks a worker to put in the store.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Command {
    Start(Start),
    Decide(Decide),
    Supply(Supply),
}

/// Where a turn stands that has paused or ended. It has nothing that a user or a model wrote.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Standing {
    turn: String,
    status: Status,
    pub(crate) error: Option<ErrorKind>,
    pending: Vec<Pending>,
    /// The calls whose writes may or may not have happened.
    unknown: Vec<String>,
    /// When the first of the pending calls expires.
    pub(crate) expires_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pending {
    call: String,
    tool: String,
    supplied: bool,
}

impl Decide {
    pub(crate) fn decision(&self) -> Decision {
        let mut decision = Decision::approve(&self.by);
        decision.approved = self.approved;
        decision.reason.clone_from(&self.reason);
        decision.arguments.clone_from(&self.arguments);
        decision
    }
}

impl Standing {
    pub(crate) fn of(record: &Record) -> Self {
        let pending = record.pending().into_iter().map(|action| Pending {
            call: action.call().to_owned(),
            tool: action.tool().to_owned(),
            supplied: action.is_supplied(),
        });
        let actions = record.actions().into_iter();
        let unknown = actions.filter(|action| action.outcome() == CallOutcome::Unknown);
        Self {
            turn: record.turn().to_owned(),
            status: record.status(),
            error: record.failure().map(|(kind, _)| kind),
            pending: pending.collect(),
            unknown: unknown.map(|action| action.call().to_owned()).collect(),
            expires_at: Index::of(record).work_at,
        }
    }

    /// Whether its workflow can close. A turn that has completed may still have drafts to run.
    pub(crate) fn is_over(&self) -> bool {
        self.status == Status::Failed || self.pending.is_empty()
    }
}
