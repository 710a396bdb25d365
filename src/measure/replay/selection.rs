//! Finding the turns to replay.

use std::sync::Arc;

use super::LeftOut;
use crate::Error;
use crate::store::{Condition, Search, Store};

/// How many outlines are in memory at once.
const TURNS_PER_PAGE: u32 = 32;

/// What a search found. It is made before any request, so later turns do not shift it.
#[derive(Default)]
pub(super) struct Selection {
    /// Newest first.
    pub(super) turns: Vec<Arc<str>>,
    pub(super) unreadable: Vec<LeftOut>,
    /// Where older turns would begin, if the limit was reached.
    pub(super) next: Option<Arc<str>>,
}

pub(super) async fn select(
    store: &dyn Store,
    search: &Search,
    agent: &str,
) -> Result<Selection, Error> {
    let mut search = for_agent(search, agent)?;
    let mut selection = Selection::default();
    let mut wanted = search.limit;
    if wanted == 0 {
        return Err(Error::bad_input("the limit on turns must be above zero"));
    }
    while wanted > 0 {
        search.limit = wanted.min(TURNS_PER_PAGE);
        wanted -= search.limit;
        let page = store.search(&search).await?;
        let turns = page.turns.iter().map(|outline| outline.turn().into());
        selection.turns.extend(turns);
        for unreadable in page.unreadable {
            selection.unreadable.push(LeftOut {
                turn: unreadable.turn,
                message: unreadable.message,
            });
        }
        selection.next = page.next;
        match &selection.next {
            Some(last) => search = search.before(last),
            None => break,
        }
    }
    Ok(selection)
}

/// Another agent's turns were meant for another chain, and must not use up the limit either.
fn for_agent(search: &Search, agent: &str) -> Result<Search, Error> {
    for condition in &search.conditions {
        if let Condition::Agent(other) = condition
            && other != agent
        {
            return Err(Error::bad_input(format!(
                "the agent `{agent}` can replay only its own turns, and not those of `{other}`"
            )));
        }
    }
    Ok(search.clone().only(Condition::Agent(agent.to_owned())))
}
