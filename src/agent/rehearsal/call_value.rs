//! When a call of one turn counts as the same as a call of another.

use serde_json::Value;

use crate::providers::ToolCall;

/// A tool's name and the value of the arguments, however those were spaced, ordered or escaped.
pub(crate) struct CallValue {
    tool: String,
    arguments: Arguments,
}

enum Arguments {
    Json(Value),
    Malformed(String),
}

impl CallValue {
    pub(crate) fn of(call: &ToolCall) -> Self {
        let arguments = match serde_json::from_str(call.arguments()) {
            Ok(value) => Arguments::Json(value),
            Err(_) => Arguments::Malformed(call.arguments().to_owned()),
        };
        Self {
            tool: call.name().to_owned(),
            arguments,
        }
    }
}

impl PartialEq for CallValue {
    fn eq(&self, other: &Self) -> bool {
        self.tool == other.tool
            && match (&self.arguments, &other.arguments) {
                (Arguments::Json(own), Arguments::Json(other)) => is_same_value(own, other),
                (Arguments::Malformed(own), Arguments::Malformed(other)) => own == other,
                _ => false,
            }
    }
}

/// Equality as a JSON schema has it, in which `5` and `5.0` are one number.
pub(crate) fn is_same_value(left: &Value, right: &Value) -> bool {
    jsonschema::json::cmp::equal(left, right)
}
