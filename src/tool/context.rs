//! What a tool knows about the turn that calls it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::record::{Action, Decision, Start};

/// The turn's context, which it dereferences to, and the facts of one call. The model can neither
/// see nor set it.
pub struct Context<Ctx = ()> {
    pub(crate) app: Arc<Ctx>,
    pub(crate) start: Arc<Start>,
    pub(crate) actions: Arc<Vec<Action>>,
    /// The place of this call among the actions.
    pub(crate) at: usize,
    /// The place of the call that its key is made from.
    pub(crate) keyed_by: usize,
}

impl<Ctx> Context<Ctx> {
    /// The turn's id.
    pub fn turn(&self) -> &str {
        &self.start.turn
    }

    /// On whose instruction the turn runs. For an approved call this is still the caller, not the
    /// approver.
    pub fn actor(&self) -> Option<&str> {
        self.start.actor.as_deref()
    }

    /// The person's approval of this call. A [check](crate::Tool::check) runs without one before
    /// the call is held, and with one after it is approved.
    pub fn approval(&self) -> Option<&Decision> {
        self.action()
            .decision()
            .filter(|decision| decision.approved)
    }

    /// A key that is different for each call, and the same if this call runs again after a crash.
    ///
    /// When the outcome of an [idempotent](crate::Tool::idempotent) write is unknown, and the model
    /// makes the same call again in that turn, the new call has the first one's key.
    pub fn idempotency_key(&self) -> String {
        format!("{}:{}", self.turn(), self.actions[self.keyed_by].call())
    }

    /// The turn's calls that have been answered, with their results. Reads that run side by side do
    /// not see each other.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        let others = self
            .actions
            .iter()
            .enumerate()
            .filter(|(at, _)| *at != self.at);
        others
            .map(|(_, action)| action)
            .filter(|action| action.answer().is_some())
    }

    /// The same facts, for a tool that takes no context of the application's.
    pub(crate) fn without_app(self) -> Context {
        Context {
            app: Arc::new(()),
            start: self.start,
            actions: self.actions,
            at: self.at,
            keyed_by: self.keyed_by,
        }
    }

    pub(crate) fn action(&self) -> &Action {
        &self.actions[self.at]
    }
}

impl<Ctx> Deref for Context<Ctx> {
    type Target = Ctx;

    fn deref(&self) -> &Ctx {
        &self.app
    }
}

impl<Ctx> Clone for Context<Ctx> {
    fn clone(&self) -> Self {
        Self {
            app: self.app.clone(),
            start: self.start.clone(),
            actions: self.actions.clone(),
            ..*self
        }
    }
}

impl<Ctx> fmt::Debug for Context<Ctx> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("turn", &self.turn())
            .field("call", &self.action().call())
            .finish_non_exhaustive()
    }
}
