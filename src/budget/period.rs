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

    /// How long it is from `now` until the next period begins.
    #[cfg(feature = "relay")]
    pub(crate) fn time_left(self, now: SystemTime) -> Option<std::time::Duration> {
        const DAY: std::time::Duration = std::time::Duration::from_hours(24);
        let today = date(now);
        let midnight = humantime::parse_rfc3339(&format!("{today}T00:00:00Z")).ok()?;
        let mut midnights = (1..=31).map(|days| midnight + days * DAY);
        let next = midnights.find(|day| self.start(&date(*day)) != self.start(&today))?;
        next.duration_since(now).ok()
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
    date(Timestamp::now().into())
}

fn date(moment: SystemTime) -> String {
    let mut text = humantime::format_rfc3339_seconds(moment).to_string();
    text.truncate("2027-01-31".len());
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_ends_at_a_midnight_in_utc() {
        let now = humantime::parse_rfc3339("2028-02-27T23:00:00Z").unwrap();
        let hours_left = |period: Period| Some(period.time_left(now)?.as_secs() / 3600);
        let periods = [Period::Day, Period::Month, Period::Forever];
        assert_eq!(periods.map(hours_left), [Some(1), Some(49), None]);
    }
}
