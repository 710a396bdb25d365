//! The application's functions with their types erased, and running them so that neither a panic
//! nor a hang takes the turn with it.

use std::future::ready;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::input::typed;
use super::{ChildTurn, Context, Ending, Heritage, Output, ToolError};
use crate::record::{Action, Event};
use crate::{BoxFuture, Effect, Error, facts};

type Erased<Ctx, T> =
    Arc<dyn Fn(Context<Ctx>, Value) -> BoxFuture<'static, Result<T, ToolError>> + Send + Sync>;

type Convert<Args> = fn(Value) -> Result<Args, serde_json::Error>;

type MakeChild<Ctx> =
    Arc<dyn Fn(Context<Ctx>, Value, Heritage) -> Result<Box<dyn ChildTurn>, Error> + Send + Sync>;

pub(super) type Rule<Ctx> = Arc<dyn Fn(&Ctx, &Value) -> bool + Send + Sync>;

/// Gives the events that answer a call, from the record of another turn.
pub(crate) type Recollection = Arc<dyn Fn(&Action) -> Vec<Event> + Send + Sync>;

/// What runs when a tool is called.
pub(super) enum Handler<Ctx> {
    Function(Erased<Ctx, Result<Output, String>>),
    Program(Arc<dyn Program>),
    /// Nothing: the turn pauses, and its caller supplies the result.
    Supplied,
    Agent(MakeChild<Ctx>),
    /// Nothing: the turn is a replay, and the record says what became of the call.
    Recorded(Recollection),
}

/// A tool that needs something scarce of the machine, and may have to wait for it.
pub(crate) trait Program: Send + Sync {
    /// Waits for the call's turn. Nothing has happened yet, so a crash or an error here leaves the
    /// call to be run when the turn is resumed.
    fn reserve(&self) -> BoxFuture<'_, Result<Slot, Error>>;

    /// Starts the call. That may have to wait too, and a write's timeout does not run meanwhile.
    fn start(
        &self,
        context: Context,
        arguments: Value,
    ) -> BoxFuture<'_, Result<Running, ToolError>>;
}

/// A program's share of the machine, to be held until it has ended.
pub(crate) type Slot = SemaphorePermit<'static>;

/// A program that has started, and then its result.
pub(crate) type Running = BoxFuture<'static, Ending>;

impl<Ctx> Handler<Ctx> {
    pub(super) fn program(&self) -> Option<&dyn Program> {
        match self {
            Self::Function(_) | Self::Supplied | Self::Agent(_) | Self::Recorded(_) => None,
            Self::Program(program) => Some(&**program),
        }
    }
}

impl Handler<()> {
    pub(super) fn with_context<Ctx>(self) -> Handler<Ctx> {
        match self {
            Self::Function(function) => Handler::Function(ignoring_context(function)),
            Self::Program(program) => Handler::Program(program),
            Self::Supplied => Handler::Supplied,
            Self::Recorded(recollection) => Handler::Recorded(recollection),
            Self::Agent(make) => Handler::Agent(Arc::new(move |context, arguments, heritage| {
                make(context.without_app(), arguments, heritage)
            })),
        }
    }
}

fn ignoring_context<Ctx, T: 'static>(function: Erased<(), T>) -> Erased<Ctx, T> {
    Arc::new(move |context, arguments| function(context.without_app(), arguments))
}

impl<Ctx> Clone for Handler<Ctx> {
    fn clone(&self) -> Self {
        match self {
            Self::Function(function) => Self::Function(function.clone()),
            Self::Program(program) => Self::Program(program.clone()),
            Self::Supplied => Self::Supplied,
            Self::Agent(make) => Self::Agent(make.clone()),
            Self::Recorded(recollection) => Self::Recorded(recollection.clone()),
        }
    }
}

/// A tool's scope check, or a deliverable's.
pub(crate) struct Check<Ctx>(Erased<Ctx, ()>);

impl<Ctx: 'static> Check<Ctx> {
    pub(crate) fn new<Args: DeserializeOwned + 'static, Fut>(
        check: impl Fn(Context<Ctx>, Args) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        Self(with_arguments(typed, check))
    }
}

