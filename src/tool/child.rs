//! What a turn needs of a tool that is an agent, without that agent's types.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Output, ToolError};
use crate::record::{Caller, Decision, Record};
use crate::run::{Background, Log};
use crate::store::Store;
use crate::{BoxFuture, Budget, Chain, Error};

/// What a child turn takes from its parent.
pub(crate) struct Heritage {
    /// The child's id.
    pub(crate) turn: Arc<str>,
    pub(crate) caller: Caller,
    pub(crate) conversation: Option<Arc<str>>,
    pub(crate) actor: Option<Arc<str>>,
    pub(crate) grants: BTreeSet<String>,
    /// With the keys that the parent brought.
    pub(crate) chain: Chain,
    /// The tiers that those are for.
    pub(crate) own_keys: Vec<Arc<str>>,
    pub(crate) pinned: Option<Arc<str>>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) deadline: Instant,
    /// Whether the child only stores its answer, as its parent does.
    pub(crate) is_enqueued: bool,
    pub(crate) buffered: bool,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) lease: Duration,
    /// So that draining the parent's agent waits for the child's writes too.
    pub(crate) background: Background,
    pub(crate) log: Arc<Log>,
    /// Ready once the parent is to be cancelled.
    pub(crate) cancelled: BoxFuture<'static, ()>,
}

/// A child turn that is ready to be run.
pub(crate) trait ChildTurn: Send {
    /// Whether its agent has a tool that is not a read.
    fn can_write(&self) -> bool;

    /// Stores its start and nothing more, unless that is stored already.
    fn create(&mut self) -> BoxFuture<'_, Result<Record, Error>>;

    /// Goes on from `record` until the turn pauses or ends.
    fn run(
        self: Box<Self>,
        record: Record,
        answer: Option<Answer>,
    ) -> BoxFuture<'static, Result<Record, Error>>;
}

/// What a caller says to a held call.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) call: Arc<str>,
    pub(crate) content: AnswerContent,
}

#[derive(Clone, Debug)]
pub(crate) enum AnswerContent {
    Decision(Arc<Decision>),
    Result(Result<Output, ToolError>),
}
