//! How a turn gets under way: as a new one, or from its record. All of this comes before any
//! request or write.

use std::collections::{BTreeSet, HashSet};
use std::slice;
use std::sync::Arc;

use tierline_providers::internal::check_history;

use super::machine::{Machine, Step};
use super::{Definition, Fresh, TurnRef};
use crate::providers::{Message, Reason, Usage};
use crate::record::{
    Action, Attempt, CallOutcome, Decision, ErrorKind, Event, OpenDraft, Record, Start, Status,
    Timestamp,
};
use crate::run::{self, Journal};
use crate::store::{Lease, Store};
use crate::{Error, facts};

const MAX_ID_BYTES: usize = 512;

pub(super) enum Opening {
    Fresh(Fresh),
    Again(Reopening),
}

#[derive(Debug)]
pub(super) struct Reopening {
    turn: TurnRef,
    decision: Option<(Arc<str>, Decision)>,
    pub(super) force: bool,
    pub(super) still_granted: Option<BTreeSet<String>>,
}

/// A turn that is ready to be driven.
pub(super) struct Opened {
    pub(super) start: Arc<Start>,
    pub(super) record: Record,
    pub(super) journal: Option<Journal>,
    /// What to record first.
    pub(super) events: Vec<Event>,
    pub(super) grants: BTreeSet<String>,
}

impl Opening {
    pub(super) async fn open<Ctx>(self, definition: &Definition<Ctx>) -> Result<Opened, Error> {
        match self {
            Self::Fresh(fresh) => begin(definition, fresh).await,
            Self::Again(reopening) => Box::pin(reopening.open(definition)).await,
        }
    }
}

async fn begin<Ctx>(definition: &Definition<Ctx>, fresh: Fresh) -> Result<Opened, Error> {
    let Fresh {
        input,
        id,
        mut history,
        parent,
        actor,
        grants,
        pinned,
    } = fresh;
    if let Some(id) = &id {
        check_id(id)?;
        if let Some(store) = &definition.store
            && let Some(stored) = store.load(id).await?
        {
            if stored
                .start()
                .is_none_or(|start| (&start.input, &start.actor) != (&input, &actor))
            {
                return Err(Error::of(
                    ErrorKind::Conflict,
                    format!("turn `{id}` exists, with other input or another actor"),
                ));
            }
            let again = Reopening {
                still_granted: Some(grants),
                ..Reopening::new(stored.into(), None)
            };
            return Box::pin(again.open(definition)).await;
        }
    }
    let mut open_drafts = Vec::new();
    if let Some(parent) = &parent {
        (history, open_drafts) =
            Box::pin(conversation(&**store_of(definition, parent)?, parent)).await?;
    }
    check_history(slice::from_ref(&input)).map_err(|_| Error::bad_input("the input is empty"))?;
    history.push(input.clone());
    check_history(&history).map_err(Error::bad_input)?;
    history.pop();

    let deliverable = definition
        .deliverable
        .as_ref()
        .map(|deliverable| deliverable.input.spec.name());
    let grants_matter = definition
        .tools
        .iter()
        .any(|tool| tool.info.grant.is_some());
    let system = if grants_matter {
        facts::system_prompt(&definition.prompt, &grants).into()
    } else {
        definition.prompt.clone()
    };
    let start = Arc::new(Start {
        turn: id.unwrap_or_else(run::new_id),
        agent: definition.id.clone(),
        chain: definition.chain.id().into(),
        actor,
        grants: grants.clone(),
        system,
        tools: definition.offers.clone(),
        deliverable: deliverable.map(Arc::from),
        pinned,
        parent,
        open_drafts,
        history,
        input,
    });
    let record = Record::new(start.turn.clone());
    let journal = definition.journal(
        || Lease::new(start.turn.clone(), definition.limits.lease),
        &record,
    );
    Ok(Opened {
        events: vec![Event::Started(start.clone())],
        start,
        record,
        journal,
        grants,
    })
}

