use super::Messages;
use crate::wire::inbound::{Forward, Forwarding, Object};

const LEAST_THINKING_BUDGET: u32 = 1024;

impl Forward for Messages {
    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn forward(&self, body: &mut Object<'_>, to: &Forwarding<'_>) {
        if to.target.host.is_on_vertex() {
            body.remove("model");
            body.set("anthropic_version", "vertex-2023-10-16");
        }
        if let Some(limit) = to.output_limit() {
            limit_output(body, limit);
        }
        if to.is_only_told() {
            body.edit("tool_choice", |choice| {
                choice.set("type", "auto");
                choice.remove("name");
            });
        }
        body.retain("messages", |message| {
            let was_empty = message.json("content") == Some("[]");
            message.retain("content", |it| block(it, to));
            // A reply that was only another tier's reasoning has nothing left.
            was_empty || message.json("content") != Some("[]")
        });
    }
}

/// A budget for thinking must stay below the limit, so it is lowered with it.
fn limit_output(body: &mut Object<'_>, limit: u32) {
    if body.get("max_tokens") == Some(limit) {
        return;
    }
    body.set("max_tokens", limit);
    body.edit("thinking", |thinking| {
        if thinking.get::<u32>("budget_tokens") >= Some(limit) {
            thinking.set("budget_tokens", LEAST_THINKING_BUDGET.max(limit / 2));
        }
    });
}

/// Says whether the block is sent.
fn block(block: &mut Object<'_>, to: &Forwarding<'_>) -> bool {
    match &*block.text("type") {
        "thinking" => return to.restore_signature(block, "signature"),
        "redacted_thinking" => return to.restore_signature(block, "data"),
        "tool_use" => to.restore_call_id(block, "id"),
        "tool_result" => to.restore_call_id(block, "tool_use_id"),
        _ => {}
    }
    true
}
