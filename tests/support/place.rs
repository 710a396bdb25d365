//! Somewhere new and empty to keep a store.

#[path = "postgres.rs"]
mod postgres;

use std::sync::Arc;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions as _};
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

    /// Changes the database behind the store's back.
    pub(crate) async fn execute(&self, sql: &str) {
        match self {
            Self::Memory(_) => unreachable!("memory takes no SQL"),
            Self::Sqlite(folder) => {
                let options = SqliteConnectOptions::new().filename(folder.path().join(FILE));
                let mut connection = options.connect().await.unwrap();
                sqlx::raw_sql(AssertSqlSafe(sql))
                    .execute(&mut connection)
                    .await
                    .unwrap();
            }
            Self::Postgres(schema) => schema.execute(sql).await,
        }
    }

    pub(crate) async fn remove(self) {
        if let Self::Postgres(schema) = self {
            schema.remove().await;
        }
    }
}
