//! Gemini generateContent.

mod decode;
mod encode;

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Kind, Protocol, RequestPath, Target, schema, segment};
use crate::{SetupError, ToolSpec};

pub(crate) struct GenerateContent;

impl Protocol for GenerateContent {
    fn kind(&self) -> Kind {
        Kind::GenerateContent
    }

    fn path(&self, target: &Target) -> RequestPath {
        let model = target.name().trim_start_matches("models/");
        // A gateway to the Gemini API may have a slash in its names.
        let model = if target.host.is_on_vertex() {
            segment(model)
        } else {
            model.to_owned()
        };
        if target.options.stream {
            RequestPath {
                path: format!("models/{model}:streamGenerateContent"),
                query: Some(("alt", "sse")),
            }
        } else {
            RequestPath::of(&format!("models/{model}:generateContent"))
        }
    }

    fn check(&self, target: &Target, tools: &[ToolSpec]) -> Result<(), SetupError> {
        let why = "a type may refer to itself only where optional";
        if let Some(output) = &target.options.output_schema
            && required_cycle(output.schema()).is_some()
        {
            return Err(SetupError::new(why));
        }
        for tool in tools {
            if let Some(path) = required_cycle(tool.schema()) {
                return Err(schema::inexpressible(tool, &format!("#{path}"), why));
            }
        }
        Ok(())
    }
}

/// A definition that reaches itself through required properties alone: Gemini unrolls recursion,
/// and cannot stop there.
fn required_cycle(root: &Value) -> Option<&str> {
    reachable(root, "")
        .into_iter()
        .find(|path| reachable(root, path).contains(path))
}

fn reachable<'a>(root: &'a Value, from: &str) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut open = vec![root.pointer(from).unwrap_or(&Value::Null)];
    while let Some(schema) = open.pop() {
        if let Some(reference) = schema["$ref"].as_str()
            && let Some(path) = reference.strip_prefix('#')
            && found.insert(path)
            && let Some(target) = root.pointer(path)
        {
            open.push(target);
        }
        if let Some(required) = schema["required"].as_array() {
            let names = required.iter().filter_map(Value::as_str);
            open.extend(names.filter_map(|name| schema["properties"].get(name)));
        }
        if let Some(parts) = schema["allOf"].as_array() {
            open.extend(parts);
        }
    }
    found
}
