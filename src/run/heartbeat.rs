//! Renewing a lease in the background, and learning what became of the turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use crate::store::{Lease, RENEWALS_PER_LEASE, Renewal, Store};

pub(super) struct Heartbeat {
    task: AbortHandle,
    latest: watch::Sender<Renewal>,
}

impl Heartbeat {
    /// Renews `lease` once the turn `exists` in the store.
    pub(super) fn start(store: Arc<dyn Store>, lease: Lease, exists: Arc<AtomicBool>) -> Self {
        let latest = watch::Sender::new(Renewal::Kept);
        let beat = beat(store, lease, exists, latest.clone()).with_current_subscriber();
        Self {
            task: tokio::spawn(beat).abort_handle(),
            latest,
        }
    }

    /// Passes on the answer to a renewal that was made out of turn.
    pub(super) fn report(&self, renewal: Renewal) {
        self.latest.send_replace(renewal);
    }

    /// Waits until the latest renewal has this answer.
    pub(super) async fn until(&self, answer: Renewal) {
        // Waiting fails only without a sender, and `self` has one.
        let _ = self
            .latest
            .subscribe()
            .wait_for(|latest| *latest == answer)
            .await;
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
            // A turn that is being cancelled keeps its lease while a write finishes.
            Ok(Ok(renewal)) => {
                report.send_replace(renewal);
            }
            Ok(Err(error)) => warn!("the lease on turn `{turn}` was not renewed: {error}"),
            Err(_) => warn!("the lease on turn `{turn}` was not renewed: no answer in {period:?}"),
        }
    }
}
