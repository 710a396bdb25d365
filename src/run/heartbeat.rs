//! Renewing a lease in the background, and learning when it is lost.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use crate::store::{Lease, Renewal, Store};

/// A lease outlasts one renewal that fails or hangs, since the next is still in time.
const RENEWALS_PER_LEASE: u32 = 3;

pub(super) struct Heartbeat {
    task: AbortHandle,
    latest: watch::Receiver<Renewal>,
}

impl Heartbeat {
    /// Renews `lease` once the turn `exists` in the store.
    pub(super) fn start(store: Arc<dyn Store>, lease: Lease, exists: Arc<AtomicBool>) -> Self {
        let (report, latest) = watch::channel(Renewal::Kept);
        let beat = beat(store, lease, exists, report).with_current_subscriber();
        Self {
            task: tokio::spawn(beat).abort_handle(),
            latest,
        }
    }

    /// Waits until a renewal finds that the turn has another owner.
    pub(super) async fn lost(&self) {
        let mut latest = self.latest.clone();
        let is_lost = |renewal: &Renewal| *renewal == Renewal::Lost;
        let was_stopped = latest.wait_for(is_lost).await.is_err();
        if was_stopped {
            pending().await
        }
    }

    pub(super) fn stop(&self) {
        self.task.abort();
    }
}

/// An owner whose renewals fail goes on: if the turn is taken meanwhile, its appends are refused.
async fn beat(
    store: Arc<dyn Store>,
    lease: Lease,
    exists: Arc<AtomicBool>,
    report: watch::Sender<Renewal>,
) {
    let turn = &lease.turn;
    let period = lease.length / RENEWALS_PER_LEASE;
    let mut last_began = Instant::now();
    loop {
        sleep_until(last_began + period).await;
        last_began = Instant::now();
        if !exists.load(Ordering::Relaxed) {
            continue;
        }
        match timeout(period, store.heartbeat(&lease)).await {
            Ok(Ok(Renewal::Lost)) => {
                warn!("turn `{turn}` has lost its lease, so it stops in this process");
                report.send_replace(Renewal::Lost);
                return;
            }
            Ok(Ok(Renewal::Kept | Renewal::Unconfirmed | Renewal::CancelRequested)) => {}
            Ok(Err(error)) => warn!("the lease on turn `{turn}` was not renewed: {error}"),
            Err(_) => warn!("the lease on turn `{turn}` was not renewed: no answer in {period:?}"),
        }
    }
}
