//! The store in one file.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Pool, Sqlite};

use super::sql::{Dialect, Sql, failed, migration_failed, migrator};
use super::{Store, StoreError, StoreFuture};

const OPEN_TRIES: u32 = 8;

impl Dialect for Sqlite {
    const NOW: &'static str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";
    const MIGRATIONS: &'static [&'static str] =
        &[include_str!("../../migrations/sqlite/0001_record.sql")];

    fn settle(writer: &Pool<Self>) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            // SQLite does not wait for another process's checkpoint.
            let checkpoint = || sqlx::query_scalar("PRAGMA wal_checkpoint(FULL)").fetch_one(writer);
            while checkpoint().await.map_err(failed)? {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Ok(())
        })
    }
}

/// Opens the SQLite store at `path`, creating it and its folder if need be. Processes may share it.
pub async fn sqlite(path: impl AsRef<Path>) -> Result<Arc<dyn Store>, StoreError> {
    let path = path.as_ref();
    let located = |cause: String| StoreError::Unavailable(format!("{}: {cause}", path.display()));
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| located(error.to_string()))?;
    }
    // SQLite has no lock for migrations, so processes that create one file at once can trip each
    // other.
    let mut tries = 1;
    loop {
        match open(path).await {
            Ok(store) => return Ok(Arc::new(store)),
            Err(StoreError::Unavailable(cause)) if tries == OPEN_TRIES => {
                return Err(located(cause));
            }
            Err(StoreError::Unavailable(_)) => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(10..60))).await;
            }
            Err(other) => return Err(other),
        }
        tries += 1;
    }
}

async fn open(path: &Path) -> Result<Sql<Sqlite>, StoreError> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        // The intent to write must survive a power cut.
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(10));
    let pool = |connections| {
        SqlitePoolOptions::new()
            .max_connections(connections)
            .test_before_acquire(false)
    };
    // With one writer, turns queue in order instead of polling SQLite's lock.
    let writer = pool(1)
        .connect_with(options.clone())
        .await
        .map_err(failed)?;
    migrator::<Sqlite>()
        .run(&writer)
        .await
        .map_err(migration_failed)?;
    Ok(Sql {
        writer,
        reader: pool(4).connect_lazy_with(options),
    })
}
