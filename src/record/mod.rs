//! What happened in a turn: its events, and every view that is folded from them.

mod action;
mod amount;
mod attempt;
mod child;
mod compaction;
mod decision;
mod event;
mod format;
mod history;
mod index;
mod intervention;
mod outcome;
mod outline;
mod redact;
mod state;
mod summary;
mod transcript;

use std::fmt;
use std::sync::Arc;

pub use action::Action;
pub(crate) use amount::Amount;
pub use attempt::{Attempt, Estimate, Fallback};
pub(crate) use child::ChildWrite;
pub use child::{Caller, ChildReport};
pub(crate) use compaction::Edit;
pub use compaction::{Compaction, Method};
pub use decision::Decision;
pub use event::{Entry, ErrorKind, Event, Offer, OpenDraft, Start};
pub(crate) use history::{History, NoHistory};
pub use index::{Index, Status};
pub use intervention::{Change, HookPoint, Intervention};
pub use outcome::{CallOutcome, Cause, Effect};
pub use outline::Outline;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use state::State;
pub(crate) use transcript::Transcript;

pub use crate::clock::Timestamp;
use crate::providers::{Reply, Usage};

/// The newest format of events that this release reads and writes. It reads every earlier one too.
pub const FORMAT: u32 = 2;

/// Everything that happened in one turn or direct call.
///
/// It serialises with its format version. Without a store, that is how a paused turn is kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Record {
    format: u32,
    turn: Arc<str>,
    events: Vec<Entry>,
    /// The conversation's first turn, where only the store could tell.
    #[serde(skip)]
    found_conversation: Option<Arc<str>>,
}

/// Records are equal if they hold the same events of the same turn, wherever they came from.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.turn == other.turn && self.events == other.events
    }
}

/// The version is read first, so that a newer record is reported as newer and not as malformed.
#[derive(Deserialize)]
struct Unchecked {
    format: u32,
    turn: Arc<str>,
    #[serde(default)]
    events: Value,
}

impl TryFrom<Unchecked> for Record {
    type Error = String;

    fn try_from(
        Unchecked {
            format,
            turn,
            events,
        }: Unchecked,
    ) -> Result<Self, String> {
        check_format(&turn, format.into())?;
        let events = serde_json::from_value(events).map_err(|error| damaged(&turn, &error))?;
        Ok(Self::from_entries(turn, events))
    }
}

pub(crate) fn check_format(turn: &str, format: i64) -> Result<(), String> {
    if format > FORMAT.into() {
        return Err(format!(
            "turn `{turn}` is in record format {format}, and this release reads up to {FORMAT}: \
            upgrade tierline"
        ));
    }
    Ok(())
}

pub(crate) fn damaged(turn: &str, how: &dyn fmt::Display) -> String {
    format!("the record of turn `{turn}` is damaged: {how}")
}

impl Record {
    pub(crate) fn new(turn: Arc<str>) -> Self {
        Self::from_entries(turn, Vec::new())
    }

    /// Puts a record together from the entries that a [`Store`](crate::store::Store) was given.
    pub fn from_entries(turn: impl Into<Arc<str>>, entries: Vec<Entry>) -> Self {
        let formats = entries.iter().map(|entry| entry.event.format());
        Self {
            format: formats.max().unwrap_or(1),
            turn: turn.into(),
            events: entries,
            found_conversation: None,
        }
    }

    /// The same turn, with changed copies of its entries.
    pub(crate) fn with_entries(&self, entries: Vec<Entry>) -> Self {
        Self {
            found_conversation: self.found_conversation.clone(),
            ..Self::from_entries(self.turn.clone(), entries)
        }
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        self.format = self.format.max(entry.event.format());
        self.events.push(entry);
    }

    /// The oldest format that can hold these events, so that as many releases as possible can read
    /// them.
    pub fn format(&self) -> u32 {
        self.format
    }

    /// The turn's id.
    pub fn turn(&self) -> &str {
        &self.turn
    }