/// A stored turn's conversation with news of earlier turns' drafts, and the drafts that still wait.
async fn conversation(
    store: &dyn Store,
    turn: &Arc<str>,
) -> Result<(Vec<Message>, Vec<OpenDraft>), Error> {
    let record = store.load(turn).await?.ok_or_else(|| unknown_turn(turn))?;
    if let status @ (Status::Running | Status::Paused) = record.status() {
        let message =
            format!("turn `{turn}` is {status}: decide on it or resume it before going on from it");
        return Err(Error::of(ErrorKind::Conflict, message));
    }
    let (mut history, mut open_drafts) = (record.history(), Vec::new());
    for draft in record
        .start()
        .into_iter()
        .flat_map(|start| &start.open_drafts)
    {
        let actions = store
            .load(&draft.turn)
            .await?
            .map(|holder| holder.actions())
            .unwrap_or_default();
        match actions
            .iter()
            .find(|action| *action.call() == *draft.call)
            .map(Action::draft_notice)
        {
            Some(Some(notice)) => history.push(notice),
            Some(None) => open_drafts.push(draft.clone()),
            None => {}
        }
    }
    let own = record
        .actions()
        .into_iter()
        .filter(|action| action.is_draft() && action.result().is_none());
    open_drafts.extend(own.map(|action| OpenDraft {
        turn: turn.clone(),
        call: action.id(),
    }));
    Ok((history, open_drafts))
}

impl Reopening {
    pub(super) fn new(turn: TurnRef, decision: Option<(Arc<str>, Decision)>) -> Self {
        Self {
            turn,
            decision,
            force: false,
            still_granted: None,
        }
    }

    async fn open<Ctx>(mut self, definition: &Definition<Ctx>) -> Result<Opened, Error> {
        let id = self.turn.id.clone();
        check_id(&id)?;
        let store = match (&definition.store, self.turn.record.take()) {
            (None, Some(record)) => return self.plan(definition, record),
            _ => store_of(definition, &id)?,
        };
        // A turn with nothing to do, or a decision that cannot be made, needs no lease.
        let unclaimed = self.plan(
            definition,
            store.load(&id).await?.ok_or_else(|| unknown_turn(&id))?,
        )?;
        if unclaimed.is_at_rest(definition) {
            return Ok(unclaimed);
        }
        let lease = Lease::new(id.clone(), definition.limits.lease);
        let claim = Journal::claim(
            store.clone(),
            lease,
            self.force,
            definition.background.subscribe(),
        );
        let (journal, record) = claim.await?.ok_or_else(|| unknown_turn(&id))?;
        match self.plan(definition, record) {
            Ok(opened) => Ok(Opened {
                journal: Some(journal),
                ..opened
            }),
            Err(error) => {
                journal.close().await?;
                Err(error)
            }
        }
    }

    fn plan<Ctx>(&self, definition: &Definition<Ctx>, record: Record) -> Result<Opened, Error> {
        let Some(Event::Started(start)) = record.entries().first().map(|entry| entry.event.clone())
        else {
            return Err(Error::bad_input(
                "that is the record of a direct call, which cannot be resumed",
            ));
        };
        if start.agent != definition.id {
            return Err(Error::setup(format!(
                "turn `{}` belongs to the agent `{}`",
                start.turn, start.agent
            )));
        }
        let events = match self.first_events(definition, &start, &record) {
            Ok(events) => events,
            Err(error) => return Err(error.with_record(record)),
        };
        let mut grants = start.grants.clone();
        grants.retain(|grant| {
            self.still_granted
                .as_ref()
                .is_none_or(|held| held.contains(grant))
        });
        Ok(Opened {
            start,
            record,
            journal: None,
            events,
            grants,
        })
    }

    fn first_events<Ctx>(
        &self,
        definition: &Definition<Ctx>,
        start: &Start,
        record: &Record,
    ) -> Result<Vec<Event>, Error> {
        let (actions, status) = (record.actions(), record.status());
        let decided = self
            .decision
            .as_ref()
            .map(|(call, decision)| decidable(&actions, call, decision))
            .transpose()?;
        let goes_on = match status {
            Status::Running => true,
            Status::Failed => !decided.is_some_and(Action::is_draft),
            Status::Paused | Status::Completed => false,
        };

        // An approval is for the tool as it was when the call was held.
        let approving = decided.filter(|_| {
            self.decision
                .as_ref()
                .is_some_and(|(_, decision)| decision.approved)
        });
        let approved = actions.iter().filter(|action| {
            action.outcome() == CallOutcome::Queued
                && action.decision().is_some_and(|decision| decision.approved)
        });
        let owed = start
            .deliverable
            .as_deref()
            .filter(|_| status != Status::Completed);
        let needed = approving
            .into_iter()
            .chain(approved)
            .map(Action::tool)
            .chain(owed);
        needed
            .into_iter()
            .try_for_each(|tool| check_unchanged(definition, start, tool))?;

        let mut events = if goes_on {
            abandoned_attempts(record)
        } else {
            Vec::new()
        };
        events.extend(goes_on.then_some(Event::Resumed));
        let decision = self
            .decision
            .clone()
            .map(|(call, decision)| Event::Decided {
                call,
                decision: Arc::new(decision),
            });
        events.extend(decision);
        Ok(events)
    }
}

