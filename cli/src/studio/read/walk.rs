//! The turns that a search finds, one at a time.

use std::collections::VecDeque;

use tierline::Event;
use tierline::record::Outline;
use tierline::store::{Condition, Search, Store, StoreError};

/// An outline keeps its replies and arguments, which can be megabytes. So a walk starts with few
/// turns, and each search takes as many as would fit if they were like the last.
const TURNS_IN_FIRST_SEARCH: u32 = 2;
const MOST_TURNS_PER_SEARCH: usize = 5;
const BYTES_PER_SEARCH: usize = 2 << 20;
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
        let mut search = Search::newest(TURNS_IN_FIRST_SEARCH);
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
            && let Some(mut search) = self.search.take()
        {
            let page = self.store.search(&search).await?;
            search.limit = turns_that_fit(&page.turns);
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

fn turns_that_fit(like: &[Outline]) -> u32 {
    let largest = like.iter().map(reply_bytes).max().unwrap_or(0);
    (BYTES_PER_SEARCH / largest.max(1)).clamp(1, MOST_TURNS_PER_SEARCH) as u32
}

fn reply_bytes(outline: &Outline) -> usize {
    let mut bytes = 0;
    for entry in outline.abridged().entries() {
        if let Event::Replied { reply, .. } = &entry.event {
            let arguments: usize = reply.calls().map(|call| call.arguments().len()).sum();
            bytes += reply.text().len() + arguments;
        }
    }
    bytes
}
