//! What follows a reply's calls: the submissions are judged, and the turn goes on or ends.

use std::sync::Arc;

use super::{Limits, Machine, Next};
use crate::gate::Recovery;
use crate::record::{Action, CallOutcome, Cause, ErrorKind, Event, Fallback};
use crate::{Error, facts};

impl Machine {
    /// Acts on a submission, once the other calls of its reply have their answers.
    pub(super) fn consider(&self, at: usize) -> Next {
        let submission = &self.actions()[at];
        let refuse = |cause, fact: &str| Next::Note(submission.refuse(cause, fact));
        if self.last.as_ref().is_some_and(|last| last.cut_off) {
            refuse(Cause::Truncated, facts::CUT_OFF)
        } else if self.accepted().is_some() {
            refuse(Cause::Superseded, facts::SUPERSEDED)
        } else if let Some(other) = self.calls().find(|call| call.outcome() != CallOutcome::Ran) {
            refuse(
                Cause::Premature,
                &facts::beside_unfinished_call(other.tool()),
            )
        } else if let Some(other) = self.calls().find(|call| call.is_amended()) {
            refuse(Cause::Premature, &facts::beside_amended_call(other.tool()))
        } else {
            Next::Judge(at)
        }
    }

    /// Every call of the last reply, which `tier` gave, has its answer.
    pub(super) fn after_reply(&self, tier: &Arc<str>) -> Next {
        if let Some(accepted) = self.accepted() {
            return complete(Some(accepted.id()));
        }
        if let Some(repeated) = self.repeats.news(self.actions()) {
            return Next::Note(repeated);
        }
        if let Some(submission) = &self.start.deliverable {
            return self.seek_deliverable(submission, tier);
        }
        if self.state.transcript().step().is_empty() {
            return complete(None);
        }
        match self.limit_reached() {
            Some(message) => fail(ErrorKind::Limit, message),
            None => Next::Ask { force: false },
        }
    }

    fn seek_deliverable(&self, submission: &str, tier: &Arc<str>) -> Next {
        let was_rejected = self.submissions().next().is_some();
        let made_calls = !self.state.transcript().step().is_empty();
        let is_still_working = made_calls && !was_rejected && !self.forces_from_start();
        if is_still_working && !self.rounds.have_begun() && self.limit_reached().is_none() {
            return Next::Ask { force: false };
        }
        let allowed = self.rules.recovery_rounds;
        let tiers = match self.start.pinned {
            Some(_) => 1,
            None => self.rules.able_tiers,
        };
        match self.rounds.next(tier, allowed, tiers) {
            Recovery::Ask => Next::Ask { force: true },
            Recovery::Begin { round } => {
                let notice = (!was_rejected).then(|| facts::nothing_submitted(submission).into());
                Next::Note(Event::Recovery { round, notice })
            }
            Recovery::GiveUpOnTier => {
                let message =
                    format!("no valid call to `{submission}` in {allowed} recovery rounds");
                Next::Note(Event::Fallback(Fallback::undelivered(
                    tier.clone(),
                    message,
                )))
            }
            Recovery::GiveUp => fail(ErrorKind::Undelivered, self.undelivered()),
        }
    }

    /// The last reply's submissions.
    fn submissions(&self) -> impl Iterator<Item = &Action> {
        let transcript = self.state.transcript();
        let submissions = transcript.step().filter(|&at| transcript.is_submission(at));
        submissions.map(|at| &self.actions()[at])
    }

    fn accepted(&self) -> Option<&Action> {
        self.submissions()
            .find(|action| action.outcome() == CallOutcome::Ran)
    }

    /// The last reply's calls, submissions aside.
    fn calls(&self) -> impl Iterator<Item = &Action> {
        let transcript = self.state.transcript();
        let calls = transcript
            .step()
            .filter(|&at| !transcript.is_submission(at));
        calls.map(|at| &self.actions()[at])
    }

    fn limit_reached(&self) -> Option<String> {
        let Limits {
            max_steps,
            max_tool_calls,
            ..
        } = self.rules.limits;
        let limit = if self.steps >= max_steps {
            format!("max_steps is {max_steps}")
        } else if self.actions().len() > max_tool_calls {
            format!("max_tool_calls is {max_tool_calls}")
        } else {
            return None;
        };
        Some(format!("{limit}, and the model was still calling tools"))
    }

    /// What the turn fails with, when the chain gave `error` and no reply.
    pub(crate) fn unanswered(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Exhausted || self.rounds.given_up().is_empty() {
            return error;
        }
        // A tier did answer, and the turn failed because its answers were not enough.
        let message = format!("{}, and then {error}", self.undelivered());
        Error::of(ErrorKind::Undelivered, message).with_retry_after(error.retry_after())
    }

    /// Says which tiers the gate gave up on, and what was wrong with the last submission.
    fn undelivered(&self) -> String {
        let given_up = self.rounds.given_up().iter();
        let tiers: Vec<String> = given_up.map(|tier| format!("`{tier}`")).collect();
        let submission = self.start.deliverable.as_deref().unwrap_or_default();
        let mut message = format!(
            "no valid call to `{submission}` came from {}",
            tiers.join(" or ")
        );

        let last = self
            .actions()
            .iter()
            .rfind(|action| action.tool() == submission);
        if let Some(rejection) = last.and_then(Action::result) {
            message += &format!(" (the last submission: {rejection})");
        }
        message
    }
}

fn complete(submission: Option<Arc<str>>) -> Next {
    Next::Stop(Some(Event::Completed { submission }))
}

fn fail(kind: ErrorKind, message: String) -> Next {
    Next::Stop(Some(Event::Failed { kind, message }))
}
