//! Putting a new turn's first event together: its prompt, its tools and the conversation before it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::{mem, slice};

use tierline_providers::internal::check_history;
use tracing::warn;

use super::setup::Setup;
use super::{Definition, Fresh, lookup};
use crate::providers::Message;
use crate::record::{Action, ErrorKind, OpenDraft, Record, Start, Status};
use crate::{Chain, Error, facts, room, run};

/// What a turn inherits from the ones before it.
#[derive(Default)]
struct Past {
    conversation: Option<Arc<str>>,
    history: Vec<Message>,
    open_drafts: Vec<OpenDraft>,
}

pub(super) async fn compose<Ctx>(setup: &Setup<Ctx>, mut fresh: Fresh) -> Result<Start, Error> {
    let definition = &*setup.definition;
    let mut past = match &fresh.parent {
        // Boxed so that a turn with no parent does not carry the store's futures in its own.
        Some(parent) => Box::pin(past_after(definition, parent, &fresh)).await?,
        None => Past {
            history: mem::take(&mut fresh.history),
            ..Past::default()
        },
    };
    check_history(slice::from_ref(&fresh.input))
        .map_err(|_| Error::bad_input("the input is empty"))?;
    past.history.push(fresh.input.clone());
    check_history(&past.history).map_err(Error::bad_input)?;
    past.history.pop();

    let deliverable = definition.deliverable.as_ref();
    Ok(Start {
        system: system_prompt(definition, &fresh),
        turn: fresh.id.unwrap_or_else(run::new_id),
        agent: definition.id.clone(),
        chain: definition.chain.id().into(),
        actor: fresh.actor,
        client: fresh.client,
        api: None,
        grants: fresh.grants,
        instructions: fresh.instructions,
        tools: definition.offers.clone(),
        deliverable: deliverable.map(|deliverable| deliverable.input.spec.name().into()),
        pinned: fresh.pinned,
        parent: fresh.parent,
        conversation: past.conversation,
        caller: None,
        own_keys: definition.own_keys.clone(),
        own_tools: definition.own_tools.clone(),
        hooks: definition.hooks.names(),
        budgets: setup.budget_ids(),
        had_unnamed_budget: setup.has_unnamed_budget(),
        open_drafts: past.open_drafts,
        history: past.history,
        input: fresh.input,
    })
}

fn system_prompt<Ctx>(definition: &Definition<Ctx>, fresh: &Fresh) -> Arc<str> {
    let grants_matter = definition
        .tools
        .iter()
        .any(|tool| tool.info.grant.is_some());
    let grants = grants_matter.then(|| facts::grants_held(&fresh.grants));
    match [fresh.instructions.as_deref(), grants.as_deref()].map(Option::unwrap_or_default) {
        ["", ""] => definition.prompt.clone(),
        [instructions, grants] => {
            facts::paragraphs(&[&definition.prompt, instructions, grants]).into()
        }
    }
}

/// A stored turn's conversation with news of earlier turns' drafts, and the drafts that still wait.
async fn past_after<Ctx>(
    definition: &Definition<Ctx>,
    turn: &Arc<str>,
    next: &Fresh,
) -> Result<Past, Error> {
    let record = find_parent(definition, turn, next).await?;
    if let status @ (Status::Running | Status::Paused) = record.status() {
        let message = format!(
            "turn `{turn}` is {status}: decide on it, resume it or cancel it before going on from \
            it"
        );
        return Err(Error::of(ErrorKind::Conflict, message));
    }
    if record.was_filtered() {
        warn!(
            "a content filter or a hook stopped turn `{turn}`, so the conversation goes on \
            without its text"
        );
    } else if record.has_unreviewed_input() {
        warn!(
            "turn `{turn}` ended before its first request, so its hooks may not have seen its \
            input, and the conversation goes on without that"
        );
    }
    let mut past = Past {
        conversation: Some(first_turn(definition, &record).await?),
        history: record.history(),
        open_drafts: Vec::new(),
    };
    if record.status() == Status::Failed {
        leave_out_untaken_files(&definition.chain, &mut past.history);
    }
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

/// A file that no tier takes has failed one turn, and would fail every one after it.
fn leave_out_untaken_files(chain: &Chain, history: &mut [Message]) {
    for message in history {
        if !chain.takes_files_of(message) {
            warn!("no tier takes a file of this conversation, so it goes on without that file");
            *message = room::without_files(message);
        }
    }
}

async fn find_parent<Ctx>(
    definition: &Definition<Ctx>,
    turn: &str,
    next: &Fresh,
) -> Result<Record, Error> {
    if !next.owns_parent || definition.store.is_none() {
        return lookup::find(definition, turn.into()).await;
    }
    let is_own = |record: &Record| {
        record
            .start()
            .is_some_and(|start| start.agent == definition.id && start.actor == next.actor)
    };
    // One message for both cases, so that it does not tell which ids are in use.
    let message = format!("the store has no turn `{turn}` of this agent and this actor");
    let found = lookup::find_if_stored(definition, turn).await?;
    found
        .filter(is_own)
        .ok_or_else(|| Error::bad_input(message))
}

/// The first turn of `record`'s conversation. Format 1 recorded only each turn's parent, so there
/// it is the oldest one that the parents lead to.
async fn first_turn<Ctx>(definition: &Definition<Ctx>, record: &Record) -> Result<Arc<str>, Error> {
    let mut oldest = Cow::Borrowed(record);
    let mut visited = HashSet::new();
    loop {
        if let Some(first) = oldest.conversation() {
            return Ok(first.into());
        }
        let Some(parent) = oldest.start().and_then(|start| start.parent.clone()) else {
            return Ok(oldest.turn().into());
        };
        // A pruned id can be used again, so the parents may lead in a circle.
        match lookup::find_if_stored(definition, &parent).await? {
            Some(older) if visited.insert(parent.clone()) => oldest = Cow::Owned(older),
            _ => return Ok(parent),
        }
    }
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
