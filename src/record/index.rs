//! The few facts about a turn by which a store finds it.

use serde::{Deserialize, Serialize};

use super::{Event, Record, Timestamp};

/// Where a turn stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It is running, or its owner crashed or dropped it.
    #[default]
    Running,
    /// It waits for a decision.
    Paused,
    /// It is done.
    Completed,
    /// It failed and can be resumed, or it was cancelled.
    Failed,
}

impl Status {
    /// The status that `event` puts a turn in, if it changes it.
    pub(crate) fn after(event: &Event) -> Option<Self> {
        match event {
            Event::Started(_) | Event::Resumed => Some(Self::Running),
            Event::Paused => Some(Self::Paused),
            Event::Completed { .. } => Some(Self::Completed),
            Event::Failed { .. } => Some(Self::Failed),
            _ => None,
        }
    }
}

/// What a [`Store`](crate::store::Store) keeps beside a turn's events, so that it can filter
/// without reading them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// Where the turn stands.
    pub status: Status,
    /// Whether the chain moved past a tier.
    pub fell_back: bool,
    /// Whether the turn stands failed for want of its deliverable.
    pub undelivered: bool,
    /// How many calls wait for a person.
    pub pending: u32,
    /// How many calls were approved and have no result yet.
    pub approved: u32,
    /// How many writes have the outcome `unknown`, counting one that is running.
    pub unknown: u32,
    /// When the turn next has work, such as an approval that expires. It is the Unix epoch if there
    /// is work now, and `None` if there will be none unless a person acts.
    pub work_at: Option<Timestamp>,
}

impl Index {
    /// The index of a whole record.
    pub fn of(record: &Record) -> Self {
        record.state().index()
    }
}
