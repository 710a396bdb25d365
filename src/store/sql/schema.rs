//! Creating and upgrading the tables.
//!
//! The first release refuses to start if `tierline_migrations` has a version that it does not know.
//! So that table keeps migration 1 alone, and the later ones are noted in `tierline_schema`.

use std::time::Duration;

use sha2::{Digest as _, Sha384};

use super::database::{Database, Dialect, Failure, FailureKind, TRIES};
use super::{Sql, hex, sql};
use crate::store::StoreError;

/// A release whose newest migration is older than `needs` must not use the store. It stays 1 while
/// migrations only add.
const CREATE_LEDGER: &str = "CREATE TABLE IF NOT EXISTS tierline_schema (
    version  BIGINT PRIMARY KEY,
    checksum TEXT   NOT NULL,
    needs    BIGINT NOT NULL
)";

/// A migration that the store has had.
struct Applied {
    version: i64,
    /// `None` in the first release's ledger.
    checksum: Option<String>,
    needs: i64,
}

/// Applies the migrations that the store lacks. If it lacks none, this only reads.
pub(super) async fn make_current(database: &dyn Database) -> Result<(), StoreError> {
    let mut tries = 1;
    loop {
        let statements = missing_migrations(database.dialect(), &applied(database).await?)?;
        if statements.is_empty() {
            return Ok(());
        }
        let Err(failure) = database.write(statements).await else {
            return Ok(());
        };
        if failure.kind == FailureKind::Denied {
            return Err(StoreError::Unsupported(format!(
                "the store's tables are missing or out of date, and cannot be changed from here \
                ({}): run `tierline migrate` with the right to change them",
                failure.message
            )));
        }
        if tries == TRIES {
            return Err(failure.into());
        }
        // Processes that open a new store at once make each other's first tries fail.
        tries += 1;
        tokio::time::sleep(Duration::from_millis(fastrand::u64(10..60))).await;
    }
}

async fn applied(database: &dyn Database) -> Result<Vec<Applied>, Failure> {
    let mut applied = Vec::new();
    for mut table in database.read(sql!(database.dialect().tables)).await? {
        let ledger = match &*table.text(0) {
            "tierline_migrations" => "SELECT version, NULL, version FROM tierline_migrations",
            "tierline_schema" => "SELECT version, checksum, needs FROM tierline_schema",
            _ => continue,
        };
        for mut row in database.read(sql!(ledger)).await? {
            applied.push(Applied {
                version: row.integer(0),
                checksum: Some(row.text(1)).filter(|checksum| !checksum.is_empty()),
                needs: row.integer(2),
            });
        }
    }
    Ok(applied)
}

/// Each migration is noted before it runs, so the second of two migrators fails at once.
fn missing_migrations(dialect: &Dialect, applied: &[Applied]) -> Result<Vec<Sql>, StoreError> {
    let newest_known = 1 + dialect.later_migrations.len() as i64;
    if let Some(newer) = applied.iter().find(|had| had.needs > newest_known) {
        return Err(StoreError::Unreadable(format!(
            "the store has schema {}, from a newer release: upgrade tierline",
            newer.version
        )));
    }
    let find = |version| applied.iter().find(|had| had.version == version);

    let mut statements = Vec::new();
    if find(1).is_none() {
        statements.push(sql!(dialect.create_first_ledger));
        statements.push(sql!(
            "INSERT INTO tierline_migrations \
                (version, description, success, checksum, execution_time) \
            VALUES (1, 'tierline', TRUE, $checksum, 0)",
            checksum = sql!(dialect.bytes, hex = checksum(dialect.first_migration)),
        ));
        statements.push(Sql::code(dialect.first_migration));
    }
    for (version, script) in (2_i64..).zip(dialect.later_migrations) {
        let checksum = checksum(script);
        let Some(had) = find(version) else {
            statements.push(sql!(CREATE_LEDGER));
            statements.push(sql!(
                "INSERT INTO tierline_schema VALUES ($version, $checksum, 1)",
                version = version,
                checksum = checksum,
            ));
            statements.push(Sql::code(script));
            continue;
        };
        if had.checksum != Some(checksum) {
            return Err(StoreError::Unreadable(format!(
                "the store's migration {version} is not this release's: another build made it"
            )));
        }
    }
    if let Some(lock) = dialect.lock_schema
        && !statements.is_empty()
    {
        statements.insert(0, sql!(lock));
    }
    Ok(statements)
}

/// A checkout with Windows line ends must not change it.
fn checksum(script: &str) -> String {
    hex(&Sha384::digest(script.replace('\r', "")))
}
