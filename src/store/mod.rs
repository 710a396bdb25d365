//! Where records are kept: in memory, in SQLite or in Postgres.
//!
//! A turn has one owner at a time. The owner holds a [`Lease`], and a store refuses anyone else's
//! events.

mod conversations;
mod erase;
mod memory;
mod orphans;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod scan;
mod search;
pub(crate) mod shared;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod words;

use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

pub use erase::{Erased, Subject};
pub use memory::memory;
pub use orphans::{ClaimedOrphan, OrphanSearch};
#[cfg(feature = "postgres")]
pub use postgres::{postgres, postgres_on};
pub use query::{Filter, Query};
pub use search::{Condition, Page, Search, Unreadable};
pub use shared::SharedState;
#[cfg(feature = "sqlite")]
pub use sqlite::sqlite;

use crate::BoxFuture;
use crate::record::{Entry, Index, Record, Status, Timestamp};

/// How long a lease lasts, unless an agent says otherwise.
pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(30);
/// A lease outlasts one renewal that fails or hangs, since the next is still in time.
pub(crate) const RENEWALS_PER_LEASE: u32 = 3;

/// What a store's methods return.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Keeps turns' records.
///
/// A store of your own needs only the six methods that have no default. Each default either answers
/// from those, or refuses as [`StoreError::Unsupported`].
pub trait Store: fmt::Debug + Send + Sync + 'static {
    /// Makes the lease's owner the turn's owner and returns the record, or `None` if there is no
    /// such turn. While another lease is live this is a conflict, unless it is to `force` its way
    /// in.
    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>>;

    /// Durably adds `entries`, all or none, and renews the lease. Entry zero creates the turn. It
    /// is a conflict unless the lease's owner owns the turn and the entries follow on from the
    /// stored ones.
    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()>;

    /// Restarts the lease's time, if its owner still owns the turn.
    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()>;

    /// Renews the lease, and says whether its owner still owns the turn. The default only renews,
    /// so an owner that was forced out learns of it from its next append.
    fn heartbeat<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, Renewal> {
        Box::pin(async move { self.renew(lease).await.map(|()| Renewal::Unconfirmed) })
    }

    /// Durably marks a turn as one that should be cancelled, whoever owns it and without waiting
    /// for them, and says whether there is such a turn. From then on each
    /// [`heartbeat`](Self::heartbeat) of its owner, or of a later one, says
    /// [`Renewal::CancelRequested`]. The default refuses.
    fn request_cancel<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, bool> {
        let _ = turn;
        Box::pin(ready(Err(StoreError::cannot(
            "pass on a request to cancel",
        ))))
    }

    /// A turn's record.
    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>>;

    /// A turn's entries from the number `seq` on, or `None` if there is no such turn. The default
    /// loads the whole record.
    fn entries_from<'a>(&'a self, turn: &'a str, seq: u64) -> StoreFuture<'a, Option<Vec<Entry>>> {
        Box::pin(async move {
            Ok(self
                .load(turn)
                .await?
                .map(|record| record.entries_from(seq).to_vec()))
        })
    }

    /// Claims the oldest turn that recovery may take, for `search`'s owner, and counts that
    /// recovery. The count starts again whenever an owner gives the turn up. The default refuses.
    ///
    /// Such a turn has [work](Index::work_at) and no live owner, and has not failed. Unless that work
    /// is an approval which has expired, its last owner died or [handed it over](Lease::hands_over).
    fn claim_orphan<'a>(
        &'a self,
        search: &'a OrphanSearch,
    ) -> StoreFuture<'a, Option<ClaimedOrphan>> {
        let _ = search;
        Box::pin(ready(Err(StoreError::cannot("find turns to recover"))))
    }

    /// Whole records, newest first. It fails if one of them cannot be read.
    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>>;

    /// Outlines of turns, newest first. One that cannot be read is named on the page, and costs it
    /// only that row.
    ///
    /// The default reads whole records with [`list`](Self::list) until the page is full, and
    /// refuses [`Condition::Orphaned`].
    fn search<'a>(&'a self, search: &'a Search) -> StoreFuture<'a, Page> {
        Box::pin(scan::search(self, search))
    }

    /// Deletes the turns that have not changed for `age`, and says how many. It keeps those that
    /// have a live owner, a call that waits for a person, or an approved call with no result. Any
    /// other turn is deleted, even one that crashed or still waits for a worker.
    fn prune(&self, age: Duration) -> StoreFuture<'_, u64>;

    /// Deletes these turns, whatever state they are in, and all text that only they hold. An owner
    /// finds that it has lost its lease, so prefer [`forget`](crate::forget), which cancels first.
    /// The default refuses.
    fn erase<'a>(&'a self, turns: &'a [Arc<str>]) -> StoreFuture<'a, Erased> {
        let _ = turns;
        Box::pin(ready(Err(StoreError::cannot("erase turns"))))
    }

    /// Indexes the turns that an earlier release wrote, and says how many. Searching, pruning and
    /// erasing do this when they need to, so calling it only saves them the time.
    fn reindex(&self) -> StoreFuture<'_, u64> {
        Box::pin(ready(Ok(0)))
    }

    /// Where it keeps named budgets and shared health. A store that wraps one of tierline's can pass
    /// that one's on. The default refuses.
    fn shared_state(&self) -> Result<SharedState, StoreError> {
        Err(StoreError::cannot("keep budgets or shared health"))
    }

    /// Ends the store's use, once no turn runs on it. After this a SQLite store's main file holds
    /// all that was written, so that a copy of that file alone is whole.
    fn close(&self) -> StoreFuture<'_, ()> {
        Box::pin(ready(Ok(())))
    }
}

