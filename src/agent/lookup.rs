//! Finding an earlier turn by its id, without claiming it.

use super::{Definition, TurnRef};
use crate::Error;
use crate::record::Record;

pub(super) const MAX_ID_BYTES: usize = 512;

/// The turn as the store has it. Only an agent without one believes the record that it was handed.
pub(super) async fn find<Ctx>(
    definition: &Definition<Ctx>,
    turn: TurnRef,
) -> Result<Record, Error> {
    let TurnRef { id, record } = turn;
    check_id(&id)?;
    let Some(store) = &definition.store else {
        let agent = &definition.id;
        let message = format!("the agent `{agent}` has no store in which to find turn `{id}`");
        return record.ok_or_else(|| Error::setup(message));
    };
    store.load(&id).await?.ok_or_else(|| unknown_turn(&id))
}

/// A stored turn that this agent ran for a caller, and not as the child of another turn.
pub(super) async fn find_own<Ctx>(definition: &Definition<Ctx>, id: &str) -> Result<Record, Error> {
    let record = find(definition, id.into()).await?;
    let agent = &definition.id;
    match record.start() {
        Some(start) if start.caller.is_some() => Err(Error::bad_input(format!(
            "turn `{id}` is a child, and goes on only with its parent"
        ))),
        Some(start) if start.agent == *agent => Ok(record),
        _ => Err(Error::bad_input(format!(
            "turn `{id}` does not belong to the agent `{agent}`"
        ))),
    }
}

/// The stored turn with this id, if the agent has a store and that has one.
pub(super) async fn find_if_stored<Ctx>(
    definition: &Definition<Ctx>,
    id: &str,
) -> Result<Option<Record>, Error> {
    check_id(id)?;
    match &definition.store {
        Some(store) => Ok(store.load(id).await?),
        None => Ok(None),
    }
}

pub(super) fn unknown_turn(turn: &str) -> Error {
    Error::bad_input(format!("the store has no turn `{turn}`"))
}

fn check_id(id: &str) -> Result<(), Error> {
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        return Err(Error::bad_input(format!(
            "a turn's id must be 1 to {MAX_ID_BYTES} bytes, with no control characters"
        )));
    }
    Ok(())
}
