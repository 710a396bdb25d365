use serde_json::{Value, json};

use super::Chat;
use crate::wire::inbound::{Frames, Heading, Input, Object, Translation, Write, list};

const CHUNK: &str = "chat.completion.chunk";

impl Write for Chat {
    fn whole(&self, translation: &Translation<'_>) -> String {
        let Translation { calls, usage, .. } = translation;
        let mut message =
            json!({"role": "assistant", "content": translation.text, "refusal": null});
        let finish_reason = if translation.is_cut {
            "length"
        } else if calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        };
        if calls.is_empty() {
            message["content"] = translation.text.unwrap_or_default().into();
        } else {
            let calls = calls.iter().map(|call| match &call.input {
                Input::Arguments(arguments) => {
                    let function = json!({"name": call.name, "arguments": arguments});
                    json!({"id": call.id, "type": "function", "function": function})
                }
                Input::Text(input) => {
                    let custom = json!({"name": call.name, "input": input});
                    json!({"id": call.id, "type": "custom", "custom": custom})
                }
            });
            message["tool_calls"] = calls.collect::<Value>();
        }
        let choice = json!({
            "index": 0,
            "message": message,
            "logprobs": null,
            "finish_reason": finish_reason,
        });
        let usage = json!({
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.total(),
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        });
        let body = envelope(translation.heading, "chat.completion");
        let body = body.with("choices", [choice]).with("usage", usage);
        body.to_string()
    }

    fn begin(&self, whole: &Object<'_>, out: &mut Frames) {
        let choice = delta_choice(&json!({"role": "assistant", "content": ""}));
        out.data(as_chunk(whole).with("choices", [choice]));
    }

    fn text(&self, heading: &Heading, delta: &str, out: &mut Frames) {
        let choice = delta_choice(&json!({"content": delta}));
        out.data(envelope(heading, CHUNK).with("choices", [choice]));
    }

    fn rest(&self, whole: &Object<'_>, has_begun: bool, out: &mut Frames) {
        let chunk = as_chunk(whole);
        for mut choice in whole.objects("choices") {
            let mut delta = choice.object("message").unwrap_or_default().into_owned();
            if has_begun {
                delta.remove("role");
                delta.remove("content");
            }
            let mut index = 0;
            delta.edit_each("tool_calls", |call| {
                call.set("index", index);
                index += 1;
            });
            let finish = Object::default()
                .with("index", choice.get::<u64>("index").unwrap_or_default())
                .with_json("delta", "{}")
                .with("finish_reason", choice.text("finish_reason"));
            choice.remove("message");
            if !delta.is_empty() {
                let choice = choice.with_json("delta", delta).with("finish_reason", ());
                out.data(chunk.clone().with_json("choices", list([choice])));
            }
            out.data(chunk.clone().with_json("choices", list([finish])));
        }
        if let Some(usage) = whole.json("usage").filter(|_| out.wants_usage) {
            out.data(chunk.with_json("choices", "[]").with_json("usage", usage));
        }
        out.data("[DONE]");
    }
}

fn envelope(heading: &Heading, object: &str) -> Object<'static> {
    Object::default()
        .with("id", format!("chatcmpl-{}", heading.id))
        .with("object", object)
        .with("created", heading.created)
        .with("model", &heading.model)
}

fn as_chunk<'a>(whole: &Object<'a>) -> Object<'a> {
    let mut chunk = whole.clone().with("object", CHUNK);
    chunk.remove("usage");
    chunk
}

fn delta_choice(delta: &Value) -> Value {
    json!({"index": 0, "delta": delta, "finish_reason": null})
}
