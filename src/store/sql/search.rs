//! Making a page of turns: indexed ones from their briefs, and stale ones from their records.

use super::columns::sought;
use super::conditions::passes;
use super::database::Database;
use super::hits::{self, Hit};
use super::load::{Stored, conversations, records};
use super::{Sql, VALUES_PER_QUERY, sql};
use crate::record::{Index, Outline, Record};
use crate::store::conversations::Conversations;
use crate::store::search::Candidate;
use crate::store::{Condition, Page, Query, Search, StoreError, Unreadable};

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
    records(database, page).await
}

pub(super) async fn search(database: &dyn Database, search: &Search) -> Result<Page, StoreError> {
    let mut conversations = conversations(database);
    let mut search = search.clone();
    for turn in search.conversations_mut() {
        *turn = conversations.of(turn).await?.to_string();
    }
    let end = sql!("SELECT $end", end = end_of_page(search.before.as_deref()));
    let end = database.read(end).await?.pop();
    let mut end = end.map_or(0, |row| row.integer(0));

    let mut page = Page::default();
    while page.has_room(&search) {
        let wanted = page.room(&search).min(VALUES_PER_QUERY);
        let hits = hits::newest(database, &search.conditions, end, wanted).await?;
        let briefs = briefs(database, &hits).await?;
        for hit in &hits {
            end = hit.position;
            let found = if hit.is_stale {
                judge(database, &search, hit, &mut conversations).await?
            } else {
                read(&briefs, hit)
            };
            match found {
                Some(Ok(mut record)) => {
                    conversations.complete(&mut record).await?;
                    page.push(&search, Ok(Outline::of(&record)));
                }
                Some(Err(unreadable)) => page.push(&search, Err(unreadable)),
                None => {}
            }
        }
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

async fn briefs(database: &dyn Database, hits: &[Hit]) -> Result<Stored, StoreError> {
    let indexed = hits.iter().filter(|hit| !hit.is_stale);
    // No turn is at 0, which keeps the list from being empty.
    let positions = Sql::list(indexed.map(|hit| hit.position).chain([0]));
    Stored::brief(database, sql!("position IN ($it)", it = positions)).await
}

/// `None` if the turn has been deleted since it was hit.
fn read(stored: &Stored, hit: &Hit) -> Option<Result<Record, Unreadable>> {
    let turn = stored.by_position.get(&hit.position)?;
    let unreadable = |message| Unreadable::new(turn.id.clone(), message);
    Some(stored.record(turn).map_err(unreadable))
}

/// Reads a stale turn whole, and gives it if it belongs on the page.
async fn judge(
    database: &dyn Database,
    search: &Search,
    hit: &Hit,
    conversations: &mut Conversations<'_>,
) -> Result<Option<Result<Record, Unreadable>>, StoreError> {
    match read(&Stored::at(database, hit.position).await?, hit) {
        Some(Ok(record)) => {
            let conversation = conversations.of(record.turn()).await?;
            let is_admitted = search.admits(&Candidate {
                record: &record,
                index: Index::of(&record),
                is_owned: hit.is_owned,
                conversation: &conversation,
            });
            Ok(is_admitted.then_some(Ok(record)))
        }
        Some(Err(mut unreadable)) => {
            let conversation = conversations.of(&unreadable.turn).await?;
            unreadable.is_match = search.conditions.iter().all(|condition| match condition {
                Condition::Passes(_) => true,
                Condition::Conversation(name) => **name == *conversation,
                _ => false,
            });
            Ok(Some(Err(unreadable)))
        }
        None => Ok(None),
    }
}
