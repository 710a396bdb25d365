use super::Responses;
use crate::wire::inbound::{Forward, Forwarding, Object, list};

impl Forward for Responses {
    fn history_field(&self) -> &'static str {
        "input"
    }

    fn forward(&self, body: &mut Object<'_>, to: &Forwarding<'_>) {
        if let Some(limit) = to.output_limit() {
            body.set("max_output_tokens", limit);
        }
        if to.is_only_told() {
            body.remove("tool_choice");
        }
        if to.has_later_messages()
            && let Some(text) = body.json("input").filter(|json| json.starts_with('"'))
        {
            let message = Object::default().with("role", "user");
            let input = list([message.with_json("content", text)]);
            body.set_json("input", input);
        }

        let mut lacks_reasoning = false;
        body.retain("input", |item| {
            let kind = item.text("type").into_owned();
            if kind == "reasoning" {
                lacks_reasoning = !reasoning(item, to);
                return !lacks_reasoning;
            }
            let is_of_a_reply = matches!(&*kind, "function_call" | "custom_tool_call")
                || item.text("role") == "assistant";
            lacks_reasoning &= is_of_a_reply;
            // OpenAI refuses an item's id without the reasoning that came with it.
            if is_of_a_reply && (lacks_reasoning || to.is_anothers(&item.text("id"))) {
                item.remove("id");
            }
            to.unmark_id(item, "id");
            to.unmark_id(item, "approval_request_id");
            to.restore_call_id(item, "call_id");
            true
        });
    }
}

/// Says whether the item is sent. Clients may return its id, its encrypted content or both.
fn reasoning(item: &mut Object<'_>, to: &Forwarding<'_>) -> bool {
    let is_own = to.restore_signature(item, "encrypted_content") || to.issued(&item.text("id"));
    to.unmark_id(item, "id");
    is_own
}
