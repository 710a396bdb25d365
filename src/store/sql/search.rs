//! Finding turns by the database's indexes, and stale ones by their records.

use std::collections::HashSet;

use super::columns::sought;
use super::conditions::{passes, shortcut, test};
use super::database::Database;
use super::load::{Stored, load};
use super::{INDEXED, STALE, Sql, VALUES_PER_QUERY, sql};
use crate::record::{Index, Outline, Record};
use crate::store::search::Candidate;
use crate::store::{Condition, Page, Query, Search, StoreError, Unreadable};

/// How many of the newest turns are tested one by one before a [`shortcut`] is taken. What is
/// common fills a page from these, and what is rare makes the shortcut cheap.
const RECENT_TURNS: i64 = 2000;

/// A turn that the indexes found, or that they cannot judge because it is stale.
struct Hit {
    position: i64,
    is_stale: bool,
    is_owned: bool,
}

pub(super) async fn list(
    database: &dyn Database,
    query: &Query,
) -> Result<Vec<Record>, StoreError> {
    let page = sql!(
        "position IN (SELECT position FROM tierline_turns WHERE $filter AND position < $end \
        ORDER BY position DESC LIMIT $limit)",
        filter = passes(query.filter),
        end = end_of_page(query.before.as_deref()),
        limit = query.limit,
    );
    Stored::whole(database, page).await?.records()
}

/// Whether the first release's columns are enough for this search, so that no turn is stale to it.
pub(super) fn needs_only_filters(search: &Search) -> bool {
    let mut conditions = search.conditions.iter();
    conditions.all(|condition| matches!(condition, Condition::Passes(_)))
}

pub(super) async fn search(database: &dyn Database, search: &Search) -> Result<Page, StoreError> {
    let mut search = search.clone();
    for turn in search.conversations_mut() {
        *turn = conversation_of(database, turn).await?;
    }
    let end = sql!("SELECT $end", end = end_of_page(search.before.as_deref()));
    let mut end = database
        .read(end)
        .await?
        .pop()
        .map_or(0, |row| row.integer(0));

    let mut page = Page::default();
    while page.has_room(&search) {
        let wanted = page.room(&search).min(VALUES_PER_QUERY);
        let hits = hits(database, &search, end, wanted).await?;
        let Some(last) = hits.last() else { break };
        end = last.position;
        add_to_page(database, &search, &hits, &mut page).await?;
        if hits.len() < wanted {
            break;
        }
    }
    Ok(page)
}

/// The position that a page's turns come before.
fn end_of_page(before: Option<&str>) -> Sql {
    match before {
        Some(turn) => sql!(
            "(SELECT position FROM tierline_turns WHERE id = $turn)",
            turn = sought(turn),
        ),
        None => sql!("(SELECT max(position) FROM tierline_turns) + 1"),
    }
}

/// The newest `wanted` hits before the position `end`.
async fn hits(
    database: &dyn Database,
    search: &Search,
    end: i64,
    wanted: usize,
) -> Result<Vec<Hit>, StoreError> {
    let dialect = database.dialect();
    let conditions = search.conditions.iter();
    let mut shortcuts: Vec<Sql> = conditions
        .clone()
        .filter_map(|condition| shortcut(condition, dialect))
        .collect();
    // A conversation's own index leaves fewer turns than any shortcut.
    if search.is_by_conversation() {
        shortcuts.clear();
    }
    let tests = Sql::all(conditions.clone().map(|condition| test(condition, dialect)));
    let filters = Sql::all(conditions.filter_map(|condition| match condition {
        Condition::Passes(filter) => Some(passes(*filter)),
        _ => None,
    }));

    // One query for both kinds, so that a turn cannot be missed by changing from one to the other.
    let between = async |start: i64, shortcuts: Sql| {
        let newest = |condition: Sql| {
            sql!(
                "SELECT position, $stale AS is_stale, lease_until > $now AS is_owned \
                FROM tierline_turns WHERE $condition AND position >= $start AND position < $end \
                ORDER BY position DESC LIMIT $wanted",
                stale = sql!(STALE),
                condition = condition,
                start = start,
                end = end,
                wanted = wanted as u64,
            )
        };
        let query = sql!(
            "SELECT * FROM ($indexed) indexed_turns UNION ALL SELECT * FROM ($stale) stale_turns \
            ORDER BY position DESC LIMIT $wanted",
            indexed = newest(Sql::all([sql!(INDEXED), tests.clone(), shortcuts])),
            stale = newest(Sql::all([sql!(STALE), filters.clone()])),
            wanted = wanted as u64,
        );
        let rows = database.read(query).await?;
        let hits = rows.iter().map(|row| Hit {
            position: row.integer(0),
            is_stale: row.is_true(1),
            is_owned: row.is_true(2),
        });
        Ok::<Vec<Hit>, StoreError>(hits.collect())
    };
    if !shortcuts.is_empty() {
        let recent = between(end - RECENT_TURNS, true.into()).await?;
        if recent.len() == wanted || end <= RECENT_TURNS {
            return Ok(recent);
        }
    }
    between(0, Sql::all(shortcuts)).await
}

