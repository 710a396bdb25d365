//! What is erased, and which kept turns still hold it.

use std::collections::HashSet;
use std::sync::Arc;

use super::Unreadable;

/// Whose turns to [`forget`](crate::forget).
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
    /// The ids of the kept turns whose history still holds what was said in the erased ones.
    pub still_held_by: Vec<Arc<str>>,
    /// The turns that were kept because they cannot be read, so that nobody can tell whose they
    /// are.
    pub unreadable: Vec<Unreadable>,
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
