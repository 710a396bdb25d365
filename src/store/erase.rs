//! Erasing a person's turns, or a conversation's.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Condition, Search, Store, StoreError, Unreadable};

const TURNS_PER_PAGE: u32 = 500;

/// Whose turns to [`forget`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// The turns that ran on this actor's instruction.
    Actor(String),
    /// All turns of the conversation that this turn is in.
    Conversation(String),
}

/// What an erasure did, and what it could not do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// How many turns were erased.
    pub turns: u64,
    /// The kept turns whose history still holds what was said in those.
    pub still_held_by: Vec<Arc<str>>,
    /// The turns that were kept because they cannot be read, so that nobody can tell whose they
    /// are.
    pub unreadable: Vec<Unreadable>,
}

/// Erases all of a subject's turns, whatever state they are in.
pub async fn forget(store: &dyn Store, subject: &Subject) -> Result<Erased, StoreError> {
    let found = find(store, subject).await?;
    Ok(Erased {
        unreadable: found.undecided,
        ..store.erase(&found.turns).await?
    })
}

/// A subject's turns.
#[derive(Default)]
struct Found {
    turns: Vec<Arc<str>>,
    undecided: Vec<Unreadable>,
}

async fn find(store: &dyn Store, subject: &Subject) -> Result<Found, StoreError> {
    let mut search = Search::newest(TURNS_PER_PAGE).only(match subject.clone() {
        Subject::Actor(actor) => Condition::Actor(actor),
        Subject::Conversation(turn) => Condition::Conversation(turn),
    });
    let mut found = Found::default();
    loop {
        let page = store.search(&search).await?;
        if let Some(last) = search.before.take()
            && let Ok(None) = store.load(&last).await
        {
            // Nothing is older than a turn that has been pruned meanwhile, so begin again.
            found = Found::default();
            continue;
        }
        let turns = page.turns.iter().map(|outline| outline.turn().into());
        found.turns.extend(turns);
        for unreadable in page.unreadable {
            if unreadable.is_match {
                found.turns.push(unreadable.turn);
            } else {
                found.undecided.push(unreadable);
            }
        }
        match page.next {
            Some(next) => search = search.before(&*next),
            None => return Ok(found),
        }
    }
}

/// A turn's place in its conversation.
pub(super) struct Relative {
    pub(super) id: Arc<str>,
    pub(super) position: i64,
    /// The position of the turn that it follows, which may be gone.
    pub(super) parent: Option<i64>,
}

/// The kept turns of one conversation, given oldest first, that hold what is `erased`: those that
/// were `given` an erased turn's history by their caller, and all that follow one of either kind.
pub(super) fn holders(
    conversation: Vec<Relative>,
    erased: &HashSet<i64>,
    given: &HashSet<i64>,
) -> Vec<Arc<str>> {
    let mut stored = HashSet::new();
    let mut holding = HashSet::new();
    let mut holders = Vec::new();
    for turn in conversation {
        let inherits = match turn.parent {
            Some(parent) if stored.contains(&parent) => holding.contains(&parent),
            // Its parent was pruned, and may have followed any earlier turn.
            Some(_) => !holding.is_empty(),
            None => false,
        };
        stored.insert(turn.position);
        if erased.contains(&turn.position) {
            holding.insert(turn.position);
        } else if inherits || given.contains(&turn.position) {
            holding.insert(turn.position);
            holders.push(turn.id);
        }
    }
    holders
}
