//! Running statements on one SQLite connection.

use futures_util::TryStreamExt as _;
use sqlx::query::Query;
use sqlx::sqlite::{Sqlite, SqliteArguments, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, Executor as _, Row as _, query};

use crate::store::sql::{Failure, FailureKind, Report, Row, Sql, Token, Value};

/// Longer SQL is seldom run twice, and would push the rest out of the cache of statements.
const CACHED_UP_TO_BYTES: usize = 4096;

/// Runs the statements in one call to the connection's thread, and reports on the last one.
pub(super) async fn run(
    connection: &mut SqliteConnection,
    statements: &[Sql],
) -> Result<Report, Failure> {
    let answers = connection.fetch_many(with_values_bound(statements));
    let answers = answers.map_ok(|answer| answer.map_either(|end| end.rows_affected(), texts));
    Report::of_last(answers).await.map_err(failure)
}

fn with_values_bound(statements: &[Sql]) -> Query<'static, Sqlite, SqliteArguments> {
    let mut text = String::new();
    let mut values = Vec::new();
    for statement in statements {
        for token in statement.tokens() {
            match token {
                Token::Code(code) => text.push_str(code),
                Token::Now => text.push_str("CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
                Token::Value(value) => {
                    text.push('?');
                    values.push(value);
                }
            }
        }
        text.push_str(";\n");
    }
    let is_cached = text.len() <= CACHED_UP_TO_BYTES;
    let mut query = query(AssertSqlSafe(text)).persistent(is_cached);
    for value in values {
        query = match value {
            Value::Integer(number) => query.bind(*number),
            Value::Text(text) => query.bind(text.clone()),
        };
    }
    query
}

/// A column that is not UTF-8 is read as null, so that only its own turn counts as damaged.
#[expect(
    clippy::needless_pass_by_value,
    reason = "each row is freed once it is read"
)]
fn texts(row: SqliteRow) -> Row {
    let columns = (0..row.len()).map(|column| row.try_get_unchecked(column).unwrap_or(None));
    Row(columns.collect())
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
pub(super) fn failure(error: sqlx::Error) -> Failure {
    const READONLY: u32 = 8;
    const CANTOPEN: u32 = 14;
    const CONSTRAINT: u32 = 19;
    // The low byte of an extended code is its primary code.
    Failure::of(&error, |code| {
        match code.parse().map(|code: u32| code & 0xff) {
            Ok(CONSTRAINT) => FailureKind::Collided,
            Ok(READONLY | CANTOPEN) => FailureKind::Denied,
            _ => FailureKind::Other,
        }
    })
}
