//! The store that several replicas share.
//!
//! Each transaction is one message of the simple query protocol, with its values quoted in place.
//! sqlx binds values only to a statement that it has prepared in an earlier round trip. Behind a
//! pooler, the next round trip may reach another connection, unless a transaction is held open
//! across both; and a client that froze in that transaction would keep its locks.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, TryFutureExt as _};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgPool, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, Either, Row as _, raw_sql};

use super::sql::{
    Answer, Database, Dialect, Failure, FailureKind, Report, Row, Sql, Token, Value, sql,
};
use super::{Store, StoreError, StoreFuture};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const DIALECT: Dialect = Dialect {
    first_migration: include_str!("../../migrations/postgres/0001_record.sql"),
    create_first_ledger: "CREATE TABLE IF NOT EXISTS tierline_migrations (
        version BIGINT PRIMARY KEY,
        description TEXT NOT NULL,
        installed_on TIMESTAMPTZ NOT NULL DEFAULT now(),
        success BOOLEAN NOT NULL,
        checksum BYTEA NOT NULL,
        execution_time BIGINT NOT NULL
    )",
    bytes: "decode($hex, 'hex')",
    later_migrations: &[include_str!(
        "../../migrations/postgres/0002_conversations.sql"
    )],
    // The lock is not sqlx's, which the application may hold. While a migration waits for a table,
    // all other users of that table wait behind it, so it does not wait long.
    lock_schema: Some(
        "SET LOCAL statement_timeout = 0; \
        SELECT pg_advisory_xact_lock(hashtext('tierline'), hashtext(current_schema())); \
        SET LOCAL lock_timeout = '5s'",
    ),
    lock_turn: Some("SELECT 1 FROM tierline_turns WHERE id = $turn FOR NO KEY UPDATE"),
    lock_budget: Some(
        "SELECT pg_advisory_xact_lock(hashtext('tierline_spending'), hashtext($budget))",
    ),
    skip_locked: "FOR NO KEY UPDATE SKIP LOCKED",
    tables: "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
    add_words: "INSERT INTO tierline_inputs (turn, words) \
        SELECT position, $words FROM tierline_turns WHERE $condition ON CONFLICT DO NOTHING",
    has_word: "strpos(words, $word) > 0",
    // `terms` is the expression that `tierline_words` indexes. The sums keep Postgres from reading
    // every input in the range instead.
    turns_with_terms: "SELECT turn FROM ( \
            SELECT turn, string_to_array(words || '#' || CAST(turn / 8192 AS TEXT), ' ') AS terms \
            FROM tierline_inputs) inputs \
        WHERE terms @> string_to_array($terms, ' ') \
        AND terms && ARRAY(SELECT '#' || n FROM generate_series($start / 8192, $end / 8192) n) \
        AND turn + 0 >= $start AND turn + 0 < $end",
    id_bytes: r#"id COLLATE "C""#,
    position_among: "position = ANY (ARRAY($query))",
};

/// Connects to the store at a `postgres://` URL, and creates or upgrades its `tierline_` tables if
/// they are not current. The URL may be that of a pooler in transaction mode.
pub async fn postgres(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    let options = url
        .parse::<PgConnectOptions>()
        .map_err(failure)?
        // PgBouncer refuses this startup parameter.
        .extra_float_digits(None)
        // Statements hold what users said.
        .disable_statement_logging();
    let address = format!("{}:{}", options.get_host(), options.get_port());
    let unreachable =
        |cause: String| StoreError::Unavailable(format!("Postgres at {address}: {cause}"));
    // A pool would retry in silence, and then report a timeout instead of the cause.
    let first = tokio::time::timeout(CONNECT_TIMEOUT, PgConnection::connect_with(&options)).await;
    let first = first.map_err(|_| unreachable("no answer".to_owned()))?;
    let first = first.map_err(|error| unreachable(error.to_string()))?;
    first.close().await.map_err(failure)?;

    let pool = PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(CONNECT_TIMEOUT)
        .connect_lazy_with(options);
    super::sql::open(Postgres {
        schema: schema(&pool).await?,
        pool,
        owns_pool: true,
    })
    .await
}

