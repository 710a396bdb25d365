//! A schema of one's own in the Postgres that `TIERLINE_TEST_POSTGRES` names.

use std::io::{self, Write as _};
use std::{env, thread};

use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

/// The URL in this variable. `None`, with a word on standard error, if it is not set. In CI that is
/// a failure.
pub(crate) fn server(variable: &str) -> Option<String> {
    let url = env::var(variable).ok().filter(|url| !url.is_empty());
    if url.is_none() {
        assert!(
            env::var_os("CI").is_none(),
            "{variable} must be set in CI: source .ci/postgres"
        );
        let thread = thread::current();
        let user = thread.name().unwrap_or_default();
        let notice = format!("{user}: Postgres is skipped, because {variable} is not set\n");
        // The test harness would swallow `eprintln!`.
        io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    url
}

pub(crate) struct Schema {
    pub(crate) name: String,
    /// Connections to this URL see only this schema.
    pub(crate) url: String,
}

impl Schema {
    /// `None` where there is no Postgres.
    pub(crate) async fn create() -> Option<Self> {
        let server = server("TIERLINE_TEST_POSTGRES")?;
        let name = format!("tierline_test_{:x}", fastrand::u64(..));
        let separator = if server.contains('?') { '&' } else { '?' };
        let schema = Self {
            url: format!("{server}{separator}options[search_path]={name}"),
            name,
        };
        schema
            .execute(&format!("CREATE SCHEMA {}", schema.name))
            .await;
        Some(schema)
    }

    pub(crate) async fn execute(&self, sql: &str) {
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&mut connection)
            .await
            .unwrap();
    }

    /// A test that fails leaves its schema behind, to be looked at.
    pub(crate) async fn remove(&self) {
        self.execute(&format!("DROP SCHEMA {} CASCADE", self.name))
            .await;
    }
}
