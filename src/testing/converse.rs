//! Writing a reply as Bedrock's Converse would. An event is a list of its name and its payload.

use bytes::Bytes;
use serde_json::{Value, json};
use tierline_providers::internal::write_frame;

use super::Say;
use super::script::halves;
use super::write::{Written, finish, object};

pub(super) fn frame(event: &Value) -> Bytes {
    let name = event[0].as_str().unwrap_or_default();
    let headers = [(":message-type", "event"), (":event-type", name)];
    write_frame(&headers, event[1].to_string().as_bytes()).into()
}

pub(super) fn reply(say: &Say) -> Written {
    let mut content = vec![json!(["messageStart", {"role": "assistant"}])];
    let mut blocks = Vec::new();
    let mut add = |block: Value, start: Option<Value>, deltas: Vec<Value>| {
        let index = blocks.len();
        if let Some(start) = start {
            content
                .push(json!(["contentBlockStart", {"contentBlockIndex": index, "start": start}]));
        }
        for delta in deltas {
            content
                .push(json!(["contentBlockDelta", {"contentBlockIndex": index, "delta": delta}]));
        }
        content.push(json!(["contentBlockStop", {"contentBlockIndex": index}]));
        blocks.push(block);
    };
    if let Some(thought) = &say.thought {
        let whole = json!({"reasoningText": {"text": thought, "signature": thought}});
        let deltas =
            ["text", "signature"].map(|field| json!({"reasoningContent": {field: thought}}));
        add(json!({"reasoningContent": whole}), None, deltas.into());
    }
    if !say.text.is_empty() {
        let deltas = say.words().map(|word| json!({"text": word}));
        add(json!({"text": say.text}), None, deltas.collect());
    }
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        let start = json!({"toolUse": {"toolUseId": format!("tooluse_{index}"), "name": name}});
        let mut block = start.clone();
        block["toolUse"]["input"] = object(arguments);
        let deltas = halves(arguments).map(|half| json!({"toolUse": {"input": half}}));
        add(block, Some(start), deltas.into());
    }
    let stop = finish(say, ["end_turn", "tool_use", "max_tokens"]);
    let usage = json!({"inputTokens": say.input_tokens, "outputTokens": say.output_tokens});
    Written {
        whole: json!({
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": stop,
            "usage": usage,
        }),
        content,
        ending: vec![
            json!(["messageStop", {"stopReason": stop}]),
            json!(["metadata", {"usage": usage}]),
        ],
    }
}
