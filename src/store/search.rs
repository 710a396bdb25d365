//! What to search for, and what a search gives.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Filter, words};
use crate::record::{Index, Outline, Record, Timestamp};

/// Which turns to find: the newest that meet all its conditions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// What each turn must meet. A store refuses a condition that it does not know.
    pub conditions: Vec<Condition>,
    /// Find only turns older than this one, to get the next page.
    pub before: Option<String>,
    /// The most turns on the page, unreadable ones included.
    pub limit: u32,
}

/// Something that must be true of a turn for a [`Search`] to find it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It passes this filter.
    Passes(Filter),
    /// One of its writes has the outcome `unknown`, as one does while it runs.
    UnknownWrite,
    /// It has work to do, and no live owner.
    Orphaned,
    /// It ran on this actor's instruction.
    Actor(String),
    /// The agent with this id ran it.
    Agent(String),
    /// It began at this time or later.
    Since(SystemTime),
    /// It last had an event stored at this time or later. A database goes by its own clock, and has
    /// no index for this: it reads one short row of each turn.
    ChangedSince(SystemTime),
    /// It is in the same conversation as this turn. The id of a conversation's first turn still
    /// names it once that turn is gone.
    Conversation(String),
    /// Its own input has all these words, whole and in any letter case, or its id starts with this
    /// text. No character has a special meaning.
    Words(String),
}

/// One page of what a search found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// The turns, newest first.
    pub turns: Vec<Outline>,
    /// The turns that were left out because they could not be read.
    pub unreadable: Vec<Unreadable>,
    /// What to pass to [`Search::before`] for the next page. `None` unless this page is full.
    pub next: Option<Arc<str>>,
}

/// A turn that is damaged, or is from a newer release.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unreadable {
    /// The turn's id.
    pub turn: Arc<str>,
    /// What is wrong, in a sentence that names the turn.
    pub message: String,
    /// Whether it is known to meet the conditions. If not, the store could not tell.
    pub is_match: bool,
}

impl Unreadable {
    /// A turn that is known to meet the search's conditions.
    pub fn new(turn: impl Into<Arc<str>>, message: impl Into<String>) -> Self {
        Self {
            turn: turn.into(),
            message: message.into(),
            is_match: true,
        }
    }
}

impl Search {
    /// The newest `limit` turns.
    pub fn newest(limit: u32) -> Self {
        Self {
            conditions: Vec::new(),
            before: None,
            limit,
        }
    }

    /// Only the turns that also meet `condition`.
    #[must_use]
    pub fn only(mut self, condition: impl Into<Condition>) -> Self {
        self.conditions.push(condition.into());
        self
    }

    /// The page after the one that ended with `turn`.
    #[must_use]
    pub fn before(self, turn: impl AsRef<str>) -> Self {
        Self {
            before: Some(turn.as_ref().to_owned()),
            ..self
        }
    }

    /// The turns that name conversations. A store replaces each with its own name for that
    /// conversation before it asks what the search [admits](Self::admits).
    pub(super) fn conversations_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.conditions
            .iter_mut()
            .filter_map(|condition| match condition {
                Condition::Conversation(turn) => Some(turn),
                _ => None,
            })
    }

    pub(super) fn admits(&self, candidate: &Candidate<'_>) -> bool {
        self.conditions
            .iter()
            .all(|condition| condition.admits(candidate))
    }
}

impl From<Filter> for Condition {
    fn from(filter: Filter) -> Self {
        Self::Passes(filter)
    }
}

/// A turn that is judged by its record, and not by a database's indexes.
pub(super) struct Candidate<'a> {
    pub(super) record: &'a Record,
    pub(super) index: Index,
    pub(super) is_owned: bool,
    pub(super) conversation: &'a str,
}

impl Condition {
    fn admits(&self, candidate: &Candidate<'_>) -> bool {
        let Candidate { record, index, .. } = candidate;
        let start = record.start();
        match self {
            Self::Passes(filter) => filter.matches(index),
            Self::UnknownWrite => index.unknown > 0,
            Self::Orphaned => {
                !candidate.is_owned && index.work_at.is_some_and(|at| at <= Timestamp::now())
            }
            Self::Actor(actor) => start.is_some_and(|start| start.actor.as_deref() == Some(actor)),
            Self::Agent(agent) => start.is_some_and(|start| *start.agent == **agent),
            Self::Since(time) => record
                .entries()
                .first()
                .is_some_and(|first| first.at.unix_millis() >= unix_millis(*time)),
            Self::ChangedSince(time) => record
                .entries()
                .last()
                .is_some_and(|last| last.at.unix_millis() >= unix_millis(*time)),
            Self::Conversation(conversation) => candidate.conversation == conversation,
            Self::Words(text) => {
                let has_the_words = start.is_some_and(|start| {
                    let input = words::of_input(&start.input);
                    words::sought(text).iter().all(|word| input.contains(word))
                });
                has_the_words || record.turn().starts_with(text)
            }
        }
    }
}

impl Page {
    pub(super) fn has_room(&self, search: &Search) -> bool {
        self.room(search) > 0
    }

    pub(super) fn room(&self, search: &Search) -> usize {
        (search.limit as usize).saturating_sub(self.turns.len() + self.unreadable.len())
    }

    /// Adds the next older turn.
    pub(super) fn push(&mut self, search: &Search, found: Result<Outline, Unreadable>) {
        if self.room(search) == 1 {
            self.next = Some(match &found {
                Ok(outline) => outline.turn().into(),
                Err(unreadable) => unreadable.turn.clone(),
            });
        }
        match found {
            Ok(outline) => self.turns.push(outline),
            Err(unreadable) => self.unreadable.push(unreadable),
        }
    }
}

pub(super) fn unix_millis(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    u64::try_from(since_epoch.unwrap_or_default().as_millis()).unwrap_or(u64::MAX)
}
