//! A page of turns or of approvals, with its filter and its search.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tierline::record::Outline;
use tierline::store::{Condition, Filter, Store, StoreError};

use super::cursor::Cursor;
use super::standing;
use super::walk::Walk;
use crate::studio::view::{self, Calls, Commands};

const ROWS_PER_PAGE: usize = 50;
/// The arguments of a held call are never cut, so a page of large ones ends early.
const APPROVAL_BYTES_PER_PAGE: usize = 2 << 20;

#[derive(Deserialize)]
pub(crate) struct ListPage {
    #[serde(default)]
    filter: Kind,
    /// Words of the input, the start of an id, or an actor.
    #[serde(default)]
    search: String,
    before: Option<String>,
}

/// An actor's turns are found by a search of their own, which has its own place.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchCursor {
    by_words: Option<String>,
    by_actor: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    #[default]
    All,
    Failed,
    FellBack,
    Undelivered,
    Waiting,
    Running,
    Unknown,
    Orphaned,
}

/// The turns that have the words or have the actor, newest first and each once.
struct Matches<'a> {
    by_words: Walk<'a>,
    by_actor: Option<(&'a str, Walk<'a>)>,
}

impl ListPage {
    pub(crate) async fn turns(&self, store: &dyn Store) -> Result<Value, StoreError> {
        let mut matches = self.matches(store, self.filter);
        let mut rows = Vec::new();
        while rows.len() < ROWS_PER_PAGE
            && let Some(outline) = matches.next().await?
        {
            let record = outline.abridged();
            rows.push(view::summary(record, standing(store, record).await?));
        }
        matches.page_of(rows).await
    }

    pub(crate) async fn approvals(
        &self,
        store: &dyn Store,
        commands: &Commands,
    ) -> Result<Value, StoreError> {
        let mut matches = self.matches(store, Kind::Waiting);
        let mut rows = Vec::new();
        let mut bytes = 0;
        while rows.len() < ROWS_PER_PAGE
            && bytes < APPROVAL_BYTES_PER_PAGE
            && let Some(outline) = matches.next().await?
        {
            let record = outline.abridged();
            for row in Calls::of(record, standing(store, record).await?).approvals(commands) {
                bytes += row["arguments"].as_str().map_or(0, str::len);
                rows.push(row);
            }
        }
        matches.page_of(rows).await
    }

    fn matches<'a>(&'a self, store: &'a dyn Store, kind: Kind) -> Matches<'a> {
        let sought = self.search.trim();
        if sought.is_empty() {
            return Matches {
                by_words: Walk::new(store, [kind.into()], self.before.clone()),
                by_actor: None,
            };
        }
        let cursor = SearchCursor::parse(self.before.as_deref());
        let has_words = [kind.into(), Condition::Words(sought.to_owned())];
        let has_actor = [kind.into(), Condition::Actor(sought.to_owned())];
        Matches {
            by_words: Walk::new(store, has_words, cursor.by_words),
            by_actor: Some((sought, Walk::new(store, has_actor, cursor.by_actor))),
        }
    }
}

impl<'a> Matches<'a> {
    async fn next(&mut self) -> Result<Option<Outline>, StoreError> {
        match self.with_newest().await? {
            Some(walk) => walk.next().await,
            None => Ok(None),
        }
    }

    /// The walk whose next turn is the newer, unless both have ended.
    async fn with_newest(&mut self) -> Result<Option<&mut Walk<'a>>, StoreError> {
        let by_words = &mut self.by_words;
        let Some((actor, by_actor)) = &mut self.by_actor else {
            return Ok(by_words.peek().await?.is_some().then_some(by_words));
        };
        // A turn that both find is left to the actor's walk.
        while by_words.peek().await?.and_then(actor_of) == Some(*actor) {
            by_words.next().await?;
        }
        let began = |outline: &Outline| view::began(outline.abridged());
        let of_words = by_words.peek().await?.map(began);
        let of_actor = by_actor.peek().await?.map(began);
        if of_words > of_actor {
            Ok(Some(by_words))
        } else {
            Ok(of_actor.is_some().then_some(by_actor))
        }
    }

    async fn page_of(mut self, rows: Vec<Value>) -> Result<Value, StoreError> {
        let has_more = self.with_newest().await?.is_some();
        let mut unreadable = self.by_words.unreadable();
        let mut next = self.by_words.last;
        if let Some((_, by_actor)) = self.by_actor {
            let mut others = by_actor.unreadable();
            others.retain(|line| !unreadable.contains(line));
            unreadable.extend(others);
            let cursor = SearchCursor {
                by_words: next,
                by_actor: by_actor.last,
            };
            next = Some(cursor.text());
        }
        let mut page = json!({"next": next.filter(|_| has_more), "unreadable": unreadable});
        page["rows"] = rows.into();
        Ok(page)
    }
}

impl Cursor for SearchCursor {
    fn past_turn(turn: &str) -> Self {
        Self {
            by_words: Some(turn.to_owned()),
            by_actor: Some(turn.to_owned()),
        }
    }
}

fn actor_of(outline: &Outline) -> Option<&str> {
    outline.abridged().start()?.actor.as_deref()
}

impl From<Kind> for Condition {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::All => Filter::All.into(),
            Kind::Failed => Filter::Failed.into(),
            Kind::FellBack => Filter::FellBack.into(),
            Kind::Undelivered => Filter::Undelivered.into(),
            Kind::Waiting => Filter::Waiting.into(),
            Kind::Running => Filter::Running.into(),
            Kind::Unknown => Self::UnknownWrite,
            Kind::Orphaned => Self::Orphaned,
        }
    }
}
