//! Anthropic Messages.

mod decode;
mod encode;

use super::{Kind, Protocol, RequestPath, Target, output, schema};
use crate::{Capability, Effort, SetupError, ToolSpec};

pub(crate) struct Messages;

impl Protocol for Messages {
    fn kind(&self) -> Kind {
        Kind::Messages
    }

    fn path(&self, _: &Target) -> RequestPath {
        RequestPath::of("messages")
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn history_needs_tools(&self) -> bool {
        true
    }

    fn check(&self, target: &Target, tools: &[ToolSpec]) -> Result<(), SetupError> {
        let options = &target.options;
        if options
            .thinking_budget
            .is_some_and(|budget| !(1024..options.max_output_tokens).contains(&budget))
        {
            return Err(SetupError::new(
                "thinking_budget must be at least 1024 and below max_output_tokens",
            ));
        }
        if options.thinking_budget.is_some() && options.effort == Some(Effort::None) {
            return Err(SetupError::new("thinking_budget keeps reasoning on"));
        }
        let thinks_manually = options
            .body
            .get("thinking")
            .is_some_and(|thinking| thinking["type"] == "enabled");
        if thinks_manually
            && target
                .spec
                .capability
                .is_some_and(Capability::can_force_tool)
        {
            return Err(SetupError::new(
                "manual thinking rules out forcing: set it with thinking_budget",
            ));
        }
        if let Some(schema) = &options.output_schema {
            output::for_claude(schema.schema()).map_err(SetupError::new)?;
        }
        tools.iter().try_for_each(check_property_names)
    }
}

fn check_property_names(tool: &ToolSpec) -> Result<(), SetupError> {
    let legal = |name: &str| {
        (1..=64).contains(&name.len())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    if let Some(properties) = tool.schema()["properties"].as_object()
        && let Some(name) = properties.keys().find(|name| !legal(name))
    {
        let path = format!("/properties/{name}");
        let why = "a property's name must be 1 to 64 letters, digits, `_`, `.` or `-`";
        return Err(schema::inexpressible(tool, &path, why));
    }
    Ok(())
}
