//! The bodies that the stub sends.

use serde_json::{Value, json};

use crate::workload::{MODEL, Script, TOOL_ARGUMENTS, TOOLS};

pub(super) const UNAVAILABLE: &str = r#"{"error":{"message":"The server is overloaded.","type":"server_error","param":null,"code":null}}"#;

const USAGE: &str = r#"{"prompt_tokens":900,"completion_tokens":20,"total_tokens":920}"#;

/// The reply to a request that carries `step` tool results.
pub fn body(script: Script, step: usize, streamed: bool) -> String {
    let asks_for_tool = step < script.tool_calls;
    match (asks_for_tool, streamed) {
        (true, true) => streamed_tool_call(step),
        (true, false) => {
            let message =
                json!({ "role": "assistant", "content": null, "tool_calls": [tool_call(step)] });
            completion(&message, "tool_calls")
        }
        (false, true) => streamed_answer(script).concat(),
        (false, false) => completion(
            &json!({ "role": "assistant", "content": script.answer() }),
            "stop",
        ),
    }
}

/// The call that the model asks for once it has seen `step` tool results.
pub fn tool_call(step: usize) -> Value {
    let function = json!({ "name": TOOLS[step % TOOLS.len()].name, "arguments": TOOL_ARGUMENTS });
    json!({ "id": format!("call_{step:08}"), "type": "function", "function": function })
}

/// A streamed answer in two parts: the event with the first word, and all the other events.
pub(super) fn streamed_answer(script: Script) -> [String; 2] {
    let mut words = script.deltas();
    let first = delta(&json!({ "role": "assistant", "content": words.next() }).to_string());
    // Plain words need no escaping, which keeps a long stream cheap to write.
    let rest: String = words
        .map(|word| delta(&format!(r#"{{"content":"{word}"}}"#)))
        .collect();
    [first, rest + &ending("stop")]
}

/// Names the call first and then sends its arguments in fragments, as providers do.
fn streamed_tool_call(step: usize) -> String {
    let mut call = tool_call(step);
    call["index"] = json!(0);
    call["function"]["arguments"] = json!("");
    let mut events =
        delta(&json!({ "role": "assistant", "content": null, "tool_calls": [call] }).to_string());
    for fragment in TOOL_ARGUMENTS.split_inclusive(',') {
        let call = json!({ "index": 0, "function": { "arguments": fragment } });
        events += &delta(&json!({ "tool_calls": [call] }).to_string());
    }
    events + &ending("tool_calls")
}

fn completion(message: &Value, finish_reason: &str) -> String {
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason });
    envelope(
        "chat.completion",
        &format!(r#""choices":[{choice}],"usage":{USAGE}"#),
    )
}

fn delta(delta: &str) -> String {
    event(&format!(
        r#""choices":[{{"index":0,"delta":{delta},"finish_reason":null}}]"#
    ))
}

fn ending(finish_reason: &str) -> String {
    let finish = event(&format!(
        r#""choices":[{{"index":0,"delta":{{}},"finish_reason":"{finish_reason}"}}]"#
    ));
    let usage = event(&format!(r#""choices":[],"usage":{USAGE}"#));
    format!("{finish}{usage}data: [DONE]\n\n")
}

fn event(fields: &str) -> String {
    format!("data: {}\n\n", envelope("chat.completion.chunk", fields))
}

fn envelope(object: &str, fields: &str) -> String {
    format!(
        r#"{{"id":"chatcmpl-stub","object":"{object}","created":1700000000,"model":"{MODEL}",{fields}}}"#
    )
}
