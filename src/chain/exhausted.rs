//! The error of a request that no tier answered.

use std::time::Duration;

use super::routing::{Candidate as _, Cause};
use super::runner::LiveTier;
use crate::providers::Reason;
use crate::record::ErrorKind;
use crate::{Advice, Error};

const PASSING: &[Reason] = &[
    Reason::RateLimited,
    Reason::Unavailable,
    Reason::Timeout,
    Reason::BadResponse,
    Reason::CircuitOpen,
    Reason::Saturated,
    Reason::Outrun,
];
const BAD_SETUP: &[Reason] = &[Reason::Auth, Reason::Quota, Reason::ModelNotFound];

/// Names each cause, and gives the most hopeful advice that any of them allows.
pub(super) fn exhausted(chain: &str, causes: &[Cause<LiveTier<'_>>]) -> Error {
    let any = |reasons: &[Reason]| {
        causes
            .iter()
            .any(|cause| reasons.contains(&cause.failure.reason))
    };
    let (kind, advice) = if any(PASSING) {
        (ErrorKind::Exhausted, Advice::TryLater)
    } else if any(BAD_SETUP) {
        (ErrorKind::Exhausted, Advice::FixSetup)
    } else if any(&[Reason::ContentFilter]) {
        (ErrorKind::Refused, Advice::FixInput)
    } else {
        (ErrorKind::Exhausted, Advice::FixInput)
    };
    let retry_after = match advice {
        Advice::TryLater => causes.iter().filter_map(wait_for).min(),
        _ => None,
    };

    let overflowed = causes.iter().filter_map(overflowed_window).max();

    let causes: Vec<String> = causes
        .iter()
        .map(|cause| format!("`{}` ({})", cause.tier.id(), cause.failure))
        .collect();
    let mut message = format!(
        "no tier of the chain `{chain}` answered: {}",
        causes.join("; ")
    );
    if let Some(wait) = retry_after {
        message += &format!("; try again in {:.1}s", wait.as_secs_f64());
    }
    Error::new(kind, advice, message)
        .with_retry_after(retry_after)
        .with_overflow(overflowed)
}

fn wait_for(cause: &Cause<LiveTier<'_>>) -> Option<Duration> {
    match cause.tier.blocked() {
        Some(blocked) => Some(blocked.wait),
        None => cause.failure.retry_after,
    }
}

/// The tier's window, if it is up and lacked only room.
fn overflowed_window(cause: &Cause<LiveTier<'_>>) -> Option<u32> {
    let lacked_room = cause.failure.reason == Reason::ContextOverflow;
    (lacked_room && cause.tier.blocked().is_none()).then(|| cause.tier.window_tokens())
}
