//! A copy of a record that is safe to export.

use serde_json::{Value, json};

use super::{Entry, Record};

/// The fields whose strings tierline or the application's set-up chose. Any other string is
/// content, so a field that is added later is redacted until it is listed here.
const STRUCTURAL: &[&str] = &[
    "type",
    "role",
    "turn",
    "parent",
    "conversation",
    "agent",
    "chain",
    "client",
    "api",
    "grants",
    "tools",
    "deliverable",
    "pinned",
    "tier",
    "model",
    "provider",
    "forced",
    "request_id",
    "id",
    "call",
    "submission",
    "finish",
    "outcome",
    "cause",
    "kind",
    "method",
    "hook",
    "point",
    "effect",
    "status",
    "own_keys",
    "own_tools",
    "hooks",
    "media_type",
];

/// Reasoning, its issuer, and the copy of a child turn's record.
const DROPPED: &[&str] = &["echo", "origin", "record"];

impl Record {
    /// A copy in which `redact` has replaced all content: prompts, replies, files, arguments,
    /// results, error messages and people's names. Ids, tools, tiers, reasons, timings and usage
    /// stay; reasoning is dropped.
    ///
    /// Pass `|_| "[redacted]".into()` to remove everything, or a function that masks only what is
    /// private.
    pub fn redacted(&self, redact: impl Fn(&str) -> String) -> Self {
        let offers = self.start().into_iter().flat_map(|start| &*start.tools);
        let tools: Vec<&str> = offers.map(|offer| offer.spec.name()).collect();
        let entries = self.events.iter().filter_map(|entry| {
            let mut fields = json!(entry);
            // An attempt's `reason` is a code. The `reason` deeper in a decision is a person's
            // words.
            let code = fields.get("reason").cloned();
            walk(&mut fields, &tools, &redact);
            if let Some(code) = code {
                fields["reason"] = code;
            }
            serde_json::from_value::<Entry>(fields).ok()
        });
        self.with_entries(entries.collect())
    }
}

fn walk(value: &mut Value, tools: &[&str], redact: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, tools, redact)),
        Value::Object(fields) => {
            fields.retain(|name, _| !DROPPED.contains(&name.as_str()));
            for (name, field) in fields {
                // The name of a tool that was not on offer is something that the model made up.
                let names_a_tool = name == "name" && tools.iter().any(|tool| field == tool);
                if !names_a_tool && !STRUCTURAL.contains(&name.as_str()) {
                    walk(field, tools, redact);
                }
            }
        }
        _ => {}
    }
}
