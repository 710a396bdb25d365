//! What a replay adds to a report.

use std::sync::Arc;

use serde::Serialize;

use super::Comparison;
use crate::ToolError;
use crate::measure::Latency;
use crate::record::{Record, Status};

/// How far one tier's replays agreed with the stored turns. Each number counts turns.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The turns that it replayed.
    pub turns: u64,
    /// Those in which it made the [same calls](Comparison::same_calls).
    pub same_calls: u64,
    /// Those in which it gave the [same deliverable](Comparison::same_deliverable).
    pub same_deliverable: u64,
    /// The ids of the stored turns in which it differed in either way, newest first.
    pub diverged: Vec<Arc<str>>,
    /// The turns that it failed. They are the same in neither way.
    pub failed: u64,
    /// The turns in which it made a call that the record has no result for. It was told that the
    /// call had failed, so what it did next may not be what it would really do.
    pub off_record: u64,
    /// The turns in which it made the same calls, with the writes in another order.
    pub reordered_writes: u64,
    /// The time of all a turn's requests, for each turn that it did not fail.
    #[serde(rename = "turn_ms")]
    pub turn_time: Latency,
    /// The scores that your [function](super::Replay::score) gave, if you set one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scores: Option<Scores>,
}

/// The scores of one tier's replays.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// How many replays got a score.
    pub count: u64,
    /// The mean of those scores.
    pub mean: Option<f64>,
    /// How many got none, since the scorer failed or gave no finite number.
    pub errors: u64,
    /// The first of those errors.
    pub first_error: Option<String>,
}

/// The figures of the stored turns that a replay ran again, as they were recorded.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The id of their agent.
    pub agent: Arc<str>,
    /// How many there are.
    pub turns: u64,
    /// How many of them owed a deliverable. In the others only calls and how the turn ends count.
    pub owed_deliverable: u64,
    /// How many of them had failed. Every tier diverges from those, since they delivered nothing.
    pub failed: u64,
    /// The time of all a turn's requests, for each turn that had not failed.
    #[serde(rename = "turn_ms")]
    pub turn_time: Latency,
    /// US dollars, without child turns, which are not replayed. `None` without usage or a price.
    pub cost: Option<f64>,
    /// The turns that were found and could not be replayed.
    pub left_out: Vec<LeftOut>,
    /// What to pass to [`Search::before`](crate::store::Search::before) for older turns. `None`
    /// unless the search's limit was reached.
    pub next: Option<Arc<str>>,
}

/// A stored turn that could not be replayed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// The turn's id.
    pub turn: Arc<str>,
    /// Why, in a sentence that names the turn.
    pub message: String,
}

impl Agreement {
    /// Counts all but `diverged`, whose order only the caller knows.
    pub(super) fn add(&mut self, comparison: &Comparison) {
        self.turns += 1;
        self.same_calls += u64::from(comparison.same_calls());
        self.same_deliverable += u64::from(comparison.same_deliverable());
        self.failed += u64::from(comparison.has_failed());
        self.off_record += u64::from(comparison.left_the_record());
        self.reordered_writes += u64::from(comparison.reordered_writes());
        add_time(&mut self.turn_time, comparison.replayed());
    }
}

impl Scores {
    pub(super) fn add(&mut self, score: Result<f64, ToolError>) {
        let error = match score {
            Ok(score) if score.is_finite() => {
                self.count += 1;
                let mean = self.mean.get_or_insert_default();
                *mean += (score - *mean) / self.count as f64;
                return;
            }
            Ok(score) => format!("the score was {score}"),
            Err(error) => error.to_string(),
        };
        self.errors += 1;
        self.first_error.get_or_insert(error);
    }
}

impl Traffic {
    /// Counts all but `cost`.
    pub(super) fn add(&mut self, recorded: &Record) {
        self.turns += 1;
        let owed = recorded.start().and_then(|start| start.submission());
        self.owed_deliverable += u64::from(owed.is_some());
        self.failed += u64::from(recorded.status() == Status::Failed);
        add_time(&mut self.turn_time, recorded);
    }
}

/// Tools and people take no time in a replay, so only requests can be compared.
fn add_time(times: &mut Latency, record: &Record) {
    if record.status() != Status::Failed {
        times.record(record.attempts().map(|attempt| attempt.total_ms).sum());
    }
}
