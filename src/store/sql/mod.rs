//! The store that SQLite and Postgres share. Lease times are the database's, so replicas' clocks do
//! not matter.
//!
//! No transaction waits for this process: each is a list of statements that is handed over whole.
//! So an owner that freezes holds no lock in Postgres, and a pooler may give each one another
//! connection.

mod append;
mod budgets;
mod columns;
mod conditions;
mod database;
mod delete;
mod encoded;
mod health;
mod hits;
mod load;
mod orphans;
mod pieces;
mod reindex;
mod schema;
mod search;
mod shared;
mod text;

use std::sync::Arc;
use std::time::Duration;

use self::columns::{hold, sought};
pub(super) use self::database::{Answer, Database, Dialect, Failure, FailureKind, Report, Row};
use self::shared::SqlTables;
pub(super) use self::text::{Sql, Token, Value, sql};
use super::{
    ClaimedOrphan, Erased, Lease, OrphanSearch, Page, Query, Renewal, Search, SharedState, Store,
    StoreError, StoreFuture,
};
use crate::record::{Entry, FORMAT, Index, Record};

/// Whether the first release has written to a turn since it was last indexed, if it ever was.
const STALE: &str = "indexed_seq < next_seq";
/// The opposite. Postgres would take an equality to be rare, and plan badly.
const INDEXED: &str = "indexed_seq >= next_seq";
/// The longest list of values in one statement.
const VALUES_PER_QUERY: usize = 500;

#[derive(Debug)]
struct SqlStore {
    database: Arc<dyn Database>,
    shared: SharedState,
}

/// The store in `database`, whose tables are created or upgraded if need be.
pub(super) async fn open(database: impl Database + 'static) -> Result<Arc<dyn Store>, StoreError> {
    schema::make_current(&database).await?;
    let database: Arc<dyn Database> = Arc::new(database);
    let shared = SharedState(Arc::new(SqlTables(database.clone())));
    Ok(Arc::new(SqlStore { database, shared }))
}

impl Store for SqlStore {
    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        within_limit(async move {
            let claim = sql!(
                "UPDATE tierline_turns SET $hold \
                WHERE id = $turn AND ($force OR lease_until <= $now) AND format <= $format",
                hold = hold(lease),
                turn = sought(&lease.turn),
                force = force,
                format = FORMAT,
            );
            let claimed = self.database.write(vec![claim]).await?;
            match self.load(&lease.turn).await? {
                Some(_) if claimed.changed == 0 => Err(lease.conflict()),
                record => Ok(record),
            }
        })
    }

    fn append<'a>(
        &'a self,
        lease: &'a Lease,
        entries: &'a [Entry],
        index: Index,
    ) -> StoreFuture<'a, ()> {
        within_limit(append::append(&*self.database, lease, entries, index))
    }

    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        Box::pin(async move { self.heartbeat(lease).await.map(drop) })
    }

    fn heartbeat<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, Renewal> {
        within_limit(async move {
            let renew = sql!(
                "UPDATE tierline_turns SET $hold, \
                    recover_at = CASE WHEN $stops THEN NULLIF(recover_at, 0) \
                        WHEN $hands_over AND status <> 'failed' THEN work_at ELSE recover_at END \
                WHERE id = $turn AND owner = $owner RETURNING cancel_requested",
                hold = hold(lease),
                stops = lease.stops(),
                hands_over = lease.hands_over,
                turn = sought(&lease.turn),
                owner = &*lease.owner,
            );
            let renewed = self.database.write(vec![renew]).await?.rows.pop();
            Ok(renewed.map_or(Renewal::Lost, |row| Renewal::of_owner(row.is_true(0))))
        })
    }

    fn request_cancel<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, bool> {
        within_limit(async move {
            let mark = sql!(
                "UPDATE tierline_turns SET cancel_requested = TRUE WHERE id = $turn",
                turn = sought(turn),
            );
            Ok(self.database.write(vec![mark]).await?.changed > 0)
        })
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        within_limit(load::load(&*self.database, turn))
    }

    fn entries_from<'a>(&'a self, turn: &'a str, seq: u64) -> StoreFuture<'a, Option<Vec<Entry>>> {
        within_limit(load::entries_from(&*self.database, turn, seq))
    }

    fn claim_orphan<'a>(
        &'a self,
        search: &'a OrphanSearch,
    ) -> StoreFuture<'a, Option<ClaimedOrphan>> {
        within_limit(orphans::claim(&*self.database, search))
    }

    fn list<'a>(&'a self, query: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        within_limit(search::list(&*self.database, query))
    }

    fn search<'a>(&'a self, search: &'a Search) -> StoreFuture<'a, Page> {
        Box::pin(async move {
            // A client that may not write gets the same answer, from the stale turns' records.
            if !conditions::are_only_filters(&search.conditions)
                && let Err(error) = self.reindex().await
            {
                tracing::debug!("the turns of an earlier release were not indexed: {error}");
            }
            within_limit(search::search(&*self.database, search)).await
        })
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        Box::pin(delete::prune(&*self.database, age))
    }

    fn erase<'a>(&'a self, turns: &'a [Arc<str>]) -> StoreFuture<'a, Erased> {
        Box::pin(delete::erase(&*self.database, turns))
    }

    fn reindex(&self) -> StoreFuture<'_, u64> {
        Box::pin(reindex::reindex(&*self.database))
    }

    fn shared_state(&self) -> Result<SharedState, StoreError> {
        Ok(self.shared.clone())
    }

    fn close(&self) -> StoreFuture<'_, ()> {
        within_limit(self.database.close())
    }
}

/// A server that hangs in the middle of a statement must not hang the turn.
fn within_limit<'a, T>(
    work: impl Future<Output = Result<T, StoreError>> + Send + 'a,
) -> StoreFuture<'a, T> {
    const LIMIT: Duration = Duration::from_mins(1);
    let no_answer =
        |_| StoreError::Unavailable(format!("the database gave no answer in {LIMIT:?}"));
    Box::pin(async move { tokio::time::timeout(LIMIT, work).await.map_err(no_answer)? })
}

fn hex(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    halves
        .map(|half| char::from(DIGITS[usize::from(half)]))
        .collect()
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn unserialisable(error: serde_json::Error) -> StoreError {
    StoreError::Unavailable(error.to_string())
}
