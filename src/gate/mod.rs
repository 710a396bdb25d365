//! The close gate: a turn that owes a deliverable closes only when a valid one was accepted.

#[cfg(feature = "relay")]
mod demand;
mod preview;
mod rounds;
mod wrapper;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[cfg(feature = "relay")]
pub(crate) use demand::{Demand, Shortfall};
pub use preview::Preview;
pub(crate) use rounds::{Recovery, Rounds};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::providers::ToolSpec;
use crate::record::{CallOutcome, Cause, Effect, Event, Offer};
use crate::tool::{Check, Input};
use crate::{Chain, Context, ToolError, facts};

/// How many more replies a tier gets once one has failed to deliver.
pub(crate) const RECOVERY_ROUNDS: u32 = 2;
const CHECK_TIMEOUT: Duration = Duration::from_mins(5);

/// A value of type `Out` that a turn owes. The model is offered it as a submission tool, or is
/// held to its schema.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::{Agent, Chain, Deliverable};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Invoice {
///     cents: u32,
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let model = Script::new([Say::text("Submitted!"), Say::call("submit", r#"{"cents": 700}"#)]).forced("model");
/// let agent = Agent::builder("clerk", Chain::new("chain", model))
///     .deliverable::<Invoice>(Deliverable::new("submit", "Submit the invoice."))
///     .build()?;
/// assert_eq!(agent.turn((), "Seven dollars are due.").await?.completed()?.output.cents, 700);
/// # Ok(()) }
/// ```
pub struct Deliverable<Ctx = (), Out = Value> {
    pub(crate) input: Input,
    /// Shared by clones, as the compiled schema is.
    wrapper: Arc<OnceLock<ToolSpec>>,
    check: Option<Check<Ctx>>,
    pub(crate) recovery_rounds: u32,
    out: PhantomData<fn() -> Out>,
}

impl<Ctx: Send + Sync + 'static, Out: DeserializeOwned + 'static> Deliverable<Ctx, Out> {
    /// A deliverable whose schema comes from `Out`: a struct, an enum, a list or any other type.
    /// `name` is the submission tool's.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self
    where
        Out: JsonSchema,
    {
        Self::assemble(Input::of::<Out>(name.into(), description.into()))
    }

    fn assemble(input: Input) -> Self {
        Self {
            input,
            wrapper: Arc::default(),
            check: None,
            recovery_rounds: RECOVERY_ROUNDS,
            out: PhantomData,
        }
    }

    /// Adds your own check, which can hold the claim against the turn's [tool
    /// results](Context::actions). An error rejects the submission, and the model is told why. It
    /// may take five minutes.
    #[must_use]
    pub fn check<F, Fut>(self, check: F) -> Self
    where
        F: Fn(Context<Ctx>, Out) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        Self {
            check: Some(Check::new(check)),
            ..self
        }
    }

    /// How many more replies each tier gets once one has failed to deliver. The default is 2.
    #[must_use]
    pub fn recovery_rounds(self, rounds: u32) -> Self {
        Self {
            recovery_rounds: rounds,
            ..self
        }
    }

    pub(crate) fn erase(self) -> Deliverable<Ctx> {
        Deliverable {
            input: self.input,
            wrapper: self.wrapper,
            check: self.check,
            recovery_rounds: self.recovery_rounds,
            out: PhantomData,
        }
    }
}

impl<Ctx: Send + Sync + 'static> Deliverable<Ctx> {
    /// A deliverable that only run time knows. Its schema may be of any type.
    pub fn from_spec(spec: ToolSpec) -> Self {
        Self::assemble(Input::untyped(spec))
    }

    /// Holds a submission against the schema, the type and the check, and gives the event that
    /// settles it.
    pub(crate) async fn judge(&self, chain: &Chain, context: Context<Ctx>) -> Event {
        let submission = context.action();
        let refuse = |cause: Cause, mut fact: String| {
            chain.redact(&mut fact);
            submission.refuse(cause, fact)
        };
        let value = match self.admit(submission.call.arguments(), context.start.submission()) {
            Ok(value) => value,
            Err(why) => return refuse(Cause::Invalid, facts::invalid(&why)),
        };
        if let Some(check) = &self.check
            && let Err(why) = check.run(context.clone(), &value, CHECK_TIMEOUT).await
        {
            return refuse(Cause::Rejected, facts::rejected(&why.to_string()));
        }
        submission.settle(CallOutcome::Ran, None, facts::ACCEPTED)
    }

    /// `offered` is the submission tool as the turn began with it.
    fn admit(&self, written: &str, offered: Option<&Offer>) -> Result<Value, String> {
        if !offered.is_some_and(|offer| offer.wrapped) {
            return self.input.admit(written);
        }
        let value = wrapper::unwrap(Input::parse(written)?)?;
        let in_wrapper = |why| format!("in `{}`, {why}", Offer::WRAPPED_IN);
        self.input.admit_value(value).map_err(in_wrapper)
    }
}

impl<Ctx> Deliverable<Ctx> {
    /// The submission tool, in a form that the tiers of `chain` take.
    pub(crate) fn offer(&self, chain: &Chain) -> Offer {
        let mut spec = &self.input.spec;
        let wrapped = wrapper::is_needed(spec, chain);
        if wrapped {
            spec = self.wrapper.get_or_init(|| wrapper::wrap(spec));
        }
        Offer {
            spec: spec.clone(),
            effect: Effect::Read,
            revision: None,
            wrapped,
        }
    }
}

impl<Out> Deliverable<(), Out> {
    /// Converts a deliverable that needs no context, for an agent that has one.
    #[must_use]
    pub fn with_context<Ctx>(self) -> Deliverable<Ctx, Out> {
        Deliverable {
            input: self.input,
            wrapper: self.wrapper,
            check: self.check.map(Check::with_context),
            recovery_rounds: self.recovery_rounds,
            out: PhantomData,
        }
    }
}

impl<Ctx, Out> Clone for Deliverable<Ctx, Out> {
    fn clone(&self) -> Self {
        Self {
            input: self.input.clone(),
            wrapper: self.wrapper.clone(),
            check: self.check.clone(),
            ..*self
        }
    }
}

impl<Ctx, Out> fmt::Debug for Deliverable<Ctx, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deliverable")
            .field("name", &self.input.spec.name())
            .finish_non_exhaustive()
    }
}
