//! Where a turn stands, and whether it has work left. The machine and a store's index both ask this
//! one fold, so they cannot disagree.

use super::{Action, CallOutcome, ErrorKind, Event, History, Index, Status, Timestamp, Transcript};

#[derive(Default)]
pub(crate) struct State {
    transcript: Transcript,
    status: Status,
    fell_back: bool,
    undelivered: bool,
}

impl State {
    /// Takes one event, and adds to `history` the messages that it completes.
    pub(crate) fn apply(&mut self, event: &Event, history: &mut impl History) {
        if let Some(status) = Status::after(event) {
            self.status = status;
            self.undelivered =
                matches!(event, Event::Failed { kind, .. } if *kind == ErrorKind::Undelivered);
        }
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
    pub(crate) fn due_call(&self, now: Timestamp) -> Option<usize> {
        let actions = self.transcript.actions();
        let is_due = |&at: &usize| due_at(&actions[at]).is_some_and(|due| due <= now);
        self.transcript.held().iter().copied().find(is_due)
    }

    /// When the turn next has work, if nobody decides anything.
    pub(crate) fn work_at(&self) -> Option<Timestamp> {
        let goes_on = match self.status {
            Status::Running => true,
            Status::Paused => !self.is_blocked(),
            Status::Completed | Status::Failed => false,
        };
        if goes_on {
            return Some(Timestamp::EPOCH);
        }
        self.held().filter_map(due_at).min()
    }

    pub(crate) fn index(&self) -> Index {
        let actions = self.transcript.actions().iter();
        Index {
            status: self.status,
            fell_back: self.fell_back,
            undelivered: self.undelivered,
            pending: count(self.held().filter(|action| action.decision().is_none())),
            approved: count(self.held().filter(|action| action.is_approved())),
            unknown: count(actions.filter(|action| action.outcome() == CallOutcome::Unknown)),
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
