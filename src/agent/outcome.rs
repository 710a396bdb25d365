//! How a turn ends, when it does not fail.

use std::any::TypeId;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Definition;
use crate::Error;
use crate::providers::Reply;
use crate::record::{Action, ErrorKind, Event, Record, Status};

/// How a turn ended. These two cases are all there will be, so a `match` needs no wildcard.
#[derive(Clone, Debug)]
pub enum Outcome<Out = String> {
    /// The turn is done.
    Completed(Completed<Out>),
    /// The turn waits for a [decision](crate::Agent::decide) or a [result](crate::Agent::supply).
    Paused(Paused),
}

/// A turn that is done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completed<Out = String> {
    /// The deliverable, or else the last reply's text.
    pub output: Out,
    /// The attempts, fallbacks, actions, usage and history.
    pub record: Record,
}

/// A turn that waits for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paused {
    /// The calls to decide on, or to supply a result for.
    pub pending: Vec<Action>,
    /// The turn so far. Without a store, serialise this and decide on it later.
    pub record: Record,
}

impl<Out> Outcome<Out> {
    /// The completed turn, for an agent whose tools never pause. A pause becomes an error that
    /// holds the record.
    pub fn completed(self) -> Result<Completed<Out>, Error> {
        match self {
            Self::Completed(completed) => Ok(completed),
            Self::Paused(Paused { record, .. }) => Err(Error::of(
                ErrorKind::Conflict,
                format!("turn `{}` waits for a decision", record.turn()),
            )
            .with_record(record)),
        }
    }

    /// What has happened in the turn.
    pub fn record(&self) -> &Record {
        match self {
            Self::Completed(Completed { record, .. }) | Self::Paused(Paused { record, .. }) => {
                record
            }
        }
    }

    pub(super) fn into_record(self) -> Record {
        match self {
            Self::Completed(Completed { record, .. }) | Self::Paused(Paused { record, .. }) => {
                record
            }
        }
    }

    /// Reads the outcome off a record that has come to rest.
    pub(super) fn of<Ctx>(record: Record, agent: &Definition<Ctx>) -> Result<Self, Error>
    where
        Out: DeserializeOwned + 'static,
    {
        if let Some((kind, message)) = record.failure() {
            // A turn that fails records nothing more, unless one of its drafts is decided later.
            let last = record.entries().last().map(|entry| &entry.event);
            let error = match last {
                Some(Event::Failed { .. }) => Error::of(kind, message),
                _ => Error::earlier(kind, message),
            };
            return Err(error.with_record(record));
        }
        if record.status() == Status::Paused {
            return Ok(Self::Paused(Paused {
                pending: record.pending(),
                record,
            }));
        }
        match output_of(&record, agent) {
            Ok(output) => Ok(Self::Completed(Completed { output, record })),
            Err(why) => {
                let message = format!(
                    "the output of turn `{}` does not fit this agent's type: {why}",
                    record.turn()
                );
                Err(Error::setup(message).with_record(record))
            }
        }
    }
}

fn output_of<Ctx, Out: DeserializeOwned + 'static>(
    record: &Record,
    agent: &Definition<Ctx>,
) -> Result<Out, String> {
    let is_typed = TypeId::of::<Out>() != TypeId::of::<Value>();
    let output = match record.deliverable() {
        Some(deliverable) => deliverable,
        // Its text might parse as a string or an enum, though the close gate never judged it.
        None if agent.deliverable.is_some() && is_typed => {
            return Err("the turn began before the agent had a deliverable".to_owned());
        }
        None => Value::String(record.reply().map(Reply::text).unwrap_or_default()),
    };
    serde_json::from_value(output).map_err(|error| error.to_string())
}
