//! The turns of a conversation, oldest first.

use serde::Deserialize;
use serde_json::{Value, json};
use tierline::store::{Condition, Store, StoreError};

use super::standing;
use super::walk::Walk;
use crate::studio::view;

const TURNS_PER_PAGE: usize = 20;

/// The page of a conversation that holds `turn`.
#[derive(Deserialize)]
pub(crate) struct ConversationPage {
    turn: String,
}

impl ConversationPage {
    /// `None` if no turn is in that conversation.
    pub(crate) async fn read(&self, store: &dyn Store) -> Result<Option<Value>, StoreError> {
        let mut walk = walk(store, &self.turn);
        let mut turns = Vec::new();
        while let Some(outline) = walk.next().await? {
            // A child is reached through the call that it answers.
            let start = outline.abridged().start();
            if start.is_some_and(|start| start.caller.is_none()) {
                turns.push(outline.turn().to_owned());
            }
        }
        turns.reverse();
        let mut unreadable = walk.unreadable();
        if turns.is_empty() && unreadable.is_empty() {
            return Ok(None);
        }

        let named = turns.iter().position(|turn| *turn == self.turn);
        let first = named.unwrap_or(0) / TURNS_PER_PAGE * TURNS_PER_PAGE;
        let mut rows = Vec::new();
        for turn in turns.iter().skip(first).take(TURNS_PER_PAGE) {
            // An outline has only the start of the input.
            match store.load(turn).await {
                Ok(Some(record)) => {
                    rows.push(view::exchange(&record, standing(store, &record).await?));
                }
                Ok(None) => {}
                Err(StoreError::Unreadable(message)) => unreadable.push(message),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(json!({
            "rows": rows,
            "first": first,
            "turns": turns.len(),
            "earlier": first.checked_sub(1).and_then(|before| turns.get(before)),
            "later": turns.get(first + TURNS_PER_PAGE),
            "unreadable": unreadable,
        })))
    }
}

/// The turns that carry `turn` on, oldest first. There are several where a conversation forks.
pub(crate) async fn followers(store: &dyn Store, turn: &str) -> Result<Vec<String>, StoreError> {
    let mut walk = walk(store, turn);
    let mut followers = Vec::new();
    while let Some(newer) = walk.next().await?
        && newer.turn() != turn
    {
        let start = newer.abridged().start();
        if start.is_some_and(|start| start.parent.as_deref() == Some(turn)) {
            followers.push(newer.turn().to_owned());
        }
    }
    followers.reverse();
    Ok(followers)
}

fn walk<'a>(store: &'a dyn Store, turn: &str) -> Walk<'a> {
    Walk::new(store, [Condition::Conversation(turn.to_owned())], None)
}
