//! A turn as a state machine: events go in, and the next step comes out. It has no I/O and no
//! clock.
//!
//! Its state is a fold over the turn's events, so a turn that is resumed is in the state in which
//! it stopped.

use std::ops::Range;
use std::sync::Arc;

use super::Definition;
use crate::chain::Place;
use crate::facts;
use crate::gate::{Recovery, Rounds};
use crate::providers::{Finish, Reason, Request};
use crate::record::{
    Action, CallOutcome, Cause, Effect, ErrorKind, Event, Fallback, Start, Status, Timestamp,
    Transcript,
};

const MAX_READS_AT_ONCE: usize = 32;

/// What the driver must do next. A number is an action's place in the turn.
#[derive(Debug)]
pub(super) enum Step {
    /// Record this.
    Note(Event),
    /// Get a reply from the chain.
    Ask { force: bool },
    /// Take these reads through the pipeline, side by side.
    Read(Range<usize>),
    /// Take this write through the pipeline.
    Write(usize),
    /// Record this write as `unknown`, or run it again if it is idempotent.
    Recover(usize),
    /// Judge this submission.
    Judge(usize),
    /// Hold any of these later writes that need a person, so that one visit decides them all. Then
    /// pause.
    Pause(Vec<usize>),
    /// Record this, if there is anything, and stop.
    Stop(Option<Event>),
}

struct Rules {
    max_steps: u32,
    max_tool_calls: usize,
    recovery_rounds: u32,
    tool_tiers: usize,
    force_from_start: bool,
}

struct LastReply {
    place: Place,
    forced: bool,
    cut_off: bool,
}

pub(super) struct Machine {
    pub(super) start: Arc<Start>,
    pub(super) request: Request,
    rules: Rules,
    transcript: Transcript,
    rounds: Rounds,
    status: Status,
    steps: u32,
    last: Option<LastReply>,
}

