//! What the figures suggest, and when they are too few to suggest anything.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{Latency, TierReport};
use crate::providers::Reason;

/// With fewer answers than these, p95 and p99 are each merely the slowest.
const ENOUGH_FOR_P95: u64 = 20;
const ENOUGH_FOR_P99: u64 = 100;
/// A timeout is for a tier that is stuck, and must not catch one that is having a slow day.
const HEADROOM: f64 = 3.0;

/// Three times the 99th percentiles, rounded up to whole seconds. They serialise as a file writes
/// them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Timeouts {
    /// For [`Chain::first_output_timeout`](crate::Chain::first_output_timeout).
    #[serde(serialize_with = "whole_seconds")]
    pub first_output_timeout: Duration,
    /// For [`Chain::attempt_timeout`](crate::Chain::attempt_timeout).
    #[serde(serialize_with = "whole_seconds")]
    pub attempt_timeout: Duration,
}

/// Fills in a tier's suggestion and caveat from its figures.
pub(super) fn advise(tier: &mut TierReport) {
    let answers = tier.total.samples();
    let timeouts = tier
        .failures
        .iter()
        .find(|failures| failures.reason == Reason::Timeout);
    // Past one in a hundred, the true p99 is among the requests that were cut off.
    let tail_was_cut = timeouts.is_some_and(|timeouts| timeouts.count * 99 > answers);
    tier.sample_too_small = answers < ENOUGH_FOR_P95;
    tier.caveat = match answers {
        0 => Some("it never answered, so nothing was timed".to_owned()),
        1..ENOUGH_FOR_P95 => Some(format!(
            "the sample is too small for p95, p99 or timeouts: it has {answers} of the \
            {ENOUGH_FOR_P95} answers needed"
        )),
        ENOUGH_FOR_P95.. if tail_was_cut => Some(
            "requests timed out, so its slowest times are unknown and no timeouts are suggested"
                .to_owned(),
        ),
        ENOUGH_FOR_P95..ENOUGH_FOR_P99 => Some(format!(
            "p99 is only the slowest of {answers} answers: a real one takes {ENOUGH_FOR_P99}"
        )),
        _ => None,
    };
    if !tier.sample_too_small
        && !tail_was_cut
        && let Some(first_output_timeout) = limit(&tier.first_output)
        && let Some(attempt_timeout) = limit(&tier.total)
    {
        tier.suggested = Some(Timeouts {
            first_output_timeout,
            attempt_timeout,
        });
    }
}

/// A chain's timeouts hold for all its tiers, so the slowest sets them.
pub(super) fn for_chain(tiers: &[TierReport]) -> Option<Timeouts> {
    let answered = tiers.iter().filter(|tier| tier.total.samples() > 0);
    let suggested: Vec<Timeouts> = answered.map(|tier| tier.suggested).collect::<Option<_>>()?;
    Some(Timeouts {
        first_output_timeout: suggested
            .iter()
            .map(|each| each.first_output_timeout)
            .max()?,
        attempt_timeout: suggested.iter().map(|each| each.attempt_timeout).max()?,
    })
}

fn limit(latency: &Latency) -> Option<Duration> {
    let seconds = latency.percentile(99.0)?.as_secs_f64() * HEADROOM;
    Some(Duration::from_secs((seconds.ceil() as u64).max(1)))
}

fn whole_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{}s", duration.as_secs()))
}