async fn add_to_page(
    database: &dyn Database,
    search: &Search,
    hits: &[Hit],
    page: &mut Page,
) -> Result<(), StoreError> {
    let indexed = hits.iter().filter(|hit| !hit.is_stale);
    // No turn is at 0, which keeps the list from being empty.
    let positions = Sql::list(indexed.map(|hit| hit.position).chain([0]));
    let stored = Stored::brief(database, sql!("position IN ($it)", it = positions)).await?;
    for hit in hits {
        if hit.is_stale {
            if let Some(found) = judge(database, search, hit).await? {
                page.push(search, found);
            }
        } else if let Some(turn) = stored.by_position.get(&hit.position) {
            let outline = stored.record(turn).map(|record| Outline::of(&record));
            let unreadable = |message| Unreadable {
                turn: turn.id.clone(),
                message,
                is_match: true,
            };
            page.push(search, outline.map_err(unreadable));
        }
    }
    Ok(())
}

/// What belongs on the page for a stale turn, if anything does.
async fn judge(
    database: &dyn Database,
    search: &Search,
    hit: &Hit,
) -> Result<Option<Result<Outline, Unreadable>>, StoreError> {
    let stored = Stored::whole(database, sql!("position = $it", it = hit.position)).await?;
    let Some(turn) = stored.by_position.get(&hit.position) else {
        return Ok(None);
    };
    let conversation = if search.is_by_conversation() {
        conversation_of(database, &turn.id).await?
    } else {
        String::new()
    };
    match stored.record(turn) {
        Ok(record) => {
            let candidate = Candidate {
                record: &record,
                index: Index::of(&record),
                is_owned: hit.is_owned,
                conversation: &conversation,
            };
            Ok(search.admits(&candidate).then(|| Ok(Outline::of(&record))))
        }
        Err(message) => Ok(Some(Err(Unreadable {
            turn: turn.id.clone(),
            message,
            is_match: search.conditions.iter().all(|condition| match condition {
                Condition::Passes(_) => true,
                Condition::Conversation(name) => *name == conversation,
                _ => false,
            }),
        }))),
    }
}

/// The name of a turn's conversation. A turn that is not indexed yet is followed to one that is, or
/// to the first.
async fn conversation_of(database: &dyn Database, turn: &str) -> Result<String, StoreError> {
    let mut turn = turn.to_owned();
    // An id that was pruned and used again can close a circle.
    let mut seen = HashSet::new();
    while seen.insert(turn.clone()) {
        let indexed = sql!(
            "SELECT conversation FROM tierline_turns WHERE id = $turn AND indexed_seq > 0",
            turn = sought(&turn),
        );
        if let Some(mut row) = database.read(indexed).await?.pop() {
            return Ok(row.text(0));
        }
        let record = match load(database, &turn).await {
            Err(StoreError::Unreadable(_)) => None,
            loaded => loaded?,
        };
        match record.and_then(|record| record.start()?.parent.clone()) {
            Some(parent) => turn = parent.to_string(),
            None => break,
        }
    }
    Ok(turn)
}
