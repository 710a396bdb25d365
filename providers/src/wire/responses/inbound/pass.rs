use serde_json::json;

use crate::wire::inbound::{Conduit, Flow, Object, Pass};

#[derive(Default)]
pub(super) struct Events {
    /// The ids of the items that have been added, in order.
    items: Vec<String>,
}

impl Pass for Events {
    fn whole(&mut self, response: &mut Object<'_>, conduit: &mut Conduit<'_>) {
        response.set("model", &conduit.model);
        let mut index = 0;
        response.retain("output", |item| {
            if item.text("id").is_empty() {
                let streamed = self.items.get(index).cloned();
                item.set("id", streamed.unwrap_or_else(|| unnamed(index)));
            }
            index += 1;
            let is_kept = mark(item, conduit) != Flow::Call || !conduit.is_cut;
            if is_kept {
                conduit.remember(item);
            }
            is_kept
        });
        // llama.cpp calls a reply that hit the output limit `completed`.
        if conduit.is_cut && response.text("status") != "incomplete" {
            response.set("status", "incomplete");
            response.set("incomplete_details", json!({"reason": "max_output_tokens"}));
        }
    }

    fn event(&mut self, event: &mut Object<'_>, conduit: &mut Conduit<'_>) {
        let kind = event.text("type").into_owned();
        let kind = kind.strip_prefix("response.").unwrap_or(&kind);
        self.fill_gaps(kind, event, conduit);
        conduit.stamp.mark_id(event, "item_id");
        event.edit("response", |response| self.whole(response, conduit));
        let item_flow = event.edit("item", |item| {
            let flow = mark(item, conduit);
            if kind == "output_item.done" {
                conduit.remember(item);
            }
            flow
        });
        match kind {
            "completed" | "incomplete" => {
                if conduit.is_cut {
                    event.set("type", "response.incomplete");
                }
                conduit.send(Flow::End, event);
            }
            "output_text.delta" | "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                conduit.screen(event, "delta");
                conduit.send_delta(Flow::of_text(&event.text("delta")), event);
            }
            _ if kind.ends_with(".delta") => {
                conduit.screen(event, "delta");
                conduit.send_delta(Flow::Other, event);
            }
            _ => conduit.send(item_flow.unwrap_or(Flow::Other), event),
        }
    }
}

impl Events {
    /// Adds the ids and the numbers that llama.cpp leaves out, and without which the SDKs fail.
    fn fill_gaps(&mut self, kind: &str, event: &mut Object<'_>, conduit: &Conduit<'_>) {
        if !event.has("sequence_number") {
            event.set("sequence_number", conduit.frames.count);
        }
        let id = event.edit("item", |item| {
            if kind == "output_item.added" {
                self.items.push(item.text("id").into_owned());
            }
            let newest = self.items.len().saturating_sub(1);
            if item.text("id").is_empty() {
                item.set("id", unnamed(newest));
                if let Some(id) = self.items.last_mut().filter(|id| id.is_empty()) {
                    *id = unnamed(newest);
                }
            }
            item.text("id").into_owned()
        });
        if event.has("output_index") || (id.is_none() && !event.has("item_id")) {
            return;
        }
        let id = id.unwrap_or_else(|| event.text("item_id").into_owned());
        let index = self.items.iter().rposition(|known| *known == id);
        let newest = self.items.len().saturating_sub(1);
        event.set("output_index", index.unwrap_or(newest));
        if kind.starts_with("output_text") || kind.starts_with("content_part") {
            event.set("content_index", 0);
        }
    }
}

fn unnamed(index: usize) -> String {
    format!("item{index}")
}

fn mark(item: &mut Object<'_>, conduit: &mut Conduit<'_>) -> Flow {
    conduit.stamp.mark_id(item, "id");
    conduit.stamp.mark_id(item, "call_id");
    match &*item.text("type") {
        "reasoning" if item.text("encrypted_content").is_empty() => {}
        "reasoning" => conduit.stamp.mark_signature(item, "encrypted_content"),
        "message" => {}
        "function_call" | "custom_tool_call" => return Flow::Call,
        _ => conduit.written.has_other_output = true,
    }
    // Any other item has this only if the client is to answer it.
    if item.has("call_id") {
        Flow::Call
    } else {
        Flow::Other
    }
}
