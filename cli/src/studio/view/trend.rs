//! One chain's fallbacks and latency over time, in stretches of equal length.

use std::ops::RangeInclusive;

use serde::Serialize;
use tierline::{Event, Record};

const MOST_STRETCHES: u64 = 60;
/// The lengths that a stretch can have, in seconds. Longer ones are whole days.
const ROUND_LENGTHS: [u64; 13] = [
    1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 43_200,
];
const DAY_SECONDS: u64 = 86_400;

#[derive(Serialize)]
pub(super) struct Trend<'a> {
    from: u64,
    stretch_ms: u64,
    tiers: Vec<TierTrend<'a>>,
}

#[derive(Serialize)]
struct TierTrend<'a> {
    id: &'a str,
    stretches: Vec<Stretch>,
}

#[derive(Clone, Default, Serialize)]
struct Stretch {
    requests: u64,
    /// How often the chain moved past the tier.
    fallbacks: u64,
    first_output_ms: Times,
    total_ms: Times,
}

/// The times of the requests that succeeded. They serialise as `p50` and `p95`, or as null.
#[derive(Clone, Default, Serialize)]
#[serde(into = "Option<Percentiles>")]
struct Times(Vec<f64>);

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p95: f64,
}

/// `span` is in milliseconds since the Unix epoch.
pub(super) fn of<'a>(turns: &[Record], tiers: &[&'a str], span: &RangeInclusive<u64>) -> Trend<'a> {
    let stretch_ms = stretch_ms(span.end().saturating_sub(*span.start()));
    let from = span.start() - span.start() % stretch_ms;
    let last = span.end().saturating_sub(from) / stretch_ms;
    let empty = |id: &&'a str| TierTrend {
        id,
        stretches: vec![Stretch::default(); last as usize + 1],
    };
    let mut tiers: Vec<TierTrend<'a>> = tiers.iter().map(empty).collect();

    for entry in turns.iter().flat_map(Record::entries) {
        let id = match &entry.event {
            Event::Attempted(attempt) => &attempt.tier,
            Event::Fallback(fallback) => &fallback.tier,
            _ => continue,
        };
        // Another machine's clock may be a little ahead of this one's.
        let at = last.min(entry.at.unix_millis().saturating_sub(from) / stretch_ms);
        if let Some(tier) = tiers.iter_mut().find(|tier| *tier.id == **id) {
            tier.stretches[at as usize].add(&entry.event);
        }
    }
    Trend {
        from,
        stretch_ms,
        tiers,
    }
}

fn stretch_ms(span_ms: u64) -> u64 {
    let least = span_ms.div_ceil(1000 * MOST_STRETCHES);
    let round = ROUND_LENGTHS.into_iter().find(|length| *length >= least);
    1000 * round.unwrap_or(least.next_multiple_of(DAY_SECONDS))
}

impl Stretch {
    fn add(&mut self, event: &Event) {
        let Event::Attempted(attempt) = event else {
            self.fallbacks += 1;
            return;
        };
        self.requests += 1;
        if attempt.reason.is_none() {
            let first_output = attempt.first_output_ms.unwrap_or(attempt.total_ms);
            self.first_output_ms.0.push(first_output);
            self.total_ms.0.push(attempt.total_ms);
        }
    }
}

impl From<Times> for Option<Percentiles> {
    fn from(Times(mut times): Times) -> Self {
        times.sort_by(f64::total_cmp);
        let percentile = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100);
            times.get(rank.checked_sub(1)?).copied()
        };
        Some(Percentiles {
            p50: percentile(50)?,
            p95: percentile(95)?,
        })
    }
}
