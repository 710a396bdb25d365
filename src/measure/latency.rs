//! A distribution of times.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};

use crate::clock;

const SIGNIFICANT_DIGITS: u8 = 3;
const SERIALIZED: [(&str, f64); 8] = [
    ("min", 0.0),
    ("p25", 25.0),
    ("p50", 50.0),
    ("p75", 75.0),
    ("p90", 90.0),
    ("p95", 95.0),
    ("p99", 99.0),
    ("max", 100.0),
];

/// Times, to three significant digits. It serialises as `min`, `p25`, `p50`, `p75`, `p90`, `p95`,
/// `p99` and `max` in milliseconds, which are null if nothing was timed.
#[derive(Clone, Default)]
pub struct Latency {
    micros: Option<Histogram<u64>>,
}

impl Latency {
    /// The time that `percent` of the samples did not exceed, or `None` if there are none.
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        Some(Duration::from_micros(
            self.micros.as_ref()?.value_at_percentile(percent),
        ))
    }

    /// How many times were taken.
    pub fn samples(&self) -> u64 {
        self.micros.as_ref().map_or(0, Histogram::len)
    }

    pub(super) fn record(&mut self, millis: f64) {
        if self.micros.is_none() {
            self.micros = Histogram::new(SIGNIFICANT_DIGITS).ok();
        }
        if let Some(micros) = &mut self.micros {
            // The histogram grows to fit, so only a time of millennia is left out.
            let _ = micros.record((millis * 1000.0).round() as u64);
        }
    }
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            SERIALIZED.map(|(name, at)| (name, self.percentile(at).map(clock::millis))),
        )
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(SERIALIZED.map(|(name, at)| (name, self.percentile(at))))
            .finish()
    }
}
