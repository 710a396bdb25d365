//! `migrate`, `prune` and `forget`: the commands that change the store and run no turn.

use std::time::Duration;

use serde_json::json;
use tierline::Error;
use tierline::store::Subject;

use super::turn::patiently;
use crate::args::{Places, Whose};
use crate::describe;
use crate::terminal::{self, Exit, Format};

pub(super) async fn migrate(places: &Places, format: Format) -> Result<Exit, Error> {
    let indexed = places.open_store().await?.reindex().await?;
    format.result(
        || json!({"indexed": indexed}),
        || {
            terminal::line(format_args!(
                "{} is current; indexed {indexed} turns of an earlier release",
                places.store_name()
            ));
        },
    );
    Ok(Exit::Completed)
}

pub(super) async fn prune(places: &Places, age: Duration, format: Format) -> Result<Exit, Error> {
    let pruned = match places.existing_store().await? {
        Some(store) => store.prune(age).await?,
        None => {
            terminal::note(places.absence());
            0
        }
    };
    format.result(
        || json!({"pruned": pruned}),
        || terminal::line(format_args!("deleted {}", describe::turns(pruned))),
    );
    Ok(Exit::Completed)
}

pub(super) async fn forget(places: &Places, whose: Whose, format: Format) -> Result<Exit, Error> {
    let subject = match (whose.actor, whose.conversation) {
        (Some(actor), None) => Subject::Actor(actor),
        (None, Some(turn)) => Subject::Conversation(turn),
        _ => return Err(Error::bad_input("give either --actor or --conversation")),
    };
    // A mistyped path must not pass for proof that nothing of a person is left.
    let Some(store) = places.existing_store().await? else {
        return Err(Error::bad_input(places.absence()));
    };
    let erased = patiently(tierline::forget(&store, &subject)).await?;
    if let Subject::Conversation(turn) = &subject
        && erased.turns == 0
    {
        let store = places.store_name();
        return Err(Error::bad_input(format!("{store} has no turn `{turn}`")));
    }
    format.result(
        || {
            let unreadable: Vec<_> = erased.unreadable.iter().map(|it| &it.turn).collect();
            json!({
                "erased": erased.turns,
                "still_held_by": erased.still_held_by,
                "unreadable": unreadable,
            })
        },
        || terminal::line(format_args!("erased {}", describe::turns(erased.turns))),
    );
    for turn in &erased.still_held_by {
        tracing::warn!("turn `{turn}` is kept, and its history still holds what was erased");
    }
    for unreadable in &erased.unreadable {
        tracing::warn!(
            "kept, since it is not known whose it is: {}",
            unreadable.message
        );
    }
    Ok(Exit::Completed)
}
