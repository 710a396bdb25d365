//! A turn's hold on its store: the lease, and the events that are not stored yet.
//!
//! Every append runs in a task of its own. One that was cancelled half way, by a deadline, a hedge
//! or a drop, would leave it unknown what is stored. One that waited for a slow reader would hold
//! the database's lock.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio::time::sleep;

use super::Busy;
use super::heartbeat::Heartbeat;
use crate::lock;
use crate::record::{Entry, Event, NoHistory, Record, State};
use crate::store::{Lease, Renewal, Store, StoreError};

/// The waits between tries to store a write's result. Any other event can be made again, and this
/// one cannot.
const RESULT_RETRIES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(4),
];

/// The only way to add to a stored turn. It renews the lease for as long as it lives.
pub(crate) struct Journal {
    writer: Arc<Writer>,
    heartbeat: Heartbeat,
    is_closed: AtomicBool,
}

struct Writer {
    store: Arc<dyn Store>,
    lease: Lease,
    /// Whether the store has the turn. A new one is created by its first append.
    exists: Arc<AtomicBool>,
    backlog: Mutex<Backlog>,
    /// Whether the turn is left to recovery when it is given up.
    hands_over: AtomicBool,
    /// Held across an append, so that two hedged attempts cannot store the same entries.
    appending: tokio::sync::Mutex<()>,
    /// Tells the agent that there may still be something to store.
    busy: Busy,
}

#[derive(Default)]
struct Backlog {
    entries: Vec<Entry>,
    /// The turn as of the last of those entries.
    state: State,
    /// Whether the last stored entry is the intent to write, so that the next one is that write's
    /// result.
    follows_intent: bool,
    /// After one append fails, later ones would leave a gap, or store an intent whose write never
    /// ran.
    failure: Option<StoreError>,
}

impl Journal {
    /// Takes up a new turn. Its first append creates it under `lease`, or is a conflict.
    pub(crate) fn create(store: Arc<dyn Store>, lease: Lease, busy: Busy) -> Self {
        Self::new(store, lease, None, busy)
    }

    /// Takes up a stored turn. If the caller is dropped meanwhile, the claim is given back and not
    /// left to run out.
    pub(crate) async fn claim(
        store: Arc<dyn Store>,
        lease: Lease,
        force: bool,
        busy: Busy,
    ) -> Result<Option<(Self, Record)>, StoreError> {
        let claim = async move {
            let Some(record) = store.claim(&lease, force).await? else {
                return Ok(None);
            };
            let journal = Self::of_claimed(store, lease, &record, busy).await?;
            Ok(Some((journal, record)))
        };
        tokio::spawn(claim).await.map_err(cut_off)?
    }

    /// Takes up a turn that `lease` has just claimed.
    pub(crate) async fn of_claimed(
        store: Arc<dyn Store>,
        lease: Lease,
        record: &Record,
        busy: Busy,
    ) -> Result<Self, StoreError> {
        // A wish to cancel may have waited for the next owner, which must then start nothing.
        let renewal = store.heartbeat(&lease).await;
        let journal = Self::new(store, lease, Some(record), busy);
        journal
            .heartbeat
            .report(renewal.inspect_err(|_| journal.hand_over())?);
        Ok(journal)
    }

    fn new(store: Arc<dyn Store>, lease: Lease, stored: Option<&Record>, busy: Busy) -> Self {
        let exists = Arc::new(AtomicBool::new(stored.is_some()));
        let heartbeat = Heartbeat::start(store.clone(), lease.clone(), exists.clone());
        let writer = Writer {
            store,
            lease,
            exists,
            backlog: Mutex::new(Backlog {
                state: stored.map(Record::state).unwrap_or_default(),
                ..Backlog::default()
            }),
            hands_over: AtomicBool::new(false),
            appending: tokio::sync::Mutex::default(),
            busy,
        };
        Self {
            writer: Arc::new(writer),
            heartbeat,
            is_closed: AtomicBool::new(false),
        }
    }

