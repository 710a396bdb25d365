//! The stretch of time over which a budget counts.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::record::Timestamp;

/// When a [named](super::Budget::named) budget starts again from nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Period {
    /// At midnight, in UTC.
    Day,
    /// On the first of each month, in UTC.
    Month,
    /// Never.
    Forever,
}

impl Period {
    /// The text that the dates in this period share with `today`. All earlier dates sort before it.
    pub(super) fn start(self, today: &str) -> &str {
        match self {
            Self::Day => today,
            Self::Month => today.rsplit_once('-').map_or(today, |(month, _)| month),
            Self::Forever => "",
        }
    }

    /// Words for "in this period", to end a sentence with.
    pub(super) fn present(self) -> &'static str {
        match self {
            Self::Day => " for today",
            Self::Month => " for this month",
            Self::Forever => "",
        }
    }
}

/// The date in UTC, as `2027-01-31`.
pub(super) fn today() -> String {
    let now = SystemTime::from(Timestamp::now());
    let mut moment = humantime::format_rfc3339_seconds(now).to_string();
    moment.truncate("2027-01-31".len());
    moment
}
