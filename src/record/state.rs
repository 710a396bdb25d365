//! Where a turn stands, and whether it has work left. The machine and a store's index both ask this
//! one fold, so they cannot disagree.

use super::{Action, CallOutcome, ErrorKind, Event, History, Index, Status, Timestamp, Transcript};

#[derive(Default)]
pub(crate) struct State {
    transcript: Transcript,
    status: Status,
    fell_back: bool,
    undelivered: bool,
    is_child: bool,
}

impl State {
    /// Takes one event, and adds to `history` the messages that it completes.
    pub(crate) fn apply(&mut self, event: &Event, history: &mut impl History) {
        if let Some(status) = Status::after(event) {
            self.status = status;
            self.undelivered =
                matches!(event, Event::Failed { kind, .. } if *kind == ErrorKind::Undelivered);
        }
        self.is_child |= matches!(event, Event::Started(start) if start.caller.is_some());
        self.fell_back |= matches!(event, Event::Fallback(_));
        self.transcript.apply(event, history);
    }

    pub(crate) fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    pub(crate) fn status(&self) -> Status {
        self.status
    }

    /// Whether the next call in line waits for a person.
    pub(crate) fn is_blocked(&self) -> bool {
        let next_call = self.transcript.next_call();
        next_call.is_some_and(|at| self.transcript.actions()[at].outcome() == CallOutcome::Held)
    }

    /// The first held call whose decision or expiry can be acted on, whatever the turn's status.
    pub(crate) fn due_call(&self, is_due: impl Fn(Timestamp) -> bool) -> Option<usize> {
        let actions = self.transcript.actions();
        let mut held = self.transcript.held().iter().copied();
        held.find(|&at| due_at(&actions[at]).is_some_and(&is_due))
    }

    /// The first call whose child turn can go on: it was cut off, or a call of its has expired.
    pub(crate) fn due_child(&self, is_due: impl Fn(Timestamp) -> bool) -> Option<usize> {
        let mut children = self.children_due_at();
        children.find_map(|(at, due)| is_due(due).then_some(at))
    }

    /// A child of a turn that has failed waits until someone resumes that.
    fn children_due_at(&self) -> impl Iterator<Item = (usize, Timestamp)> {
        let unanswered = match self.status {
            Status::Running | Status::Paused => self.transcript.unanswered(),
            Status::Completed | Status::Failed => &[],
        };
        unanswered.iter().filter_map(|&at| {
            let action = &self.transcript.actions()[at];
            action.open_child()?;
            match action.pending() {
                [] => Some((at, Timestamp::EPOCH)),
                pending => Some((at, pending.iter().filter_map(Action::expires_at).min()?)),
            }
        })
    }

    /// When the turn next has work, if nobody decides anything.
    pub(crate) fn work_at(&self) -> Option<Timestamp> {
        let goes_on = match self.status {
            // Its caller has that work.
            Status::Running | Status::Paused if self.is_child => return None,
            Status::Running => true,
            Status::Paused => !self.is_blocked(),
            Status::Completed | Status::Failed => false,
        };
        if goes_on {
            return Some(Timestamp::EPOCH);
        }
        let children = self.children_due_at().map(|(_, due)| due);
        self.held().filter_map(due_at).chain(children).min()
    }

    /// Whether the turn is under way, or has work at `now` that a worker would do.
    pub(crate) fn goes_on(&self, now: Timestamp) -> bool {
        match self.status {
            Status::Running => true,
            Status::Failed => false,
            Status::Paused | Status::Completed => self.work_at().is_some_and(|at| at <= now),
        }
    }

    pub(crate) fn index(&self) -> Index {
        let actions = || self.transcript.actions().iter();
        let may_act_on_approval = |action: &&Action| {
            (action.is_approved() && action.result().is_none()) || action.child_is_resumed()
        };
        Index {
            status: self.status,
            fell_back: self.fell_back,
            undelivered: self.undelivered,
            pending: count(actions().flat_map(Action::pending)),
            approved: count(actions().filter(may_act_on_approval)),
            unknown: count(actions().filter(|action| action.outcome() == CallOutcome::Unknown)),
            work_at: self.work_at(),
        }
    }

    fn held(&self) -> impl Iterator<Item = &Action> {
        let actions = self.transcript.actions();
        self.transcript.held().iter().map(|&at| &actions[at])
    }
}

/// When a call that was held is settled or run out of line.
fn due_at(action: &Action) -> Option<Timestamp> {
    match action.decision() {
        None => action.expires_at(),
        // It keeps its place among the calls of its reply.
        Some(decision) if decision.approved && !action.is_draft() => None,
        Some(_) => Some(Timestamp::EPOCH),
    }
}

fn count<'a>(actions: impl Iterator<Item = &'a Action>) -> u32 {
    u32::try_from(actions.count()).unwrap_or(u32::MAX)
}
