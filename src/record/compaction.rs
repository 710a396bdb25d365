//! A change to what a model is sent, made so that a conversation fits its window.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::providers::Message;

/// One step that made a conversation smaller, so that it fits a window. It changes what the model
/// is sent from here on, and no earlier event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compaction {
    /// What was done.
    pub method: Method,
    /// The estimated size of the request before it.
    pub tokens_before: u64,
    /// The estimated size of the request after it.
    pub tokens_after: u64,
    /// The changes themselves are stored, so that no later release can replay them differently.
    pub(crate) edits: Vec<Edit>,
}

/// How a [`Compaction`] made room. The methods are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// The middle of the largest results was left out.
    Shortened,
    /// The results of old reads, and old files, were left out.
    Cleared,
    /// The oldest messages gave way to a summary and a ledger of their writes.
    Summarised,
}

/// `removed` messages from `at` on give way to others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) at: usize,
    pub(crate) removed: usize,
    pub(crate) with: Vec<Message>,
}

impl Compaction {
    /// The messages that it put into the conversation.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.edits.iter().flat_map(|edit| &edit.with)
    }

    /// Where the message that was at `place` is afterwards, given that it is kept.
    pub(crate) fn moved(&self, place: usize) -> usize {
        self.edits.iter().fold(place, |at, edit| edit.moved(at))
    }
}

impl fmt::Display for Compaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.method {
            Method::Shortened => "the largest results were shortened",
            Method::Cleared => "old reads and files were cleared",
            Method::Summarised => "the oldest part was summarised",
        };
        let (before, after) = (self.tokens_before, self.tokens_after);
        write!(f, "{what}, from about {before} tokens to {after}")
    }
}

impl Edit {
    pub(crate) fn replace(at: usize, with: Message) -> Self {
        Self {
            at,
            removed: 1,
            with: vec![with],
        }
    }

    /// A record may have been damaged, so the range is not trusted.
    pub(crate) fn apply(&self, history: &mut Vec<Message>) {
        let end = self.end().min(history.len());
        history.splice(self.at.min(end)..end, self.with.iter().cloned());
    }

    pub(crate) fn moved(&self, place: usize) -> usize {
        if self.end() <= place {
            place - self.removed + self.with.len()
        } else {
            place
        }
    }

    fn end(&self) -> usize {
        self.at.saturating_add(self.removed)
    }
}
