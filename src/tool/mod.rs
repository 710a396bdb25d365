//! Tools, and the gates that a call passes on its way to one.

mod child;
mod context;
mod error;
mod handler;
mod info;
mod input;
mod output;
pub(crate) mod pipeline;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use child::{Answer, AnswerContent, ChildTurn, Heritage};
pub use context::Context;
pub use error::ToolError;
#[cfg(feature = "measure")]
pub(crate) use handler::Recollection;
pub(crate) use handler::{Check, Slot, within};
#[cfg(feature = "config")]
pub(crate) use handler::{Program, Running};
pub use info::{Approval, ToolInfo};
pub(crate) use input::Input;
#[cfg(feature = "config")]
pub(crate) use output::MAX_RESULT_BYTES;
pub(crate) use output::{Ending, Output, Settlement};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::handler::{Handler, Rule};
use crate::Error;
use crate::providers::ToolSpec;
use crate::record::Effect;

/// Something that a model can call. `Ctx` is the turn's context, and `Args` the tool's input.
///
/// ```
/// use tierline::{Context, Effect, Tool, ToolError};
///
/// struct Desk {
///     limit_cents: u32,
/// }
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Refund {
///     /// The amount, in cents.
///     cents: u32,
/// }
///
/// async fn refund(turn: Context<Desk>, refund: Refund) -> Result<String, ToolError> {
///     Ok(format!("Paid {} cents under the key {}.", refund.cents, turn.idempotency_key()))
/// }
///
/// let tool = Tool::new("refund", "Refund an order.", Effect::Consequential, refund)
///     .grant("refunds")
///     .needs_approval_if(|desk, refund| refund.cents > desk.limit_cents);
/// assert_eq!(tool.info().spec.schema()["required"][0], "cents");
/// ```
pub struct Tool<Ctx = (), Args = Value> {
    pub(crate) info: ToolInfo,
    pub(crate) input: Input,
    handler: Handler<Ctx>,
    check: Option<Check<Ctx>>,
    approval_rule: Option<Rule<Ctx>>,
    args: PhantomData<fn(Args)>,
}

impl<Ctx: Send + Sync + 'static, Args: DeserializeOwned + 'static> Tool<Ctx, Args> {
    /// A tool whose schema comes from `Args`, which must be a struct, or `()` for no arguments.
    ///
    /// An output that is a string reaches the model as it is, and any other as JSON. An image or a
    /// PDF, as a [`Content`](crate::providers::Content) anywhere in the output, reaches it as a
    /// file.
    pub fn new<F, Fut, Out>(
        name: impl Into<String>,
        description: impl Into<String>,
        effect: Effect,
        run: F,
    ) -> Self
    where
        Args: JsonSchema,
        F: Fn(Context<Ctx>, Args) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Out, ToolError>> + Send + 'static,
        Out: Serialize + 'static,
    {
        let input = Input::of_tool::<Args>(name.into(), description.into());
        Self::assemble(input, effect, handler::erase(input::typed, run))
    }

    /// A tool with no handler, such as a question for the user or a function in a browser. A call
    /// that passes the gates pauses the turn until its result is [supplied](crate::Agent::supply).
    pub fn supplied(name: impl Into<String>, description: impl Into<String>, effect: Effect) -> Self
    where
        Args: JsonSchema,
    {
        let input = Input::of_tool::<Args>(name.into(), description.into());
        Self::supplied_with(input, effect)
    }

    pub(crate) fn supplied_with(input: Input, effect: Effect) -> Self {
        let mut tool = Self::assemble(input, effect, Handler::Supplied).approval(Approval::Auto);
        tool.info.is_supplied = true;
        tool
    }

    /// A tool whose calls are answered by the child turns that `make` gives.
    pub(crate) fn delegating(
        input: Input,
        effect: Effect,
        make: impl Fn(Context<Ctx>, Args, Heritage) -> Result<Box<dyn ChildTurn>, Error>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let mut tool = Self::assemble(input, effect, handler::agent(make));
        tool.info.is_agent = true;
        tool
    }

    fn assemble(input: Input, effect: Effect, handler: Handler<Ctx>) -> Self {
        Self {
            info: ToolInfo::new(input.spec.clone(), effect),
            input,
            handler,
            check: None,
            approval_rule: None,
            args: PhantomData,
        }
    }

    /// Refuses calls in turns without this grant. The tool stays visible, so that the model can say
    /// what is missing.
    #[must_use]
    pub fn grant(mut self, grant: impl Into<String>) -> Self {
        self.info.grant = Some(grant.into());
        self
    }

    /// States what the tool can reach, for the inventory. [`check`](Self::check) is what enforces
    /// it.
    #[must_use]
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.info.scope = Some(scope.into());
        self
    }

    /// States what is left behind when the tool fails, for the inventory.
    #[must_use]
    pub fn failure_mode(mut self, failure_mode: impl Into<String>) -> Self {
        self.info.failure_mode = Some(failure_mode.into());
        self
    }

    /// The scope check: an error refuses the call, and the model is told why. It sees the turn's
    /// earlier actions, so it can demand an order. A held call is checked again before it runs.
    #[must_use]
    pub fn check<F, Fut>(mut self, check: F) -> Self
    where
        F: Fn(Context<Ctx>, Args) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        self.check = Some(Check::new(check));
        self
    }

    /// Whether calls wait for a person. The default is `Pause` for a consequential tool and `Auto`
    /// for any other.
    #[must_use]
    pub fn approval(mut self, approval: Approval) -> Self {
        self.info.approval = approval;
        self
    }

    /// Holds only the calls that `rule` picks, and runs the others at once. They pause the turn,
    /// unless the tool's approval is `Draft`.
    #[must_use]
    pub fn needs_approval_if(
        mut self,
        rule: impl Fn(&Ctx, &Args) -> bool + Send + Sync + 'static,
    ) -> Self {
        if self.info.approval == Approval::Auto {
            self.info.approval = Approval::Pause;
        }
        self.info.approval_is_conditional = true;
        self.approval_rule = Some(handler::rule(rule));
        self
    }

    /// Lets a held call be approved only for this long. By default there is no limit.
    #[must_use]
    pub fn approval_expires_after(mut self, limit: Duration) -> Self {
        self.info.approval_expires_after = Some(limit);
        self
    }

    /// Limits a call. A read that passes it has failed, and a write is `unknown`. The default is
    /// one minute. It also limits the tool's check, and each hook around its calls. For an agent or
    /// a supplied tool it limits only those.
    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.info.timeout = limit;
        self
    }

    /// Lets a write that a crash cut off run again, with the same [key](Context::idempotency_key).
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.info.idempotent = true;
        self
    }

    /// Names the implementation. A call that was held under one revision cannot be approved under
    /// another.
    #[must_use]
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.info.revision = Some(revision.into());
        self
    }

    /// Forgets the input's type, so that different tools fit in one list. Calls are checked as
    /// before.
    pub fn erase(self) -> Tool<Ctx> {
        let Self {
            info,
            input,
            handler,
            check,
            approval_rule,
            ..
        } = self;
        Tool {
            info,
            input,
            handler,
            check,
            approval_rule,
            args: PhantomData,
        }
    }

    /// What the tool declares about itself.
    pub fn info(&self) -> &ToolInfo {
        &self.info
    }
}

