//! All that can be found wrong with a chain, its tools or its budget before any request.

use std::collections::HashSet;

use serde_json::Value;
use tierline_providers::internal::{View, check_history, is_legal_name};

use super::Chain;
use crate::providers::{Level, Setting, ToolChoice, ToolSpec};
use crate::{Budget, Error};

const MAX_SCHEMA_DEPTH: usize = 64;

impl<L: Level> Chain<L> {
    /// Finds what would go wrong with `tools` on this chain, before any request.
    pub(crate) fn check(&self, tools: &[ToolSpec]) -> Result<(), Error> {
        let in_chain = |fault: String| Error::setup(format!("chain `{}`: {fault}", self.id()));
        self.settings().check().map_err(in_chain)?;
        self.check_sharing().map_err(in_chain)?;
        check_specs(tools)?;
        for (at, tier) in self.inner.tiers.iter().enumerate() {
            if self.inner.tiers[..at]
                .iter()
                .any(|earlier| earlier.id == tier.id)
            {
                return Err(in_chain(format!(
                    "two tiers have the id `{}` (in Rust, name one with `Tier::new`)",
                    tier.id
                )));
            }
            tier.check(tools)
                .map_err(|fault| Error::setup(format!("tier `{}`: {fault}", tier.id)))?;
        }
        Ok(())
    }

    /// Checks what one turn or call adds: the tier that it pins, and the budgets that it draws on.
    pub(crate) fn check_use(&self, pinned: Option<&str>, budgets: &[Budget]) -> Result<(), Error> {
        if let Some(pinned) = pinned
            && self.inner.tiers.iter().all(|tier| *tier.id != *pinned)
        {
            return Err(Error::bad_input(format!(
                "the chain `{}` has no tier `{pinned}`",
                self.id()
            )));
        }
        // `Budget::join` has sorted them, and merged those that are one.
        for pair in budgets.windows(2) {
            if let Some(id) = pair[0].id().filter(|id| pair[1].id() == Some(id)) {
                return Err(Error::setup(format!(
                    "two budgets have the id `{id}`, and differ in their period or their store"
                )));
            }
        }
        budgets
            .iter()
            .try_for_each(|budget| self.check_budget(budget))
    }

    /// Checks that `budget` can be kept, as each turn also does: a limit on cost needs every tier's
    /// price.
    pub fn check_budget(&self, budget: &Budget) -> Result<(), Error> {
        let Some(limit) = budget.cost_limit() else {
            return Ok(());
        };
        if limit.is_nan() || limit < 0.0 {
            return Err(Error::setup(
                "max_cost must be a number that is not negative",
            ));
        }
        match self
            .inner
            .tiers
            .iter()
            .find(|tier| tier.specs().any(|spec| spec.price().is_none()))
        {
            Some(tier) => Err(Error::setup(format!(
                "max_cost cannot be kept: the tier `{}` has no price",
                tier.id
            ))),
            None => Ok(()),
        }
    }
}

/// Finds what no tier could make sense of in a direct call.
pub(crate) fn check_request(request: View<'_>) -> Result<(), String> {
    check_history(request.messages)?;
    if let Some(forced) = request.forced
        && request.tools.iter().all(|tool| tool.name() != forced)
    {
        return Err(format!(
            "the forced tool `{forced}` is not among the request's tools"
        ));
    }
    for setting in request.settings {
        let fault = match setting {
            Setting::MaxOutputTokens(0) => "must be above zero",
            Setting::Temperature(number) | Setting::TopP(number)
                if !number.is_finite() || *number < 0.0 =>
            {
                "must be a number that is not negative"
            }
            Setting::Stop(sequences) if sequences.iter().any(String::is_empty) => {
                "has an empty sequence"
            }
            Setting::ToolChoice(ToolChoice::Required) if request.tools.is_empty() => {
                "demands a tool, and the request has none"
            }
            Setting::OutputSchema(output) if !is_legal_name(output.name()) => {
                "needs a name that a tool could have"
            }
            Setting::OutputSchema(output) if !output.schema().is_object() => "is not a schema",
            Setting::OutputSchema(output) if is_deeper_than(output.schema(), MAX_SCHEMA_DEPTH) => {
                &format!("is nested more than {MAX_SCHEMA_DEPTH} deep")
            }
            _ => continue,
        };
        return Err(format!("{} {fault}", setting.name()));
    }
    Ok(())
}

/// Checks what every provider demands of a list of tools.
pub(crate) fn check_specs(tools: &[ToolSpec]) -> Result<(), Error> {
    let mut names = HashSet::new();
    for tool in tools {
        let name = tool.name();
        if !is_legal_name(name) {
            return Err(Error::setup(format!(
                "{name:?} is not a legal tool name: use up to 64 ASCII letters, digits, \
                `_` and `-`, starting with a letter or `_`"
            )));
        }
        if !names.insert(name) {
            return Err(Error::setup(format!("two tools have the name `{name}`")));
        }
        if tool.schema()["type"] != "object" {
            return Err(bad_schema(
                tool,
                "its root must have `\"type\": \"object\"`, as a struct's does: wrap a list or an \
                enum in one",
            ));
        }
        if is_deeper_than(tool.schema(), MAX_SCHEMA_DEPTH) {
            return Err(bad_schema(
                tool,
                &format!("it is nested more than {MAX_SCHEMA_DEPTH} deep"),
            ));
        }
    }
    Ok(())
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let too_deep = |inner: &Value| levels == 0 || is_deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(too_deep),
        Value::Object(fields) => fields.values().any(too_deep),
        _ => false,
    }
}

pub(crate) fn bad_schema(tool: &ToolSpec, fault: &str) -> Error {
    Error::setup(format!(
        "the input schema of the tool `{}` is not valid: {fault}",
        tool.name()
    ))
}
