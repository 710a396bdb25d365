//! The machine's one entry: a record, a command and the time go in, and rest or work comes out.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Machine, Next, Rules};
use crate::agent::Fresh;
use crate::record::{Attempt, ErrorKind, Event, Record, Start, Status, Timestamp};
use crate::tool::{Answer, Output};
use crate::{Error, ToolError};

/// What a caller wants of a turn.
#[derive(Debug)]
pub(crate) enum Command {
    /// Begin it. Its record is empty.
    Start(Arc<Start>),
    /// It was asked for again under its id. If it is the same turn, resume it.
    Repeat(Fresh),
    Resume,
    /// Decide on a held call, or supply its result.
    Answer(Answer),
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
    /// What to do next, before the machine is asked.
    pub(crate) delivery: Option<Delivery>,
}

/// An answer that takes more than an event. A number is an action's place in the turn.
pub(crate) enum Delivery {
    /// Settle this supplied call.
    Result(usize, Result<Output, ToolError>),
    /// Pass the answer on to this call's child turn.
    ToChild(usize, Answer),
}

/// What a command comes to.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) events: Vec<Event>,
    pub(super) delivery: Option<Delivery>,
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
        let with_record = |error: Error| error.with_record(record.clone());
        let Effects { events, delivery } =
            machine.effects(record, command, now).map_err(with_record)?;
        if events.is_empty()
            && delivery.is_none()
            && matches!(machine.next(|| now), Next::Stop(None))
        {
            return Ok(Opening::AtRest);
        }
        // A turn that has ended can still run its drafts, which were checked for what they need.
        let has_ended = matches!(machine.status(), Status::Completed | Status::Failed);
        if !has_ended || events.contains(&Event::Resumed) {
            machine.check_can_go_on().map_err(with_record)?;
        }
        Ok(Opening::Work(Box::new(Work {
            machine,
            first_events: events,
            delivery,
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

    fn effects(
        &self,
        record: &Record,
        command: &Command,
        now: Timestamp,
    ) -> Result<Effects, Error> {
        if record.is_cancelled() {
            let turn = &self.start.turn;
            let message = format!("turn `{turn}` was cancelled, but a new turn can follow it");
            return Err(Error::of(ErrorKind::Conflict, message));
        }
        let events = match command {
            Command::Start(start) => vec![Event::Started(start.clone())],
            Command::Repeat(_) | Command::Resume => {
                self.check_tools_in_use()?;
                self.revival(record)
            }
            Command::Answer(answer) => return self.answer(record, answer, now),
        };
        Ok(Effects {
            events,
            delivery: None,
        })
    }

    /// What sets a turn going again after a crash or a failure. A paused turn goes on by itself
    /// once nothing holds it up.
    pub(super) fn revival(&self, record: &Record) -> Vec<Event> {
        match self.status() {
            // A child is stored before it is first run.
            Status::Running if self.rules.has_caller && record.entries().len() == 1 => Vec::new(),
            Status::Running | Status::Failed => {
                let mut events = abandoned_attempts(record);
                events.push(Event::Resumed);
                events
            }
            Status::Paused | Status::Completed => Vec::new(),
        }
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
    let has_same_sender = fresh.actor == start.actor && fresh.client == start.client;
    asks_the_same && has_same_sender && has_same_past && keeps_pin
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
