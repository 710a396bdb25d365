//! How often a stream gives a frame.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// Sending a frame costs more than all else that is done with a delta. So deltas that come this
/// soon after one frame are gathered for the next, which is still faster than a screen can show.
const LEAST_GAP: Duration = Duration::from_millis(5);
/// How much longer gathered output waits for a delta to take it along. To wake for it costs time too.
const SLACK: Duration = Duration::from_millis(5);
/// This much output is given at once, so that a slow reader still slows the provider.
const FULL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Pace {
    next_frame_at: Option<Instant>,
    /// It is set only when output has to wait, since even a timer that wakes nobody costs time.
    alarm: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    /// Waits until these `bytes` of output may be given.
    pub(super) fn poll_turn(&mut self, bytes: usize, cx: &mut Context<'_>) -> Poll<()> {
        let now = Instant::now();
        if let Some(due) = self.next_frame_at.filter(|due| now < *due)
            && bytes < FULL_BYTES
        {
            let alarm = self
                .alarm
                .get_or_insert_with(|| Box::pin(sleep_until(due + SLACK)));
            if alarm.as_mut().poll(cx).is_pending() {
                return Poll::Pending;
            }
        }
        self.alarm = None;
        self.next_frame_at = Some(now + LEAST_GAP);
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures_util::FutureExt as _;
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_little_output_that_comes_too_soon_waits() {
        let mut pace = Pace::default();
        for (after_ms, bytes, goes) in [
            (0, 1, true),
            (2, 1, false),
            (2, 2, false),
            (2, 3, true),
            (0, FULL_BYTES, true),
        ] {
            advance(Duration::from_millis(after_ms)).await;
            let turn = poll_fn(|cx| pace.poll_turn(bytes, cx)).now_or_never();
            assert_eq!(turn.is_some(), goes);
        }
        let came = Instant::now();
        poll_fn(|cx| pace.poll_turn(1, cx)).await;
        assert_eq!(came.elapsed(), Duration::from_millis(10));
    }
}