impl Machine {
    pub(super) fn new<Ctx>(definition: &Definition<Ctx>, start: Arc<Start>) -> Self {
        let tools: Arc<[_]> = start.tools.iter().map(|offer| offer.spec.clone()).collect();
        Self {
            request: Request::from_history([])
                .system(start.system.clone())
                .tools(tools),
            rules: Rules {
                max_steps: definition.limits.max_steps,
                max_tool_calls: definition.limits.max_tool_calls,
                recovery_rounds: definition
                    .deliverable
                    .as_ref()
                    .map_or(0, |deliverable| deliverable.recovery_rounds),
                tool_tiers: definition.chain.tool_tiers(start.pinned.as_deref()),
                force_from_start: definition.always_forces && start.tools.len() == 1,
            },
            start,
            transcript: Transcript::default(),
            rounds: Rounds::default(),
            status: Status::Running,
            steps: 0,
            last: None,
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        if let Event::Replied {
            tier,
            endpoint,
            forced,
            reply,
        } = event
        {
            self.steps += u32::from(!self.rounds.have_begun());
            let place = Place {
                tier: tier.clone(),
                endpoint: *endpoint,
            };
            self.last = Some(LastReply {
                place,
                forced: *forced,
                cut_off: reply.finish() == Finish::Length,
            });
        }
        self.status = Status::after(event).unwrap_or(self.status);
        self.transcript.apply(event, &mut self.request);
        self.rounds.apply(event);
    }

    pub(super) fn actions(&self) -> &Arc<Vec<Action>> {
        self.transcript.actions()
    }

    /// Where the last reply came from.
    pub(super) fn place(&self) -> Option<&Place> {
        self.last.as_ref().map(|last| &last.place)
    }

    pub(super) fn rounds(&self) -> &Rounds {
        &self.rounds
    }

    pub(super) fn next(&self, now: Timestamp) -> Step {
        // Decisions take effect even in a turn that has ended, since a draft outlives its turn.
        let mut decidable = self
            .transcript
            .drafts()
            .iter()
            .copied()
            .chain(self.transcript.step());
        if let Some(step) = decidable.find_map(|at| self.follow_decision(at, now)) {
            return step;
        }
        let next_call = self.unanswered().find(|&at| !self.is_submission(at));
        let is_blocked =
            next_call.is_some_and(|at| self.actions()[at].outcome() == CallOutcome::Held);
        match (self.status, &self.last) {
            (Status::Paused, _) if !is_blocked => Step::Note(Event::Resumed),
            (Status::Paused | Status::Completed | Status::Failed, _) => Step::Stop(None),
            (Status::Running, None) => Step::Ask {
                force: self.rules.force_from_start,
            },
            (Status::Running, Some(_)) if is_blocked => Step::Pause(self.writes_to_preview()),
            (Status::Running, Some(last)) => match (next_call, self.unanswered().next()) {
                (Some(call), _) => self.dispatch(call),
                (None, Some(submission)) => self.consider(submission),
                (None, None) => self.after_reply(&last.place.tier),
            },
        }
    }

    fn follow_decision(&self, at: usize, now: Timestamp) -> Option<Step> {
        let action = Some(&self.actions()[at]).filter(|action| action.result().is_none())?;
        let deny = |cause, fact: &str| Step::Note(action.settle(CallOutcome::Denied, cause, fact));
        match action.decision() {
            None => action
                .has_expired(now)
                .then(|| deny(Some(Cause::Expired), facts::EXPIRED)),
            Some(decision) if !decision.approved => {
                Some(deny(None, &facts::denied(decision.reason.as_deref())))
            }
            Some(_) => action.is_draft().then(|| self.write(at)),
        }
    }

    fn unanswered(&self) -> impl Iterator<Item = usize> {
        self.transcript
            .step()
            .filter(|&at| self.actions()[at].answer().is_none())
    }

    fn is_submission(&self, at: usize) -> bool {
        self.start.deliverable.as_deref() == Some(self.actions()[at].tool())
    }

    fn is_write(&self, at: usize) -> bool {
        self.actions()[at]
            .effect()
            .is_some_and(|effect| effect != Effect::Read)
    }

    fn dispatch(&self, at: usize) -> Step {
        if let Some(refusal) = self.ruled_out(at) {
            return Step::Note(refusal);
        }
        if self.is_write(at) {
            return self.write(at);
        }
        let joins = |&next: &usize| {
            let is_open = self.actions()[next].answer().is_none();
            is_open
                && !self.is_write(next)
                && !self.is_submission(next)
                && self.ruled_out(next).is_none()
        };
        let others = (at + 1..self.actions().len())
            .take(MAX_READS_AT_ONCE - 1)
            .take_while(joins)
            .count();
        Step::Read(at..at + 1 + others)
    }

    fn write(&self, at: usize) -> Step {
        if self.actions()[at].outcome() == CallOutcome::Unknown {
            Step::Recover(at)
        } else {
            Step::Write(at)
        }
    }

    fn writes_to_preview(&self) -> Vec<usize> {
        let is_untouched = |action: &Action| {
            action.outcome() == CallOutcome::Queued && action.decision().is_none()
        };
        let writes = self
            .unanswered()
            .filter(|&at| self.is_write(at) && is_untouched(&self.actions()[at]));
        writes.filter(|&at| self.ruled_out(at).is_none()).collect()
    }

    /// The refusal of a call that the state of the turn forbids, whatever its tool would say.
    fn ruled_out(&self, at: usize) -> Option<Event> {
        let (action, last) = (&self.actions()[at], self.last.as_ref()?);
        if action.outcome() != CallOutcome::Queued || action.decision().is_some() {
            None
        } else if last.cut_off {
            Some(action.refuse(Cause::Truncated, facts::CUT_OFF))
        } else if let (true, Some(submission)) = (last.forced, &self.start.deliverable) {
            Some(action.refuse(
                Cause::ForcedRound,
                facts::only_submission_was_open(submission),
            ))
        } else if at >= self.rules.max_tool_calls {
            Some(action.refuse(
                Cause::Limit,
                facts::over_call_limit(self.rules.max_tool_calls),
            ))
        } else {
            self.is_repeat(at)
                .then(|| action.refuse(Cause::Repeated, facts::repeated(action.tool())))
        }
    }

    fn is_repeat(&self, at: usize) -> bool {
        let action = &self.actions()[at];
        let may_take_effect = |(place, earlier): &(usize, &Action)| match earlier.outcome() {
            CallOutcome::Refused | CallOutcome::Denied => false,
            // Trying again is deliberate only once the model has seen the failure.
            CallOutcome::Failed => self.transcript.step().contains(place),
            _ => true,
        };
        let is_same = |earlier: &Action| {
            earlier.tool() == action.tool() && same_json(earlier.arguments(), action.arguments())
        };
        action.effect() == Some(Effect::Consequential)
            && self.actions()[..at]
                .iter()
                .enumerate()
                .filter(may_take_effect)
                .any(|(_, earlier)| is_same(earlier))
    }

    fn accepted(&self) -> Option<&Action> {
        let mut submissions = self
            .transcript
            .step()
            .filter(|&at| self.is_submission(at))
            .map(|at| &self.actions()[at]);
        submissions.find(|action| action.outcome() == CallOutcome::Ran)
    }

    fn consider(&self, at: usize) -> Step {
        let submission = &self.actions()[at];
        let mut others = self
            .transcript
            .step()
            .filter(|&at| !self.is_submission(at))
            .map(|at| &self.actions()[at]);
        if self.last.as_ref().is_some_and(|last| last.cut_off) {
            Step::Note(submission.refuse(Cause::Truncated, facts::CUT_OFF))
        } else if self.accepted().is_some() {
            Step::Note(submission.refuse(Cause::Superseded, facts::SUPERSEDED))
        } else if let Some(other) = others.find(|other| other.outcome() != CallOutcome::Ran) {
            Step::Note(submission.refuse(
                Cause::Premature,
                facts::beside_unfinished_call(other.tool()),
            ))
        } else {
            Step::Judge(at)
        }
    }

    /// Every call of the last reply has its answer.
    fn after_reply(&self, tier: &Arc<str>) -> Step {
        if let Some(accepted) = self.accepted() {
            return Step::Stop(Some(Event::Completed {
                submission: Some(accepted.id()),
            }));
        }
        let step = self.transcript.step();
        let Some(submission) = &self.start.deliverable else {
            return match self.limit_reached() {
                _ if step.is_empty() => Step::Stop(Some(Event::Completed { submission: None })),
                Some(message) => Step::Stop(Some(Event::Failed {
                    kind: ErrorKind::Limit,
                    message,
                })),
                None => Step::Ask { force: false },
            };
        };
        let was_rejected = step.clone().any(|at| self.is_submission(at));
        let is_still_working = !step.is_empty() && !was_rejected && !self.rules.force_from_start;
        if is_still_working && !self.rounds.have_begun() && self.limit_reached().is_none() {
            return Step::Ask { force: false };
        }
        match self
            .rounds
            .next(tier, self.rules.recovery_rounds, self.rules.tool_tiers)
        {
            Recovery::Ask => Step::Ask { force: true },
            Recovery::Begin { round } => {
                let notice = (!was_rejected).then(|| facts::nothing_submitted(submission).into());
                Step::Note(Event::Recovery { round, notice })
            }
            Recovery::GiveUpOnTier => Step::Note(Event::Fallback(Fallback {
                tier: tier.clone(),
                reason: Reason::Undelivered,
                message: format!(
                    "no valid call to `{submission}` in {} recovery rounds",
                    self.rules.recovery_rounds
                ),
            })),
            Recovery::GiveUp => Step::Stop(Some(Event::Failed {
                kind: ErrorKind::Undelivered,
                message: self.undelivered(),
            })),
        }
    }

    fn limit_reached(&self) -> Option<String> {
        let Rules {
            max_steps,
            max_tool_calls,
            ..
        } = self.rules;
        if self.steps >= max_steps {
            Some(format!(
                "max_steps is {max_steps}, and the model was still calling tools"
            ))
        } else {
            let passed = self.actions().len() > max_tool_calls;
            passed.then(|| {
                format!("max_tool_calls is {max_tool_calls}, and the model was still calling tools")
            })
        }
    }

    pub(super) fn undelivered(&self) -> String {
        let tiers: Vec<String> = self
            .rounds
            .given_up()
            .iter()
            .map(|tier| format!("`{tier}`"))
            .collect();
        let submission = self.start.deliverable.as_deref().unwrap_or_default();
        let rejection = (0..self.actions().len())
            .rfind(|&at| self.is_submission(at))
            .and_then(|at| self.actions()[at].result());
        let rejection = rejection
            .map(|fact| format!(" (the last submission: {fact})"))
            .unwrap_or_default();
        format!(
            "no valid call to `{submission}` came from {}{rejection}",
            tiers.join(" or ")
        )
    }
}

/// Equality in which `5` and `5.0` are one number, as they are to a schema.
fn same_json(a: Option<serde_json::Value>, b: Option<serde_json::Value>) -> bool {
    a.zip(b)
        .is_some_and(|(a, b)| jsonschema::json::cmp::equal(&a, &b))
}
