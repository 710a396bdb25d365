//! What Claude takes and counts, over Messages and over Converse alike.

use serde_json::{Value, json};

use super::partial::PartialReply;
use super::{Target, schema};
use crate::rules::OffSwitch;
use crate::usage::add_reported;
use crate::{Capability, Effort, SetupError, ToolSpec, Usage};

/// The value of the field `thinking`, which is at this dotted path.
pub(super) fn thinking(target: &Target, path: &str) -> Value {
    match (target.options.thinking_budget, target.options.effort) {
        (Some(budget), _) => json!({"type": "enabled", "budget_tokens": budget}),
        (None, Some(Effort::None)) => match target.spec.rules.off_switch {
            OffSwitch::BetweenTools => json!({"type": "between_tools"}),
            OffSwitch::Usual | OffSwitch::Minimal => json!({"type": "disabled"}),
        },
        (None, _) if target.wants_thoughts(path) => {
            json!({"type": "adaptive", "display": "summarized"})
        }
        (None, Some(_)) => json!({"type": "adaptive"}),
        (None, None) => Value::Null,
    }
}

/// The value of `output_config.effort`.
pub(super) fn effort(target: &Target) -> Option<Effort> {
    let effort = target.options.effort;
    effort.filter(|effort| *effort != Effort::None)
}

/// Reports `counts` whose input leaves out what was cached. A later event may repeat only some of
/// them.
pub(super) fn count(counts: Usage, partial: &mut PartialReply<'_>) {
    let known = partial.reported_usage();
    let cached = add_reported(
        counts.cached_tokens.or(known.cached_tokens),
        counts.cache_write_tokens.or(known.cache_write_tokens),
    );
    let fresh = counts.input_tokens;
    partial.usage(Usage {
        input_tokens: fresh.and_then(|fresh| add_reported(Some(fresh), cached)),
        ..counts
    });
}

/// `own_thinking` is the `thinking` among the user's body fields.
pub(super) fn check(
    target: &Target,
    own_thinking: Option<&Value>,
    tools: &[ToolSpec],
) -> Result<(), SetupError> {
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
    let thinks_manually = own_thinking.is_some_and(|thinking| thinking["type"] == "enabled");
    if thinks_manually && target.spec.capability == Some(Capability::ForcedTools) {
        return Err(SetupError::new(
            "manual thinking rules out forcing: set it with thinking_budget",
        ));
    }
    tools.iter().try_for_each(check_property_names)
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
