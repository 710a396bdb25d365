//! Calls and results as text, for a request that cannot hold them as they are.

use serde_json::json;

/// What the assistant is shown to have said in place of a call.
pub fn call_in_words(tool: &str, arguments: &str) -> String {
    format!("[Called {} with {arguments}]", json!(tool))
}

/// The result is quoted, so that a tool's output cannot pass for the user's words.
pub fn result_in_words(tool: &str, result: &str) -> String {
    format!("[Notice] The result of {}: {}", json!(tool), json!(result))
}
