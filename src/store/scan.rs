//! A search made of `list` and `load`, for a store that has none of its own.

use super::conversations::{Conversations, Link};
use super::search::Candidate;
use super::{Condition, Filter, Page, Query, Search, Store, StoreError};
use crate::record::{Index, Outline};

/// How many whole records are in memory at once.
const RECORDS_PER_LIST: u32 = 32;

pub(super) async fn search<S: Store + ?Sized>(
    store: &S,
    search: &Search,
) -> Result<Page, StoreError> {
    let mut query = Query::new(Filter::All, RECORDS_PER_LIST);
    query.before.clone_from(&search.before);
    for condition in &search.conditions {
        match condition {
            Condition::Passes(filter) => query.filter = *filter,
            Condition::Orphaned => {
                return Err(StoreError::cannot("tell which turns have an owner"));
            }
            _ => {}
        }
    }

    let mut conversations = Conversations::new(|turn| {
        Box::pin(async move {
            let record = store.load(&turn).await?;
            Ok(Link::of(turn, record.as_ref()))
        })
    });
    let mut search = search.clone();
    for turn in search.conversations_mut() {
        *turn = conversations.of(turn).await?.to_string();
    }

    let mut page = Page::default();
    while page.has_room(&search) {
        let records = store.list(&query).await?;
        let Some(last) = records.last() else { break };
        query.before = Some(last.turn().to_owned());
        for mut record in records {
            conversations.complete(&mut record).await?;
            let candidate = Candidate {
                record: &record,
                index: Index::of(&record),
                is_owned: false,
                conversation: record.conversation().unwrap_or(record.turn()),
            };
            if page.has_room(&search) && search.admits(&candidate) {
                page.push(&search, Ok(Outline::of(&record)));
            }
        }
    }
    Ok(page)
}
