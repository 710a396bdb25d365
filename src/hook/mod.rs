//! Your own async code around each request and each call of a turn, to observe, amend or refuse.
//!
//! ```
//! use tierline::hook::{BeforeCall, Hook, TurnContext};
//! use tierline::ToolError;
//!
//! struct Tenant {
//!     is_suspended: bool,
//! }
//!
//! struct Standing;
//!
//! impl Hook<Tenant> for Standing {
//!     async fn before_call(
//!         &self,
//!         turn: &TurnContext<Tenant>,
//!         _: &mut BeforeCall,
//!     ) -> Result<(), ToolError> {
//!         if turn.is_suspended {
//!             return Err("the account is suspended".into());
//!         }
//!         Ok(())
//!     }
//! }
//! ```

mod review;
mod subjects;

use std::fmt;
use std::future::ready;
use std::ops::Deref;
use std::sync::Arc;

pub(crate) use self::review::{Hooks, Refusal, Subject};
pub use self::subjects::{AfterCall, AfterReply, BeforeCall, BeforeRequest};
use crate::ToolError;
use crate::record::{Action, Start};

/// Your code that runs around each request and each tool call of a turn.
///
/// Add one with [`AgentBuilder::hook`](crate::agent::AgentBuilder::hook). Every method does nothing
/// by default.
///
/// To amend, call a setter of the method's last argument. To refuse, return an error, whose text is
/// the reason. A hook that panics or runs out of time has refused too. Each amendment and each
/// refusal is [in the record](crate::Record::interventions).
#[expect(
    unused_variables,
    reason = "the defaults name their arguments for the docs"
)]
pub trait Hook<Ctx = ()>: Send + Sync + 'static {
    /// Runs before each request for a reply, and again when the turn is resumed. A refusal fails
    /// the turn as [`Refused`](crate::ErrorKind::Refused), and nothing is sent.
    fn before_request(
        &self,
        turn: &TurnContext<Ctx>,
        request: &mut BeforeRequest,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        ready(Ok(()))
    }

    /// Runs before a reply enters the conversation. A refusal fails the turn as
    /// [`Refused`](crate::ErrorKind::Refused), and none of the reply's calls run.
    ///
    /// A stream has shown the text by then, unless the turn is
    /// [buffered](crate::agent::Turn::buffered).
    fn after_reply(
        &self,
        turn: &TurnContext<Ctx>,
        reply: &mut AfterReply,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        ready(Ok(()))
    }

    /// Runs for a call with valid arguments, before its scope check and its approval, and again
    /// before an approved call runs. A refusal refuses the call, and the model is told why.
    fn before_call(
        &self,
        turn: &TurnContext<Ctx>,
        call: &mut BeforeCall,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        ready(Ok(()))
    }

    /// Runs before the model is told the result of a call that ran or was supplied. A refusal
    /// withholds the result. A write has taken effect all the same, and the model is told so.
    fn after_call(
        &self,
        turn: &TurnContext<Ctx>,
        call: &mut AfterCall,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        ready(Ok(()))
    }
}

/// What a hook knows of the turn so far. It dereferences to the turn's context.
pub struct TurnContext<Ctx = ()> {
    pub(crate) app: Arc<Ctx>,
    pub(crate) start: Arc<Start>,
    pub(crate) actions: Arc<Vec<Action>>,
}

impl<Ctx> TurnContext<Ctx> {
    /// The turn's id.
    pub fn turn(&self) -> &str {
        &self.start.turn
    }

    /// On whose instruction the turn runs.
    pub fn actor(&self) -> Option<&str> {
        self.start.actor.as_deref()
    }

    /// How the turn began.
    pub fn start(&self) -> &Start {
        &self.start
    }

    /// The turn's calls that have been answered, with their results.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.actions
            .iter()
            .filter(|action| action.answer().is_some())
    }
}

impl<Ctx> Deref for TurnContext<Ctx> {
    type Target = Ctx;

    fn deref(&self) -> &Ctx {
        &self.app
    }
}

impl<Ctx> fmt::Debug for TurnContext<Ctx> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnContext")
            .field("turn", &self.turn())
            .finish_non_exhaustive()
    }
}
