//! Gemini generateContent.

mod decode;
mod encode;

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Kind, Protocol, Route, Target, schema};
use crate::{SetupError, ToolSpec};

pub(crate) struct GenerateContent;

impl Protocol for GenerateContent {
    fn kind(&self) -> Kind {
        Kind::GenerateContent
    }

    fn route(&self, target: &Target) -> Route {
        let model = target.spec.name().trim_start_matches("models/");
        if target.settings.stream {
            Route {
                path: format!("models/{model}:streamGenerateContent"),
                query: Some(("alt", "sse")),
            }
        } else {
            Route::to(&format!("models/{model}:generateContent"))
        }
    }

    fn check(&self, _: &Target, tools: &[ToolSpec]) -> Result<(), SetupError> {
        tools
            .iter()
            .try_for_each(|tool| match required_cycle(tool.schema()) {
                Some(path) => Err(schema::inexpressible(
                    tool,
                    &format!("#{path}"),
                    "a type may refer to itself only where optional",
                )),
                None => Ok(()),
            })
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
    let mut open = Vec::from_iter(root.pointer(from));
    while let Some(schema) = open.pop() {
        if let Some(path) = schema["$ref"]
            .as_str()
            .and_then(|reference| reference.strip_prefix('#'))
            && found.insert(path)
        {
            open.extend(root.pointer(path));
        }
        let required = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        open.extend(required.filter_map(|name| schema["properties"].get(name)));
        open.extend(schema["allOf"].as_array().into_iter().flatten());
    }
    found
}
