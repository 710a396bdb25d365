//! What a chain says about itself.

use std::sync::Arc;
use std::time::Duration;

use super::BreakerState;
use super::tier::AnyTier;
use crate::providers::{Capability, ModelSpec};

/// A chain's settings. The [`Chain`](super::Chain) method of each field's name sets and explains
/// it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each field is documented at its setter")]
pub struct Settings {
    pub retries: u32,
    pub backoff: Duration,
    pub max_retry_wait: Duration,
    pub retry_budget: u32,
    pub first_output_timeout: Duration,
    pub idle_timeout: Duration,
    pub attempt_timeout: Duration,
    pub reader_timeout: Duration,
    pub breaker_failures: u32,
    pub breaker_cooldown: Duration,
    pub hedge_after: Option<Duration>,
    pub fall_back_on_content_filter: bool,
    pub trace_content: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retries: 2,
            backoff: Duration::from_millis(500),
            max_retry_wait: Duration::from_secs(5),
            retry_budget: 20,
            first_output_timeout: Duration::from_mins(5),
            idle_timeout: Duration::from_mins(3),
            attempt_timeout: Duration::from_mins(20),
            reader_timeout: Duration::from_mins(5),
            breaker_failures: 5,
            breaker_cooldown: Duration::from_secs(30),
            hedge_after: None,
            fall_back_on_content_filter: false,
            trace_content: false,
        }
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<(), String> {
        let zeros = [
            ("first_output_timeout", self.first_output_timeout.is_zero()),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("attempt_timeout", self.attempt_timeout.is_zero()),
            ("reader_timeout", self.reader_timeout.is_zero()),
            ("breaker_failures", self.breaker_failures == 0),
        ];
        for (name, is_zero) in zeros {
            if is_zero {
                return Err(format!("{name} must be above zero"));
            }
        }
        Ok(())
    }
}

/// A tier, and its health at one moment. With several endpoints, it is the healthiest one's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TierStatus {
    /// The tier's id.
    pub id: Arc<str>,
    /// The model of its first endpoint.
    pub model: ModelSpec,
    /// What it is declared to do.
    pub capability: Capability,
    /// How many endpoints it has.
    pub endpoints: usize,
    /// The state of its breaker.
    pub breaker: BreakerState,
    /// How long until it takes requests again, if it is open or rate-limited.
    pub retry_after: Option<Duration>,
    /// How many more requests it would take at once, if that is limited.
    pub free_slots: Option<usize>,
    /// Its limit on requests a minute.
    pub requests_per_minute: Option<u64>,
    /// Its limit on tokens a minute.
    pub tokens_per_minute: Option<u64>,
}

impl TierStatus {
    pub(super) fn of(tier: &AnyTier) -> Self {
        let states = tier
            .endpoints
            .iter()
            .map(|endpoint| endpoint.breaker.state());
        Self {
            id: tier.id.clone(),
            model: tier.endpoints[0].spec.clone(),
            capability: tier.capability(),
            endpoints: tier.endpoints.len(),
            breaker: states.min().unwrap_or(BreakerState::Closed),
            retry_after: tier.blocked().map(|blocked| blocked.wait),
            free_slots: tier.free_slots(),
            requests_per_minute: tier.rates().requests,
            tokens_per_minute: tier.rates().tokens,
        }
    }
}
