//! Reasoning that a server left in the text.
//!
//! Only a closed `<think>` block at the very start is reasoning. Any other such text is part of the
//! answer, so the start of a reply is held back until it is known which it is.

use std::mem;

use super::decode::keep_thought;
use crate::wire::PartialReply;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// What is known of the start of a reply's text.
#[derive(Default)]
pub(in crate::wire) struct Opening {
    state: State,
    held: String,
}

impl Opening {
    /// For a reply whose text is all answer, whatever it starts with.
    pub(in crate::wire) fn verbatim() -> Self {
        Self {
            state: State::Answer,
            held: String::new(),
        }
    }
}

#[derive(Clone, Copy)]
enum State {
    /// A block may begin at this place in what is held. Before it is only white space.
    Undecided {
        tag_at: usize,
    },
    /// The places in what is held where the thought begins, and up to which it has been shown.
    Thinking {
        from: usize,
        shown: usize,
    },
    /// The white space after the block is not yet past.
    Closed,
    Answer,
}

impl Default for State {
    fn default() -> Self {
        Self::Undecided { tag_at: 0 }
    }
}

/// Adds a piece of a message's content.
pub(super) fn add_content(delta: &str, partial: &mut PartialReply<'_>) {
    match partial.opening.state {
        State::Answer => partial.text(delta),
        State::Closed => begin_answer(delta.trim_start(), partial),
        State::Undecided { tag_at } => undecided(tag_at, delta, partial),
        State::Thinking { from, shown } => {
            hold(delta, partial);
            thinking(from, shown, partial);
        }
    }
}

/// Makes text of what is held, since no block can close any more.
pub(super) fn settle(partial: &mut PartialReply<'_>) {
    let held = release(partial);
    begin_answer(&held, partial);
}

fn undecided(tag_at: usize, delta: &str, partial: &mut PartialReply<'_>) {
    hold(delta, partial);
    let Opening { state, held } = &mut partial.opening;
    let start = held[tag_at..].trim_start();
    let tag_at = held.len() - start.len();
    if start.starts_with(OPEN) {
        let from = tag_at + OPEN.len();
        thinking(from, from, partial);
    } else if OPEN.starts_with(start) {
        *state = State::Undecided { tag_at };
    } else {
        settle(partial);
    }
}

fn thinking(from: usize, shown: usize, partial: &mut PartialReply<'_>) {
    let Opening { state, held } = &mut partial.opening;
    let fresh = &held[shown..];
    let Some(length) = fresh.find(CLOSE) else {
        let may_close = |at: &usize| CLOSE.starts_with(&fresh[*at..]);
        let length = fresh.rfind('<').filter(may_close).unwrap_or(fresh.len());
        partial.live.reasoning(&fresh[..length]);
        let shown = shown + length;
        *state = State::Thinking { from, shown };
        return;
    };
    partial.live.reasoning(&fresh[..length]);
    *state = State::Closed;
    let end = shown + length;
    let held = release(partial);
    keep_thought(held[from..end].trim(), partial);
    add_content(&held[end + CLOSE.len()..], partial);
}

fn begin_answer(text: &str, partial: &mut PartialReply<'_>) {
    if !text.is_empty() {
        partial.opening.state = State::Answer;
        partial.text(text);
    }
}

fn hold(delta: &str, partial: &mut PartialReply<'_>) {
    partial.opening.held.push_str(delta);
    partial.output(delta.len());
}

fn release(partial: &mut PartialReply<'_>) -> String {
    let held = mem::take(&mut partial.opening.held);
    partial.uncount(held.len());
    held
}
