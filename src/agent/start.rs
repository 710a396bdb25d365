//! Putting a new turn's first event together: its prompt, its tools and the conversation before it.

use std::slice;
use std::sync::Arc;

use tierline_providers::internal::check_history;

use super::{Definition, Fresh, lookup};
use crate::providers::Message;
use crate::record::{Action, ErrorKind, OpenDraft, Start, Status};
use crate::{Error, facts, run};

/// What a turn inherits from the ones before it.
#[derive(Default)]
struct Past {
    history: Vec<Message>,
    open_drafts: Vec<OpenDraft>,
}

pub(super) async fn compose<Ctx>(
    definition: &Definition<Ctx>,
    fresh: Fresh,
) -> Result<Start, Error> {
    let Fresh {
        input,
        id,
        history,
        parent,
        actor,
        grants,
        pinned,
    } = fresh;
    let Past {
        mut history,
        open_drafts,
    } = match &parent {
        // Boxed so that a turn with no parent does not carry the store's futures in its own.
        Some(parent) => Box::pin(past_after(definition, parent)).await?,
        None => Past {
            history,
            ..Past::default()
        },
    };
    check_history(slice::from_ref(&input)).map_err(|_| Error::bad_input("the input is empty"))?;
    history.push(input.clone());
    check_history(&history).map_err(Error::bad_input)?;
    history.pop();

    let grants_matter = definition
        .tools
        .iter()
        .any(|tool| tool.info.grant.is_some());
    let system = if grants_matter {
        facts::system_prompt(&definition.prompt, &grants).into()
    } else {
        definition.prompt.clone()
    };
    let deliverable = definition.deliverable.as_ref();
    Ok(Start {
        turn: id.unwrap_or_else(run::new_id),
        agent: definition.id.clone(),
        chain: definition.chain.id().into(),
        actor,
        grants,
        system,
        tools: definition.offers.clone(),
        deliverable: deliverable.map(|deliverable| deliverable.input.spec.name().into()),
        pinned,
        parent,
        open_drafts,
        history,
        input,
    })
}

/// A stored turn's conversation with news of earlier turns' drafts, and the drafts that still wait.
async fn past_after<Ctx>(definition: &Definition<Ctx>, turn: &Arc<str>) -> Result<Past, Error> {
    let record = lookup::find(definition, (**turn).into()).await?;
    if let status @ (Status::Running | Status::Paused) = record.status() {
        let message =
            format!("turn `{turn}` is {status}: decide on it or resume it before going on from it");
        return Err(Error::of(ErrorKind::Conflict, message));
    }
    let mut past = Past {
        history: record.history(),
        open_drafts: Vec::new(),
    };
    let inherited = record.start().map(|start| start.open_drafts.as_slice());
    for draft in inherited.unwrap_or_default() {
        // A draft whose turn was deleted can no longer run, and there is no news of it.
        let Some(action) = find_draft(definition, draft).await? else {
            continue;
        };
        match action.draft_notice() {
            Some(notice) => past.history.push(notice),
            None => past.open_drafts.push(draft.clone()),
        }
    }
    for action in record.actions() {
        if action.is_draft() && action.result().is_none() {
            past.open_drafts.push(OpenDraft {
                turn: turn.clone(),
                call: action.id(),
            });
        }
    }
    Ok(past)
}

async fn find_draft<Ctx>(
    definition: &Definition<Ctx>,
    draft: &OpenDraft,
) -> Result<Option<Action>, Error> {
    let Some(holder) = lookup::find_if_stored(definition, &draft.turn).await? else {
        return Ok(None);
    };
    let mut actions = holder.actions().into_iter();
    Ok(actions.find(|action| *action.call() == *draft.call))
}
