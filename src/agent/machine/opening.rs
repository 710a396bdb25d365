//! The machine's one entry: a record, a command and the time go in, and rest or work comes out.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Machine, Next, Rules};
use crate::Error;
use crate::agent::Fresh;
use crate::record::{
    Action, Attempt, CallOutcome, Decision, ErrorKind, Event, Record, Start, Status, Timestamp,
};

/// What a caller wants of a turn.
#[derive(Debug)]
pub(crate) enum Command {
    /// Begin it. Its record is empty.
    Start(Arc<Start>),
    /// It was asked for again under its id. If it is the same turn, resume it.
    Repeat(Fresh),
    Resume,
    Decide {
        call: Arc<str>,
        decision: Arc<Decision>,
    },
}

pub(crate) enum Opening {
    /// There is nothing to do or to record, so the turn needs no owner.
    AtRest,
    Work(Box<Work>),
}

pub(crate) struct Work {
    /// It has seen the record, and not yet the first events.
    pub(crate) machine: Machine,
    /// What to record before anything is done.
    pub(crate) first_events: Vec<Event>,
}

impl Machine {
    /// An error means that the command cannot be carried out, and that nothing must change.
    pub(crate) fn open(
        rules: Rules,
        record: &Record,
        command: &Command,
        now: Timestamp,
    ) -> Result<Opening, Error> {
        let mut machine = Self::new(rules, start_of(record, command)?);
        machine.check_agent()?;
        for entry in record.entries() {
            machine.apply(&entry.event);
        }
        let first_events = machine
            .first_events(record, command, now)
            .map_err(|error| error.with_record(record.clone()))?;
        if first_events.is_empty() && matches!(machine.next(now), Next::Stop(None)) {
            return Ok(Opening::AtRest);
        }
        Ok(Opening::Work(Box::new(Work {
            machine,
            first_events,
        })))
    }

    fn check_agent(&self) -> Result<(), Error> {
        let Start { turn, agent, .. } = &*self.start;
        if *agent != self.rules.agent {
            return Err(Error::setup(format!(
                "turn `{turn}` belongs to the agent `{agent}`"
            )));
        }
        Ok(())
    }

    fn first_events(
        &self,
        record: &Record,
        command: &Command,
        now: Timestamp,
    ) -> Result<Vec<Event>, Error> {
        if record.is_cancelled() {
            let turn = &self.start.turn;
            let message = format!("turn `{turn}` was cancelled, but a new turn can follow it");
            return Err(Error::of(ErrorKind::Conflict, message));
        }
        match command {
            Command::Start(start) => Ok(vec![Event::Started(start.clone())]),
            Command::Repeat(_) | Command::Resume => {
                self.check_tools_in_use()?;
                Ok(self.revival(record))
            }
            Command::Decide { call, decision } => {
                let action = self.decidable(call, decision, now)?;
                if decision.approved {
                    self.check_unchanged(action.tool())?;
                }
                self.check_tools_in_use()?;
                // A draft is decided for its own sake, which is no wish to try a failed turn again.
                let stays_failed = action.is_draft() && self.status() == Status::Failed;
                let mut events = if stays_failed {
                    Vec::new()
                } else {
                    self.revival(record)
                };
                events.push(Event::Decided {
                    call: call.clone(),
                    decision: decision.clone(),
                });
                Ok(events)
            }
        }
    }

    /// What sets a turn going again after a crash or a failure. A paused turn goes on by itself
    /// once nothing holds it up.
    fn revival(&self, record: &Record) -> Vec<Event> {
        match self.status() {
            Status::Running | Status::Failed => {
                let mut events = abandoned_attempts(record);
                events.push(Event::Resumed);
                events
            }
            Status::Paused | Status::Completed => Vec::new(),
        }
    }

    fn decidable(&self, call: &str, decision: &Decision, now: Timestamp) -> Result<&Action, Error> {
        let Some(action) = self.actions().iter().find(|action| action.call() == call) else {
            return Err(Error::bad_input(format!("the turn has no call `{call}`")));
        };
        let obstacle = if let Some(Decision { approved, by, .. }) = action.decision() {
            let verdict = if *approved { "approved" } else { "denied" };
            format!("was already {verdict} by {by}")
        } else if action.outcome() != CallOutcome::Held {
            format!(
                "does not wait for a decision: its outcome is `{}`",
                action.outcome()
            )
        } else if decision.approved && action.has_expired(now) {
            "has expired, and will not run: resume the turn to tell the model".to_owned()
        } else {
            return Ok(action);
        };
        Err(Error::of(
            ErrorKind::Conflict,
            format!("the call `{call}` {obstacle}"),
        ))
    }

    /// An approval is for the tool as it was when the call was held, and a turn owes the
    /// deliverable that it began with.
    fn check_tools_in_use(&self) -> Result<(), Error> {
        for action in self.actions().iter() {
            if action.is_approved() && action.outcome() == CallOutcome::Queued {
                self.check_unchanged(action.tool())?;
            }
        }
        match &self.start.deliverable {
            Some(owed) if self.status() != Status::Completed => self.check_unchanged(owed),
            _ => Ok(()),
        }
    }

    fn check_unchanged(&self, tool: &str) -> Result<(), Error> {
        if self.unchanged_tool(tool).is_some() {
            return Ok(());
        }
        let change = match self.rules.tool(tool) {
            Some(_) => "has another input schema, effect or revision (in a file, its command) than",
            None => "is missing, and was there",
        };
        Err(Error::setup(format!(
            "the tool `{tool}` {change} when turn `{}` began. Nothing ran or was recorded: \
             restore the tool, deny its call or cancel the turn",
            self.start.turn
        )))
    }
}

/// How the turn that `command` is meant for began.
fn start_of(record: &Record, command: &Command) -> Result<Arc<Start>, Error> {
    if let Command::Start(start) = command {
        return Ok(start.clone());
    }
    let Some(Event::Started(start)) = record.entries().first().map(|entry| &entry.event) else {
        return Err(Error::bad_input(
            "that is the record of a direct call, which cannot be resumed",
        ));
    };
    // The error has no record and says little, since the turn may be someone else's.
    if let Command::Repeat(fresh) = command
        && !is_same_turn(fresh, start)
    {
        let message = format!(
            "turn `{}` exists, with other input or instructions, or another actor, history or pin",
            start.turn
        );
        return Err(Error::of(ErrorKind::Conflict, message));
    }
    Ok(start.clone())
}

fn is_same_turn(fresh: &Fresh, start: &Start) -> bool {
    // The history after a stored turn also has news of drafts, which may be other news by now.
    let has_same_past = match &fresh.parent {
        Some(_) => fresh.parent == start.parent,
        None => start.parent.is_none() && fresh.history == start.history,
    };
    let keeps_pin = fresh.pinned.is_none() || fresh.pinned == start.pinned;
    let asks_the_same = fresh.input == start.input && fresh.instructions == start.instructions;
    asks_the_same && fresh.actor == start.actor && has_same_past && keeps_pin
}

/// Ends the attempts that were in flight at a crash, so that each request that was sent is listed.
pub(super) fn abandoned_attempts(record: &Record) -> Vec<Event> {
    let ended: HashSet<u32> = record.attempts().map(|attempt| attempt.attempt).collect();
    let mut events = Vec::new();
    for entry in record.entries() {
        if let Event::Requested { attempt, tier, .. } = &entry.event
            && !ended.contains(attempt)
        {
            let abandoned = Attempt::abandoned(*attempt, tier.clone());
            events.push(Event::Attempted(Arc::new(abandoned)));
        }
    }
    events
}
