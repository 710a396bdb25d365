//! Why a tier did not answer.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why a tier was skipped or an attempt failed. It displays and serialises in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// The request carries tools and the tier is text-only.
    NoToolSupport,
    /// The request demands a tool and the tier cannot be forced.
    CannotForce,
    /// The request has an image and the tier takes none.
    NoImageSupport,
    /// The request has a PDF and the tier takes none.
    NoPdfSupport,
    /// The tier's breaker is open.
    CircuitOpen,
    /// The tier is at its concurrency limit.
    Saturated,
    /// The request does not fit the tier's window.
    ContextOverflow,
    /// The provider asked for less traffic.
    RateLimited,
    /// A server error, a connection error or a cut stream.
    Unavailable,
    /// No output came in time.
    Timeout,
    /// The reply was empty, undecodable or oversized, or the provider called it malformed.
    BadResponse,
    /// The account is out of credit or past a spending limit.
    Quota,
    /// The key was not accepted.
    Auth,
    /// The provider does not know the model.
    ModelNotFound,
    /// The provider rejected the request for some other cause.
    BadRequest,
    /// The close gate gave up on the tier.
    Undelivered,
    /// A filter blocked the request or the reply, or the model refused.
    ContentFilter,
    /// The attempt was abandoned through no fault of the tier: it lost a hedge, or its turn ended.
    Cancelled,
    /// A later tier, asked as a hedge, answered first. The tier is not blamed.
    Outrun,
    /// The request has a setting that the tier cannot be sent.
    CannotExpress,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A request that a tier did not answer: the reason, and the provider's own words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {message}")]
#[non_exhaustive]
pub struct Failure {
    /// What kind of failure it is.
    pub reason: Reason,
    /// What happened, with keys removed.
    pub message: String,
    /// The HTTP status, if a response arrived.
    pub status: Option<u16>,
    /// How long to stay away.
    pub retry_after: Option<Duration>,
    /// Overrides whether the reason is one to retry.
    pub retryable: Option<bool>,
    /// Whether the failure is no evidence about the endpoint.
    pub(crate) blameless: bool,
    /// Whether it came from a connection that may have died while it was idle.
    pub(crate) old_connection: bool,
}

impl Failure {
    /// A failure with no status and no hints.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            status: None,
            retry_after: None,
            retryable: None,
            blameless: false,
            old_connection: false,
        }
    }

    /// Says how long to stay away.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn on_an_old_connection(self) -> Self {
        Self {
            old_connection: true,
            ..self.blameless()
        }
    }

    pub(crate) fn blameless(self) -> Self {
        Self {
            blameless: true,
            ..self
        }
    }
}