impl Opened {
    fn is_at_rest<Ctx>(&self, definition: &Definition<Ctx>) -> bool {
        let mut machine = Machine::new(definition, self.start.clone());
        self.record
            .entries()
            .iter()
            .for_each(|entry| machine.apply(&entry.event));
        self.events.is_empty() && matches!(machine.next(Timestamp::now()), Step::Stop(None))
    }
}

fn decidable<'a>(
    actions: &'a [Action],
    call: &str,
    decision: &Decision,
) -> Result<&'a Action, Error> {
    let conflict = |state: String| {
        Err(Error::of(
            ErrorKind::Conflict,
            format!("the call `{call}` {state}"),
        ))
    };
    let Some(action) = actions.iter().find(|action| action.call() == call) else {
        return Err(Error::bad_input(format!("the turn has no call `{call}`")));
    };
    match (action.decision(), action.outcome()) {
        (Some(Decision { approved, by, .. }), _) => conflict(format!(
            "was already {} by {by}",
            if *approved { "approved" } else { "denied" }
        )),
        (None, CallOutcome::Held) if decision.approved && action.has_expired(Timestamp::now()) => {
            conflict("has expired, and will not run: resume the turn to tell the model".to_owned())
        }
        (None, CallOutcome::Held) => Ok(action),
        (None, outcome) => conflict(format!(
            "does not wait for a decision: its outcome is `{outcome}`"
        )),
    }
}

fn check_unchanged<Ctx>(
    definition: &Definition<Ctx>,
    start: &Start,
    tool: &str,
) -> Result<(), Error> {
    let [then, now] = [&start.tools, &definition.offers].map(|offers| {
        offers
            .iter()
            .find(|offer| offer.spec.name() == tool)
            .map(|offer| (offer.spec.schema(), offer.effect, &offer.revision))
    });
    let change = match now {
        _ if now == then => return Ok(()),
        Some(_) => "has another input schema, effect or revision (in a file, its command) than",
        None => "is missing, and was there",
    };
    Err(Error::setup(format!(
        "the tool `{tool}` {change} when turn `{}` began. Nothing ran or was recorded: restore the tool, or deny its call",
        start.turn
    )))
}

/// Ends the attempts that were in flight at a crash, so that each request that was sent is listed.
fn abandoned_attempts(record: &Record) -> Vec<Event> {
    let ended: HashSet<u32> = record.attempts().map(|attempt| attempt.attempt).collect();
    let abandoned = record
        .entries()
        .iter()
        .filter_map(|entry| match &entry.event {
            Event::Requested { attempt, tier, .. } if !ended.contains(attempt) => Some(Attempt {
                attempt: *attempt,
                tier: tier.clone(),
                reason: Some(Reason::Cancelled),
                message: Some("the turn's owner stopped before the attempt ended".to_owned()),
                status: None,
                request_id: None,
                first_output_ms: None,
                total_ms: 0.0,
                usage: Usage::default(),
                cost: None,
            }),
            _ => None,
        });
    abandoned
        .map(|attempt| Event::Attempted(Arc::new(attempt)))
        .collect()
}

fn check_id(id: &str) -> Result<(), Error> {
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        return Err(Error::bad_input(format!(
            "a turn's id must be 1 to {MAX_ID_BYTES} bytes, with no control characters"
        )));
    }
    Ok(())
}

fn store_of<'a, Ctx>(
    definition: &'a Definition<Ctx>,
    turn: &str,
) -> Result<&'a Arc<dyn Store>, Error> {
    let missing = || {
        Error::setup(format!(
            "the agent `{}` has no store in which to find turn `{turn}`",
            definition.id
        ))
    };
    definition.store.as_ref().ok_or_else(missing)
}

fn unknown_turn(turn: &str) -> Error {
    Error::bad_input(format!("the store has no turn `{turn}`"))
}
