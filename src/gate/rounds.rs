//! Recovery: how many rounds each tier has used, and when the gate gives up on one.

use std::collections::HashMap;
use std::sync::Arc;

use crate::providers::Reason;
use crate::record::{ErrorKind, Event, Fallback};

#[derive(Default)]
pub(crate) struct Rounds {
    begun: u32,
    /// Whether a round has begun and has no reply yet.
    open: bool,
    /// Whether the turn failed as undelivered, and has had no reply since.
    is_retry: bool,
    used: HashMap<Arc<str>, u32>,
    given_up: Vec<Arc<str>>,
}

/// What the gate does about a reply that did not deliver.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    Begin { round: u32 },
    Ask,
    GiveUpOnTier,
    GiveUp,
}

impl Rounds {
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::Recovery { round, .. } => {
                self.begun = *round;
                self.open = true;
            }
            Event::Replied { tier, .. } if self.open => {
                *self.used.entry(tier.clone()).or_default() += 1;
                self.open = false;
                self.is_retry = false;
            }
            Event::Fallback(Fallback {
                tier,
                reason: Reason::Undelivered,
                ..
            }) => self.given_up.push(tier.clone()),
            // Whoever resumes the turn is asking for a fresh set of rounds.
            Event::Failed {
                kind: ErrorKind::Undelivered,
                ..
            } => {
                self.is_retry = true;
                self.used.clear();
                self.given_up.clear();
            }
            _ => {}
        }
    }

    pub(crate) fn have_begun(&self) -> bool {
        self.begun > 0
    }

    pub(crate) fn given_up(&self) -> &[Arc<str>] {
        &self.given_up
    }

    /// The next move, when `tier` gave the last reply and each of `able_tiers` tiers gets `allowed`
    /// rounds.
    pub(crate) fn next(&self, tier: &Arc<str>, allowed: u32, able_tiers: usize) -> Recovery {
        let begin = Recovery::Begin {
            round: self.begun.saturating_add(1),
        };
        let used = self.used.get(tier).copied().unwrap_or(0);
        if self.open {
            Recovery::Ask
        } else if self.is_retry {
            // Even where no rounds are allowed, a resume that sent nothing would be of no use.
            begin
        } else if !self.given_up.contains(tier) && used >= allowed {
            Recovery::GiveUpOnTier
        } else if allowed == 0 || self.given_up.len() >= able_tiers {
            Recovery::GiveUp
        } else {
            begin
        }
    }
}
