//! Indexing the turns that the first release wrote, before the migration or since.

use super::database::{Database, Dialect, write_with_retries};
use super::load::{Stored, StoredTurn};
use super::{STALE, Sql, columns, sql};
use crate::record::{Index, Record};
use crate::store::StoreError;

const TURNS_PER_TRANSACTION: u32 = 50;

/// Indexes every stale turn that can be read, and says how many that was. The oldest go first, so
/// that a turn's conversation is known before it is followed.
pub(super) async fn reindex(database: &dyn Database) -> Result<u64, StoreError> {
    let mut reindexed = 0;
    let mut last = 0_i64;
    loop {
        let next = sql!(
            "SELECT position FROM tierline_turns WHERE $stale AND position > $last \
            ORDER BY position LIMIT $limit",
            stale = sql!(STALE),
            last = last,
            limit = TURNS_PER_TRANSACTION,
        );
        let stale = database.read(next).await?;
        if stale.is_empty() {
            return Ok(reindexed);
        }
        let mut statements = Vec::new();
        // One at a time, since such a turn holds its whole history.
        for row in stale {
            last = row.integer(0);
            let stored = Stored::at(database, last).await?;
            if let Some(turn) = stored.by_position.get(&last)
                && let Ok(record) = stored.record(turn)
            {
                statements.extend(index(database.dialect(), last, turn, &record));
                reindexed += 1;
            }
        }
        if !statements.is_empty() {
            write_with_retries(database, &statements).await?;
        }
    }
}

fn index(dialect: &Dialect, position: i64, turn: &StoredTurn, record: &Record) -> Vec<Sql> {
    let entries = record.entries();
    let Some(first) = entries.first() else {
        return Vec::new();
    };
    let same_turn = sql!(
        "position = $position AND id = $id",
        position = position,
        id = record.turn(),
    );
    let mut statements = vec![sql!(
        "UPDATE tierline_turns SET ($columns) = ($origin) WHERE $same_turn AND conversation IS \
        NULL",
        columns = sql!(columns::ORIGIN_COLUMNS),
        origin = columns::origin(record.turn(), position, first),
        same_turn = &same_turn,
    )];
    statements.extend(columns::add_words(dialect, &same_turn, first));

    let mut end = entries.len();
    for (seq, json) in turn.appends.iter().rev() {
        let appended = entries.get(*seq as usize..end).unwrap_or_default();
        if let Some(brief) = columns::brief(appended, json.len()) {
            statements.push(columns::add_brief(&same_turn, *seq, &brief));
        }
        end = *seq as usize;
    }

    // If its owner has appended since it was read, it stays stale.
    statements.push(sql!(
        "UPDATE tierline_turns SET $index, recover_at = NULL, indexed_seq = next_seq \
        WHERE $same_turn AND next_seq = $read",
        index = columns::set_index(&Index::of(record)),
        same_turn = &same_turn,
        read = entries.len() as u64,
    ));
    statements
}
