//! What recovery asks of a store.

use std::sync::Arc;
use std::time::Duration;

use super::Lease;

/// Which turn [`Store::claim_orphan`](super::Store::claim_orphan) may claim, and for whom.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OrphanSearch {
    /// Only a turn of this agent.
    pub agent: Arc<str>,
    /// Only one whose work has waited for no longer than this.
    pub within: Duration,
    /// Only one that is newer than the turn with this id.
    pub after: Option<Arc<str>>,
    /// Only the turn with this id.
    pub only: Option<Arc<str>>,
    /// The lease to give it, but for the turn's id.
    lease: Lease,
}

impl OrphanSearch {
    pub(crate) fn new(agent: Arc<str>, within: Duration, lease: Duration) -> Self {
        Self {
            agent,
            within,
            after: None,
            only: None,
            lease: Lease::new("", lease),
        }
    }

    /// The lease under which `turn` is claimed. Its owner and length are the same for any turn.
    pub fn lease(&self, turn: impl Into<Arc<str>>) -> Lease {
        Lease {
            turn: turn.into(),
            ..self.lease.clone()
        }
    }
}

/// A turn that was claimed for recovery.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimedOrphan {
    /// Its id.
    pub turn: Arc<str>,
    /// How many recoveries of it in a row have died, before this one.
    pub deaths: u32,
}

impl ClaimedOrphan {
    /// The answer of a [`Store::claim_orphan`](super::Store::claim_orphan) that has claimed `turn`.
    pub fn new(turn: impl Into<Arc<str>>, deaths: u32) -> Self {
        Self {
            turn: turn.into(),
            deaths,
        }
    }
}
