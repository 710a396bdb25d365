//! A turn as a state machine: events go in, and what to do next comes out. It has no I/O and no
//! clock.
//!
//! Its state is a fold over the turn's events, so a turn that is resumed is in the state in which
//! it stopped. [`Machine::open`] is the only way to get one. After that, its driver calls
//! [`next`](Machine::next), does as it says, and [applies](Machine::apply) the events that came of
//! it, until it is told to pause or stop.

mod answering;
mod calls;
mod cancelling;
mod closing;
mod opening;
mod repeats;
mod requirements;
mod rules;
pub(super) mod schemas;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

pub(super) use self::cancelling::{CANCELLED, cancellation, surrender};
pub(super) use self::opening::{Command, Delivery, Opening, Work};
use self::repeats::Repeats;
pub(super) use self::rules::{Limits, Rules, ToolRule};
use crate::chain::Place;
use crate::gate::Rounds;
use crate::providers::{Finish, Request};
use crate::record::{Action, CallOutcome, Effect, Event, Start, State, Status, Timestamp};
use crate::room::{Plan, Pressure};

/// What the driver must do next. A number is an action's place in the turn.
#[derive(Debug)]
pub(super) enum Next {
    /// Record this.
    Note(Event),
    /// Get a reply from the chain.
    Ask { force: bool },
    /// Take these reads through the pipeline, side by side.
    Read(Range<usize>),
    /// Take this write through the pipeline.
    Write(usize),
    /// Run this idempotent write again, since a crash cut it off. If a gate stops it now, its
    /// outcome stays unknown.
    Rerun(usize),
    /// Go on with the child turn that answers this call.
    Delegate(usize),
    /// Judge this submission.
    Judge(usize),
    /// Hold any of these later calls that need a person, so that one visit decides them all. Then
    /// pause.
    Pause(Vec<usize>),
    /// Record this, if there is anything, and stop.
    Stop(Option<Event>),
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
    state: State,
    rounds: Rounds,
    repeats: Repeats,
    steps: u32,
    last: Option<LastReply>,
}

impl Machine {
    fn new(rules: Rules, start: Arc<Start>) -> Self {
        let tools: Arc<[_]> = start.tools.iter().map(|offer| offer.spec.clone()).collect();
        Self {
            request: Request::from_history([])
                .system(start.system.clone())
                .tools(tools),
            start,
            rules,
            state: State::default(),
            rounds: Rounds::default(),
            repeats: Repeats::default(),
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
            if !self.rounds.have_begun() {
                self.steps += 1;
            }
            self.last = Some(LastReply {
                place: Place {
                    tier: tier.clone(),
                    endpoint: *endpoint,
                },
                forced: *forced,
                cut_off: reply.finish() == Finish::Length,
            });
        }
        self.state.apply(event, &mut self.request);
        self.rounds.apply(event);
        self.repeats.apply(event, self.state.transcript());
    }

    /// `now` is asked only if something waits for a time.
    pub(super) fn next(&self, now: impl FnOnce() -> Timestamp) -> Next {
        let now = LazyCell::new(now);
        let is_due = |moment| moment <= *now;
        // Decisions take effect even in a turn that has ended, since a draft outlives its turn.
        if let Some(at) = self.state.due_call(is_due) {
            return self.follow_decision(at);
        }
        let due_child = self.state.due_child(is_due);
        match self.state.status() {
            Status::Running => due_child.map_or_else(|| self.go_on(), Next::Delegate),
            Status::Paused if due_child.is_some() => Next::Note(Event::Resumed),
            Status::Paused if !self.state.is_blocked() => Next::Note(Event::Resumed),
            Status::Paused | Status::Completed | Status::Failed => Next::Stop(None),
        }
    }

    fn go_on(&self) -> Next {
        let Some(last) = &self.last else {
            return Next::Ask {
                force: self.forces_from_start(),
            };
        };
        let transcript = self.state.transcript();
        if self.state.is_blocked() {
            Next::Pause(self.calls_to_preview())
        } else if let Some(call) = transcript.next_call() {
            self.dispatch(call)
        } else if let Some(&submission) = transcript.unanswered().first() {
            self.consider(submission)
        } else {
            self.after_reply(&last.place.tier)
        }
    }

    /// A turn with nothing to call but its submission tool has no use for an unforced request.
    fn forces_from_start(&self) -> bool {
        self.rules.always_forces && self.start.tools.len() == 1
    }

    /// Whether a write of the last reply ran or became a draft. The model may have nothing to add.
    pub(super) fn has_just_written(&self) -> bool {
        let step = &self.actions()[self.state.transcript().step()];
        step.iter().any(|action| {
            let writes = action.effect().is_some_and(|effect| effect != Effect::Read);
            writes && (action.outcome() == CallOutcome::Ran || action.is_draft())
        })
    }

    /// How to make room in the conversation, if any is to be made.
    pub(super) fn plan(&self, pressure: Pressure) -> Option<Plan> {
        Plan::new(&self.request, self.input_at(), &self.start.tools, pressure)
    }

    /// Where the turn's input is in the request.
    pub(super) fn input_at(&self) -> usize {
        self.state.transcript().input_at()
    }

    pub(super) fn status(&self) -> Status {
        self.state.status()
    }

    pub(super) fn actions(&self) -> &Arc<Vec<Action>> {
        self.state.transcript().actions()
    }

    /// Where the last reply came from.
    pub(super) fn place(&self) -> Option<&Place> {
        self.last.as_ref().map(|last| &last.place)
    }

    pub(super) fn rounds(&self) -> &Rounds {
        &self.rounds
    }
}
