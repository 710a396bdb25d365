//! A page of the decision log, in the order in which its calls last changed.
//!
//! A store lists turns by when they began, and a call can be decided long after that. So a page
//! takes the newest turns until it is full, and then any older turn that has changed since the
//! page's oldest row.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tierline::Record;
use tierline::store::{Condition, Filter, Store, StoreError};

use super::cursor::Cursor;
use super::standing;
use super::walk::Walk;
use crate::studio::view::{self, Calls};

const ROWS_PER_PAGE: usize = 50;
/// Where few turns write, a page ends here and says how far back it looked.
const MOST_TURNS_PER_PAGE: usize = 1000;
/// How far a database's clock may be behind that of a process which runs turns.
const CLOCK_SKEW_MS: u64 = 2000;

#[derive(Deserialize)]
pub(crate) struct LogPage {
    #[serde(default)]
    filter: Filter,
    before: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LogCursor {
    /// This turn and all newer ones have had all their rows on earlier pages.
    spent: Option<String>,
    /// Where the page before ended.
    end: Option<Place>,
}

/// A row's place in the log. No two rows have the same.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Place {
    at: u64,
    turn: String,
    /// Its number among its turn's calls.
    call: usize,
}

/// The newest rows so far that belong after the page before.
struct Newest {
    rows: BTreeMap<Place, Value>,
    page_before: Option<Place>,
    has_dropped: bool,
}

impl LogPage {
    pub(crate) async fn read(self, store: &dyn Store) -> Result<Value, StoreError> {
        let cursor = LogCursor::parse(self.before.as_deref());
        let mut newest = Newest {
            rows: BTreeMap::new(),
            page_before: cursor.end,
            has_dropped: false,
        };
        let mut walk = Walk::new(store, [self.filter.into()], cursor.spent.clone());
        let mut oldest_rows: Vec<(String, Option<Place>)> = Vec::new();
        let mut looked_back_to = 0;
        while !newest.is_full()
            && oldest_rows.len() < MOST_TURNS_PER_PAGE
            && let Some(outline) = walk.next().await?
        {
            let record = outline.abridged();
            looked_back_to = view::began(record);
            let oldest = newest.add(store, record, 0).await?;
            oldest_rows.push((record.turn().to_owned(), oldest));
        }

        let has_older_turns = walk.peek().await?.is_some();
        let unreadable = walk.unreadable();
        let older_than = walk.last.take();
        drop(walk);
        if has_older_turns {
            let since = newest.end(looked_back_to).at;
            let changed = UNIX_EPOCH + Duration::from_millis(since.saturating_sub(CLOCK_SKEW_MS));
            let conditions = [self.filter.into(), Condition::ChangedSince(changed)];
            let mut late = Walk::new(store, conditions, older_than);
            while let Some(outline) = late.next().await? {
                newest.add(store, outline.abridged(), since).await?;
            }
        }

        let end = newest.end(looked_back_to);
        let is_wholly_shown = |(_, oldest): &(String, Option<Place>)| {
            oldest.as_ref().is_none_or(|oldest| *oldest >= end)
        };
        let shown = oldest_rows.into_iter().take_while(is_wholly_shown);
        let next = LogCursor {
            spent: shown.last().map(|(turn, _)| turn).or(cursor.spent),
            end: Some(end.clone()),
        };
        Ok(json!({
            "next": (has_older_turns || newest.has_dropped).then(|| next.text()),
            "back_to": end.at,
            "rows": newest.rows.into_values().rev().collect::<Value>(),
            "unreadable": unreadable,
        }))
    }
}

impl Cursor for LogCursor {
    fn past_turn(turn: &str) -> Self {
        Self {
            spent: Some(turn.to_owned()),
            end: None,
        }
    }
}

impl Newest {
    fn is_full(&self) -> bool {
        self.rows.len() >= ROWS_PER_PAGE
    }

    /// Adds the turn's rows from the time `since` on, and gives the place of its oldest.
    async fn add(
        &mut self,
        store: &dyn Store,
        record: &Record,
        since: u64,
    ) -> Result<Option<Place>, StoreError> {
        let calls = Calls::of(record, standing(store, record).await?);
        let mut places = Vec::new();
        for (call, action) in calls.decision_log().enumerate() {
            let place = Place {
                at: calls.changed_at(action),
                turn: record.turn().to_owned(),
                call,
            };
            let was_shown = self.page_before.as_ref().is_some_and(|end| place >= *end);
            if !was_shown && place.at >= since {
                self.rows.insert(place.clone(), calls.brief(action));
            }
            if self.rows.len() > ROWS_PER_PAGE {
                self.rows.pop_first();
                self.has_dropped = true;
            }
            places.push(place);
        }
        Ok(places.into_iter().min())
    }

    /// The place down to which the page has every row.
    fn end(&self, looked_back_to: u64) -> Place {
        let horizon = Place {
            at: looked_back_to,
            ..Place::default()
        };
        let end = match self.rows.first_key_value() {
            Some((oldest, _)) if self.is_full() || *oldest < horizon => oldest.clone(),
            _ => horizon,
        };
        match &self.page_before {
            Some(before) => end.min(before.clone()),
            None => end,
        }
    }
}
