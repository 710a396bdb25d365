use serde_json::json;

use super::Messages;
use crate::wire::inbound::{Frames, Heading, Input, Object, Translation, Write, list};

/// The fields of a message that a stream gives at its end.
const ENDING: [&str; 3] = ["stop_reason", "stop_sequence", "stop_details"];

impl Write for Messages {
    fn whole(&self, translation: &Translation<'_>) -> String {
        let Translation { heading, usage, .. } = translation;
        let mut blocks = Vec::new();
        if let Some(text) = translation.text {
            blocks.push(Object::of_type("text").with("text", text));
        }
        if let Some(parcel) = &translation.parcel {
            blocks.push(Object::of_type("redacted_thinking").with("data", parcel));
        }
        for call in &translation.calls {
            let block = Object::of_type("tool_use")
                .with("id", &call.id)
                .with("name", call.name);
            blocks.push(match &call.input {
                Input::Arguments(arguments) => block.with_json("input", arguments),
                Input::Text(input) => block.with("input", json!({"input": input})),
            });
        }
        let stop_reason = if translation.is_cut {
            "max_tokens"
        } else if translation.calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        };
        let in_cache = usage.cached.saturating_add(usage.cache_write);
        let usage = json!({
            "input_tokens": usage.input.saturating_sub(in_cache),
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        });
        Object::of_type("message")
            .with("id", format!("msg_{}", heading.id))
            .with("role", "assistant")
            .with("model", &heading.model)
            .with_json("content", list(blocks))
            .with("stop_reason", stop_reason)
            .with("stop_sequence", ())
            .with("usage", usage)
            .to_string()
    }

    fn begin(&self, whole: &Object<'_>, out: &mut Frames) {
        start(whole, out);
        open_block(0, &Object::of_type("text").with("text", ""), out);
    }

    fn text(&self, _: &Heading, delta: &str, out: &mut Frames) {
        add(0, "text_delta", "text", delta, out);
    }

    fn rest(&self, whole: &Object<'_>, has_begun: bool, out: &mut Frames) {
        if !has_begun {
            start(whole, out);
        }
        for (index, block) in whole.objects("content").iter().enumerate() {
            if index > 0 || !has_begun {
                fill_block(index, block, out);
            }
            out.event(&Object::of_type("content_block_stop").with("index", index));
        }
        let mut delta = Object::default().with("stop_sequence", ());
        for name in ENDING {
            if let Some(json) = whole.json(name) {
                delta.set_json(name, json);
            }
        }
        let usage = whole.json("usage").unwrap_or(r#"{"output_tokens":0}"#);
        let event = Object::of_type("message_delta").with_json("delta", delta);
        out.event(&event.with_json("usage", usage));
        out.event(&Object::of_type("message_stop"));
    }
}

fn start(whole: &Object<'_>, out: &mut Frames) {
    let mut message = whole.clone().with_json("content", "[]");
    for name in ENDING {
        if message.has(name) {
            message.set(name, ());
        }
    }
    message.edit("usage", |usage| usage.set("output_tokens", 0));
    out.event(&Object::of_type("message_start").with_json("message", message));
}

/// Opens a block empty and sends its content as deltas, since that is all that some clients read.
fn fill_block(index: usize, block: &Object<'_>, out: &mut Frames) {
    let empty = block.clone();
    match &*block.text("type") {
        "text" => {
            open_block(index, &empty.with("text", ""), out);
            add(index, "text_delta", "text", &block.text("text"), out);
        }
        "thinking" => {
            open_block(
                index,
                &empty.with("thinking", "").with("signature", ""),
                out,
            );
            for (kind, field) in [
                ("thinking_delta", "thinking"),
                ("signature_delta", "signature"),
            ] {
                add(index, kind, field, &block.text(field), out);
            }
        }
        _ if let Some(input) = block.json("input") => {
            open_block(index, &empty.with_json("input", "{}"), out);
            add(index, "input_json_delta", "partial_json", input, out);
        }
        _ => open_block(index, block, out),
    }
}

fn open_block(index: usize, block: &Object<'_>, out: &mut Frames) {
    let event = Object::of_type("content_block_start").with("index", index);
    out.event(&event.with_json("content_block", block));
}

fn add(index: usize, kind: &str, field: &str, text: &str, out: &mut Frames) {
    let event = Object::of_type("content_block_delta").with("index", index);
    out.event(&event.with_json("delta", Object::of_type(kind).with(field, text)));
}
