//! Erasing a person's turns, or a conversation's.

use std::sync::Arc;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};

use super::cancel;
use crate::Error;
use crate::record::{ErrorKind, Status};
use crate::store::{Condition, Erased, Search, Store, StoreError, Subject, Unreadable};

const TURNS_PER_PAGE: u32 = 500;
/// Each may wait for a dead owner's lease to run out.
const CANCELS_AT_ONCE: usize = 32;

/// Erases all the turns of an actor or a conversation, and all text that only they hold.
///
/// It first [cancels](crate::cancel()) those that are running or paused, so it may wait for a write
/// to finish or for a dead owner's lease to run out. The answer names what it could not erase.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::store::{self, Subject};
/// use tierline::{Agent, Chain};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let chain = Chain::new("chain", Script::new([Say::text("Hello.")]).forced("model"));
/// let store = store::memory();
/// let agent = Agent::builder("support", chain).store(store.clone()).build()?;
/// agent.turn((), "I am Ann.").id("first").actor("ann").await?;
/// agent.turn((), "Who was that?").id("second").actor("bob").after("first").await?;
///
/// let erased = tierline::forget(&store, &Subject::Actor("ann".into())).await?;
/// assert_eq!((erased.turns, erased.still_held_by), (1, vec!["second".into()]));
/// # Ok(()) }
/// ```
pub async fn forget(store: &Arc<dyn Store>, subject: &Subject) -> Result<Erased, Error> {
    let mut found = find(&**store, subject).await?;
    if !found.unfinished.is_empty() {
        stream::iter(found.unfinished)
            .map(Ok)
            .try_for_each_concurrent(CANCELS_AT_ONCE, |turn| end(store, turn))
            .await?;
        // More may have begun during the wait.
        found = find(&**store, subject).await?;
    }
    Ok(Erased {
        unreadable: found.undecided,
        ..store.erase(&found.turns).await?
    })
}

async fn end(store: &Arc<dyn Store>, turn: Arc<str>) -> Result<(), Error> {
    match cancel(store, &turn).await {
        // It has completed meanwhile, or is gone.
        Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Config) => Ok(()),
        cancelled => cancelled.map(drop),
    }
}

/// A subject's turns.
#[derive(Default)]
struct Found {
    turns: Vec<Arc<str>>,
    /// Those of them that are running or paused.
    unfinished: Vec<Arc<str>>,
    /// The turns that may or may not be the subject's.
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
        for outline in page.turns {
            found.turns.push(outline.turn().into());
            if let Status::Running | Status::Paused = outline.abridged().status() {
                found.unfinished.push(outline.turn().into());
            }
        }
        for unreadable in page.unreadable {
            if unreadable.is_match {
                found.turns.push(unreadable.turn);
            } else {
                found.undecided.push(unreadable);
            }
        }
        match page.next {
            Some(next) => search = search.before(next),
            None => return Ok(found),
        }
    }
}
