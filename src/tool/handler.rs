//! The application's functions with their types erased, and the net under them.

use std::any::Any;
use std::future::ready;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::input::typed;
use super::{Context, ToolError};
use crate::{BoxFuture, facts};

/// The cap on a tool's output.
pub(crate) const MAX_RESULT_BYTES: usize = 16 << 20;

type Erased<Ctx, T> =
    Arc<dyn Fn(Context<Ctx>, Value) -> BoxFuture<'static, Result<T, ToolError>> + Send + Sync>;

type Convert<Args> = fn(Value) -> Result<Args, serde_json::Error>;

/// The inner error is for a tool that ran, and whose output cannot be written down.
pub(super) type Handler<Ctx> = Erased<Ctx, Result<String, serde_json::Error>>;
pub(super) type Rule<Ctx> = Arc<dyn Fn(&Ctx, &Value) -> bool + Send + Sync>;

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

impl<Ctx> Check<Ctx> {
    pub(crate) async fn run(
        &self,
        context: Context<Ctx>,
        arguments: &Value,
        limit: Duration,
    ) -> Result<(), ToolError> {
        guarded(&self.0, context, arguments.clone(), limit).await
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
    with_arguments(convert, move |context, arguments| {
        run(context, arguments).map(|ran| ran.map(to_text))
    })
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

/// Runs the application's code so that neither a panic nor a hang can take the turn with it.
pub(super) async fn guarded<Ctx, T>(
    function: &Erased<Ctx, T>,
    context: Context<Ctx>,
    arguments: Value,
    limit: Duration,
) -> Result<T, ToolError> {
    let run = AssertUnwindSafe(async { function(context, arguments).await }).catch_unwind();
    match tokio::time::timeout(limit, run).await {
        Ok(Ok(result)) => result,
        Ok(Err(_panic)) => Err(facts::PANICKED.into()),
        Err(_elapsed) => Err(ToolError::unknown(facts::timed_out(limit))),
    }
}

fn to_text<Out: Serialize + 'static>(mut output: Out) -> Result<String, serde_json::Error> {
    if let Some(text) = (&mut output as &mut dyn Any).downcast_mut::<String>() {
        return Ok(mem::take(text));
    }
    match serde_json::to_string(&output)? {
        quoted if quoted.starts_with('"') => serde_json::from_str(&quoted),
        nothing if nothing == "null" => Ok(String::new()),
        json => Ok(json),
    }
}
