//! Answering a replay's calls with what became of the same calls in the record.

use std::sync::{Arc, Mutex};

use super::CallValue;
use crate::record::{Action, CallOutcome, Cause, Change, Event, Record};
use crate::tool::Recollection;
use crate::{facts, lock};

/// A call of the stored turn whose answer is known.
struct Answer {
    proposed: CallValue,
    /// The call as it ran, if a person or a hook replaced its arguments.
    amended: Option<CallValue>,
    /// What happened to it, until the model was told something or the turn paused for it.
    events: Vec<Event>,
    is_used: bool,
}

/// Answers the calls of one replay of `record`.
pub(super) fn recollection(record: &Record) -> Recollection {
    let mut answers = Vec::new();
    for (action, events) in record.actions().iter().zip(events_of_each_call(record)) {
        if let Some(events) = until_answered(action, &events) {
            answers.push(Answer {
                proposed: CallValue::of(action.as_proposed()),
                amended: action.is_amended().then(|| CallValue::of(&action.call)),
                events,
                is_used: false,
            });
        }
    }
    let answers = Mutex::new(answers);
    Arc::new(move |action| match find(&mut lock(&answers), action) {
        Some(events) => events.iter().map(|event| about(action, event)).collect(),
        None => vec![action.settle(CallOutcome::Failed, None, facts::NOT_ON_RECORD)],
    })
}

/// Calls may come in any order. One that was made several times gets its answers in their order.
fn find<'a>(answers: &'a mut [Answer], action: &Action) -> Option<&'a [Event]> {
    let call = CallValue::of(&action.call);
    let is_twin = |answer: &Answer| answer.proposed == call;
    let ran_as_this = |answer: &Answer| answer.amended.as_ref() == Some(&call);

    if let Some(at) = answers.iter().position(|it| !it.is_used && is_twin(it)) {
        answers[at].is_used = true;
        return Some(&answers[at].events);
    }
    // The tier asks for what a person had to correct, so only the result applies.
    if let Some(at) = answers.iter().position(|it| !it.is_used && ran_as_this(it)) {
        answers[at].is_used = true;
        return answers[at].events.last_chunk::<1>().map(|last| &last[..]);
    }
    // Reading again changes nothing. Nobody knows what one more write would have done.
    if action.is_write() {
        return None;
    }
    let latest = answers.iter().rfind(|answer| is_twin(answer))?;
    Some(&latest.events)
}

/// The events about each of the record's actions, in the order of the actions.
fn events_of_each_call(record: &Record) -> Vec<Vec<&Event>> {
    let mut calls: Vec<(&str, Vec<&Event>)> = Vec::new();
    for entry in record.entries() {
        if let Event::Replied { reply, .. } = &entry.event {
            calls.extend(reply.calls().map(|call| (call.id(), Vec::new())));
        } else if let Some(about) = entry.event.call()
            && let Some((_, events)) = calls.iter_mut().rfind(|(id, _)| *id == about)
        {
            events.push(&entry.event);
        }
    }
    calls.into_iter().map(|(_, events)| events).collect()
}

/// Those of a call's events that shaped what the model was told. `None` if the record does not say
/// what such a call would come to.
fn until_answered(action: &Action, events: &[&Event]) -> Option<Vec<Event>> {
    let mut kept = Vec::new();
    for &event in events {
        match event {
            Event::Settled {
                cause: Some(Cause::Cancelled),
                outcome,
                ..
            } => return (*outcome == CallOutcome::Denied).then(|| vec![hold(action)]),
            Event::Settled {
                cause: Some(cause), ..
            } if kept.is_empty() && is_of_the_turn(*cause) => return None,
            Event::Settled { .. } | Event::Held { draft: Some(_), .. } => {
                kept.push(event.clone());
                return Some(kept);
            }
            Event::Held { .. } | Event::Decided { .. } => kept.push(event.clone()),
            Event::Hooked(hooked) if matches!(hooked.change, Change::Arguments { .. }) => {
                kept.push(event.clone());
            }
            _ => {}
        }
    }
    (action.outcome() == CallOutcome::Held).then(|| vec![hold(action)])
}

/// Whether a refusal came of the state of its turn, and says nothing of the call. A replay applies
/// those rules to its own state.
fn is_of_the_turn(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::Truncated | Cause::ForcedRound | Cause::Limit | Cause::Repeated
    )
}

/// Pauses the replay at a call that nobody has answered.
fn hold(action: &Action) -> Event {
    Event::Held {
        call: action.id(),
        draft: None,
        expires_at: None,
        supplied: action.is_supplied(),
    }
}

/// A recorded event, as one about the replay's `action`. No time passes in it.
fn about(action: &Action, recorded: &Event) -> Event {
    let mut event = recorded.clone();
    match &mut event {
        Event::Held {
            call, expires_at, ..
        } => {
            *call = action.id();
            *expires_at = None;
        }
        Event::Settled {
            call, elapsed_ms, ..
        } => {
            *call = action.id();
            *elapsed_ms = None;
        }
        Event::Decided { call, .. } => *call = action.id(),
        Event::Hooked(hooked) => Arc::make_mut(hooked).call = Some(action.id()),
        _ => {}
    }
    event
}