    /// The events, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.events
    }

    pub(crate) fn entries_from(&self, seq: u64) -> &[Entry] {
        &self.events[self.events.partition_point(|entry| entry.seq < seq)..]
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.events.iter().map(|entry| &entry.event)
    }

    /// How the turn began. A direct call has none.
    pub fn start(&self) -> Option<&Start> {
        if let Event::Started(start) = self.events().next()? {
            Some(start)
        } else {
            None
        }
    }

    /// Where the turn stands.
    pub fn status(&self) -> Status {
        self.events()
            .rev()
            .find_map(Status::after)
            .unwrap_or_default()
    }

    /// Why the turn failed, if it stands failed.
    pub fn failure(&self) -> Option<(ErrorKind, &str)> {
        let last = self
            .events()
            .rfind(|event| Status::after(event).is_some())?;
        if let Event::Failed { kind, message } = last {
            Some((*kind, message))
        } else {
            None
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        matches!(self.failure(), Some((ErrorKind::Cancelled, _)))
    }

    /// The last reply.
    pub fn reply(&self) -> Option<&Reply> {
        self.last_reply().map(|(_, reply)| reply)
    }

    /// The tier that gave the last reply.
    pub fn tier(&self) -> Option<&str> {
        self.last_reply().map(|(tier, _)| tier)
    }

    /// The model that gave the last reply.
    pub fn model(&self) -> Option<&str> {
        let is_reply = |event: &&Event| matches!(event, Event::Replied { .. });
        let mut before_reply = self.events().rev().skip_while(|event| !is_reply(event));
        let answered = before_reply.find_map(|event| match event {
            Event::Attempted(attempt) if attempt.reason.is_none() => Some(attempt.attempt),
            _ => None,
        })?;
        before_reply.find_map(|event| match event {
            Event::Requested { attempt, model, .. } if *attempt == answered => Some(&**model),
            _ => None,
        })
    }

    /// The first turn of the conversation, which may be this one. `None` for a direct call. The
    /// first release did not record it, so its later turns know it only when one of tierline's
    /// stores has loaded them.
    pub fn conversation(&self) -> Option<&str> {
        let start = self.start()?;
        if start.forerunner().is_none() {
            return Some(&start.turn);
        }
        let recorded = start.conversation.as_deref();
        recorded.or(self.found_conversation.as_deref())
    }

    pub(crate) fn lacks_conversation(&self) -> bool {
        self.start().is_some() && self.conversation().is_none()
    }

    pub(crate) fn set_conversation(&mut self, first_turn: &str) {
        self.found_conversation = Some(first_turn.into());
    }

    fn last_reply(&self) -> Option<(&str, &Reply)> {
        self.events().rev().find_map(|event| match event {
            Event::Replied { tier, reply, .. } => Some((&**tier, &**reply)),
            _ => None,
        })
    }

    /// The value that the close gate accepted, without any wrapper.
    pub fn deliverable(&self) -> Option<Value> {
        let accepted = self.events().rev().find_map(|event| match event {
            Event::Completed { submission } => Some(submission.as_deref()),
            _ => None,
        })??;
        let call = self.reply()?.calls().find(|call| call.id() == accepted)?;
        let mut arguments: Value = serde_json::from_str(call.arguments()).ok()?;
        let at = self
            .start()
            .and_then(Start::submission)
            .map(Offer::deliverable_at);
        arguments
            .pointer_mut(&at.unwrap_or_default())
            .map(Value::take)
    }

    /// Every request that was sent, in the order in which they ended.
    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.events().filter_map(|event| {
            if let Event::Attempted(attempt) = event {
                Some(&**attempt)
            } else {
                None
            }
        })
    }

    /// Each time the chain moved past a tier.
    pub fn fallbacks_taken(&self) -> impl Iterator<Item = &Fallback> {
        self.events().filter_map(|event| {
            if let Event::Fallback(fallback) = event {
                Some(fallback)
            } else {
                None
            }
        })
    }

    /// What all attempts reported, those that failed and those of child turns included.
    pub fn usage(&self) -> Usage {
        self.spending().map(|(usage, _)| usage).sum()
    }

    /// The cost of that usage in US dollars. `None` if nothing reported usage, or if a tier that
    /// did has no price.
    pub fn cost(&self) -> Option<f64> {
        self.spending()
            .filter(|(usage, _)| usage.total_tokens().is_some())
            .map(|(_, cost)| cost)
            .reduce(|sum, cost| Some(sum? + cost?))?
    }

    fn spending(&self) -> impl Iterator<Item = (Usage, Option<f64>)> {
        let own = self.attempts().map(|attempt| (attempt.usage, attempt.cost));
        own.chain(self.children().map(|child| (child.usage, child.cost)))
    }

    /// Every tool call, with what became of it.
    pub fn actions(&self) -> Vec<Action> {
        self.replay(&mut NoHistory).into_actions()
    }

    /// The calls that wait for a decision or a supplied result. In the place of a call whose child
    /// turn has paused stand that child's.
    pub fn pending(&self) -> Vec<Action> {
        let actions = self.actions();
        actions.iter().flat_map(Action::pending).cloned().collect()
    }

    /// The actions that are not reads: what changed or was refused, for whom, and who proposed and
    /// approved it.
    pub fn decision_log(&self) -> Vec<Action> {
        self.actions()
            .into_iter()
            .filter(|action| action.effect() != Some(Effect::Read))
            .collect()
    }

    /// Each step that the turn took to make room in its conversation.
    pub fn compactions(&self) -> impl Iterator<Item = &Compaction> {
        self.events().filter_map(|event| match event {
            Event::Compacted(compaction) => Some(&**compaction),
            _ => None,
        })
    }

    /// All that hooks amended or refused.
    pub fn interventions(&self) -> impl Iterator<Item = &Intervention> {
        self.events().filter_map(|event| match event {
            Event::Hooked(intervention) => Some(&**intervention),
            _ => None,
        })
    }

    fn replay(&self, history: &mut impl History) -> Transcript {
        let mut transcript = Transcript::default();
        for event in self.events() {
            transcript.apply(event, history);
        }
        transcript
    }

    pub(crate) fn state(&self) -> State {
        let mut state = State::default();
        for event in self.events() {
            state.apply(event, &mut NoHistory);
        }
        state
    }
}

macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(
    Effect,
    CallOutcome,
    Cause,
    Status,
    ErrorKind,
    Method,
    HookPoint
);
