//! The fold from events to a conversation and its actions.

use std::ops::Range;
use std::sync::Arc;

use super::{Action, CallOutcome, Change, Edit, Event, History, Start};
use crate::facts;
use crate::providers::{Message, Reply, ToolResult};

/// A number here is an action's place in the turn.
#[derive(Default)]
pub(crate) struct Transcript {
    start: Option<Arc<Start>>,
    /// Where the turn's input is in the conversation.
    input_at: usize,
    /// Shared with the tools that are running, which see the earlier actions.
    actions: Arc<Vec<Action>>,
    /// Where the last reply's actions begin.
    step_start: usize,
    /// Those of the last reply's actions that the model has no answer to yet, in order.
    unanswered: Vec<usize>,
    /// The actions that were held and have no result yet, decided or not.
    held: Vec<usize>,
    /// Notices that cannot enter the conversation between a reply and its results.
    waiting: Vec<Message>,
}

impl Transcript {
    /// Takes one event, and adds to `history` the messages that it completes.
    pub(crate) fn apply(&mut self, event: &Event, history: &mut impl History) {
        match event {
            Event::Started(start) => {
                history.extend(start.history.iter().chain([&start.input]).cloned());
                self.input_at = start.history.len();
                self.start = Some(start.clone());
            }
            Event::Compacted(compaction) => {
                history.edit(&compaction.edits);
                self.input_at = compaction.moved(self.input_at);
            }
            Event::Replied { tier, reply, .. } => {
                history.extend([Message::Assistant(reply.clone())]);
                self.open_step(tier, reply);
            }
            Event::Recovery {
                notice: Some(notice),
                ..
            }
            | Event::Repeated { notice, .. } => history.extend([Message::user(&**notice)]),
            Event::Hooked(intervention) => match &intervention.change {
                Change::Input { input } => {
                    history.edit(&[Edit::replace(self.input_at, input.clone())]);
                }
                Change::Note { note } => history.extend([Message::user(&**note)]),
                _ => self.update_action(event, history),
            },
            _ => self.update_action(event, history),
        }
    }

    /// Answers the calls that never will be, so that the conversation can go on.
    pub(super) fn abandon(mut self, history: &mut impl Extend<Message>) {
        if !self.unanswered.is_empty() {
            self.close_step(history);
        }
        history.extend(self.waiting);
    }

    pub(crate) fn input_at(&self) -> usize {
        self.input_at
    }

    pub(crate) fn actions(&self) -> &Arc<Vec<Action>> {
        &self.actions
    }

    pub(super) fn into_actions(self) -> Vec<Action> {
        Arc::unwrap_or_clone(self.actions)
    }

    /// The last reply's actions.
    pub(crate) fn step(&self) -> Range<usize> {
        self.step_start..self.actions.len()
    }

    pub(crate) fn unanswered(&self) -> &[usize] {
        &self.unanswered
    }

    pub(crate) fn held(&self) -> &[usize] {
        &self.held
    }

    /// The next call in line. Submissions are not in line: they are judged last.
    pub(crate) fn next_call(&self) -> Option<usize> {
        let mut unanswered = self.unanswered.iter().copied();
        unanswered.find(|&at| !self.is_submission(at))
    }

    pub(crate) fn is_submission(&self, at: usize) -> bool {
        let submission = self
            .start
            .as_ref()
            .and_then(|start| start.deliverable.as_deref());
        submission == Some(self.actions[at].tool())
    }

    fn open_step(&mut self, tier: &Arc<str>, reply: &Reply) {
        let start = self.start.as_deref();
        self.step_start = self.actions.len();
        let actions = reply.calls().map(|call| Action::queued(call, tier, start));
        Arc::make_mut(&mut self.actions).extend(actions);
        self.unanswered.clear();
        self.unanswered.extend(self.step());
    }

    fn update_action(&mut self, event: &Event, history: &mut impl Extend<Message>) {
        let Some(call) = event.call() else { return };
        let Some(at) = self
            .actions
            .iter()
            .rposition(|action| action.call() == call)
        else {
            return;
        };
        let action = &mut Arc::make_mut(&mut self.actions)[at];
        action.apply(event);
        match event {
            Event::Held { .. } => self.held.push(at),
            Event::Settled { .. } => self.held.retain(|held| *held != at),
            _ => {}
        }
        if let Some(notice) = action.draft_notice() {
            self.waiting.push(notice);
        }
        if action.answer().is_some()
            && let Ok(place) = self.unanswered.binary_search(&at)
        {
            self.unanswered.remove(place);
            if self.unanswered.is_empty() {
                self.close_step(history);
            }
        }
        if self.unanswered.is_empty() {
            history.extend(self.waiting.drain(..));
        }
    }

    fn close_step(&mut self, history: &mut impl Extend<Message>) {
        let results = self.actions[self.step()].iter().map(tool_result);
        history.extend([Message::Tool(results.collect())]);
    }
}

fn tool_result(action: &Action) -> ToolResult {
    let interrupted = || action.with_child_writes(facts::INTERRUPTED).into();
    let (answer, is_error) = match (action.answer(), action.outcome()) {
        (Some(answer), CallOutcome::Ran) => (answer.clone(), false),
        (Some(answer), _) => (answer.clone(), !action.is_draft()),
        (None, CallOutcome::Unknown) => (interrupted(), true),
        (None, CallOutcome::Held) if action.child().is_some() => (interrupted(), true),
        (None, _) => (facts::NEVER_REACHED.into(), true),
    };
    let mut result = ToolResult::output(&action.call, action.telling(&answer));
    result.is_error = is_error;
    // A draft's files come with the notice of how it ended.
    if !action.is_draft() {
        result.files = action.files().to_vec();
    }
    result
}
