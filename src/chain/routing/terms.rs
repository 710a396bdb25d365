//! What routing is told, what it may ask, and what it answers.

use std::sync::Arc;
use std::time::Duration;

use crate::Error;
use crate::chain::Handling;
use crate::providers::{Failure, Reason};
use crate::record::Fallback;

/// A tier as routing sees it. All that requests share, such as health, is behind this.
pub(crate) trait Candidate: Copy {
    fn id(&self) -> &Arc<str>;

    fn max_wait(&self) -> Option<Duration>;

    /// Why it must not be sent this request, if it must not.
    fn objection(&self) -> Option<Failure>;

    /// The shortest block, if every endpoint has one.
    fn blocked(&self) -> Option<Blocked>;

    /// Whether a request would have to queue.
    fn is_full(&self) -> bool;

    /// Whether an endpoint other than these takes requests.
    fn has_endpoint_besides(&self, failed: &[usize]) -> bool;

    /// Takes one retry from the allowance that all requests share, if there is one.
    fn spend_retry(&self, allowance: u32) -> bool;

    /// Whether it could be sent this request at once.
    fn is_ready(&self) -> bool {
        self.objection().is_none() && self.blocked().is_none() && !self.is_full()
    }
}

/// Why an endpoint takes no request now, and how long that lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blocked {
    pub(crate) reason: Reason,
    pub(crate) wait: Duration,
}

/// Which of the two runners.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Main,
    Hedge,
}

/// What the driver is to do.
#[derive(Debug)]
pub(crate) enum Move<T> {
    /// Start one try.
    Start(Role, Order<T>),
    /// Drop the runner.
    Cancel(Role),
    /// The hedge is the main runner from now on.
    Promote,
    /// Record that the chain moved past a tier.
    FallBack(Fallback),
    /// Run the runners until one has a report, or for this long at most.
    Wait(Option<Duration>),
    /// No tier answered.
    GiveUp(Vec<Cause<T>>),
    /// A budget stopped the request.
    Halt(Error),
}

/// One try at a tier: a wait, a place in its queue, and at most one request.
#[derive(Debug)]
pub(crate) struct Order<T> {
    pub(crate) tier: T,
    pub(crate) wait: Duration,
    /// The endpoints that have failed this request, to be used only if no other is up.
    pub(crate) avoid: Vec<usize>,
    pub(crate) remedies: Vec<Remedy>,
}

/// A change to a request that may get it past a tier that refused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    LowerOutputLimit,
    /// The model is only told to deliver.
    DropSchema,
    /// It goes on a new connection, which the adapter sees to.
    Reconnect,
}

/// Why a tier gave no answer.
#[derive(Debug)]
pub(crate) struct Cause<T> {
    pub(crate) tier: T,
    pub(crate) failure: Failure,
}

/// News of a runner.
#[derive(Debug)]
pub(crate) enum Report {
    /// Its try has come this far. Only a request that may be hedged needs to be told.
    Reached(Phase),
    /// Its try ended without a reply.
    Ended(Outcome),
}

/// How far a try has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No request has gone out yet.
    Waiting,
    Sent,
    /// The request has shown output.
    Answering,
}

/// How a try ended without an answer. Only `Failed` sent a request.
#[derive(Debug)]
pub(crate) enum Outcome {
    Failed(Setback),
    Blocked(Blocked),
    /// No slot, or no room in a rate, came free within the tier's `max_queue_wait`.
    Saturated,
    OverBudget(Error),
}

/// A failed attempt.
#[derive(Debug)]
pub(crate) struct Setback {
    pub(crate) failure: Failure,
    pub(crate) handling: Handling,
    pub(crate) remedy: Option<Remedy>,
    pub(crate) endpoint: usize,
    /// How long the attempt ran.
    pub(crate) took: Duration,
    /// A random number from zero to one, for the backoff.
    pub(crate) jitter: f64,
}
