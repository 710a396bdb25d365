//! What the store needs of a database.

use std::fmt;
use std::mem;

use futures_util::{Stream, TryStreamExt as _};
use sqlx::Either;

use super::Sql;
use crate::BoxFuture;
use crate::store::{StoreError, StoreFuture};

/// How often a transaction is tried while others get in its way.
pub(super) const TRIES: u32 = 8;

pub(crate) type Answer<'a, T> = BoxFuture<'a, Result<T, Failure>>;

pub(crate) trait Database: fmt::Debug + Send + Sync {
    fn dialect(&self) -> &'static Dialect;

    /// Runs one query.
    fn read(&self, query: Sql) -> Answer<'_, Vec<Row>>;

    /// Runs the statements, all or none, and gives the last one's report once they are durable.
    fn write(&self, statements: Vec<Sql>) -> Answer<'_, Report>;

    /// Removes what was deleted from the database's files, if the database leaves that to us.
    fn scrub(&self) -> StoreFuture<'_, ()>;

    fn close(&self) -> StoreFuture<'_, ()>;
}

/// Writes statements that do not depend on an earlier read, and so can be sent again as they are.
pub(super) async fn write_with_retries(
    database: &dyn Database,
    statements: &[Sql],
) -> Result<Report, Failure> {
    let mut tries = 1;
    loop {
        match database.write(statements.to_vec()).await {
            Err(failure) if failure.is_collision() && tries < TRIES => tries += 1,
            written => return written,
        }
    }
}

/// The templates that the databases do not share.
pub(crate) struct Dialect {
    /// The first release's migration. Its checksum is stored, so it is never edited.
    pub(crate) first_migration: &'static str,
    /// Creates `tierline_migrations` as the first release would.
    pub(crate) create_first_ledger: &'static str,
    /// The bytes that `$hex` spells.
    pub(crate) bytes: &'static str,
    /// The migrations from number 2 on.
    pub(crate) later_migrations: &'static [&'static str],
    /// Keeps other migrators waiting until the transaction ends.
    pub(crate) lock_schema: Option<&'static str>,
    /// Keeps other writers of the turn `$turn` waiting until the transaction ends.
    pub(crate) lock_turn: Option<&'static str>,
    /// Keeps others who reserve from the budget `$budget` waiting until the transaction ends.
    pub(crate) lock_budget: Option<&'static str>,
    /// Ends a query so that it locks its rows, and passes over those that others have locked.
    pub(crate) skip_locked: &'static str,
    /// Selects the name of each table.
    pub(crate) tables: &'static str,
    /// Gives `$words` to the turn that `$condition` selects, if there is one and it has none yet.
    pub(crate) add_words: &'static str,
    /// Whether the column `words` contains `$word`.
    pub(crate) has_word: &'static str,
    /// Selects, by the text index, the turns from the position `$start` and before `$end` whose
    /// input has all `$terms`. Spaces separate those.
    pub(crate) turns_with_terms: &'static str,
    /// The column `id`, ordered by its bytes.
    pub(crate) id_bytes: &'static str,
    /// Whether `position` is among those that `$query` selects, which is to be run first.
    pub(crate) position_among: &'static str,
}

/// What one statement did.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) rows: Vec<Row>,
    /// How many rows it added, updated or deleted. In SQLite this costs far less than `RETURNING`,
    /// which needs a temporary table and a journal for the statement.
    pub(crate) changed: u64,
}

impl Report {
    /// Reads all that some statements gave: for each, its rows and then how many it changed.
    pub(crate) async fn of_last(
        mut answers: impl Stream<Item = sqlx::Result<Either<u64, Row>>> + Unpin,
    ) -> sqlx::Result<Self> {
        let mut rows = Vec::new();
        let mut last = Self::default();
        while let Some(answer) = answers.try_next().await? {
            match answer {
                Either::Right(row) => rows.push(row),
                Either::Left(changed) => {
                    let rows = mem::take(&mut rows);
                    last = Self { rows, changed };
                }
            }
        }
        Ok(last)
    }
}

/// One row of an answer, with each column as text.
#[derive(Debug)]
pub(crate) struct Row(pub(in crate::store) Vec<Option<String>>);

impl Row {
    /// Takes the text out of a column. A null is empty.
    pub(crate) fn text(&mut self, column: usize) -> String {
        self.0
            .get_mut(column)
            .and_then(mem::take)
            .unwrap_or_default()
    }

    pub(crate) fn optional_integer(&self, column: usize) -> Option<i64> {
        self.0.get(column)?.as_deref()?.parse().ok()
    }

    /// A null is zero.
    pub(crate) fn integer(&self, column: usize) -> i64 {
        self.optional_integer(column).unwrap_or_default()
    }

    /// SQLite writes truth as `1`, and Postgres as `t`.
    pub(crate) fn is_true(&self, column: usize) -> bool {
        matches!(self.0.get(column), Some(Some(text)) if text == "1" || text == "t")
    }
}

/// Why a database did not do what was asked.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// A constraint or a deadlock undid the transaction. It may pass if it is prepared again.
    Collided,
    /// This role, session or file may not do that.
    Denied,
    Other,
}

impl Failure {
    pub(super) fn is_collision(&self) -> bool {
        self.kind == FailureKind::Collided
    }

    /// `kind_of` reads the database's own error code.
    pub(crate) fn of(error: &sqlx::Error, kind_of: fn(&str) -> FailureKind) -> Self {
        let code = error.as_database_error().and_then(|error| error.code());
        Self {
            kind: code.map_or(FailureKind::Other, |code| kind_of(&code)),
            message: match error {
                sqlx::Error::PoolTimedOut => {
                    "no connection could be had: the database is down or overloaded".to_owned()
                }
                other => other.to_string(),
            },
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.message)
    }
}
