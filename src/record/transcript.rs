//! The fold from events to a conversation and its actions.

use std::ops::Range;
use std::sync::Arc;

use super::{Action, CallOutcome, Event, Start};
use crate::facts;
use crate::providers::{Message, Reply, ToolResult};

#[derive(Default)]
pub(crate) struct Transcript {
    start: Option<Arc<Start>>,
    /// Shared with the tools that are running, which see the earlier actions.
    actions: Arc<Vec<Action>>,
    /// Where the last reply's actions begin.
    step_start: usize,
    /// How many of those have no answer yet.
    unanswered: usize,
    drafts: Vec<usize>,
    /// Notices that cannot enter the conversation between a reply and its results.
    waiting: Vec<Message>,
}

impl Transcript {
    /// Takes one event, and adds to `history` the messages that it completes.
    pub(crate) fn apply(&mut self, event: &Event, history: &mut impl Extend<Message>) {
        match event {
            Event::Started(start) => {
                history.extend(start.history.iter().chain([&start.input]).cloned());
                self.start = Some(start.clone());
            }
            Event::Replied { tier, reply, .. } => {
                history.extend([Message::Assistant(reply.clone())]);
                self.open_step(tier, reply);
            }
            Event::Recovery {
                notice: Some(notice),
                ..
            } => history.extend([Message::user(&**notice)]),
            Event::Held {
                call,
                draft,
                expires_at,
            } => self.update(call, history, |action| {
                action.outcome = CallOutcome::Held;
                action.draft.clone_from(draft);
                action.expires_at = *expires_at;
            }),
            Event::Decided { call, decision } => self.update(call, history, |action| {
                action.outcome = CallOutcome::Queued;
                action.decision = Some(decision.clone());
            }),
            Event::Running { call } => {
                self.update(call, history, |action| {
                    action.outcome = CallOutcome::Unknown
                });
            }
            Event::Settled {
                call,
                outcome,
                cause,
                result,
                ..
            } => self.update(call, history, |action| {
                (action.outcome, action.cause, action.result) =
                    (*outcome, *cause, Some(result.clone()));
            }),
            _ => {}
        }
    }

    /// Answers the calls that never will be, so that the conversation can go on.
    pub(super) fn abandon(mut self, history: &mut impl Extend<Message>) {
        if self.unanswered > 0 {
            self.close_step(history);
        }
        history.extend(self.waiting);
    }

    pub(crate) fn actions(&self) -> &Arc<Vec<Action>> {
        &self.actions
    }

    pub(super) fn into_actions(self) -> Vec<Action> {
        Arc::unwrap_or_clone(self.actions)
    }

    /// The places of the last reply's actions.
    pub(crate) fn step(&self) -> Range<usize> {
        self.step_start..self.actions.len()
    }

    /// The places of the drafts.
    pub(crate) fn drafts(&self) -> &[usize] {
        &self.drafts
    }

    fn open_step(&mut self, tier: &Arc<str>, reply: &Reply) {
        let start = self.start.as_deref();
        let offers = start.map_or(&[][..], |start| &start.tools);
        self.step_start = self.actions.len();
        Arc::make_mut(&mut self.actions).extend(reply.calls().map(|call| {
            Action {
                call: call.clone(),
                effect: offers
                    .iter()
                    .find(|offer| offer.spec.name() == call.name())
                    .map(|offer| offer.effect),
                tier: tier.clone(),
                actor: start.and_then(|start| start.actor.clone()),
                outcome: CallOutcome::Queued,
                cause: None,
                result: None,
                draft: None,
                expires_at: None,
                decision: None,
            }
        }));
        self.unanswered = self.step().len();
    }

    fn update(
        &mut self,
        call: &str,
        history: &mut impl Extend<Message>,
        change: impl FnOnce(&mut Action),
    ) {
        let Some(at) = self
            .actions
            .iter()
            .rposition(|action| action.call() == call)
        else {
            return;
        };
        let action = &mut Arc::make_mut(&mut self.actions)[at];
        let was_answered = action.answer().is_some();
        change(action);
        self.waiting.extend(action.draft_notice());
        if !was_answered && action.answer().is_some() {
            self.drafts.extend(action.is_draft().then_some(at));
            self.unanswered = self.unanswered.saturating_sub(1);
            if self.unanswered == 0 {
                self.close_step(history);
            }
        }
        if self.unanswered == 0 {
            history.extend(self.waiting.drain(..));
        }
    }

    fn close_step(&mut self, history: &mut impl Extend<Message>) {
        let results = self.actions[self.step()].iter().map(|action| {
            match (action.answer(), action.outcome) {
                (Some(answer), outcome) if outcome == CallOutcome::Ran || action.is_draft() => {
                    ToolResult::output(&action.call, answer.clone())
                }
                (Some(answer), _) => ToolResult::error(&action.call, answer.clone()),
                (None, CallOutcome::Unknown) => ToolResult::error(&action.call, facts::INTERRUPTED),
                (None, _) => ToolResult::error(&action.call, facts::NEVER_REACHED),
            }
        });
        history.extend([Message::Tool(results.collect())]);
    }
}
