use serde_json::json;

use super::Responses;
use crate::wire::inbound::{Frames, Heading, Input, Object, Translation, Write, list};

/// The fields of a request that a response repeats, and the JSON of each where it is not set.
const REPEATED: [(&str, &str); 7] = [
    ("instructions", "null"),
    ("metadata", "{}"),
    ("parallel_tool_calls", "true"),
    ("temperature", "null"),
    ("tool_choice", r#""auto""#),
    ("tools", "[]"),
    ("top_p", "null"),
];

impl Write for Responses {
    fn whole(&self, translation: &Translation<'_>) -> String {
        let Translation { heading, usage, .. } = translation;
        let cut = json!({"reason": "max_output_tokens"});
        let usage = json!({
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.total(),
        });
        let mut response = Object::default()
            .with("id", format!("resp_{}", heading.id))
            .with("object", "response")
            .with("created_at", heading.created)
            .with("model", &heading.model)
            .with("status", status(translation))
            .with("error", ())
            .with("incomplete_details", translation.is_cut.then_some(cut))
            .with_json("output", list(items(translation)))
            .with("usage", usage);
        let request = Object::parse(translation.request).unwrap_or_default();
        for (name, unset) in REPEATED {
            response.set_json(name, request.json(name).unwrap_or(unset));
        }
        response.to_string()
    }

    fn begin(&self, whole: &Object<'_>, out: &mut Frames) {
        start(whole, out);
        for message in whole.objects("output") {
            let place = Place::of(&message, 0);
            place.open_item(&message, out);
            for part in message.objects("content") {
                place.open_part(0, &part, out);
            }
        }
    }

    fn text(&self, heading: &Heading, delta: &str, out: &mut Frames) {
        let place = Place {
            id: item_id(heading, "msg"),
            index: 0,
        };
        place.add_text(0, delta, out);
    }

    fn rest(&self, whole: &Object<'_>, has_begun: bool, out: &mut Frames) {
        if !has_begun {
            start(whole, out);
        }
        for (index, item) in whole.objects("output").iter().enumerate() {
            Place::of(item, index).write_item(item, has_begun && index == 0, out);
        }
        let kind = match &*whole.text("status") {
            "incomplete" => "incomplete",
            _ => "completed",
        };
        send(event(kind).with_json("response", whole), out);
    }
}

fn status(translation: &Translation<'_>) -> &'static str {
    if translation.is_cut {
        "incomplete"
    } else {
        "completed"
    }
}

fn items(translation: &Translation<'_>) -> Vec<Object<'static>> {
    let item = |kind: &str, prefix: &str| {
        Object::of_type(kind).with("id", item_id(translation.heading, prefix))
    };
    let mut items = Vec::new();
    if let Some(text) = translation.text {
        let part = json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []});
        let message = item("message", "msg").with("status", status(translation));
        items.push(message.with("role", "assistant").with("content", [part]));
    }
    if let Some(parcel) = &translation.parcel {
        let reasoning = item("reasoning", "rs").with_json("summary", "[]");
        items.push(reasoning.with("encrypted_content", parcel));
    }
    for (number, call) in translation.calls.iter().enumerate() {
        let item = match &call.input {
            Input::Arguments(arguments) => {
                item("function_call", &format!("fc_{number}")).with("arguments", arguments)
            }
            Input::Text(input) => {
                item("custom_tool_call", &format!("ctc_{number}")).with("input", input)
            }
        };
        let item = item.with("call_id", &call.id).with("name", call.name);
        items.push(item.with("status", "completed"));
    }
    items
}

fn item_id(heading: &Heading, prefix: &str) -> String {
    heading.stamp.id(&format!("{prefix}_{}", heading.id))
}

fn start(whole: &Object<'_>, out: &mut Frames) {
    let response = whole
        .clone()
        .with("status", "in_progress")
        .with("incomplete_details", ())
        .with_json("output", "[]")
        .with("usage", ());
    for kind in ["created", "in_progress"] {
        send(event(kind).with_json("response", &response), out);
    }
}

/// Where an item is in a response.
struct Place {
    id: String,
    index: usize,
}

impl Place {
    fn of(item: &Object<'_>, index: usize) -> Self {
        let id = item.text("id").into_owned();
        Self { id, index }
    }

    /// If `is_open`, the item is a message whose text has been sent.
    fn write_item(&self, item: &Object<'_>, is_open: bool, out: &mut Frames) {
        if !is_open {
            self.open_item(item, out);
        }
        match &*item.text("type") {
            "message" => {
                for (number, part) in item.objects("content").iter().enumerate() {
                    self.write_part(number, part, is_open, out);
                }
            }
            "function_call" => self.write_input(item, "function_call_arguments", "arguments", out),
            "custom_tool_call" => self.write_input(item, "custom_tool_call_input", "input", out),
            _ => {}
        }
        let done = event("output_item.done").with("output_index", self.index);
        send(done.with_json("item", item), out);
    }

    fn open_item(&self, item: &Object<'_>, out: &mut Frames) {
        let mut empty = item.clone();
        match &*item.text("type") {
            "message" => empty.set_json("content", "[]"),
            "function_call" => empty.set("arguments", ""),
            "custom_tool_call" => empty.set("input", ""),
            _ => {}
        }
        if empty.has("status") {
            empty.set("status", "in_progress");
        }
        let added = event("output_item.added").with("output_index", self.index);
        send(added.with_json("item", empty), out);
    }

    fn write_part(&self, number: usize, part: &Object<'_>, is_open: bool, out: &mut Frames) {
        let text = part.text("text");
        if !is_open {
            self.open_part(number, part, out);
            self.add_text(number, &text, out);
        }
        let done = self.in_part("output_text.done", number).with("text", &text);
        send(done.with_json("logprobs", "[]"), out);
        let done = self.in_part("content_part.done", number);
        send(done.with_json("part", part), out);
    }

    fn open_part(&self, number: usize, part: &Object<'_>, out: &mut Frames) {
        let added = self.in_part("content_part.added", number);
        send(added.with_json("part", part.clone().with("text", "")), out);
    }

    fn add_text(&self, number: usize, delta: &str, out: &mut Frames) {
        let event = self.in_part("output_text.delta", number);
        send(event.with("delta", delta).with_json("logprobs", "[]"), out);
    }

    fn write_input(&self, call: &Object<'_>, kind: &str, field: &str, out: &mut Frames) {
        let input = call.text(field);
        let delta = self.in_item(&format!("{kind}.delta"));
        send(delta.with("delta", &input), out);
        let done = self.in_item(&format!("{kind}.done"));
        send(
            done.with("name", call.text("name")).with(field, &input),
            out,
        );
    }

    fn in_item(&self, kind: &str) -> Object<'static> {
        let event = event(kind).with("item_id", &self.id);
        event.with("output_index", self.index)
    }

    fn in_part(&self, kind: &str, number: usize) -> Object<'static> {
        self.in_item(kind).with("content_index", number)
    }
}

fn event(kind: &str) -> Object<'static> {
    Object::of_type(&format!("response.{kind}"))
}

fn send(event: Object<'_>, out: &mut Frames) {
    out.event(&event.with("sequence_number", out.count));
}
