//! The settings that a model answers with a 400, found before any request.

use serde_json::json;

use super::{Kind, Target};
use crate::model::ChatTools;
use crate::rules::{Rules, Sampling};
use crate::{Effort, SetupError};

/// The error names every such setting.
pub(super) fn check(target: &Target) -> Result<(), SetupError> {
    check_by(target.spec.rules, target)
}

pub(super) fn check_by(rules: &Rules, target: &Target) -> Result<(), SetupError> {
    let options = &target.options;
    let mut refused = Vec::new();
    if let Some(effort) = options.effort
        && rules.refused_efforts.contains(&effort)
    {
        refused.push(format!(
            "reasoning = {} ({})",
            json!(effort),
            efforts_taken(rules, target)
        ));
    }
    if options.thinking_budget.is_some() && !rules.takes_thinking_budget {
        refused.push("thinking_budget (use reasoning)".to_owned());
    }
    if options.stop.is_some() && !rules.takes_stop {
        refused.push("stop".to_owned());
    }
    refused.extend(sampling(rules, target));
    if refused.is_empty() {
        return Ok(());
    }
    let (name, refused) = (target.spec.name(), refused.join(", nor "));
    Err(SetupError::new(format!("`{name}` does not take {refused}")))
}

fn efforts_taken(rules: &Rules, target: &Target) -> String {
    let mut taken: Vec<String> = [Effort::None, Effort::Low, Effort::Medium, Effort::High]
        .into_iter()
        .filter(|effort| !rules.refused_efforts.contains(effort))
        .map(|effort| json!(effort).to_string())
        .collect();
    if rules.takes_thinking_budget && target.takes_claudes_fields() {
        taken.push("a thinking_budget".to_owned());
    }
    format!("it takes {}", taken.join(" or "))
}

fn sampling(rules: &Rules, target: &Target) -> Option<String> {
    let options = &target.options;
    let (named, has_both) = match (options.temperature, options.top_p) {
        (None, None) => return None,
        (Some(_), None) => ("temperature", false),
        (None, Some(_)) => ("top_p", false),
        (Some(_), Some(_)) => ("temperature and top_p", true),
    };
    match rules.sampling {
        Sampling::Never => Some(named.to_owned()),
        Sampling::OneOfThem if has_both => Some(format!("{named} together")),
        Sampling::WithoutReasoning if always_reasons(target) => Some(format!(
            r#"{named} while it reasons (set reasoning = "none")"#
        )),
        Sampling::Always | Sampling::OneOfThem | Sampling::WithoutReasoning => None,
    }
}

fn always_reasons(target: &Target) -> bool {
    let options = &target.options;
    let body_decides =
        options.body_sets("reasoning_effort") || options.body_sets("reasoning.effort");
    let tools_turn_it_off = options.effort.is_none()
        && target.host.protocol.kind() == Kind::Chat
        && target.spec.chat_tools == ChatTools::WithoutReasoning;
    target.reasons() && !body_decides && !tools_turn_it_off
}
