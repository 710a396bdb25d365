//! What became of a request to a tier, and why the chain moved on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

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
        }
    }
}

/// The chain moved past a tier.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// The tier that was left.
    pub tier: Arc<str>,
    /// Why.
    pub reason: Reason,
    /// The details.
    pub message: String,
}

impl Fallback {
    /// The close gate gives up on a tier.
    pub(crate) fn undelivered(tier: Arc<str>, message: String) -> Self {
        Self {
            tier,
            reason: Reason::Undelivered,
            message,
        }
    }
}
