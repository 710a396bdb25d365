//! The second step: old files, and the results of old reads, are left out.

use std::mem;

use super::{Plan, effect_of, size};
use crate::facts;
use crate::providers::{Content, Message, Reply, ToolResult};
use crate::record::{Compaction, Edit, Effect, Method};

impl Plan {
    /// Goes from the oldest message on, until the goal is reached. A read can be made again, so
    /// this loses nothing for good.
    pub(crate) fn clear(&mut self) -> Option<Compaction> {
        if self.has_enough() {
            return None;
        }
        let mut left = self.cuttable();
        let mut edits = Vec::new();
        for at in (0..self.newest_at()).filter(|at| *at != self.input_at) {
            if left <= self.goal() {
                break;
            }
            let cleared = match &self.history[..=at] {
                [.., Message::Assistant(reply), Message::Tool(results)] => {
                    let results = results.iter().map(|result| self.cleared(reply, result));
                    Message::Tool(results.collect())
                }
                [.., message @ Message::User(_)] => without_files(message),
                _ => continue,
            };
            let freed = size::of(&self.history[at]).saturating_sub(size::of(&cleared));
            if freed > 0 {
                left -= freed;
                edits.push(Edit::replace(at, cleared));
            }
        }
        self.compact(Method::Cleared, edits)
    }

    fn cleared(&self, reply: &Reply, result: &ToolResult) -> ToolResult {
        let call = reply.calls().find(|call| *call.id() == *result.call);
        let effect = call.and_then(|call| effect_of(&self.offers, call.name()));
        let mut cleared = without_its_files(result);
        if effect == Some(Effect::Read) && result.text.len() > facts::CLEARED_RESULT.len() {
            cleared.text = facts::CLEARED_RESULT.into();
        }
        cleared
    }
}

/// `message` with a note in the place of each file.
pub(crate) fn without_files(message: &Message) -> Message {
    match message {
        Message::User(content) => Message::User(content.iter().map(without_file).collect()),
        Message::Tool(results) => Message::Tool(results.iter().map(without_its_files).collect()),
        other => other.clone(),
    }
}

fn without_its_files(result: &ToolResult) -> ToolResult {
    let mut result = result.clone();
    for file in mem::take(&mut result.files)
        .iter()
        .filter_map(Content::as_file)
    {
        let note = facts::cleared_file(file.media_type());
        result.text = format!("{}\n{note}", result.text).into();
    }
    result
}

fn without_file(piece: &Content) -> Content {
    match piece {
        Content::Image(file) | Content::Pdf(file) => {
            Content::text(facts::cleared_file(file.media_type()))
        }
        text => text.clone(),
    }
}
