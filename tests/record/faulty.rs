//! A store that goes wrong in a chosen way.

use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tierline::Record;
use tierline::record::{Entry, Index};
use tierline::store::{ClaimedOrphan, Lease, OrphanSearch, Query, Store, StoreError, StoreFuture};
use tokio::sync::Notify;

/// Appends are counted from zero.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// This append fails.
    Refuses(usize),
    /// This append is stored, and reported as failed.
    LosesAnswer(usize),
    /// This append and all later ones fail.
    FullFrom(usize),
    /// Every append and claim takes effect at once, and is answered this much later.
    Slow(Duration),
    /// Nothing goes wrong. It is then a store that has only the first release's methods.
    None,
    /// The process dies with this many events stored: nothing more is stored, and the append never
    /// returns.
    CrashesAt(u64),
    /// The same, with this many events stored in all turns together.
    CrashesAfter(usize),
    /// The process dies as soon as it has claimed a turn for recovery.
    DiesAfterClaiming,
    /// No turn can be loaded.
    RefusesLoads,
}

#[derive(Debug)]
pub(crate) struct Faulty {
    inner: Arc<dyn Store>,
    fault: Fault,
    appends: AtomicUsize,
    events: AtomicUsize,
    pub(crate) crashed: Notify,
}

impl Faulty {
    pub(crate) fn new(inner: &Arc<dyn Store>, fault: Fault) -> Arc<Self> {
        Arc::new(Self {
            inner: inner.clone(),
            fault,
            appends: AtomicUsize::new(0),
            events: AtomicUsize::new(0),
            crashed: Notify::new(),
        })
    }

    pub(crate) fn appends(&self) -> usize {
        self.appends.load(Ordering::SeqCst)
    }

    /// How many events it has been asked to store.
    pub(crate) fn events(&self) -> usize {
        self.events.load(Ordering::SeqCst)
    }

    async fn answer<T>(&self, result: T) -> T {
        if let Fault::Slow(delay) = self.fault {
            tokio::time::sleep(delay).await;
        }
        result
    }
}

impl Store for Faulty {
    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let count = self.appends.fetch_add(1, Ordering::SeqCst);
            let failure = Err(StoreError::Unavailable("the disk is full".to_owned()));
            let append = || self.inner.append(lease, entries, index);
            let earlier_events = self.events.fetch_add(entries.len(), Ordering::SeqCst);
            let crash = async |stored: usize| {
                self.inner.append(lease, &entries[..stored], index).await?;
                self.crashed.notify_one();
                pending().await
            };
            match self.fault {
                Fault::Refuses(at) if count == at => failure,
                Fault::FullFrom(at) if count >= at => failure,
                Fault::LosesAnswer(at) if count == at => append().await.and(failure),
                Fault::CrashesAt(boundary) if entries.iter().any(|entry| entry.seq >= boundary) => {
                    crash(entries.partition_point(|entry| entry.seq < boundary)).await
                }
                Fault::CrashesAfter(total) if earlier_events + entries.len() > total => {
                    crash(total.saturating_sub(earlier_events)).await
                }
                _ => self.answer(append().await).await,
            }
        })
    }

    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        Box::pin(async move { self.answer(self.inner.claim(lease, force).await).await })
    }

    fn claim_orphan<'a>(
        &'a self,
        search: &'a OrphanSearch,
    ) -> StoreFuture<'a, Option<ClaimedOrphan>> {
        Box::pin(async move {
            let claimed = self.inner.claim_orphan(search).await?;
            if claimed.is_none() || !matches!(self.fault, Fault::DiesAfterClaiming) {
                return Ok(claimed);
            }
            self.crashed.notify_one();
            pending().await
        })
    }

    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        self.inner.renew(lease)
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        if matches!(self.fault, Fault::RefusesLoads) {
            let failure = StoreError::Unavailable("the connection broke".to_owned());
            return Box::pin(ready(Err(failure)));
        }
        self.inner.load(turn)
    }

    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        self.inner.list(query)
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.inner.prune(age)
    }
}
