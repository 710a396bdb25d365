use serde_json::json;

use super::Chat;
use crate::model::ChatTools;
use crate::wire::inbound::{Forward, Forwarding, Object};
use crate::wire::row::{Forcing, ReasoningField};

impl Forward for Chat {
    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn forward(&self, body: &mut Object<'_>, to: &Forwarding<'_>) {
        let dialect = to.target.host.chat;
        for name in ["max_tokens", "max_completion_tokens"] {
            match to.output_limit() {
                Some(limit) if name == dialect.output_limit => body.set(name, limit),
                _ => body.remove(name),
            }
        }
        if !dialect.stream_options {
            body.remove("stream_options");
        } else if to.target.streams(to.exchange) {
            let asks_for_usage = |options: &mut Object<'_>| options.set("include_usage", true);
            if body.edit("stream_options", asks_for_usage).is_none() {
                body.set("stream_options", json!({"include_usage": true}));
            }
        }
        tool_choice(body, to);
        let needs_reasoning_off = to.target.spec.chat_tools == ChatTools::WithoutReasoning;
        if needs_reasoning_off && body.has("tools") && !body.has("reasoning_effort") {
            body.set("reasoning_effort", "none");
        }
        body.edit_each("messages", |message| match &*message.text("role") {
            "assistant" => reply(message, to),
            "tool" => to.restore_call_id(message, "tool_call_id"),
            _ => {}
        });
    }
}

/// Some hosts accept a choice and ignore it.
fn tool_choice(body: &mut Object<'_>, to: &Forwarding<'_>) {
    if to.is_only_told() {
        return body.remove("tool_choice");
    }
    match (to.target.host.forcing, to.exchange.forced_tool()) {
        (Forcing::OnlyTool, Some(forced)) => {
            body.retain("tools", |tool| {
                let function = tool.object("function");
                function.is_some_and(|function| function.text("name") == forced)
            });
            body.set("tool_choice", "required");
        }
        (Forcing::Never, _) if body.text("tool_choice") == "none" => {
            body.remove("tools");
            body.remove("tool_choice");
        }
        _ => {}
    }
}

/// Only the ids of a reply's calls can say whose its reasoning is.
fn reply(message: &mut Object<'_>, to: &Forwarding<'_>) {
    let mut is_own = false;
    message.edit_each("tool_calls", |call| {
        if to.issued(&call.text("id")) {
            is_own = true;
        } else {
            call.remove("extra_content");
        }
        to.restore_call_id(call, "id");
    });
    if !is_own {
        for name in ["reasoning_content", "reasoning", "reasoning_details"] {
            message.remove(name);
        }
        // Mistral keeps its reasoning among the parts.
        message.retain("content", |part| part.text("type") != "thinking");
    }
    let needs_the_field = to.target.host.chat.reasoning == ReasoningField::Required;
    if needs_the_field && !message.has("reasoning_content") {
        message.set("reasoning_content", "");
    }
}
