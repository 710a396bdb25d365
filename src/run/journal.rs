//! A turn's hold on its store: the lease, and the events that are not stored yet.
//!
//! Every append runs in a task of its own. One that was cancelled half way, by a deadline, a hedge
//! or a drop, would leave it unknown what is stored; one that waited for a slow reader would hold
//! the database's lock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinError};
use tokio::time::sleep;

use crate::lock;
use crate::record::{Entry, Event, Index, Record};
use crate::store::{Lease, Store, StoreError};

/// The waits between tries to store a write's result. Any other event can be made again, and this
/// one cannot.
const RESULT_RETRIES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(4),
];

pub(crate) struct Journal {
    writer: Arc<Writer>,
    heartbeat: AbortHandle,
    is_closed: AtomicBool,
}

struct Writer {
    store: Arc<dyn Store>,
    lease: Lease,
    backlog: Mutex<Backlog>,
    /// Held across an append, so that two hedged attempts cannot store the same entries.
    appending: tokio::sync::Mutex<()>,
    /// Tells the agent that there may still be something to store.
    _busy: watch::Receiver<()>,
}

#[derive(Default)]
struct Backlog {
    entries: Vec<Entry>,
    index: Index,
    /// Whether the last stored entry is the intent to write, so that the next one is that write's
    /// result.
    follows_intent: bool,
    /// After one append fails, later ones would leave a gap, or store an intent whose write never
    /// ran.
    failure: Option<StoreError>,
}

impl Journal {
    /// Takes up the turn whose stored events are `so_far`, under a lease that is claimed or still
    /// to be created.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        lease: Lease,
        so_far: &Record,
        busy: watch::Receiver<()>,
    ) -> Self {
        let mut index = Index::default();
        so_far
            .entries()
            .iter()
            .for_each(|entry| index.apply(&entry.event));
        let heartbeat = tokio::spawn(keep_alive(store.clone(), lease.clone())).abort_handle();
        let backlog = Mutex::new(Backlog {
            index,
            ..Backlog::default()
        });
        let writer = Writer {
            store,
            lease,
            backlog,
            appending: tokio::sync::Mutex::default(),
            _busy: busy,
        };
        Self {
            writer: Arc::new(writer),
            heartbeat,
            is_closed: AtomicBool::new(false),
        }
    }

    /// Takes up a stored turn. If the caller is dropped meanwhile, the claim is given back and not
    /// left to run out.
    pub(crate) async fn claim(
        store: Arc<dyn Store>,
        lease: Lease,
        force: bool,
        busy: watch::Receiver<()>,
    ) -> Result<Option<(Self, Record)>, StoreError> {
        let claim = async move {
            let record = store.claim(&lease, force).await?;
            Ok(record.map(|record| (Self::new(store, lease, &record, busy), record)))
        };
        tokio::spawn(claim).await.map_err(cut_off)?
    }

    pub(super) fn push(&self, entry: Entry) {
        let mut backlog = lock(&self.writer.backlog);
        backlog.index.apply(&entry.event);
        backlog.entries.push(entry);
    }

    pub(super) async fn flush(&self) -> Result<(), StoreError> {
        let writer = self.writer.clone();
        tokio::spawn(async move { writer.append(&writer.lease).await.map(drop) })
            .await
            .map_err(cut_off)?
    }

    /// Stores what is left and gives the turn up.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        self.heartbeat.abort();
        self.is_closed.store(true, Ordering::Relaxed);
        tokio::spawn(self.writer.clone().release())
            .await
            .map_err(cut_off)?
    }
}

/// A turn that is dropped stores what it has and gives up its lease, so that it can be resumed at
/// once.
impl Drop for Journal {
    fn drop(&mut self) {
        self.heartbeat.abort();
        if let (false, Ok(runtime)) = (*self.is_closed.get_mut(), Handle::try_current()) {
            runtime.spawn(self.writer.clone().release());
        }
    }
}

impl Writer {
    async fn release(self: Arc<Self>) -> Result<(), StoreError> {
        let ended = self.lease.ended();
        let stored = self.append(&ended).await;
        if !matches!(stored, Ok(1..)) {
            // If this fails too, the lease runs out by itself.
            let _ = self.store.renew(&ended).await;
        }
        stored.map(drop)
    }

    /// Stores the backlog, and says how many entries that was.
    async fn append(&self, lease: &Lease) -> Result<usize, StoreError> {
        let _one_at_a_time = self.appending.lock().await;
        let (entries, index, holds_result) = match &*lock(&self.backlog) {
            Backlog {
                failure: Some(failure),
                ..
            } => return Err(failure.clone()),
            Backlog { entries, .. } if entries.is_empty() => return Ok(0),
            Backlog {
                entries,
                index,
                follows_intent,
                ..
            } => (entries.clone(), *index, *follows_intent),
        };
        let mut stored = self.store.append(lease, &entries, index).await;
        for wait in RESULT_RETRIES {
            if holds_result && matches!(stored, Err(StoreError::Unavailable(_))) {
                sleep(wait).await;
                // The first error is kept: a try that was stored without an answer makes the next a
                // conflict.
                stored = self.store.append(lease, &entries, index).await.or(stored);
            }
        }
        let mut backlog = lock(&self.backlog);
        backlog.entries.drain(..entries.len());
        backlog.follows_intent = matches!(
            entries.last(),
            Some(Entry {
                event: Event::Running { .. },
                ..
            })
        );
        backlog.failure = stored.clone().err();
        stored.map(|()| entries.len())
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn cut_off(error: JoinError) -> StoreError {
    StoreError::Unavailable(error.to_string())
}

async fn keep_alive(store: Arc<dyn Store>, lease: Lease) {
    loop {
        sleep(lease.length / 3).await;
        if let Err(error) = store.renew(&lease).await {
            tracing::warn!(
                "the lease on turn `{}` was not renewed: {error}",
                lease.turn
            );
        }
    }
}
