//! What becomes of each call: whether it is refused, waits, runs or runs again.

use super::{Machine, Next, ToolRule};
use crate::facts;
use crate::record::{Action, CallOutcome, Cause, Effect, Event};

const MAX_READS_AT_ONCE: usize = 32;

impl Machine {
    /// Acts on a held call that has expired or was denied, or on a draft that was approved.
    pub(super) fn follow_decision(&self, at: usize) -> Next {
        let action = &self.actions()[at];
        let deny = |cause, fact: &str| Next::Note(action.settle(CallOutcome::Denied, cause, fact));
        match action.decision() {
            None => deny(Some(Cause::Expired), facts::EXPIRED),
            Some(decision) if decision.approved => self.run_alone(at),
            Some(decision) => deny(None, &facts::denied(decision.reason.as_deref())),
        }
    }

    /// Acts on the next call in line.
    pub(super) fn dispatch(&self, at: usize) -> Next {
        if let Some(refusal) = self.ruled_out(at) {
            return Next::Note(refusal);
        }
        if !self.is_plain_read(at) {
            return self.run_alone(at);
        }
        let can_join = |&next: &usize| self.is_plain_read(next) && self.ruled_out(next).is_none();
        let later = (at + 1..self.actions().len()).take(MAX_READS_AT_ONCE - 1);
        Next::Read(at..at + 1 + later.take_while(can_join).count())
    }

    /// The calls behind a held one that may need a person too.
    pub(super) fn calls_to_preview(&self) -> Vec<usize> {
        let unanswered = self.state.transcript().unanswered().iter().copied();
        let may_need_a_person = |&at: &usize| {
            let action = &self.actions()[at];
            is_untouched(action) && self.may_be_held(action) && self.ruled_out(at).is_none()
        };
        unanswered.filter(may_need_a_person).collect()
    }

    /// The call whose id makes the idempotency key of this one.
    ///
    /// That is its own, unless it asks again for an idempotent write that may have taken effect.
    pub(crate) fn keyed_by(&self, at: usize) -> usize {
        let actions = self.actions();
        let is_idempotent = |tool: &ToolRule| tool.is_idempotent;
        if !actions[at].is_write()
            || !self
                .rules
                .tool(actions[at].tool())
                .is_some_and(is_idempotent)
        {
            return at;
        }
        let mut first_in_doubt = at;
        for &earlier in self.repeats.earlier_twins(at).iter().rev() {
            match actions[earlier].outcome() {
                // That ended the doubt, so to ask after it is to want the write again.
                CallOutcome::Ran => break,
                CallOutcome::Unknown => first_in_doubt = earlier,
                _ => {}
            }
        }
        first_in_doubt
    }

    /// The agent's tool of this name, if it is what it was when the turn began.
    pub(super) fn unchanged_tool(&self, name: &str) -> Option<&ToolRule> {
        let then = self.start.offer(name)?;
        self.rules.tool(name).filter(|now| now.is_still(then))
    }

    fn run_alone(&self, at: usize) -> Next {
        let action = &self.actions()[at];
        if !action.is_write() {
            return Next::Read(at..at + 1);
        }
        if action.outcome() == CallOutcome::Queued && self.became_a_repeat(at) {
            return Next::Note(action.refuse(Cause::Repeated, facts::repeated(action.tool())));
        }
        if action.outcome() != CallOutcome::Unknown {
            return Next::Write(at);
        }
        // Another revision has not promised to honour the key, and nobody has approved it.
        match self.unchanged_tool(action.tool()) {
            Some(tool) if tool.is_idempotent => Next::Rerun(at),
            _ => Next::Note(action.give_up()),
        }
    }

    /// Whether the call is a read that nothing can hold, so that the reads after it need not wait.
    fn is_plain_read(&self, at: usize) -> bool {
        let action = &self.actions()[at];
        is_untouched(action)
            && !action.is_write()
            && !self.may_be_held(action)
            && !self.state.transcript().is_submission(at)
    }

    fn may_be_held(&self, action: &Action) -> bool {
        self.rules
            .tool(action.tool())
            .is_some_and(|tool| tool.may_be_held)
    }

    /// The refusal of a call that the state of the turn forbids, whatever its tool would say.
    fn ruled_out(&self, at: usize) -> Option<Event> {
        let action = &self.actions()[at];
        if !is_untouched(action) {
            return None;
        }
        let last = self.last.as_ref()?;
        let limits = self.rules.limits;
        let (cause, fact) = if last.cut_off {
            (Cause::Truncated, facts::CUT_OFF.to_owned())
        } else if last.forced
            && let Some(submission) = &self.start.deliverable
        {
            (
                Cause::ForcedRound,
                facts::only_submission_was_open(submission),
            )
        } else if at >= limits.max_tool_calls {
            (Cause::Limit, facts::over_call_limit(limits.max_tool_calls))
        } else if self.would_act_twice(at) {
            (Cause::Repeated, facts::repeated(action.tool()))
        } else if self.repeats.in_a_row(at) > limits.max_repeats {
            (
                Cause::Repeated,
                facts::over_repeat_limit(action.tool(), limits.max_repeats),
            )
        } else {
            return None;
        };
        Some(action.refuse(cause, fact))
    }

    /// Whether the call is consequential, and an identical one has taken effect or still may.
    fn would_act_twice(&self, at: usize) -> bool {
        let actions = self.actions();
        let may_take_effect = |&earlier: &usize| match actions[earlier].outcome() {
            CallOutcome::Refused | CallOutcome::Denied => false,
            CallOutcome::Failed if actions[earlier].child_may_have_written() => true,
            // Trying again is deliberate only once the model has seen the failure.
            CallOutcome::Failed => self.state.transcript().step().contains(&earlier),
            _ => true,
        };
        actions[at].effect() == Some(Effect::Consequential)
            && self.repeats.earlier_twins(at).iter().any(may_take_effect)
    }

    /// Whether the call is consequential, and replaced arguments have made it the twin of one that
    /// has taken effect or may have.
    fn became_a_repeat(&self, at: usize) -> bool {
        let actions = self.actions();
        let has_started = |other: usize| match actions[other].outcome() {
            CallOutcome::Ran | CallOutcome::Unknown => true,
            _ => actions[other].child_may_have_written(),
        };
        actions[at].effect() == Some(Effect::Consequential)
            && self.repeats.twins_by_amendment(at).any(has_started)
    }
}

/// Whether nothing has happened to the call since the model made it.
fn is_untouched(action: &Action) -> bool {
    action.outcome() == CallOutcome::Queued
        && action.decision().is_none()
        && action.child().is_none()
}
