//! Amazon Bedrock's Converse.

mod decode;
mod encode;
mod errors;
mod files;
mod frames;
mod habits;
mod messages;

pub(super) use self::frames::Frames;
pub use self::frames::write_frame;
pub(super) use self::habits::Habits;
use self::habits::{Caching, Dial, Forces};
use super::{Kind, Protocol, RequestPath, Target, claude, output, refusals, segment};
use crate::{Capability, Effort, Exchange, SetupError, ToolSpec};

/// The object that holds the fields which only some models have.
const MODEL_FIELDS: &str = "additionalModelRequestFields";

pub(crate) struct Converse;

impl Protocol for Converse {
    fn kind(&self) -> Kind {
        Kind::Converse
    }

    fn path(&self, target: &Target) -> RequestPath {
        let verb = if target.options.stream {
            "converse-stream"
        } else {
            "converse"
        };
        RequestPath::of(&format!("model/{}/{verb}", segment(target.name())))
    }

    fn forces(&self, model: &str) -> bool {
        Habits::of(model).forces != Forces::Never
    }

    fn streams_tools(&self, model: &str) -> bool {
        Habits::of(model).streams_tools
    }

    fn history_needs_tools(&self) -> bool {
        true
    }

    fn check(&self, target: &Target, tools: &[ToolSpec]) -> Result<(), SetupError> {
        // A URL has no way to escape these.
        if matches!(target.name(), "." | "..") {
            return Err(SetupError::new("the model's name is no Bedrock id"));
        }
        refusals::check_by(&target.habits.rules, target)?;
        if let Some(refused) = refused_setting(target, tools) {
            let name = target.spec.name();
            return Err(SetupError::new(format!("`{name}` on `bedrock` {refused}")));
        }
        if let Some(schema) = &target.options.output_schema {
            output::for_claude(schema.schema()).map_err(SetupError::new)?;
        }
        if target.habits.is_claude() {
            let own_fields = target.options.body.get(MODEL_FIELDS);
            let own_thinking = own_fields.and_then(|fields| fields.get("thinking"));
            claude::check(target, own_thinking, tools)?;
        }
        Ok(())
    }

    fn check_files(&self, exchange: &Exchange<'_>) -> Result<(), SetupError> {
        files::check(exchange)
    }
}

fn refused_setting(target: &Target, tools: &[ToolSpec]) -> Option<&'static str> {
    let (options, habits) = (&target.options, target.habits);
    let is_too_high = |value: Option<f64>| value.is_some_and(|value| value > 1.0);
    let reasons = options.effort.is_some_and(|effort| effort != Effort::None);
    let can_force = target.spec.capability == Some(Capability::ForcedTools);
    let has_tools = !tools.is_empty();
    Some(if is_too_high(options.temperature) {
        "takes a temperature of 1 at most"
    } else if is_too_high(options.top_p) {
        "takes a top_p of 1 at most"
    } else if options.effort.is_some() && habits.dial == Dial::Unknown {
        "has no known field for reasoning: set its own in the body's additionalModelRequestFields"
    } else if reasons && can_force && habits.forces == Forces::WithoutReasoning {
        "cannot be forced while it reasons: declare that it cannot force, or set no reasoning"
    } else if options.prompt_caching == Some(true) && habits.caching == Caching::Never {
        "has no prompt_caching"
    } else if has_tools && options.stream && !habits.streams_tools {
        "takes tools only with stream = false"
    } else if has_tools && options.output_schema.is_some() && !habits.is_claude() {
        "takes no schema beside tools"
    } else {
        return None;
    })
}
