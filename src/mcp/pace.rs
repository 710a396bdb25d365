//! How soon a server that keeps failing may be restarted again.

use std::time::Duration;

use tokio::time::Instant;

/// How many restarts in a row need no pause.
const PROMPT_RESTARTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The restarts since the server last answered a call.
#[derive(Default)]
pub(super) struct Pace {
    restarts: u32,
    not_before: Option<Instant>,
}

impl Pace {
    /// Counts a restart, unless it is too soon for one.
    pub(super) fn admit(&mut self, now: Instant) -> bool {
        if self.not_before.is_some_and(|earliest| now < earliest) {
            return false;
        }
        self.restarts = self.restarts.saturating_add(1);
        if let Some(doublings) = self.restarts.checked_sub(PROMPT_RESTARTS) {
            let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(doublings));
            self.not_before = Some(now + pause.min(LONGEST_PAUSE));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Instant, Pace};

    #[test]
    fn three_restarts_are_prompt_and_then_the_pause_doubles_up_to_its_cap() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut admitted = Vec::new();
        for second in 0..3600 {
            while pace.admit(start + Duration::from_secs(second)) {
                admitted.push(second);
            }
        }
        assert_eq!(admitted[..10], [0, 0, 0, 1, 3, 7, 15, 31, 61, 91]);
        assert_eq!(admitted.last(), Some(&3571));
    }
}
