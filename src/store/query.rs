//! Which whole records to list.

use serde::{Deserialize, Serialize};

use crate::record::{Index, Status};

/// Which turns to list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// What the turns must have in common.
    pub filter: Filter,
    /// List only turns older than this one, to get the next page.
    pub before: Option<String>,
    /// The most turns to list.
    pub limit: u32,
}

impl Query {
    /// The newest `limit` turns that pass `filter`.
    pub fn new(filter: Filter, limit: u32) -> Self {
        Self {
            filter,
            before: None,
            limit,
        }
    }

    /// The page after the one that ended with `turn`.
    #[must_use]
    pub fn before(self, turn: impl Into<String>) -> Self {
        Self {
            before: Some(turn.into()),
            ..self
        }
    }
}

/// What listed turns must have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Filter {
    /// Nothing.
    #[default]
    All,
    /// They stand failed.
    Failed,
    /// The chain moved past a tier.
    FellBack,
    /// They stand failed for want of a deliverable.
    Undelivered,
    /// A call waits for a person: these are the pending approvals.
    Waiting,
    /// They have not ended: they are running, or their owner crashed.
    Running,
}

impl Filter {
    /// Whether a turn with this index passes.
    pub fn matches(self, index: &Index) -> bool {
        match self {
            Self::All => true,
            Self::Failed => index.status == Status::Failed,
            Self::FellBack => index.fell_back,
            Self::Undelivered => index.undelivered,
            Self::Waiting => index.pending > 0,
            Self::Running => index.status == Status::Running,
        }
    }
}
