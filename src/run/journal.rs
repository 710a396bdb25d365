//! A turn's hold on its store: the lease, and the events that are not stored yet.

use std::mem;
use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::lock;
use crate::record::{Entry, Index, Record};
use crate::store::{Lease, Store, StoreError};

pub(crate) struct Journal {
    store: Arc<dyn Store>,
    lease: Lease,
    heartbeat: AbortHandle,
    backlog: Mutex<Backlog>,
    /// Held across an append, so that two hedged attempts cannot store the same entries.
    appending: tokio::sync::Mutex<()>,
    /// Tells the agent that there is still something to store.
    busy: watch::Receiver<()>,
}

#[derive(Default)]
struct Backlog {
    entries: Vec<Entry>,
    index: Index,
    /// After one append fails, later ones would leave a gap, or store an intent whose write never ran.
    failure: Option<StoreError>,
    released: bool,
}

impl Journal {
    /// Takes up the turn whose stored events are `so_far`, under a lease that is claimed or still to be created.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        lease: Lease,
        so_far: &Record,
        busy: watch::Receiver<()>,
    ) -> Self {
        let mut index = Index::default();
        so_far.entries().iter().for_each(|entry| index.apply(&entry.event));
        let heartbeat = tokio::spawn(keep_alive(store.clone(), lease.clone())).abort_handle();
        let backlog = Mutex::new(Backlog { index, ..Backlog::default() });
        Self { store, lease, heartbeat, backlog, appending: tokio::sync::Mutex::default(), busy }
    }

    pub(super) fn push(&self, entry: Entry) {
        let mut backlog = lock(&self.backlog);
        backlog.index.apply(&entry.event);
        backlog.entries.push(entry);
    }

    pub(super) async fn flush(&self) -> Result<(), StoreError> {
        self.append(&self.lease).await
    }

    /// Stores what is left and gives the turn up.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        self.heartbeat.abort();
        let ended = self.lease.ended();
        let releases_too = !lock(&self.backlog).entries.is_empty();
        let stored = self.append(&ended).await;
        if !releases_too || stored.is_err() {
            // If this fails too, the lease runs out by itself.
            let _ = self.store.renew(&ended).await;
        }
        lock(&self.backlog).released = true;
        stored
    }

    async fn append(&self, lease: &Lease) -> Result<(), StoreError> {
        let _one_at_a_time = self.appending.lock().await;
        let (entries, index) = match &*lock(&self.backlog) {
            Backlog { failure: Some(failure), .. } => return Err(failure.clone()),
            Backlog { entries, .. } if entries.is_empty() => return Ok(()),
            Backlog { entries, index, .. } => (entries.clone(), *index),
        };
        let stored = self.store.append(lease, &entries, index).await;
        let mut backlog = lock(&self.backlog);
        backlog.entries.drain(..entries.len());
        backlog.failure = stored.clone().err();
        stored
    }
}

/// A turn that is dropped stores what it has and gives up its lease, so that it can be resumed at once.
impl Drop for Journal {
    fn drop(&mut self) {
        self.heartbeat.abort();
        let Backlog { entries, index, failure, released } = mem::take(&mut *lock(&self.backlog));
        if let (false, Ok(runtime)) = (released, Handle::try_current()) {
            let (store, ended, busy) = (self.store.clone(), self.lease.ended(), self.busy.clone());
            runtime.spawn(async move {
                if entries.is_empty()
                    || failure.is_some()
                    || store.append(&ended, &entries, index).await.is_err()
                {
                    let _ = store.renew(&ended).await;
                }
                drop(busy);
            });
        }
    }
}

async fn keep_alive(store: Arc<dyn Store>, lease: Lease) {
    loop {
        tokio::time::sleep(lease.length / 3).await;
        if let Err(error) = store.renew(&lease).await {
            tracing::warn!("the lease on turn `{}` was not renewed: {error}", lease.turn);
        }
    }
}
