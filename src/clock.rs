//! Time, in a form that follows tokio's clock when a test pauses it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Longer than any real wait, and short enough that adding it to an instant cannot overflow.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 86_400);

pub(crate) fn bounded(duration: Duration) -> Duration {
    duration.min(FOREVER)
}

pub(crate) fn after(duration: Duration) -> Instant {
    Instant::now() + bounded(duration)
}

/// Zero for a moment that has passed.
pub(crate) fn until(moment: Instant) -> Duration {
    moment.saturating_duration_since(Instant::now())
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// A moment in the record. It serialises as milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(u64);

impl Timestamp {
    /// Earlier than any clock says, however far it is off.
    pub(crate) const EPOCH: Self = Self(0);

    #[inline]
    pub(crate) fn now() -> Self {
        // Zero unless a test has advanced tokio's clock.
        let ahead = Instant::now()
            .into_std()
            .saturating_duration_since(std::time::Instant::now());
        Self::EPOCH.plus(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                + ahead,
        )
    }

    pub(crate) fn plus(self, duration: Duration) -> Self {
        Self(
            self.0
                .saturating_add(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)),
        )
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// Milliseconds since the Unix epoch.
    pub fn unix_millis(self) -> u64 {
        self.0
    }
}

impl From<Timestamp> for SystemTime {
    fn from(moment: Timestamp) -> Self {
        let end_of_year_9999 = 253_402_300_799_000;
        UNIX_EPOCH + Duration::from_millis(moment.0.min(end_of_year_9999))
    }
}
