//! The store that SQLite and Postgres share. Lease times are the database's, so replicas' clocks do
//! not matter.

use std::time::Duration;

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{
    AssertSqlSafe, Database, Encode, Executor, FromRow, IntoArguments, Pool, SqlSafeStr as _,
    SqlStr, Type, query, query_as,
};

use super::{Filter, Lease, Query, Renewal, Store, StoreError, StoreFuture};
use crate::record::{self, Entry, FORMAT, Index, Record};

pub(super) trait Dialect: Database {
    /// An expression for the present, in milliseconds since the Unix epoch.
    const NOW: &'static str;
    /// The schema's history. A released script is never edited: its checksum is stored.
    const MIGRATIONS: &'static [&'static str];

    /// What must be done before the connections close.
    fn settle(_writer: &Pool<Self>) -> StoreFuture<'_, ()> {
        Box::pin(std::future::ready(Ok(())))
    }
}

#[derive(Debug)]
pub(super) struct Sql<DB: Database> {
    pub(super) writer: Pool<DB>,
    pub(super) reader: Pool<DB>,
}

/// A turn's id and format, and one append's entries.
type Row = (String, i64, String);

const SELECT: &str = "SELECT t.id, t.format, e.entries FROM tierline_turns t JOIN tierline_events e ON e.turn = t.position";
/// Hands the turn to the owner `$2` for `$3` milliseconds.
const HOLD: &str = "owner = CASE WHEN $3 > 0 THEN $2 ELSE '' END, lease_until = CASE WHEN $3 > 0 THEN {now} + $3 ELSE 0 END";

