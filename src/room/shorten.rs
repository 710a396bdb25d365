//! The first step: the largest results lose their middle.

use std::borrow::Cow;

use super::Plan;
use crate::facts;
use crate::providers::{Message, ToolResult};
use crate::record::{Compaction, Edit, Method};

/// Less than this would hold little besides the note.
pub(super) const SHORTEST: usize = 240;

impl Plan {
    /// Cuts every result to one length: the greatest that reaches the goal, but never so short that
    /// clearing old reads would lose less.
    pub(crate) fn shorten(&mut self) -> Option<Compaction> {
        if self.has_enough() {
            return None;
        }
        let newest_at = self.newest_at();
        let all = lengths(&self.history);
        let excess = self.cuttable() - self.goal();
        let to_reach_goal = cap_for(all.iter().sum::<usize>().saturating_sub(excess), all);
        let least_old = self.space / 8;
        let least_new = cap_for(self.space / 3, lengths(&self.history[newest_at..]));

        let mut edits = Vec::new();
        for (at, message) in self.history.iter().enumerate() {
            let least = if at < newest_at { least_old } else { least_new };
            let cap = to_reach_goal.max(least).max(SHORTEST);
            if let Message::Tool(results) = message
                && results.iter().any(|result| answer(result).len() > cap)
            {
                let results = results.iter().map(|result| capped(result, cap));
                edits.push(Edit::replace(at, Message::Tool(results.collect())));
            }
        }
        self.compact(Method::Shortened, edits)
    }
}

fn lengths(messages: &[Message]) -> Vec<usize> {
    let mut lengths = Vec::new();
    for message in messages {
        if let Message::Tool(results) = message {
            lengths.extend(results.iter().map(|result| answer(result).len()));
        }
    }
    lengths
}

/// A result without any notice of replaced arguments. That stays whole, since the ledger reads it.
fn answer(result: &ToolResult) -> &str {
    facts::read_arguments_replaced(&result.text).map_or(&result.text, |(_, answer)| answer)
}

fn capped(result: &ToolResult, cap: usize) -> ToolResult {
    let mut capped = result.clone();
    let answer = answer(result);
    if let Cow::Owned(short) = head_and_tail(answer, cap) {
        let notice = &result.text[..result.text.len() - answer.len()];
        capped.text = [notice, &short].concat().into();
    }
    capped
}

/// The greatest cap on each of `lengths` that keeps their sum within `total`.
pub(super) fn cap_for(mut total: usize, mut lengths: Vec<usize>) -> usize {
    lengths.sort_unstable();
    for (at, length) in lengths.iter().enumerate() {
        let even_share = total / (lengths.len() - at);
        if *length > even_share {
            return even_share;
        }
        total -= length;
    }
    usize::MAX
}

/// `text` in at most `cap` bytes, or in [`SHORTEST`] if that is more.
pub(super) fn head_and_tail(text: &str, cap: usize) -> Cow<'_, str> {
    let cap = cap.max(SHORTEST);
    if text.len() <= cap {
        return text.into();
    }
    let each = (cap - facts::middle_left_out(usize::MAX).len()) / 2;
    let head_end = text.floor_char_boundary(each);
    let tail_start = text.ceil_char_boundary(text.len() - each);
    let note = facts::middle_left_out(original_length(&text[head_end..tail_start]));
    [&text[..head_end], &note, &text[tail_start..]]
        .concat()
        .into()
}

/// How long `text` was before any earlier shortening.
fn original_length(text: &str) -> usize {
    match facts::read_middle_left_out(text) {
        Some(bytes) => (text.len() - facts::middle_left_out(bytes).len()).saturating_add(bytes),
        None => text.len(),
    }
}
