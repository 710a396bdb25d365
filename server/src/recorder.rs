//! Storing the records of model requests behind their responses.

use std::sync::Arc;
use std::time::Duration;

use tierline::Record;
use tierline::record::Index;
use tierline::store::Lease;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::warn;

use crate::server::Shared;

/// How many records are being stored at once. More would crowd out the turns and the budgets.
const MOST_AT_ONCE: usize = 64;
/// With this many unstored, new requests wait for the store.
const WAIT_FROM: usize = 1024;
/// They wait no longer than this, so that a store which is down does not stop all replies.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// With this many unstored, further ones are lost.
const MOST_UNSTORED: usize = 16_384;

pub(crate) struct Recorder {
    appending: Semaphore,
    unstored: Arc<Semaphore>,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        Self {
            appending: Semaphore::new(MOST_AT_ONCE),
            unstored: Arc::new(Semaphore::new(MOST_UNSTORED)),
        }
    }

    /// Slows requests down to the pace at which their records are stored.
    pub(crate) async fn wait_for_room(&self) {
        if MOST_UNSTORED - self.unstored.available_permits() >= WAIT_FROM {
            let _ = timeout(LONGEST_WAIT, self.appending.acquire()).await;
        }
    }
}

impl Shared {
    pub(crate) fn record(self: &Arc<Self>, record: Record) {
        let Ok(place) = self.recorder.unstored.clone().try_acquire_owned() else {
            return self.lose(&record, "the store is too far behind");
        };
        let shared = self.clone();
        self.tasks.spawn(async move {
            let _places = (place, shared.recorder.appending.acquire().await);
            // A lease of no length leaves the record without an owner.
            let lease = Lease::new(record.turn(), Duration::ZERO);
            let stored = shared
                .store
                .append(&lease, record.entries(), Index::of(&record));
            if let Err(error) = stored.await {
                shared.lose(&record, &error.to_string());
            }
        });
    }

    fn lose(&self, record: &Record, why: &str) {
        warn!(
            "the record of the request `{}` is lost: {why}",
            record.turn()
        );
        self.metrics.lost_a_record();
    }
}
