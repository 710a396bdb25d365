//! What was measured.

use std::sync::Arc;

use serde::Serialize;

use super::tally::Tally;
use super::{Agreement, Latency, Timeouts, Traffic};
use crate::Record;
use crate::providers::{Reason, Usage};

/// Figures for each tier. It serialises as `tierline bench --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The tiers, in the order in which they were first met.
    pub tiers: Vec<TierReport>,
    /// Timeouts that suit every tier that answered. `None` if one of those has no suggestion.
    pub suggested: Option<Timeouts>,
    /// The stored turns, if the figures come from a [`Replay`](super::Replay).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Traffic>,
}

impl Report {
    /// The figures of turns or calls that have already run, such as those in a store.
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut tally = Tally::default();
        for record in records {
            tally.add(record);
        }
        tally.into_report()
    }
}

/// One tier's figures. Times and speed are of the requests that succeeded.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TierReport {
    /// The tier's id.
    pub id: Arc<str>,
    /// How many requests were sent.
    pub requests: u64,
    /// How many of those failed. One that was abandoned, as a lost hedge is, did not.
    pub errors: u64,
    /// How often the tier was passed over without a request.
    pub skipped: u64,
    /// The errors, the skips, and the times that it was outrun or that the close gate gave up on
    /// it, by reason, commonest first.
    pub failures: Vec<Failures>,
    /// The time to the first text, reasoning or arguments.
    #[serde(rename = "first_output_ms")]
    pub first_output: Latency,
    /// The time to the end of the reply.
    #[serde(rename = "total_ms")]
    pub total: Latency,
    /// Output tokens over total time, which is fair to a tier that reasons in silence or does not
    /// stream.
    pub tokens_per_second: Option<f64>,
    /// What all requests reported.
    pub usage: Usage,
    /// US dollars. `None` without usage or without a price.
    pub cost: Option<f64>,
    /// How it behaved in agents' turns, if it was in any.
    pub conduct: Option<Conduct>,
    /// How far it agreed with the record, if the figures come from a [`Replay`](super::Replay).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Agreement>,
    /// Timeouts that suit it. `None` if the sample cannot support any.
    pub suggested: Option<Timeouts>,
    /// Whether it answered too seldom for its slow requests to have shown.
    pub sample_too_small: bool,
    /// What these figures cannot tell, in words.
    pub caveat: Option<String>,
}

/// The failures that share a reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failures {
    /// The reason.
    pub reason: Reason,
    /// How many there were.
    pub count: u64,
    /// The first one's message.
    pub message: String,
}

/// How a tier behaved in agents' turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Conduct {
    /// The turns that tried it.
    pub turns: u64,
    /// The turns that completed on its reply.
    pub completed: u64,
    /// The turns in which its reply was the first that the close gate judged.
    pub first_tries: u64,
    /// How many of those it delivered with that reply.
    pub delivered_first_try: u64,
    /// The recovery rounds that it answered.
    pub recovery_rounds: u64,
    /// Its calls, submissions among them, that failed their schema or type.
    pub invalid_arguments: u64,
    /// Its calls to tools that do not exist.
    pub unknown_tools: u64,
}
