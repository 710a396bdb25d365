//! Which stored format an event needs. An older release must refuse a turn that it would misread.

use super::{Cause, ErrorKind, Event, Start};
use crate::providers::{Message, Reason};

impl Event {
    /// The oldest format that can hold the event.
    pub(crate) fn format(&self) -> u32 {
        if self.needs_format_2() { 2 } else { 1 }
    }

    fn needs_format_2(&self) -> bool {
        match self {
            Self::Repeated { .. }
            | Self::Compacted(_)
            | Self::Hooked(_)
            | Self::Delegated { .. }
            | Self::Reported(_) => true,
            Self::Started(start) => start.needs_format_2(),
            Self::Held { supplied, .. } => *supplied,
            Self::Decided { decision, .. } => decision.arguments.is_some(),
            Self::Settled { cause, files, .. } => {
                matches!(cause, Some(Cause::Cancelled | Cause::Hook)) || !files.is_empty()
            }
            Self::Failed { kind, .. } => *kind == ErrorKind::Cancelled,
            Self::Fallback(fallback) => is_new(fallback.reason),
            // A policy or an adapter may give an attempt any reason.
            Self::Attempted(attempt) => attempt.reason.is_some_and(is_new),
            _ => false,
        }
    }
}

impl Start {
    fn needs_format_2(&self) -> bool {
        let has_files_in_results = |message: &Message| match message {
            Message::Tool(results) => results.iter().any(|result| !result.files.is_empty()),
            _ => false,
        };
        self.caller.is_some()
            || self.submission().is_some_and(|offer| offer.wrapped)
            || !self.own_keys.is_empty()
            || !self.own_tools.is_empty()
            || !self.hooks.is_empty()
            || !self.budgets.is_empty()
            || self.history.iter().any(has_files_in_results)
    }
}

fn is_new(reason: Reason) -> bool {
    matches!(reason, Reason::Outrun | Reason::CannotExpress)
}
