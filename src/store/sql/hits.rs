//! Which turns a search finds, by the database's indexes.
//!
//! Most conditions have an index in a list's order, so finding a page costs what the page does. The
//! indexes of time and of words are in another order, and cost more the more turns they match. So
//! the newest turns are tested one by one, which fills the page if matches are common. Only then
//! are those indexes asked, about ever longer stretches of older turns.

use std::ops::Range;

use super::conditions::{is_in_list_order, passes, shortcut, test};
use super::database::Database;
use super::{INDEXED, STALE, Sql, sql};
use crate::store::{Condition, StoreError};

const TESTED_ONE_BY_ONE: i64 = 500;
/// How much longer each stretch is than all before it.
const GROWTH: i64 = 7;

/// A turn that the indexes found, or that they cannot judge because it is stale.
pub(super) struct Hit {
    pub(super) position: i64,
    pub(super) is_stale: bool,
    pub(super) is_owned: bool,
}

/// The newest `wanted` hits before the position `end`.
pub(super) async fn newest(
    database: &dyn Database,
    conditions: &[Condition],
    end: i64,
    wanted: usize,
) -> Result<Vec<Hit>, StoreError> {
    let mut start = oldest_to_test(database, conditions, end).await?;
    let mut hits = among(database, conditions, start..end, true.into(), wanted).await?;
    while hits.len() < wanted && start > 0 {
        let stretch = (start - (end - start) * GROWTH).max(0)..start;
        start = stretch.start;
        let shortcut = |condition| shortcut(condition, &stretch, database.dialect());
        let shortcuts = Sql::all(conditions.iter().filter_map(shortcut));
        hits.extend(
            among(
                database,
                conditions,
                stretch,
                shortcuts,
                wanted - hits.len(),
            )
            .await?,
        );
    }
    Ok(hits)
}

/// How far back turns are tested one by one. Those that an index in order rules out do not count.
async fn oldest_to_test(
    database: &dyn Database,
    conditions: &[Condition],
    end: i64,
) -> Result<i64, StoreError> {
    if conditions.iter().all(is_in_list_order) {
        return Ok(0);
    }
    let in_order = conditions.iter().filter(|it| is_in_list_order(it));
    let oldest = sql!(
        "SELECT position FROM tierline_turns WHERE $tests AND position < $end \
        ORDER BY position DESC LIMIT 1 OFFSET $count",
        tests = Sql::all(in_order.map(|condition| test(condition, database.dialect()))),
        end = end,
        count = TESTED_ONE_BY_ONE,
    );
    let oldest = database.read(oldest).await?.pop();
    Ok(oldest.map_or(0, |row| row.integer(0)))
}

/// One query finds both kinds of hit, so that no turn is missed by being indexed meanwhile.
async fn among(
    database: &dyn Database,
    conditions: &[Condition],
    positions: Range<i64>,
    shortcuts: Sql,
    wanted: usize,
) -> Result<Vec<Hit>, StoreError> {
    let newest = |condition: Sql| {
        sql!(
            "SELECT position, $stale AS is_stale, lease_until > $now AS is_owned \
            FROM tierline_turns WHERE $condition AND position >= $start AND position < $end \
            ORDER BY position DESC LIMIT $wanted",
            stale = sql!(STALE),
            condition = condition,
            start = positions.start,
            end = positions.end,
            wanted = wanted as u64,
        )
    };
    let tests = Sql::all(conditions.iter().map(|it| test(it, database.dialect())));
    // The first release keeps the filters' columns current, and no others.
    let filters = Sql::all(conditions.iter().filter_map(|condition| match condition {
        Condition::Passes(filter) => Some(passes(*filter)),
        _ => None,
    }));
    let query = sql!(
        "SELECT * FROM ($indexed) indexed_turns UNION ALL SELECT * FROM ($stale) stale_turns \
        ORDER BY position DESC LIMIT $wanted",
        indexed = newest(Sql::all([sql!(INDEXED), tests, shortcuts])),
        stale = newest(Sql::all([sql!(STALE), filters])),
        wanted = wanted as u64,
    );
    let rows = database.read(query).await?;
    let hits = rows.iter().map(|row| Hit {
        position: row.integer(0),
        is_stale: row.is_true(1),
        is_owned: row.is_true(2),
    });
    Ok(hits.collect())
}
