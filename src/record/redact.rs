//! A copy of a record that is safe to export.

use serde_json::{Value, json};

use super::{Entry, Record};

/// The fields whose strings tierline or the application's set-up chose. Any other string is content, so
/// a field that is added later is redacted until it is listed here.
const STRUCTURAL: [&str; 24] = [
    "type",
    "role",
    "turn",
    "parent",
    "agent",
    "chain",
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
    "name",
    "submission",
    "finish",
    "outcome",
    "cause",
    "kind",
    "media_type",
];

impl Record {
    /// A copy in which `redact` has replaced all content: prompts, replies, files, arguments, results, error
    /// messages and people's names. Ids, tools, tiers, reasons, timings and usage stay; reasoning is dropped.
    ///
    /// Pass `|_| "[redacted]".into()` to remove everything, or a function that masks only what is private.
    pub fn redacted(&self, redact: impl Fn(&str) -> String) -> Self {
        let entries = self.events.iter().filter_map(|entry| {
            let mut fields = json!(entry);
            // An attempt's `reason` is a code. The `reason` deeper in a decision is a person's words.
            let code = fields.get("reason").cloned();
            walk(&mut fields, &redact);
            code.into_iter().for_each(|code| fields["reason"] = code);
            serde_json::from_value::<Entry>(fields).ok()
        });
        Self::from_entries(self.turn.clone(), entries.collect())
    }
}

fn walk(value: &mut Value, redact: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, redact)),
        Value::Object(fields) => {
            fields.retain(|name, _| name != "echo" && name != "origin");
            let content = fields.iter_mut().filter(|(name, _)| !STRUCTURAL.contains(&name.as_str()));
            content.for_each(|(_, field)| walk(field, redact));
        }
        _ => {}
    }
}