impl Check<()> {
    pub(crate) fn with_context<Ctx>(self) -> Check<Ctx> {
        Check(ignoring_context(self.0))
    }
}

impl<Ctx> Check<Ctx> {
    pub(crate) async fn run(
        &self,
        context: Context<Ctx>,
        arguments: &Value,
        limit: Duration,
    ) -> Result<(), ToolError> {
        within(limit, async { self.0(context, arguments.clone()).await }).await
    }
}

impl<Ctx> Clone for Check<Ctx> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(super) fn erase<Ctx, Args: 'static, Fut, Out: Serialize + 'static>(
    convert: Convert<Args>,
    run: impl Fn(Context<Ctx>, Args) -> Fut + Send + Sync + 'static,
) -> Handler<Ctx>
where
    Fut: Future<Output = Result<Out, ToolError>> + Send + 'static,
{
    Handler::Function(with_arguments(convert, move |context, arguments| {
        run(context, arguments).map(|ran| ran.map(Output::of))
    }))
}

pub(super) fn agent<Ctx, Args: DeserializeOwned + 'static>(
    make: impl Fn(Context<Ctx>, Args, Heritage) -> Result<Box<dyn ChildTurn>, Error>
    + Send
    + Sync
    + 'static,
) -> Handler<Ctx> {
    Handler::Agent(Arc::new(move |context, arguments, heritage| {
        let arguments = typed(arguments).map_err(|error| Error::setup(error.to_string()))?;
        catch_unwind(AssertUnwindSafe(|| make(context, arguments, heritage)))
            .unwrap_or_else(|_panic| Err(Error::setup("the function that makes its turn panicked")))
    }))
}

/// A rule that cannot be evaluated asks a person.
pub(super) fn rule<Ctx, Args: DeserializeOwned + 'static>(
    rule: impl Fn(&Ctx, &Args) -> bool + Send + Sync + 'static,
) -> Rule<Ctx> {
    Arc::new(move |context, arguments| {
        let evaluate =
            || typed(arguments.clone()).map_or(true, |arguments| rule(context, &arguments));
        catch_unwind(AssertUnwindSafe(evaluate)).unwrap_or(true)
    })
}

fn with_arguments<Ctx, Args: 'static, Fut, T: Send + 'static>(
    convert: Convert<Args>,
    function: impl Fn(Context<Ctx>, Args) -> Fut + Send + Sync + 'static,
) -> Erased<Ctx, T>
where
    Fut: Future<Output = Result<T, ToolError>> + Send + 'static,
{
    Arc::new(move |context, arguments| match convert(arguments) {
        Ok(arguments) => Box::pin(function(context, arguments)),
        Err(error) => Box::pin(ready(Err(error.into()))),
    })
}

/// Runs a tool for at most `limit`.
pub(super) async fn guarded<Ctx>(
    handler: &Handler<Ctx>,
    context: Context<Ctx>,
    arguments: Value,
    limit: Duration,
) -> Ending {
    let program = match handler {
        Handler::Function(function) => {
            return within(limit, async { function(context, arguments).await }).await;
        }
        Handler::Program(program) => program,
        // A call can come here only if its tool was of another kind when it was approved or
        // started.
        Handler::Supplied | Handler::Agent(_) | Handler::Recorded(_) => {
            return Err("the tool had changed".into());
        }
    };
    // A write that timed out before it started would be `unknown`, and never be done.
    let is_read = context.action().effect() == Some(Effect::Read);
    let start = program.start(context.without_app(), arguments);
    if is_read {
        within(limit, async { start.await?.await }).await
    } else {
        within(limit, start.await?).await
    }
}

/// Code that panics or runs out of time may have got anywhere, so its effect is in doubt.
pub(crate) async fn within<T>(
    limit: Duration,
    run: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    match timeout(limit, AssertUnwindSafe(run).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_panic)) => Err(ToolError::unknown(facts::PANICKED)),
        Err(_elapsed) => Err(ToolError::unknown(facts::timed_out(limit))),
    }
}

#[cfg(test)]
#[cfg(feature = "config")]
mod tests;
