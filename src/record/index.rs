//! The few facts about a turn by which a store finds it.

use serde::{Deserialize, Serialize};

use super::{Cause, ErrorKind, Event};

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
    /// It failed, and can be resumed.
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
}

impl Index {
    pub(crate) fn apply(&mut self, event: &Event) {
        if let Some(status) = Status::after(event) {
            self.status = status;
            self.undelivered = matches!(
                event,
                Event::Failed {
                    kind: ErrorKind::Undelivered,
                    ..
                }
            );
        }
        match event {
            Event::Fallback(_) => self.fell_back = true,
            Event::Held { .. } => self.pending += 1,
            Event::Decided { .. }
            | Event::Settled {
                cause: Some(Cause::Expired),
                ..
            } => {
                self.pending = self.pending.saturating_sub(1);
            }
            _ => {}
        }
    }
}
