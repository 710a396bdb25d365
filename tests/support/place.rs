//! Somewhere new and empty to keep a store.

#[path = "postgres.rs"]
pub(crate) mod postgres;

use std::sync::Arc;

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, PgConnection, query_scalar};
use tempfile::TempDir;
use tierline::store::{self, Store, StoreError};

use self::postgres::Schema;

const FILE: &str = "record.db";

pub(crate) enum Place {
    Memory(Arc<dyn Store>),
    Sqlite(TempDir),
    Postgres(Schema),
}

impl Place {
    pub(crate) async fn memory() -> Option<Self> {
        Some(Self::Memory(store::memory()))
    }

    pub(crate) async fn sqlite() -> Option<Self> {
        // The system's folder for temporary files may be in memory, where a sync costs nothing.
        Some(Self::Sqlite(
            TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        ))
    }

    pub(crate) async fn postgres() -> Option<Self> {
        Schema::create().await.map(Self::Postgres)
    }

    /// Opens the store with connections of its own, as another process would.
    pub(crate) async fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self {
            Self::Memory(store) => Ok(store.clone()),
            Self::Sqlite(folder) => store::sqlite(folder.path().join(FILE)).await,
            Self::Postgres(schema) => store::postgres(&schema.url).await,
        }
    }

    /// The path or the URL.
    pub(crate) fn location(&self) -> String {
        match self {
            Self::Memory(_) => unreachable!("memory is nowhere"),
            Self::Sqlite(folder) => folder.path().join(FILE).display().to_string(),
            Self::Postgres(schema) => schema.url.clone(),
        }
    }

    /// Changes the database behind the store's back.
    pub(crate) async fn execute(&self, sql: &str) {
        if let Self::Postgres(schema) = self {
            return schema.execute(sql).await;
        }
        let mut connection = self.connect_to_file().await;
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&mut connection)
            .await
            .unwrap();
        connection.close().await.unwrap();
    }

    /// The 64-bit number that a query selects.
    pub(crate) async fn number(&self, query: &str) -> i64 {
        let query = AssertSqlSafe(query);
        if let Self::Postgres(schema) = self {
            let mut connection = PgConnection::connect(&schema.url).await.unwrap();
            return query_scalar(query)
                .fetch_one(&mut connection)
                .await
                .unwrap();
        }
        let mut connection = self.connect_to_file().await;
        let number = query_scalar(query).fetch_one(&mut connection).await;
        connection.close().await.unwrap();
        number.unwrap()
    }

    pub(crate) async fn connect_to_file(&self) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(self.location());
        options.create_if_missing(true).connect().await.unwrap()
    }

    pub(crate) async fn remove(self) {
        if let Self::Postgres(schema) = self {
            schema.remove().await;
        }
    }
}
