//! A search made of `list` and `load`, for a store that has none of its own.

use std::collections::HashMap;
use std::sync::Arc;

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

    let mut search = search.clone();
    let mut first_turns = FirstTurns::default();
    for turn in search.conversations_mut() {
        *turn = first_turns.of(store, turn).await?.to_string();
    }

    let mut page = Page::default();
    while page.has_room(&search) {
        let records = store.list(&query).await?;
        let Some(last) = records.last() else { break };
        query.before = Some(last.turn().to_owned());
        for record in &records {
            let conversation = if search.is_by_conversation() {
                first_turns.of(store, record.turn()).await?
            } else {
                Arc::default()
            };
            let candidate = Candidate {
                record,
                index: Index::of(record),
                is_owned: false,
                conversation: &conversation,
            };
            if page.has_room(&search) && search.admits(&candidate) {
                page.push(&search, Ok(Outline::of(record)));
            }
        }
    }
    Ok(page)
}

/// The first turn of each turn's conversation, as far as it has been looked up.
#[derive(Default)]
struct FirstTurns(HashMap<Arc<str>, Arc<str>>);

impl FirstTurns {
    async fn of<S: Store + ?Sized>(
        &mut self,
        store: &S,
        turn: &str,
    ) -> Result<Arc<str>, StoreError> {
        let mut followers: Vec<Arc<str>> = Vec::new();
        let mut turn: Arc<str> = turn.into();
        let first = loop {
            if let Some(first) = self.0.get(&turn) {
                break first.clone();
            }
            followers.push(turn.clone());
            let record = store.load(&turn).await?;
            match record.and_then(|record| record.start()?.parent.clone()) {
                // An id that was pruned and used again can close a circle.
                Some(parent) if !followers.contains(&parent) => turn = parent,
                _ => break turn,
            }
        };
        for follower in followers {
            self.0.insert(follower, first.clone());
        }
        Ok(first)
    }
}
