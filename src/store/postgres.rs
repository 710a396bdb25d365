//! The store that several replicas share.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgPoolOptions};
use sqlx::{Connection as _, Postgres};

use super::sql::{Dialect, Sql, failed, migration_failed, migrator};
use super::{Store, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

impl Dialect for Postgres {
    const NOW: &'static str = "CAST(extract(epoch FROM now()) * 1000 AS BIGINT)";
    const MIGRATIONS: &'static [&'static str] =
        &[include_str!("../../migrations/postgres/0001_record.sql")];
}

/// Connects to the store at a `postgres://` URL, and creates or upgrades its `tierline_` tables.
pub async fn postgres(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    let options: PgConnectOptions = url.parse().map_err(failed)?;
    let address = format!("{}:{}", options.get_host(), options.get_port());
    let unreachable =
        |cause: String| StoreError::Unavailable(format!("Postgres at {address}: {cause}"));
    // A pool would retry in silence, and then report a timeout instead of the cause.
    let first = tokio::time::timeout(CONNECT_TIMEOUT, PgConnection::connect_with(&options)).await;
    let first = first.map_err(|_| unreachable("no answer".to_owned()))?;
    first
        .map_err(|error| unreachable(error.to_string()))?
        .close()
        .await
        .map_err(failed)?;

    let pool = PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(CONNECT_TIMEOUT)
        .connect_lazy_with(options);
    migrator::<Postgres>()
        .run(&pool)
        .await
        .map_err(migration_failed)?;
    Ok(Arc::new(Sql {
        writer: pool.clone(),
        reader: pool,
    }))
}
