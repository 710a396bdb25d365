//! How a turn ends that is cancelled or given up on. That depends on no agent, so whoever can reach the store can do it.

use super::opening::abandoned_attempts;
use crate::record::{Action, CallOutcome, Cause, ErrorKind, Event, Record, Status};
use crate::{Error, facts};

/// The events that end the turn for good, which are none if it is cancelled already.
pub(crate) fn cancellation(record: &Record) -> Result<Vec<Event>, Error> {
    if record.is_cancelled() {
        return Ok(Vec::new());
    }
    if record.status() == Status::Completed {
        let message = format!(
            "turn `{}` has completed, so it cannot be cancelled",
            record.turn()
        );
        return Err(Error::of(ErrorKind::Conflict, message).with_record(record.clone()));
    }
    let mut events = abandoned_attempts(record);
    let actions = record.actions();
    let open = actions.iter().filter(|action| action.result().is_none());
    events.extend(open.map(last_word));
    events.push(Event::Failed {
        kind: ErrorKind::Cancelled,
        message: CANCELLED.to_owned(),
    });
    Ok(events)
}

/// The events that fail a turn which nobody will drive, so that only a person resumes it.
pub(crate) fn surrender(record: &Record, message: String) -> Vec<Event> {
    let mut events = abandoned_attempts(record);
    events.push(Event::Failed {
        kind: ErrorKind::Limit,
        message,
    });
    events
}

pub(crate) const CANCELLED: &str = "the turn was cancelled";

fn last_word(action: &Action) -> Event {
    let deny = |fact| action.settle(CallOutcome::Denied, Some(Cause::Cancelled), fact);
    if action.outcome() == CallOutcome::Unknown || action.child().is_some() {
        action.give_up()
    } else if action.is_supplied() {
        deny(facts::CANCELLED_WHILE_ASKED)
    } else if action.outcome() == CallOutcome::Held || action.decision().is_some() {
        deny(facts::CANCELLED_WHILE_HELD)
    } else {
        action.refuse(Cause::Cancelled, facts::NEVER_REACHED)
    }
}