impl<Ctx: Send + Sync + 'static> Tool<Ctx> {
    /// A tool that only run time knows. `run` gets arguments that have passed the spec's schema.
    pub fn from_spec<F, Fut, Out>(spec: ToolSpec, effect: Effect, run: F) -> Self
    where
        F: Fn(Context<Ctx>, Value) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Out, ToolError>> + Send + 'static,
        Out: Serialize + 'static,
    {
        Self::assemble(Input::untyped(spec), effect, handler::erase(Ok, run))
    }

    /// A [supplied](Self::supplied) tool whose name and schema are known only at run time.
    pub fn supplied_from_spec(spec: ToolSpec, effect: Effect) -> Self {
        Self::supplied_with(Input::untyped(spec), effect)
    }

    /// The child turn that answers a call.
    pub(crate) fn child(
        &self,
        context: Context<Ctx>,
        heritage: Heritage,
    ) -> Result<Box<dyn ChildTurn>, Error> {
        let at_fault = |why: &dyn fmt::Display| {
            Error::setup(format!("tool `{}`: {why}", self.info.spec.name()))
        };
        let Handler::Agent(make) = &self.handler else {
            return Err(at_fault(&"it is no longer an agent"));
        };
        let written = context.action().call.arguments();
        let arguments = self.input.admit(written).map_err(|why| at_fault(&why))?;
        let child = make(context, arguments, heritage).map_err(|error| at_fault(&error))?;
        if self.info.effect == Effect::Read && child.can_write() {
            return Err(at_fault(
                &"it is declared a read, and its agent has tools that write",
            ));
        }
        Ok(child)
    }

    /// A tool that is a program of its own.
    #[cfg(feature = "config")]
    pub(crate) fn from_program(input: Input, effect: Effect, program: Arc<dyn Program>) -> Self {
        Self::assemble(input, effect, Handler::Program(program))
    }

    /// A tool that runs nothing and waits for nobody, since a record answers its calls.
    #[cfg(feature = "measure")]
    pub(crate) fn recorded(input: Input, effect: Effect, recollection: Recollection) -> Self {
        Self::assemble(input, effect, Handler::Recorded(recollection)).approval(Approval::Auto)
    }

    /// This tool with the same gates up to approval, and then neither a wait nor an effect.
    #[cfg(feature = "measure")]
    pub(crate) fn stubbed(&self) -> Self {
        let handler = handler::erase(Ok, |_, _| async { Ok(crate::facts::STUBBED) });
        Self {
            info: ToolInfo {
                approval: Approval::Auto,
                is_supplied: false,
                is_agent: false,
                ..self.info.clone()
            },
            handler,
            ..self.clone()
        }
    }
}

impl<Args> Tool<(), Args> {
    /// Converts a tool that needs no context, such as one from the file, for an agent that has one.
    #[must_use]
    pub fn with_context<Ctx>(self) -> Tool<Ctx, Args> {
        let ignoring_context =
            |rule: Rule<()>| -> Rule<Ctx> { Arc::new(move |_, arguments| rule(&(), arguments)) };
        Tool {
            info: self.info,
            input: self.input,
            handler: self.handler.with_context(),
            check: self.check.map(Check::with_context),
            approval_rule: self.approval_rule.map(ignoring_context),
            args: PhantomData,
        }
    }
}

impl<Ctx, Args> Clone for Tool<Ctx, Args> {
    fn clone(&self) -> Self {
        Self {
            info: self.info.clone(),
            input: self.input.clone(),
            handler: self.handler.clone(),
            check: self.check.clone(),
            approval_rule: self.approval_rule.clone(),
            args: PhantomData,
        }
    }
}

impl<Ctx, Args> fmt::Debug for Tool<Ctx, Args> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.info).finish()
    }
}