pub(super) fn migrator<DB: Dialect>() -> Migrator {
    let migrations = (1..).zip(DB::MIGRATIONS).map(|(version, script)| {
        // A checkout with Windows line ends must not change the checksum.
        let script = AssertSqlSafe(script.replace('\r', "")).into_sql_str();
        Migration::new(
            version,
            "tierline".into(),
            MigrationType::Simple,
            script,
            false,
        )
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    // The application may keep its own sqlx migrations in the same database.
    migrator.dangerous_set_table_name("tierline_migrations");
    migrator
}

pub(super) fn migration_failed(error: MigrateError) -> StoreError {
    match error {
        MigrateError::VersionMissing(version) => StoreError::Unreadable(format!(
            "the store has schema {version}, from a newer release: upgrade tierline"
        )),
        other => StoreError::Unavailable(other.to_string()),
    }
}

pub(super) fn failed(error: sqlx::Error) -> StoreError {
    StoreError::Unavailable(match error {
        sqlx::Error::PoolTimedOut => {
            "no connection could be had: the database is down or overloaded".to_owned()
        }
        other => other.to_string(),
    })
}

/// Statements are put together from this file's constants alone. Values are always bound.
fn statement<DB: Dialect>(text: &str) -> SqlStr {
    AssertSqlSafe(text.replace("{hold}", HOLD).replace("{now}", DB::NOW)).into_sql_str()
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

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// Postgres rejects NUL even in a comparison. No turn has an empty id, so that finds as little.
fn sought(turn: &str) -> &str {
    if turn.contains('\0') { "" } else { turn }
}

fn records(rows: &[Row]) -> Result<Vec<Record>, StoreError> {
    let record = |rows: &[Row]| {
        let (turn, format, _) = &rows[0];
        record::check_format(turn, *format)?;
        let mut entries = Vec::new();
        for (_, _, appended) in rows {
            let appended: Vec<Entry> =
                serde_json::from_str(appended).map_err(|error| record::damaged(turn, &error))?;
            entries.extend(appended);
        }
        match (0..).zip(&entries).find(|(seq, entry)| entry.seq != *seq) {
            Some((seq, _)) => Err(record::damaged(
                turn,
                &format_args!("event {seq} is missing"),
            )),
            None => Ok(Record::from_entries(turn.as_str(), entries)),
        }
    };
    rows.chunk_by(|a, b| a.0 == b.0)
        .map(record)
        .collect::<Result<_, String>>()
        .map_err(StoreError::Unreadable)
}

impl<DB: Dialect> Store for Sql<DB>
where
    DB::Arguments: IntoArguments<DB>,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'q> &'q str: Encode<'q, DB> + Type<DB>,
    for<'q> i64: Encode<'q, DB> + Type<DB>,
    for<'q> bool: Encode<'q, DB> + Type<DB>,
    for<'r> Row: FromRow<'r, DB::Row>,
    for<'r> (i64,): FromRow<'r, DB::Row>,
{
    fn claim<'a>(&'a self, lease: &'a Lease, force: bool) -> StoreFuture<'a, Option<Record>> {
        within_limit(async move {
            let sql = "UPDATE tierline_turns SET {hold} \
                WHERE id = $1 AND ($4 OR lease_until <= {now}) AND format <= $5 RETURNING position";
            let claim = query(statement::<DB>(sql))
                .bind(sought(&lease.turn))
                .bind(&*lease.owner)
                .bind(millis(lease.length));
            let claimed = claim
                .bind(force)
                .bind(i64::from(FORMAT))
                .fetch_all(&self.writer)
                .await
                .map_err(failed)?;
            match self.load(&lease.turn).await? {
                Some(_) if claimed.is_empty() => Err(lease.conflict()),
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
        within_limit(async move {
            let Some(first) = entries.first() else {
                return Ok(());
            };
            let json = serde_json::to_string(entries)
                .map_err(|error| StoreError::Unavailable(error.to_string()))?;
            let (seq, status) = (first.seq.cast_signed(), index.status.to_string());
            let sql = if seq == 0 {
                "INSERT INTO tierline_turns \
                    (id, owner, lease_until, next_seq, format, status, fell_back, undelivered, pending, updated_at) \
                VALUES ($1, CASE WHEN $3 > 0 THEN $2 ELSE '' END, CASE WHEN $3 > 0 THEN {now} + $3 ELSE 0 END, \
                    $4 + $5, $6, $7, $8, $9, $10, {now}) \
                ON CONFLICT (id) DO NOTHING RETURNING position"
            } else {
                "UPDATE tierline_turns SET {hold}, next_seq = $4 + $5, format = $6, status = $7, \
                    fell_back = $8, undelivered = $9, pending = $10, updated_at = {now} \
                WHERE id = $1 AND owner = $2 AND next_seq = $4 RETURNING position"
            };
            let mut transaction = self.writer.begin().await.map_err(failed)?;
            let fenced: Vec<(i64,)> = query_as(statement::<DB>(sql))
                .bind(&*lease.turn)
                .bind(&*lease.owner)
                .bind(millis(lease.length))
                .bind(seq)
                .bind(entries.len() as i64)
                .bind(i64::from(FORMAT))
                .bind(status.as_str())
                .bind(index.fell_back)
                .bind(index.undelivered)
                .bind(i64::from(index.pending))
                .fetch_all(&mut *transaction)
                .await
                .map_err(failed)?;
            let [(position,)] = fenced[..] else {
                return Err(lease.conflict());
            };
            let insert =
                query("INSERT INTO tierline_events (turn, seq, entries) VALUES ($1, $2, $3)");
            insert
                .bind(position)
                .bind(seq)
                .bind(json.as_str())
                .execute(&mut *transaction)
                .await
                .map_err(failed)?;
            transaction.commit().await.map_err(failed)
        })
    }

    fn renew<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, ()> {
        Box::pin(async move { self.heartbeat(lease).await.map(drop) })
    }

    fn heartbeat<'a>(&'a self, lease: &'a Lease) -> StoreFuture<'a, Renewal> {
        within_limit(async move {
            let sql =
                "UPDATE tierline_turns SET {hold} WHERE id = $1 AND owner = $2 RETURNING position";
            let renewed = query(statement::<DB>(sql))
                .bind(&*lease.turn)
                .bind(&*lease.owner)
                .bind(millis(lease.length))
                .fetch_all(&self.writer)
                .await
                .map_err(failed)?;
            Ok(if renewed.is_empty() {
                Renewal::Lost
            } else {
                Renewal::Kept
            })
        })
    }

    fn load<'a>(&'a self, turn: &'a str) -> StoreFuture<'a, Option<Record>> {
        within_limit(async move {
            let load = query_as(statement::<DB>(&format!(
                "{SELECT} WHERE t.id = $1 ORDER BY e.seq"
            )))
            .bind(sought(turn));
            Ok(records(&load.fetch_all(&self.reader).await.map_err(failed)?)?.pop())
        })
    }

    fn list<'a>(&'a self, wanted: &'a Query) -> StoreFuture<'a, Vec<Record>> {
        within_limit(async move {
            let filter = match wanted.filter {
                Filter::All => "TRUE",
                Filter::Failed => "status = 'failed'",
                Filter::FellBack => "fell_back",
                Filter::Undelivered => "undelivered",
                Filter::Waiting => "pending > 0",
                Filter::Running => "status = 'running'",
            };
            let older = wanted.before.as_ref().map_or(
                "",
                |_| "AND position < (SELECT position FROM tierline_turns WHERE id = $2)",
            );
            let page = format!(
                "SELECT position FROM tierline_turns WHERE {filter} {older} ORDER BY position DESC LIMIT $1"
            );
            let sql =
                format!("{SELECT} WHERE t.position IN ({page}) ORDER BY t.position DESC, e.seq");
            let mut list = query_as(statement::<DB>(&sql)).bind(i64::from(wanted.limit));
            if let Some(before) = &wanted.before {
                list = list.bind(sought(before));
            }
            records(&list.fetch_all(&self.reader).await.map_err(failed)?)
        })
    }

    fn close(&self) -> StoreFuture<'_, ()> {
        within_limit(async move {
            if self.writer.is_closed() {
                return Ok(());
            }
            let settled = DB::settle(&self.writer).await;
            self.reader.close().await;
            self.writer.close().await;
            settled
        })
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        Box::pin(async move {
            // In rounds, so that running turns get the write lock in between.
            let old = "updated_at <= {now} - $1 AND pending = 0 AND lease_until <= {now}";
            let sql = format!(
                "DELETE FROM tierline_turns WHERE {old} \
                AND position IN (SELECT position FROM tierline_turns WHERE {old} LIMIT 1000) RETURNING position"
            );
            let mut pruned = 0;
            loop {
                let round = query(statement::<DB>(&sql))
                    .bind(millis(age))
                    .fetch_all(&self.writer);
                match round.await.map_err(failed)?.len() {
                    0 => return Ok(pruned),
                    deleted => pruned += deleted as u64,
                }
            }
        })
    }
}
