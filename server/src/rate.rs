//! A client's limit on requests.

use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::lock;

const MINUTE: Duration = Duration::from_mins(1);

/// A minute's requests may come at once. The allowance then returns evenly.
pub(crate) struct Rate {
    pub(crate) per_minute: NonZeroU32,
    /// When the whole allowance will have returned.
    restored_at: Mutex<Instant>,
}

impl Rate {
    pub(crate) fn new(per_minute: NonZeroU32) -> Self {
        Self {
            per_minute,
            restored_at: Mutex::new(Instant::now()),
        }
    }

    /// Takes one request from the allowance, or says how long until it has one.
    pub(crate) fn spend(&self) -> Result<(), Duration> {
        let now = Instant::now();
        let mut restored_at = lock(&self.restored_at);
        let later = now.max(*restored_at) + MINUTE / self.per_minute.get();
        let wait = (later - now).saturating_sub(MINUTE);
        if !wait.is_zero() {
            return Err(wait);
        }
        *restored_at = later;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_allowance_returns_evenly_and_is_not_saved_up() {
        let rate = Rate::new(NonZeroU32::new(3).unwrap());
        advance(10 * MINUTE).await;
        let twenty_seconds = Duration::from_secs(20);
        let four = [(); 4].map(|()| rate.spend());
        assert_eq!(four, [Ok(()), Ok(()), Ok(()), Err(twenty_seconds)]);

        advance(twenty_seconds).await;
        assert_eq!([rate.spend(), rate.spend()], [Ok(()), Err(twenty_seconds)]);
    }
}
