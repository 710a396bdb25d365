//! What a failure leads to. Retrying, moving on and blaming the tier are three decisions.

use crate::providers::{Failure, Reason, Reply};

/// Your say in how a chain judges attempts. Each method's default is what a chain does without one.
pub trait Policy: Send + Sync + 'static {
    /// Sees each complete reply. An error fails the attempt as if the provider had.
    fn accept(&self, tier: &str, reply: &Reply) -> Result<(), Failure> {
        let _ = (tier, reply);
        Ok(())
    }

    /// Sees each failed attempt, and says which reason it has.
    fn classify(&self, tier: &str, failure: &Failure) -> Reason {
        let _ = tier;
        failure.reason
    }

    /// Says what a failed attempt with this reason leads to.
    fn handling(&self, reason: Reason) -> Handling {
        Handling::default_for(reason)
    }
}

pub(super) struct Defaults;

impl Policy for Defaults {}

/// What a failed attempt leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handling {
    /// Whether the same tier is tried again, while it has retries left.
    pub retry: bool,
    /// Whether the next tier is tried. If not, the turn fails.
    pub next_tier: bool,
    /// What it does to the tier's breaker.
    pub blame: Blame,
}

/// What a failure does to a breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blame {
    /// Nothing.
    None,
    /// It counts towards opening it.
    Counts,
    /// It opens it at once.
    Opens,
}

impl Handling {
    /// What a chain does without a policy.
    pub fn default_for(reason: Reason) -> Self {
        let (retry, blame) = match reason {
            Reason::RateLimited => (true, Blame::None),
            Reason::Unavailable | Reason::BadResponse => (true, Blame::Counts),
            Reason::Timeout => (false, Blame::Counts),
            Reason::Quota | Reason::Auth | Reason::ModelNotFound => (false, Blame::Opens),
            _ => (false, Blame::None),
        };
        Self {
            retry,
            next_tier: reason != Reason::ContentFilter,
            blame,
        }
    }
}
