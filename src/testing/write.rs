//! Writing a reply in any protocol, as a provider would.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Say;
#[cfg(feature = "bedrock")]
use super::converse;
use super::read::Protocol;
use super::script::halves;
use crate::providers::Finish;

/// One reply, both plain and as events.
pub(super) struct Written {
    pub(super) whole: Value,
    pub(super) content: Vec<Value>,
    pub(super) ending: Vec<Value>,
}

/// The chunks of a whole stream.
pub(super) fn events(protocol: Protocol, say: &Say) -> Vec<Bytes> {
    let written = reply(protocol, say);
    let events = written.content.iter().chain(&written.ending);
    events.map(|event| frame(protocol, event)).collect()
}

pub(super) fn events_before_the_end(protocol: Protocol, say: &Say) -> Vec<Bytes> {
    let written = reply(protocol, say);
    let events = written.content.iter().map(|event| frame(protocol, event));
    events.chain([ping(protocol)]).collect()
}

/// A chunk that keeps a stream open, and is no output.
pub(super) fn ping(protocol: Protocol) -> Bytes {
    match protocol {
        #[cfg(feature = "bedrock")]
        Protocol::Converse => converse::frame(&json!(["messageStart", {"role": "assistant"}])),
        _ => ": ping\n\n".into(),
    }
}

fn frame(protocol: Protocol, event: &Value) -> Bytes {
    match (protocol, event.as_str(), event["type"].as_str()) {
        #[cfg(feature = "bedrock")]
        (Protocol::Converse, ..) => converse::frame(event),
        (_, Some(terminator), _) => format!("data: {terminator}\n\n").into(),
        (_, None, Some(name)) => format!("event: {name}\ndata: {event}\n\n").into(),
        (_, None, None) => format!("data: {event}\n\n").into(),
    }
}

pub(super) fn reply(protocol: Protocol, say: &Say) -> Written {
    match protocol {
        Protocol::Chat => chat(say),
        Protocol::Responses => responses(say),
        Protocol::Messages => messages(say),
        Protocol::Gemini => gemini(say),
        #[cfg(feature = "bedrock")]
        Protocol::Converse => converse::reply(say),
    }
}

pub(super) fn finish<'a>(say: &Say, [stop, calls, length]: [&'a str; 3]) -> &'a str {
    match (say.finish, say.calls.is_empty()) {
        (Finish::Length, _) => length,
        (_, true) => stop,
        (_, false) => calls,
    }
}

pub(super) fn object(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| json!({}))
}

fn chat(say: &Say) -> Written {
    let call = |index: usize, name: &str, arguments: &str| {
        json!({
            "index": index,
            "id": format!("call_{index}"),
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        })
    };
    let mut deltas = vec![json!({"role": "assistant", "reasoning_content": say.thought})];
    deltas.extend(say.words().map(|word| json!({"content": word})));
    let mut calls = Vec::new();
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        let [head, tail] = halves(arguments);
        deltas.push(json!({"tool_calls": [call(index, name, head)]}));
        deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]}));
        calls.push(call(index, name, arguments));
    }
    let finish = finish(say, ["stop", "tool_calls", "length"]);
    let usage = json!({"prompt_tokens": say.input_tokens, "completion_tokens": say.output_tokens});
    let message = json!({
        "role": "assistant",
        "content": say.text,
        "reasoning_content": say.thought,
        "tool_calls": calls,
    });
    Written {
        whole: json!({
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": usage,
        }),
        content: deltas
            .iter()
            .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}))
            .collect(),
        ending: vec![
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}),
            json!({"choices": [], "usage": usage}),
            json!("[DONE]"),
        ],
    }
}

