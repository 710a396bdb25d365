//! What became of a request to a tier, and why the chain moved on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Amount;
use crate::providers::{Reason, Usage};

/// One request to one tier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// Its number in the turn, from one.
    pub attempt: u32,
    /// Where it went.
    pub tier: Arc<str>,
    /// Why it failed. `None` if it succeeded.
    pub reason: Option<Reason>,
    /// The provider's own words about the failure.
    pub message: Option<String>,
    /// The HTTP status.
    pub status: Option<u16>,
    /// The provider's id for the request.
    pub request_id: Option<String>,
    /// The time to the first text, reasoning or arguments.
    pub first_output_ms: Option<f64>,
    /// The time to its end.
    pub total_ms: f64,
    /// What the provider reported.
    pub usage: Usage,
    /// US dollars. `None` without usage or without a price.
    pub cost: Option<f64>,
    /// What budgets were charged in place of `usage` and `cost`, if the attempt got output that the
    /// provider did not wholly report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
}

/// What an attempt probably used: the reported counts, and a token for every four bytes of what
/// they leave out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The tokens.
    pub usage: Usage,
    /// US dollars. `None` without a price.
    pub cost: Option<f64>,
}

impl Attempt {
    /// An attempt that was in flight when its process died, so that nothing more is known of it.
    pub(crate) fn abandoned(attempt: u32, tier: Arc<str>) -> Self {
        Self {
            attempt,
            tier,
            reason: Some(Reason::Cancelled),
            message: Some("the turn's owner stopped before the attempt ended".to_owned()),
            status: None,
            request_id: None,
            first_output_ms: None,
            total_ms: 0.0,
            usage: Usage::default(),
            cost: None,
            estimate: None,
        }
    }

    /// What counts against a budget.
    pub(crate) fn charged(&self) -> Amount {
        let (usage, cost) = match self.estimate {
            Some(estimate) => (estimate.usage, estimate.cost),
            None => (self.usage, self.cost),
        };
        Amount {
            tokens: usage.total_tokens().unwrap_or_default(),
            cost: cost.unwrap_or_default(),
        }
    }
}

/// The chain moved past a tier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredFallback")]
#[non_exhaustive]
pub struct Fallback {
    /// The tier that was left.
    pub tier: Arc<str>,
    /// Why.
    pub reason: Reason,
    /// The details.
    pub message: String,
    /// Whether it was left without being sent the request.
    pub skipped: bool,
}

impl Fallback {
    /// The close gate gives up on a tier.
    pub(crate) fn undelivered(tier: Arc<str>, message: String) -> Self {
        Self {
            tier,
            reason: Reason::Undelivered,
            message,
            skipped: false,
        }
    }
}

/// A [`Fallback`] as any release wrote it. The first wrote no `skipped`.
#[derive(Deserialize)]
struct StoredFallback {
    tier: Arc<str>,
    reason: Reason,
    message: String,
    skipped: Option<bool>,
}

impl StoredFallback {
    /// Two of the first release's reasons could come from a skip or from a provider, and its own
    /// words tell which. They stay as they are here, whatever later releases say.
    fn was_a_skip_in_the_first_release(&self) -> bool {
        match self.reason {
            Reason::NoToolSupport
            | Reason::CannotForce
            | Reason::NoImageSupport
            | Reason::NoPdfSupport
            | Reason::CircuitOpen
            | Reason::Saturated => true,
            Reason::ContextOverflow => self.message.starts_with("the request has at least "),
            Reason::RateLimited => self.message.starts_with("the tier is rate-limited for "),
            _ => false,
        }
    }
}

impl From<StoredFallback> for Fallback {
    fn from(stored: StoredFallback) -> Self {
        Self {
            skipped: stored
                .skipped
                .unwrap_or_else(|| stored.was_a_skip_in_the_first_release()),
            tier: stored.tier,
            reason: stored.reason,
            message: stored.message,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_releases_skips_are_told_from_its_failures() {
        let cases = [
            (
                "no-tool-support",
                "the request carries tools, and this tier is text-only",
                true,
            ),
            (
                "circuit-open",
                "the tier is open after failures for another 9.5s",
                true,
            ),
            ("saturated", "the tier is at its max_concurrency", true),
            (
                "rate-limited",
                "the tier is rate-limited for another 20.0s",
                true,
            ),
            ("rate-limited", "Too many requests.", false),
            (
                "context-overflow",
                "the request has at least 9 tokens, and the window is 8",
                true,
            ),
            ("context-overflow", "The prompt is too long.", false),
            (
                "undelivered",
                "no valid call to `submit` in 2 recovery rounds",
                false,
            ),
        ];
        for (reason, message, skipped) in cases {
            let mut stored = json!({"tier": "a", "reason": reason, "message": message});
            assert_eq!(
                Fallback::deserialize(&stored).unwrap().skipped,
                skipped,
                "{message}"
            );
            stored["skipped"] = json!(!skipped);
            assert_eq!(
                Fallback::deserialize(&stored).unwrap().skipped,
                !skipped,
                "{message}"
            );
        }
    }
}
