//! The turns that a search finds, one at a time.

use std::collections::VecDeque;

use tierline::record::Outline;
use tierline::store::{Condition, Search, Store, StoreError};

/// An outline keeps its replies and arguments, which can be megabytes.
const TURNS_PER_SEARCH: u32 = 10;
const MOST_NAMED_UNREADABLE: usize = 20;

/// Goes from the newest turn to the oldest.
pub(super) struct Walk<'a> {
    store: &'a dyn Store,
    /// `None` once the store has no more.
    search: Option<Search>,
    ready: VecDeque<Outline>,
    /// The turn that was given last, from which another walk can go on.
    pub(super) last: Option<String>,
    unreadable: Vec<String>,
    unreadable_count: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        store: &'a dyn Store,
        conditions: impl IntoIterator<Item = Condition>,
        before: Option<String>,
    ) -> Self {
        let mut search = Search::newest(TURNS_PER_SEARCH);
        search.conditions.extend(conditions);
        search.before.clone_from(&before);
        Self {
            store,
            search: Some(search),
            ready: VecDeque::new(),
            last: before,
            unreadable: Vec::new(),
            unreadable_count: 0,
        }
    }

    pub(super) async fn peek(&mut self) -> Result<Option<&Outline>, StoreError> {
        while self.ready.is_empty()
            && let Some(search) = self.search.take()
        {
            let page = self.store.search(&search).await?;
            self.ready = page.turns.into();
            self.search = page.next.map(|last| search.before(last));
            self.unreadable_count += page.unreadable.len();
            let messages = page.unreadable.into_iter().map(|turn| turn.message);
            self.unreadable.extend(messages);
            self.unreadable.truncate(MOST_NAMED_UNREADABLE);
        }
        Ok(self.ready.front())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Outline>, StoreError> {
        if let Some(outline) = self.peek().await? {
            self.last = Some(outline.turn().to_owned());
        }
        Ok(self.ready.pop_front())
    }

    /// A line for each turn so far that could not be read.
    pub(super) fn unreadable(&self) -> Vec<String> {
        let mut lines = self.unreadable.clone();
        if self.unreadable_count > lines.len() {
            lines.push(format!("and {} more", self.unreadable_count - lines.len()));
        }
        lines
    }
}