fn responses(say: &Say) -> Written {
    let mut output = Vec::new();
    if let Some(thought) = &say.thought {
        output.push(json!({
            "type": "reasoning",
            "id": "rs_0",
            "summary": [],
            "encrypted_content": thought,
        }));
    }
    if !say.text.is_empty() {
        output.push(json!({
            "type": "message",
            "id": "msg_0",
            "role": "assistant",
            "content": [{"type": "output_text", "text": say.text}],
        }));
    }
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        output.push(json!({
            "type": "function_call",
            "id": format!("fc_{index}"),
            "call_id": format!("call_{index}"),
            "name": name,
            "arguments": arguments,
        }));
    }
    let words = say
        .words()
        .map(|word| json!({"type": "response.output_text.delta", "delta": word}));
    let mut items = Vec::new();
    for (index, item) in output.iter().enumerate() {
        let event = |kind: &str, field: &str, value: Value| json!({"type": format!("response.{kind}"), "output_index": index, field: value});
        if let Some(arguments) = item["arguments"].as_str() {
            let opened = json!({"type": "function_call", "name": item["name"], "arguments": ""});
            items.push(event("output_item.added", "item", opened));
            for half in halves(arguments) {
                items.push(event("function_call_arguments.delta", "delta", half.into()));
            }
        }
        items.push(event("output_item.done", "item", item.clone()));
    }
    let status = finish(say, ["completed", "completed", "incomplete"]);
    let usage = json!({"input_tokens": say.input_tokens, "output_tokens": say.output_tokens});
    let whole = json!({"status": status, "output": output, "usage": usage});
    Written {
        content: words.chain(items).collect(),
        ending: vec![json!({"type": format!("response.{status}"), "response": whole})],
        whole,
    }
}

fn messages(say: &Say) -> Written {
    // Anthropic counts the input at the start, with a token or so of output.
    let so_far = json!({"input_tokens": say.input_tokens, "output_tokens": 1});
    let mut content = vec![json!({"type": "message_start", "message": {"usage": so_far}})];
    let mut blocks = Vec::new();
    let mut add = |block: Value, empty: Value, deltas: Vec<Value>| {
        let index = blocks.len();
        content
            .push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
        for delta in deltas {
            content.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        content.push(json!({"type": "content_block_stop", "index": index}));
        blocks.push(block);
    };
    if let Some(thought) = &say.thought {
        let block = |text: &str| json!({"type": "thinking", "thinking": text, "signature": text});
        let deltas = ["thinking", "signature"]
            .map(|field| json!({"type": format!("{field}_delta"), field: thought}));
        add(block(thought), block(""), deltas.into());
    }
    if !say.text.is_empty() {
        let block = |text: &str| json!({"type": "text", "text": text});
        let deltas = say
            .words()
            .map(|word| json!({"type": "text_delta", "text": word}));
        add(block(&say.text), block(""), deltas.collect());
    }
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        let id = format!("toolu_{index}");
        let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let deltas =
            halves(arguments).map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        add(block(object(arguments)), block(json!({})), deltas.into());
    }
    let stop = finish(say, ["end_turn", "tool_use", "max_tokens"]);
    let usage = json!({"input_tokens": say.input_tokens, "output_tokens": say.output_tokens});
    Written {
        whole: json!({
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "stop_reason": stop,
            "usage": usage,
        }),
        content,
        ending: vec![
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
            json!({"type": "message_stop"}),
        ],
    }
}

fn gemini(say: &Say) -> Written {
    let mut parts: Vec<Value> = say.words().map(|word| json!({"text": word})).collect();
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        parts.push(json!({
            "functionCall": {"name": name, "args": object(arguments)},
            "thoughtSignature": say.thought.as_ref().filter(|_| index == 0),
        }));
    }
    let last = |parts: &[Value]| {
        json!({
            "candidates": [{
                "content": {"role": "model", "parts": parts},
                "finishReason": finish(say, ["STOP", "STOP", "MAX_TOKENS"]),
            }],
            "usageMetadata": {
                "promptTokenCount": say.input_tokens,
                "candidatesTokenCount": say.output_tokens,
            },
        })
    };
    Written {
        whole: last(&parts),
        content: parts
            .iter()
            .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}))
            .collect(),
        ending: vec![last(&[])],
    }
}
