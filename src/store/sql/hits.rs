//! Which turns a search finds, by the database's indexes.
//!
//! Most conditions have an index in a list's order, so finding a page costs what the page does. The
//! indexes of time and of words are in another order, and cost more the more turns they match. So
//! the newest turns are tested one by one, which fills the page if matches are common. Only then
//! are those indexes asked, about ever longer stretches of older turns.

use std::ops::Range;

use super::conditions::{are_only_filters, is_in_list_order, passes, shortcut, test};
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
    let mut hits = among(database, conditions, start..end, Vec::new(), wanted).await?;
    while hits.len() < wanted && start > 0 {
        let stretch = (start - (end - start) * GROWTH).max(0)..start;
        start = stretch.start;
        let shortcut = |condition| shortcut(condition, &stretch, database.dialect());
        let shortcuts = conditions.iter().filter_map(shortcut).collect();
        let missing = wanted - hits.len();
        hits.extend(among(database, conditions, stretch, shortcuts, missing).await?);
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

/// The newest `wanted` hits in one stretch of positions.
async fn among(
    database: &dyn Database,
    conditions: &[Condition],
    stretch: Range<i64>,
    shortcuts: Vec<Sql>,
    wanted: usize,
) -> Result<Vec<Hit>, StoreError> {
    let newest = |condition: Sql| {
        sql!(
            "SELECT position, $stale AS is_stale, lease_until > $now AS is_owned \
            FROM tierline_turns WHERE $condition AND position < $end \
            ORDER BY position DESC LIMIT $wanted",
            stale = sql!(STALE),
            condition = condition,
            end = stretch.end,
            wanted = wanted as u64,
        )
    };
    let tests = Sql::all(conditions.iter().map(|it| test(it, database.dialect())));
    let from_start = sql!("position >= $start", start = stretch.start);
    let query = if are_only_filters(conditions) {
        newest(Sql::all([tests, from_start]))
    } else {
        // Given the bound as well as the shortcuts, a database may scan all the way down to it.
        let bound = if shortcuts.is_empty() {
            from_start.clone()
        } else {
            Sql::all(shortcuts)
        };
        // One query finds both kinds, so that no turn is missed by being indexed meanwhile.
        sql!(
            "SELECT * FROM ($indexed) indexed_turns UNION ALL SELECT * FROM ($stale) stale_turns \
            ORDER BY position DESC LIMIT $wanted",
            indexed = newest(Sql::all([sql!(INDEXED), tests, bound])),
            stale = newest(Sql::all([may_meet_if_stale(conditions), from_start])),
            wanted = wanted as u64,
        )
    };
    let rows = database.read(query).await?;
    let hits = rows.iter().map(|row| Hit {
        position: row.integer(0),
        is_stale: row.is_true(1),
        is_owned: row.is_true(2),
    });
    Ok(hits.collect())
}

/// Selects the stale turns that pass the filters among `conditions`. They are few, so the `CASE`
/// hides the filters' own indexes.
fn may_meet_if_stale(conditions: &[Condition]) -> Sql {
    let filters = conditions.iter().filter_map(|condition| match condition {
        Condition::Passes(filter) => Some(passes(*filter)),
        _ => None,
    });
    sql!(
        "$stale AND CASE WHEN $filters THEN TRUE ELSE FALSE END",
        stale = sql!(STALE),
        filters = Sql::all(filters),
    )
}
