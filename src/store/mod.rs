//! Where records are kept: in memory, in SQLite or in Postgres.
//!
//! A turn has one owner at a time. The owner holds a [`Lease`], and a store refuses anyone else's
//! events.

mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use memory::memory;
#[cfg(feature = "postgres")]
pub use postgres::postgres;
use serde::{Deserialize, Serialize};
#[cfg(feature = "sqlite")]
pub use sqlite::sqlite;

use crate::BoxFuture;
use crate::record::{Entry, Index, Record, Status};

/// What a store's methods return.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Keeps turns' records. An agent calls the first three methods; the rest are for you.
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

    /// A turn's record.
    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>>;

    /// Records, newest first.
    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>>;

    /// Deletes the turns that have not changed for `age`, and says how many. It keeps those that
    /// are running or wait for a person.
    fn prune(&self, age: Duration) -> StoreFuture<'_, u64>;

    /// Ends the store's use, once no turn runs on it. After this a SQLite store's main file holds
    /// all that was written, so that a copy of that file alone is whole.
    fn close(&self) -> StoreFuture<'_, ()> {
        Box::pin(std::future::ready(Ok(())))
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
}

impl Lease {
    /// A lease with a new owner.
    pub fn new(turn: impl Into<Arc<str>>, length: Duration) -> Self {
        Self {
            turn: turn.into(),
            owner: uuid::Uuid::now_v7().to_string().into(),
            length: crate::clock::bounded(length),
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

    pub(crate) fn conflict(&self) -> StoreError {
        StoreError::Conflict(format!(
            "turn `{}` is owned by another process, or was taken over by one. If that process is dead, wait for its lease to run out or resume with force",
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
}

/// Which turns to list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// What the turns must have in common.
    pub filter: Filter,
    /// List only turns older than this one, to get the next page.
    pub before: Option<String>,
    /// The most turns to list.
    pub limit: u32,
}

impl Query {
    /// The newest `limit` turns that pass `filter`.
    pub fn new(filter: Filter, limit: u32) -> Self {
        Self {
            filter,
            before: None,
            limit,
        }
    }

    /// The page after the one that ended with `turn`.
    #[must_use]
    pub fn before(self, turn: impl Into<String>) -> Self {
        Self {
            before: Some(turn.into()),
            ..self
        }
    }
}

/// What listed turns must have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Filter {
    /// Nothing.
    #[default]
    All,
    /// They stand failed.
    Failed,
    /// The chain moved past a tier.
    FellBack,
    /// They stand failed for want of a deliverable.
    Undelivered,
    /// A call waits for a person: these are the pending approvals.
    Waiting,
    /// They have not ended: they are running, or their owner crashed.
    Running,
}

impl Filter {
    /// Whether a turn with this index passes.
    pub fn matches(self, index: &Index) -> bool {
        match self {
            Self::All => true,
            Self::Failed => index.status == Status::Failed,
            Self::FellBack => index.fell_back,
            Self::Undelivered => index.undelivered,
            Self::Waiting => index.pending > 0,
            Self::Running => index.status == Status::Running,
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
}