/// A claim to own a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The turn's id.
    pub turn: Arc<str>,
    /// A token that no other claim has.
    pub owner: Arc<str>,
    /// How long it lasts from each use. Using one of zero length leaves the turn without an owner.
    pub length: Duration,
    /// Whether an owner that gives the turn up leaves its work to recovery, as at a shutdown.
    /// Otherwise the turn was stopped on purpose, and waits until someone resumes it.
    pub hands_over: bool,
}

impl Lease {
    /// A lease with a new owner.
    pub fn new(turn: impl Into<Arc<str>>, length: Duration) -> Self {
        Self {
            turn: turn.into(),
            owner: uuid::Uuid::now_v7().to_string().into(),
            length: crate::clock::bounded(length),
            hands_over: false,
        }
    }

    /// The same owner's lease with no time left, which gives the turn up.
    #[must_use]
    pub fn ended(&self) -> Self {
        Self {
            length: Duration::ZERO,
            ..self.clone()
        }
    }

    /// Gives the turn up, and leaves its work to recovery.
    pub(crate) fn handed_over(&self) -> Self {
        Self {
            hands_over: true,
            ..self.ended()
        }
    }

    /// Whether using it stops the turn on purpose. Only an approval that expires later gives
    /// recovery work then.
    fn stops(&self) -> bool {
        self.length.is_zero() && !self.hands_over
    }

    /// From when recovery may take a turn that was last stored with this lease and `index`.
    fn recover_at(&self, index: &Index) -> Option<Timestamp> {
        let at = index.work_at.filter(|_| index.status != Status::Failed)?;
        (at > Timestamp::EPOCH || !self.stops()).then_some(at)
    }

    pub(crate) fn conflict(&self) -> StoreError {
        StoreError::Conflict(format!(
            "turn `{}` is owned by another process, or was taken over by one. If that process is \
            dead, wait for its lease to run out or resume with force",
            self.turn
        ))
    }
}

/// What an owner learns when it renews its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Renewal {
    /// It still owns the turn.
    Kept,
    /// Another owner has taken the turn, or the turn is gone.
    Lost,
    /// The store does not say.
    Unconfirmed,
    /// It still owns the turn, and someone has [asked](Store::request_cancel) to cancel it.
    CancelRequested,
}

impl Renewal {
    fn of_owner(is_cancel_requested: bool) -> Self {
        if is_cancel_requested {
            Self::CancelRequested
        } else {
            Self::Kept
        }
    }
}

/// Why a store did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Someone else owns the turn.
    #[error("{0}")]
    Conflict(String),
    /// What is stored is damaged, or is from a newer release.
    #[error("{0}")]
    Unreadable(String),
    /// The store is unreachable, full or otherwise failing.
    #[error("the store failed: {0}")]
    Unavailable(String),
    /// The store lacks what this needs, such as a method or its tables. Trying again will not help.
    #[error("{0}")]
    Unsupported(String),
}

impl StoreError {
    fn cannot(what: &str) -> Self {
        Self::Unsupported(format!("this store cannot {what}"))
    }
}
