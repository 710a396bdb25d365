//! Giving a replay the notes that hooks added to the stored turn, without running those hooks.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};

use crate::hook::{BeforeRequest, Hook, TurnContext};
use crate::record::{Change, Event, Record};
use crate::{ToolError, lock};

/// The notes of each request that is still to come.
pub(super) struct Notes(Mutex<VecDeque<Vec<Arc<str>>>>);

impl Notes {
    /// `None` if no hook added one.
    pub(super) fn of(record: &Record) -> Option<Self> {
        let mut by_request = VecDeque::new();
        let mut since_last_reply = Vec::new();
        for entry in record.entries() {
            if let Event::Replied { .. } = entry.event {
                by_request.push_back(mem::take(&mut since_last_reply));
            } else if let Event::Hooked(hooked) = &entry.event
                && let Change::Note { note } = &hooked.change
            {
                since_last_reply.push(note.clone());
            }
        }
        by_request.push_back(since_last_reply);
        let has_any = by_request.iter().any(|notes| !notes.is_empty());
        has_any.then(|| Self(Mutex::new(by_request)))
    }
}

impl Hook for Notes {
    async fn before_request(
        &self,
        _: &TurnContext,
        request: &mut BeforeRequest,
    ) -> Result<(), ToolError> {
        for note in lock(&self.0).pop_front().unwrap_or_default() {
            request.add_note(note);
        }
        Ok(())
    }
}
