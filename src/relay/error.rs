//! What a client is told when it gets no reply.

use std::time::Duration;

use tierline_providers::internal::Complaint;

use super::Api;
use crate::providers::Reason;
use crate::record::{ErrorKind, Fallback};
use crate::{Advice, Error};

/// The reasons for which a tier would never take the request, however long one waited.
const REJECTIONS: [Reason; 8] = [
    Reason::NoToolSupport,
    Reason::CannotForce,
    Reason::NoImageSupport,
    Reason::NoPdfSupport,
    Reason::CannotExpress,
    Reason::ContextOverflow,
    Reason::BadRequest,
    Reason::ContentFilter,
];

/// Why a model request got no reply, with the HTTP status and body to send its client.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .complaint.message)]
pub struct RelayError {
    pub(super) complaint: Complaint,
    retry_after: Option<Duration>,
    is_final: bool,
}

impl RelayError {
    /// An error of your own, such as a 401 for an unknown key.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self::saying(Complaint {
            status,
            code: None,
            message: message.into(),
        })
    }

    pub(super) fn saying(complaint: Complaint) -> Self {
        Self {
            complaint,
            retry_after: None,
            is_final: false,
        }
    }

    /// Says how long the client should wait before it tries again.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.complaint.status
    }

    /// How long the client should wait before it tries again, if that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether an SDK should be told not to retry: the chain has retried, or a budget is used up.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    /// The JSON body, in the shape that `api` has for errors.
    pub fn body(&self, api: Api) -> String {
        self.complaint.body(api)
    }

    /// `renewal` is when the request's budgets have all started again.
    pub(super) fn of(error: &Error, fallbacks: &[Fallback], renewal: Option<Duration>) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::Refused => (400, Some("content_filter")),
            ErrorKind::Limit => (429, Some("insufficient_quota")),
            ErrorKind::Undelivered => (502, Some("undelivered")),
            ErrorKind::Config if error.advice() == Advice::FixInput => (400, None),
            ErrorKind::Config => (500, None),
            ErrorKind::Exhausted if error.advice() == Advice::FixInput => {
                (400, error.overflow().map(|_| Complaint::OVERFLOW))
            }
            ErrorKind::Exhausted if are_all_rate_limited(fallbacks) => (429, None),
            _ => (503, None),
        };
        let is_over_budget = error.kind() == ErrorKind::Limit;
        Self {
            complaint: Complaint {
                status,
                code,
                message: error.to_string(),
            },
            retry_after: if is_over_budget {
                renewal
            } else {
                error.retry_after()
            },
            is_final: is_over_budget || status >= 500,
        }
    }
}

/// Whether that is so of all the tiers that could have taken the request.
fn are_all_rate_limited(fallbacks: &[Fallback]) -> bool {
    let reasons = fallbacks.iter().map(|fallback| fallback.reason);
    let mut passing = reasons.filter(|it| !REJECTIONS.contains(it)).peekable();
    passing.peek().is_some() && passing.all(|reason| reason == Reason::RateLimited)
}
