//! Making room in a conversation that has outgrown the window.
//!
//! This decides what is left out, with no I/O. Whoever drives a turn takes the steps of a [`Plan`]
//! in order, and records what each gives.

mod clear;
mod ledger;
mod shorten;
mod size;
mod summary;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tierline_providers::internal;

pub(crate) use self::clear::without_files;
use self::size::Gauge;
pub(crate) use self::size::note_count;
pub use self::summary::Excerpt;
use crate::providers::{Message, Request};
use crate::record::{Compaction, Edit, Effect, Method, Offer};

/// How far an agent goes to make room in a conversation that no tier has room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WhenFull {
    /// Shorten the largest results, then clear old reads and files, and then summarise.
    #[default]
    Summarise,
    /// Shorten and clear, but write no summary.
    Clear,
    /// Make no room, so that the turn fails.
    Fail,
}

/// Why room is wanted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pressure {
    /// A tier with a window of this many tokens had no room for the request.
    Overflow { window: u32 },
    /// The agent keeps its requests below this many tokens.
    Ceiling { tokens: u64 },
}

/// A conversation on its way to a size that leaves room for many more turns.
///
/// Sizes are in the bytes of [`size`].
pub(crate) struct Plan {
    history: Vec<Message>,
    input_at: usize,
    offers: Arc<[Offer]>,
    gauge: Gauge,
    /// The size of the system prompt, the tools and the present input, which are never cut.
    fixed: usize,
    /// The size that a whole request may have.
    room: usize,
    /// How much of that the rest of the conversation may have.
    space: usize,
}

impl Plan {
    /// `None` if the request is below the ceiling, or if no cut could make it fit.
    pub(crate) fn new(
        request: &Request,
        input_at: usize,
        offers: &Arc<[Offer]>,
        pressure: Pressure,
    ) -> Option<Self> {
        let request = internal::view(request);
        let input = request.messages.get(input_at)?;
        let preamble = size::of_preamble(request);
        let fixed = preamble + size::of(input);
        let total = preamble + size::of_all(request.messages);
        let gauge = Gauge::new(request, total);
        let room = match pressure {
            Pressure::Ceiling { tokens } => gauge.size_of(tokens),
            // The size of a file is too rough a guess to give up on.
            Pressure::Overflow { window }
                if size::tokens(preamble + size::of_text(input)) >= window.into() =>
            {
                return None;
            }
            // Some of the window is for the reply.
            Pressure::Overflow { window } => gauge.size_of(window.into()) / 8 * 7,
        };
        let space = room.saturating_sub(fixed).max(room / 8);
        let space = match pressure {
            Pressure::Ceiling { .. } if total - fixed <= space => return None,
            Pressure::Ceiling { .. } => space,
            // Whatever the estimate says, this much was too much.
            Pressure::Overflow { .. } => space.min(total - fixed),
        };
        Some(Self {
            history: request.messages.to_vec(),
            input_at,
            offers: offers.clone(),
            gauge,
            fixed,
            room,
            space,
        })
    }

    /// The size that each step aims for. Half is freed, so that the prompt cache lasts for many
    /// turns before the next compaction.
    fn goal(&self) -> usize {
        self.space / 2
    }

    /// Whether the goal is near enough that it is not worth a harsher step.
    fn has_enough(&self) -> bool {
        self.cuttable() <= self.space / 10 * 7
    }

    /// The size of all that is not fixed.
    fn cuttable(&self) -> usize {
        size::of_all(&self.history) - size::of(&self.history[self.input_at])
    }

    /// Where the turn's last reply is, or else the end. The model has not seen what follows it.
    fn newest_at(&self) -> usize {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        let last_reply = self.history.iter().rposition(is_reply);
        last_reply
            .filter(|at| *at > self.input_at)
            .unwrap_or(self.history.len())
    }

    /// Carries out `edits`, if there are any.
    fn compact(&mut self, method: Method, mut edits: Vec<Edit>) -> Option<Compaction> {
        let first_change = edits.iter().map(|edit| edit.at).min()?;
        let tokens_before = self.tokens();
        for edit in &edits {
            edit.apply(&mut self.history);
            self.input_at = edit.moved(self.input_at);
        }
        for (at, message) in self.history.iter_mut().enumerate().skip(first_change) {
            if let Some(unbound) = internal::unbound_if_unchecked(message) {
                *message = unbound.clone();
                edits.push(Edit::replace(at, unbound));
            }
        }
        Some(Compaction {
            method,
            tokens_before,
            tokens_after: self.tokens(),
            edits,
        })
    }

    fn tokens(&self) -> u64 {
        self.gauge.tokens_of(self.fixed + self.cuttable())
    }
}

/// `None` for a tool of an earlier turn that this one does not have.
fn effect_of(offers: &[Offer], tool: &str) -> Option<Effect> {
    let offer = offers.iter().find(|offer| offer.spec.name() == tool);
    offer.map(|offer| offer.effect)
}