    pub(super) fn push(&self, entry: Entry) {
        let mut backlog = lock(&self.writer.backlog);
        backlog.state.apply(&entry.event, &mut NoHistory);
        backlog.entries.push(entry);
    }

    pub(super) async fn flush(&self) -> Result<(), StoreError> {
        let writer = self.writer.clone();
        let append = async move { writer.append(&writer.lease).await.map(drop) };
        tokio::spawn(append).await.map_err(cut_off)?
    }

    /// Waits until a renewal finds that the turn has another owner, or the agent shuts down.
    pub(crate) async fn lost(&self) -> StoreError {
        let taken = pin!(self.heartbeat.until(Renewal::Lost));
        match select(taken, pin!(self.writer.busy.shutdown())).await {
            Either::Left(_) => self.writer.lease.conflict(),
            Either::Right(_) => StoreError::Conflict(format!(
                "the agent is shutting down, so turn `{}` is left for another process",
                self.writer.lease.turn
            )),
        }
    }

    pub(super) fn lease_length(&self) -> Duration {
        self.writer.lease.length
    }

    /// Has the agent wait for some other work when it is drained.
    pub(super) fn busy(&self) -> Busy {
        self.writer.busy.clone()
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.writer.busy.is_shutting_down()
    }

    /// Has the turn left to recovery when it is given up.
    pub(crate) fn hand_over(&self) {
        self.writer.hands_over.store(true, Ordering::Relaxed);
    }

    /// Waits until a renewal finds that someone wants the turn cancelled.
    pub(crate) async fn cancel_requested(&self) {
        self.heartbeat.until(Renewal::CancelRequested).await;
    }

    /// Stores what is left and gives the turn up.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        self.heartbeat.stop();
        self.is_closed.store(true, Ordering::Relaxed);
        let release = self.writer.clone().release();
        tokio::spawn(release).await.map_err(cut_off)?
    }
}

/// A turn that is dropped stores what it has and gives up its lease, so that it can be resumed at
/// once.
impl Drop for Journal {
    fn drop(&mut self) {
        self.heartbeat.stop();
        if !*self.is_closed.get_mut()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(self.writer.clone().release());
        }
    }
}

impl Writer {
    async fn release(self: Arc<Self>) -> Result<(), StoreError> {
        let hands_over = self.hands_over.load(Ordering::Relaxed) || self.busy.is_shutting_down();
        let ended = if hands_over {
            self.lease.handed_over()
        } else {
            self.lease.ended()
        };
        let stored = self.append(&ended).await;
        // If a renewal fails too, the lease runs out by itself.
        let _ = match stored {
            Ok(1..) => Ok(()),
            Ok(0) => self.store.renew(&ended).await,
            // Nobody chose to stop a turn that its store has failed.
            Err(_) => self.store.renew(&self.lease.handed_over()).await,
        };
        stored.map(drop)
    }

    /// Stores the backlog, and says how many entries that was.
    async fn append(&self, lease: &Lease) -> Result<usize, StoreError> {
        let _one_at_a_time = self.appending.lock().await;
        let (entries, index, holds_result) = {
            let backlog = lock(&self.backlog);
            if let Some(failure) = &backlog.failure {
                return Err(failure.clone());
            }
            if backlog.entries.is_empty() {
                return Ok(0);
            }
            let index = backlog.state.index();
            (backlog.entries.clone(), index, backlog.follows_intent)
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
        self.exists.fetch_or(stored.is_ok(), Ordering::Relaxed);

        let last = entries.last().map(|entry| &entry.event);
        let mut backlog = lock(&self.backlog);
        backlog.entries.drain(..entries.len());
        backlog.follows_intent = matches!(last, Some(Event::Running { .. }));
        backlog.failure = stored.clone().err();
        stored.map(|()| entries.len())
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn cut_off(error: JoinError) -> StoreError {
    StoreError::Unavailable(error.to_string())
}
