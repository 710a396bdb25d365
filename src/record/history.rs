//! The conversation that a turn's events add up to.

use tierline_providers::internal::{self, MAX_CALLS};

use super::{Action, CallOutcome, Edit, Event, Record, Start, Status, Transcript};
use crate::facts;
use crate::providers::{Message, Reason, Request, ToolResult};

/// Where a fold over events puts the conversation.
pub(crate) trait History: Extend<Message> {
    fn edit(&mut self, edits: &[Edit]);
}

impl History for Vec<Message> {
    fn edit(&mut self, edits: &[Edit]) {
        for edit in edits {
            edit.apply(self);
        }
    }
}

impl History for Request {
    fn edit(&mut self, edits: &[Edit]) {
        internal::rewrite(self, |messages| messages.edit(edits));
    }
}

/// Takes the messages of a fold whose caller has no use for them.
pub(crate) struct NoHistory;

impl Extend<Message> for NoHistory {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, _: I) {}
}

impl History for NoHistory {
    fn edit(&mut self, _: &[Edit]) {}
}

impl Record {
    /// The conversation, to pass to the next turn. A call that never got a result is given one that
    /// says so, and what was left out to make room stays out.
    ///
    /// If a content filter or a hook stopped the turn, it would stop every later one that repeated
    /// it. The turn then adds only a notice, and its writes without their results' text. A turn
    /// whose hooks may not have seen its input adds only a notice too.
    pub fn history(&self) -> Vec<Message> {
        if let Some(start) = self.start() {
            if self.was_filtered() {
                return after_filter(start, &self.actions());
            }
            if self.has_unreviewed_input() {
                return with_notice(start, facts::UNREVIEWED_TURN);
            }
        }
        let mut history = Vec::new();
        self.replay(&mut history).abandon(&mut history);
        history
    }

    /// The conversation as it stood when the entry `seq` was made.
    pub fn history_at(&self, seq: u64) -> Vec<Message> {
        let mut history = Vec::new();
        let mut transcript = Transcript::default();
        for entry in self.events.iter().take_while(|entry| entry.seq < seq) {
            transcript.apply(&entry.event, &mut history);
        }
        history
    }

    /// Whether the turn stands failed, and a content filter or a hook refused its last request.
    pub(crate) fn was_filtered(&self) -> bool {
        let changes_request =
            |event: &Event| matches!(event, Event::Replied { .. } | Event::Compacted(_));
        let is_filter = |event: &Event| match event {
            Event::Attempted(attempt) => attempt.reason == Some(Reason::ContentFilter),
            Event::Hooked(intervention) => intervention.stopped_the_turn(),
            _ => false,
        };
        let latest_first = self.events().rev();
        let mut last_request = latest_first.take_while(|event| !changes_request(event));
        self.status() == Status::Failed && last_request.any(is_filter)
    }

    /// Whether the turn has hooks, and nothing shows that they have passed its input.
    pub(crate) fn has_unreviewed_input(&self) -> bool {
        let has_hooks = self.start().is_some_and(|start| !start.hooks.is_empty());
        has_hooks && !self.has_reached_a_tier()
    }

    /// A tier is asked or skipped only after the hooks have passed the input.
    pub(crate) fn has_reached_a_tier(&self) -> bool {
        self.events().any(|event| {
            matches!(
                event,
                Event::Requested { .. } | Event::Attempted(_) | Event::Fallback(_)
            )
        })
    }
}

/// The conversation before a turn, and a notice in its place.
fn with_notice(start: &Start, notice: &str) -> Vec<Message> {
    let mut history = start.history.clone();
    history.push(Message::user(notice));
    history
}

fn after_filter(start: &Start, actions: &[Action]) -> Vec<Message> {
    let mut history = with_notice(start, facts::FILTERED_TURN);
    let writes: Vec<&Action> = actions.iter().filter(|action| action.is_write()).collect();
    for step in writes.chunks(MAX_CALLS) {
        let calls = step.iter().map(|action| action.call.clone());
        history.push(internal::reply_of_calls(calls).into());
        let results = step.iter().copied().map(bare_outcome);
        history.push(Message::Tool(results.collect()));
    }
    history
}

fn bare_outcome(action: &Action) -> ToolResult {
    let (answer, is_error) = match action.outcome() {
        CallOutcome::Ran => (facts::ran_without_result(facts::LEFT_OUT), false),
        CallOutcome::Failed => (facts::failed(facts::LEFT_OUT), true),
        CallOutcome::Unknown => (facts::in_doubt(facts::LEFT_OUT), true),
        CallOutcome::Denied => (facts::denied(None), true),
        CallOutcome::Held | CallOutcome::Queued if action.is_draft() => {
            (facts::DRAFTED.to_owned(), false)
        }
        CallOutcome::Held | CallOutcome::Queued | CallOutcome::Refused => {
            (facts::NEVER_REACHED.to_owned(), true)
        }
    };
    let mut result = ToolResult::output(&action.call, action.with_child_writes(&answer));
    result.is_error = is_error;
    result
}
