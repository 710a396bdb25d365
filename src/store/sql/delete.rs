//! Pruning and erasing.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::columns::{millis, sought};
use super::database::{Database, write_with_retries};
use super::load::load;
use super::reindex::reindex;
use super::{INDEXED, STALE, Sql, VALUES_PER_QUERY, pieces, sql, unserialisable};
use crate::store::erase::{Relative, holders};
use crate::store::{Erased, StoreError};

const TURNS_PER_ROUND: u32 = 1000;

pub(super) async fn prune(database: &dyn Database, age: Duration) -> Result<u64, StoreError> {
    reindex(database).await?;
    let old = sql!(
        "updated_at <= $now - $age AND pending = 0 AND lease_until <= $now",
        age = millis(age),
    );
    // A stale turn may have an approved call that its columns do not show.
    let prunable = sql!(
        "$old AND approved = 0 AND $indexed",
        old = &old,
        indexed = sql!(INDEXED),
    );
    let mut pruned = 0;
    loop {
        // In rounds, so that running turns get the write lock in between.
        let round = sql!(
            "DELETE FROM tierline_turns WHERE $prunable AND position IN \
            (SELECT position FROM tierline_turns WHERE $prunable LIMIT $limit)",
            prunable = &prunable,
            limit = TURNS_PER_ROUND,
        );
        match write_with_retries(database, &[round]).await?.changed {
            0 => break,
            deleted => pruned += deleted,
        }
    }
    let unreadable = sql!(
        "SELECT id FROM tierline_turns WHERE $old AND $stale",
        old = old,
        stale = sql!(STALE),
    );
    for mut row in database.read(unreadable).await? {
        let turn = row.text(0);
        tracing::warn!("turn `{turn}` is kept, as it is unreadable and may have an approved call");
    }
    clear_remains(database).await?;
    Ok(pruned)
}

pub(super) async fn erase(database: &dyn Database, ids: &[Arc<str>]) -> Result<Erased, StoreError> {
    reindex(database).await?;
    let mut erased = Turns::default();
    let mut given = Turns::default();
    for ids in ids.chunks(VALUES_PER_QUERY) {
        erased.add(database, named(ids)).await?;
        if let Some(condition) = given_the_history_of(database, ids).await? {
            given.add(database, condition).await?;
        }
    }

    let mut report = Erased::default();
    for conversation in erased.conversations.union(&given.conversations) {
        let relatives = relatives(database, conversation).await?;
        let holders = holders(relatives, &erased.positions, &given.positions);
        report.still_held_by.extend(holders);
    }
    if !erased.positions.is_empty() {
        let chunks = ids.chunks(VALUES_PER_QUERY);
        let deletes =
            chunks.map(|ids| sql!("DELETE FROM tierline_turns WHERE $it", it = named(ids)));
        write_with_retries(database, &Vec::from_iter(deletes)).await?;
        report.turns = erased.positions.len() as u64;
    }
    clear_remains(database).await?;
    Ok(report)
}

fn named(ids: &[Arc<str>]) -> Sql {
    sql!(
        "id IN ($ids)",
        ids = Sql::list(ids.iter().map(|id| sought(id)))
    )
}

#[derive(Default)]
struct Turns {
    positions: HashSet<i64>,
    conversations: BTreeSet<String>,
}

impl Turns {
    async fn add(&mut self, database: &dyn Database, condition: Sql) -> Result<(), StoreError> {
        let query = sql!(
            "SELECT position, COALESCE(conversation, id) FROM tierline_turns WHERE $condition",
            condition = condition,
        );
        for mut row in database.read(query).await? {
            self.positions.insert(row.integer(0));
            self.conversations.insert(row.text(1));
        }
        Ok(())
    }
}

/// Selects the turns whose caller passed them the history of one of these, or a later history that
/// was built on that.
async fn given_the_history_of(
    database: &dyn Database,
    ids: &[Arc<str>],
) -> Result<Option<Sql>, StoreError> {
    let mut hashes = Vec::new();
    for id in ids {
        let record = match load(database, id).await {
            Ok(Some(record)) => record,
            Ok(None) | Err(StoreError::Unreadable(_)) => continue,
            Err(error) => return Err(error),
        };
        let mut beginnings = pieces::beginnings(&record.history()).map_err(unserialisable)?;
        if let Some(whole) = beginnings.pop() {
            hashes.push(whole);
        }
    }
    Ok((!hashes.is_empty()).then(|| {
        sql!(
            "parent IS NULL AND position IN ( \
                WITH RECURSIVE holding (id) AS ( \
                    SELECT id FROM tierline_pieces WHERE hash IN ($hashes) \
                    UNION SELECT whole FROM holding JOIN tierline_parts ON part = holding.id) \
                SELECT turn FROM tierline_uses WHERE piece IN (SELECT id FROM holding))",
            hashes = Sql::list(hashes),
        )
    }))
}

async fn relatives(
    database: &dyn Database,
    conversation: &str,
) -> Result<Vec<Relative>, StoreError> {
    let query = sql!(
        "SELECT id, position, parent FROM tierline_turns WHERE conversation = $conversation \
        OR id = $conversation AND conversation IS NULL ORDER BY position",
        conversation = conversation,
    );
    let rows = database.read(query).await?;
    let relatives = rows.into_iter().map(|mut row| Relative {
        id: row.text(0).into(),
        position: row.integer(1),
        parent: row.optional_integer(2),
    });
    Ok(relatives.collect())
}

/// Deletes every piece that no turn holds, whoever deleted its turns, and scrubs the files. Foreign
/// keys keep this from deleting a piece that is in use.
async fn clear_remains(database: &dyn Database) -> Result<(), StoreError> {
    let sweep = sql!(
        "WITH RECURSIVE held (id) AS ( \
            SELECT piece FROM tierline_uses \
            UNION SELECT part FROM held JOIN tierline_parts ON whole = held.id) \
        DELETE FROM tierline_pieces \
        WHERE id IN (SELECT id FROM tierline_pieces EXCEPT SELECT id FROM held)"
    );
    write_with_retries(database, &[sweep]).await?;
    database.scrub().await
}