/// As [`postgres`], but on your application's own pool, which must be sqlx 0.9's.
///
/// It stays in the schema in which it was opened, whatever `search_path` a connection has later. It
/// leaves no setting behind on a connection, and [`Store::close`] leaves the pool open. Its
/// statements hold what users said, so give the pool `disable_statement_logging`.
pub async fn postgres_on(pool: PgPool) -> Result<Arc<dyn Store>, StoreError> {
    super::sql::open(Postgres {
        schema: schema(&pool).await?,
        pool,
        owns_pool: false,
    })
    .await
}

#[derive(Debug)]
struct Postgres {
    pool: PgPool,
    owns_pool: bool,
    schema: String,
}

/// The first schema on the search path that has the tables, or else the one that would get them.
async fn schema(pool: &PgPool) -> Result<String, StoreError> {
    let query = sql!(
        "SELECT COALESCE(( \
            SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
            WHERE pg_class.oid = to_regclass('tierline_turns')), current_schema())"
    );
    let row = run(pool, &query).await?.rows.pop();
    let schema = row.map(|mut row| row.text(0));
    schema.filter(|name| !name.is_empty()).ok_or_else(|| {
        StoreError::Unsupported(
            "no schema on Postgres's search_path exists and may be used by this role".to_owned(),
        )
    })
}

impl Database for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn read(&self, query: Sql) -> Answer<'_, Vec<Row>> {
        Box::pin(self.write(vec![query]).map_ok(|report| report.rows))
    }

    fn write(&self, statements: Vec<Sql>) -> Answer<'_, Report> {
        // A stricter level would fail an append that meets its own turn's renewal. Compiling a plan
        // takes longer than any of these statements.
        let transaction = sql!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off; \
            SET LOCAL search_path = $schema; $statements",
            schema = &*self.schema,
            statements = Sql::join(statements, ";\n"),
        );
        Box::pin(async move { run(&self.pool, &transaction).await })
    }

    /// Autovacuum does it.
    fn scrub(&self) -> StoreFuture<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    fn close(&self) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            if self.owns_pool {
                self.pool.close().await;
            }
            Ok(())
        })
    }
}

/// Sends statements in one message, which makes them one transaction. Reports on the last one.
async fn run(pool: &PgPool, statements: &Sql) -> Result<Report, Failure> {
    let answers = raw_sql(AssertSqlSafe(render(statements))).fetch_many(pool);
    let answers = answers.map(|answer| match answer? {
        Either::Left(end) => Ok(Either::Left(end.rows_affected())),
        Either::Right(row) => texts(&row).map(Either::Right),
    });
    Report::of_last(answers).await.map_err(failure)
}

fn render(statements: &Sql) -> String {
    let mut text = String::new();
    for token in statements.tokens() {
        match token {
            Token::Code(code) => text.push_str(code),
            Token::Now => text.push_str("CAST(extract(epoch FROM now()) * 1000 AS BIGINT)"),
            // In brackets, since a minus sign after another would begin a comment.
            Token::Value(Value::Integer(number)) => text.push_str(&format!("({number})")),
            Token::Value(Value::Text(value)) => quote(value, &mut text),
        }
    }
    text
}

/// Writes an escape string, whose meaning no server setting changes. Only a quote and a backslash
/// are special in one. A NUL would end the message, and Postgres refuses its escape.
fn quote(value: &str, text: &mut String) {
    text.push_str(" E'");
    for c in value.chars() {
        match c {
            '\'' => text.push_str("''"),
            '\\' => text.push_str(r"\\"),
            '\0' => text.push_str(r"\000"),
            other => text.push(other),
        }
    }
    text.push('\'');
}

fn texts(row: &PgRow) -> Result<Row, sqlx::Error> {
    let columns = (0..row.len()).map(|column| row.try_get_unchecked(column));
    columns.collect::<Result<_, _>>().map(Row)
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn failure(error: sqlx::Error) -> Failure {
    Failure::of(&error, |code| match code {
        // A null, a foreign key, and a deadlock.
        "23502" | "23503" | "40P01" => FailureKind::Collided,
        // No privilege, and a read-only transaction.
        "42501" | "25006" => FailureKind::Denied,
        _ => FailureKind::Other,
    })
}
