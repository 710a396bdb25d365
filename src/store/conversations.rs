//! Which conversation a turn is in.
//!
//! A store names a conversation after its first turn. Format 1 recorded only each turn's parent, so
//! for such a turn the name may have to be found by following those.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{StoreError, StoreFuture};
use crate::record::{Entry, Record};

/// What is known of a turn's conversation without looking at another turn.
pub(super) enum Link {
    /// The conversation has this name.
    In(Arc<str>),
    /// It is that of this turn.
    After(Arc<str>),
}

impl Link {
    /// A turn that has no record names the conversation of those that followed it.
    pub(super) fn of(turn: Arc<str>, record: Option<&Record>) -> Self {
        let start = record.and_then(Record::start);
        let parent = start.and_then(|start| start.forerunner().cloned());
        match (record.and_then(Record::conversation), parent) {
            (Some(first), _) => Self::In(first.into()),
            (None, Some(parent)) => Self::After(parent),
            (None, None) => Self::In(turn),
        }
    }
}

/// Finds the names of turns' conversations, and asks for the [`Link`] of each turn only once.
pub(super) struct Conversations<'a> {
    ask: Box<dyn Fn(Arc<str>) -> StoreFuture<'a, Link> + Send + 'a>,
    names: HashMap<Arc<str>, Arc<str>>,
}

impl<'a> Conversations<'a> {
    pub(super) fn new(ask: impl Fn(Arc<str>) -> StoreFuture<'a, Link> + Send + 'a) -> Self {
        Self {
            ask: Box::new(ask),
            names: HashMap::new(),
        }
    }

    pub(super) async fn of(&mut self, turn: &str) -> Result<Arc<str>, StoreError> {
        let mut visited = HashSet::new();
        let mut turn: Arc<str> = turn.into();
        let name = loop {
            if let Some(name) = self.names.get(&turn) {
                break name.clone();
            }
            // An id that was pruned and used again can close a circle.
            if !visited.insert(turn.clone()) {
                break turn;
            }
            match (self.ask)(turn).await? {
                Link::In(name) => break name,
                Link::After(parent) => turn = parent,
            }
        };
        for follower in visited {
            self.names.insert(follower, name.clone());
        }
        Ok(name)
    }

    /// Tells a record its conversation, if its events do not.
    pub(super) async fn complete(&mut self, record: &mut Record) -> Result<(), StoreError> {
        if record.lacks_conversation() {
            let name = self.of(record.turn()).await?;
            record.set_conversation(first_turn(&name));
        }
        Ok(())
    }
}

/// The name for a conversation whose first turn has the id of one that was pruned, while others of
/// that earlier conversation are kept. No id holds a line break.
pub(super) fn second_name(turn: &str, first: &Entry) -> String {
    format!("{turn}\n{}", first.at.unix_millis())
}

/// The id of the first turn of the conversation with this name.
pub(super) fn first_turn(name: &str) -> &str {
    name.split_once('\n').map_or(name, |(turn, _)| turn)
}
