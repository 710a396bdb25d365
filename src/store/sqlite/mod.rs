//! The store in one file.

mod statement;
mod writer;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::sqlite::{
    SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqlitePoolOptions, SqliteSynchronous,
};
use tokio::time::{Instant, sleep};

use self::statement::{failure, run};
use self::writer::Writer;
use super::sql::{Answer, Database, Dialect, Failure, Report, Row, Sql, sql};
use super::{Store, StoreError, StoreFuture};

/// How long a write waits for another process's, which may be rewriting the file after a prune.
const BUSY_TIMEOUT: Duration = Duration::from_secs(50);
/// How long other processes may keep the write-ahead log from being moved into the main file.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(10);
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(5);

const DIALECT: Dialect = Dialect {
    first_migration: include_str!("../../../migrations/sqlite/0001_record.sql"),
    create_first_ledger: "CREATE TABLE IF NOT EXISTS tierline_migrations (
        version BIGINT PRIMARY KEY,
        description TEXT NOT NULL,
        installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
        success BOOLEAN NOT NULL,
        checksum BLOB NOT NULL,
        execution_time BIGINT NOT NULL
    )",
    bytes: "unhex($hex)",
    later_migrations: &[include_str!(
        "../../../migrations/sqlite/0002_conversations.sql"
    )],
    // A transaction locks the whole file.
    lock_schema: None,
    lock_turn: None,
    lock_budget: None,
    skip_locked: "",
    tables: "SELECT name FROM sqlite_schema WHERE type = 'table'",
    // With `SELECT`, the table's trigger would need a temporary table. Where there is no such turn
    // the words are null, and so the row is ignored.
    add_words: "INSERT OR IGNORE INTO tierline_inputs (turn, words) VALUES ( \
        (SELECT position FROM tierline_turns WHERE $condition), \
        (SELECT $words FROM tierline_turns WHERE $condition))",
    has_word: "instr(words, $word) > 0",
    // Terms are letters, digits and characters beyond ASCII, in lower case, so none is an operator.
    turns_with_terms: "SELECT rowid FROM tierline_words \
        WHERE tierline_words MATCH $terms AND rowid >= $start AND rowid < $end",
    id_bytes: "id",
    position_among: "position IN ($query)",
};

/// Opens the SQLite store at `path`, creating it and its folder if need be. Processes may share it.
pub async fn sqlite(path: impl AsRef<Path>) -> Result<Arc<dyn Store>, StoreError> {
    let path = path.as_ref();
    let located = |cause: String| StoreError::Unavailable(format!("{}: {cause}", path.display()));
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| located(error.to_string()))?;
    }
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        // The intent to write must survive a power cut.
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(BUSY_TIMEOUT)
        // A long history is thousands of rows, and each full buffer is a switch of threads.
        .row_buffer_size(1024);
    let database = Sqlite {
        writer: Writer::new(options.clone().journal_mode(SqliteJournalMode::Wal)),
        readers: SqlitePoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .connect_lazy_with(options),
    };
    super::sql::open(database)
        .await
        .map_err(|error| match error {
            StoreError::Unavailable(cause) => located(cause),
            other => other,
        })
}

#[derive(Debug)]
struct Sqlite {
    writer: Arc<Writer>,
    readers: SqlitePool,
}

impl Database for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn read(&self, query: Sql) -> Answer<'_, Vec<Row>> {
        Box::pin(async move {
            let mut connection = self.readers.acquire().await.map_err(failure)?;
            Ok(run(&mut connection, &[query]).await?.rows)
        })
    }

    fn write(&self, statements: Vec<Sql>) -> Answer<'_, Report> {
        Box::pin(self.writer.write(statements))
    }

    /// Deleted text lingers in the text index, in free pages, in the slack of used ones and in the
    /// log. Only writing the file anew removes it from all of them.
    fn scrub(&self) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            let due = sql!("SELECT deleted FROM tierline_deletions WHERE deleted > scrubbed");
            let Some(due) = self.read(due).await?.pop() else {
                return Ok(());
            };
            let merge_index = "INSERT INTO tierline_words (tierline_words) VALUES ('optimize')";
            self.writer.run_alone(merge_index).await?;
            self.writer.run_alone("VACUUM").await?;
            self.empty_log().await?;
            let done = sql!(
                "UPDATE tierline_deletions SET scrubbed = $it",
                it = due.integer(0)
            );
            self.write(vec![done]).await?;
            Ok(())
        })
    }

    fn close(&self) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            self.readers.close().await;
            let moved = if self.writer.is_in_use().await {
                self.move_log_into_main_file().await
            } else {
                Ok(())
            };
            self.writer.close().await?;
            moved
        })
    }
}

/// How far a checkpoint got, in pages of the log.
struct Checkpoint {
    logged: i64,
    moved: i64,
}

impl Sqlite {
    /// `None` if another process was in the way.
    async fn checkpoint(&self, pragma: &'static str) -> Result<Option<Checkpoint>, Failure> {
        let row = self.writer.run_alone(pragma).await?.rows.pop();
        Ok(row.filter(|row| !row.is_true(0)).map(|row| Checkpoint {
            logged: row.integer(1),
            moved: row.integer(2),
        }))
    }

    /// Waits until the main file has all that was written so far, and keeps no other process
    /// waiting. SQLite does this by itself only for the last connection to close.
    async fn move_log_into_main_file(&self) -> Result<(), StoreError> {
        let deadline = Instant::now() + CHECKPOINT_TIMEOUT;
        let mut written = None;
        while Instant::now() < deadline {
            if let Some(now) = self.checkpoint("PRAGMA wal_checkpoint(PASSIVE)").await? {
                let written = *written.get_or_insert(now.logged);
                // The log starts again only once all of it has been moved.
                if now.moved >= written || now.logged < written {
                    return Ok(());
                }
            }
            sleep(CHECKPOINT_PAUSE).await;
        }
        Err(StoreError::Unavailable(
            "another process is reading it, so the newest turns are safe in its `-wal` file but \
            not yet in the main one"
                .to_owned(),
        ))
    }

    async fn empty_log(&self) -> Result<(), StoreError> {
        let deadline = Instant::now() + CHECKPOINT_TIMEOUT;
        while Instant::now() < deadline {
            if self
                .checkpoint("PRAGMA wal_checkpoint(TRUNCATE)")
                .await?
                .is_some()
            {
                return Ok(());
            }
            sleep(CHECKPOINT_PAUSE).await;
        }
        Err(StoreError::Unavailable(
            "the turns are deleted, but another process is reading the file, so their text is \
            still in it: run this again"
                .to_owned(),
        ))
    }
}
