use crate::Reply;
use crate::wire::inbound::{Conduit, Flow, Object, Pass};

#[derive(Default)]
pub(super) struct Events {
    /// Whether the signature of the open block has its mark.
    is_marked: bool,
    has_stopped: bool,
}

impl Pass for Events {
    fn whole(&mut self, message: &mut Object<'_>, conduit: &mut Conduit<'_>) {
        message.set("model", &conduit.model);
        message.retain("content", |it| {
            let flow = self.block(it, conduit);
            if it.text("type") == "thinking" && !self.is_marked {
                conduit.stamp.mark_signature(it, "signature");
            }
            flow != Flow::Call || !conduit.is_cut
        });
    }

    fn event(&mut self, event: &mut Object<'_>, conduit: &mut Conduit<'_>) {
        let flow = match &*event.text("type") {
            "content_block_delta" => {
                let flow = event.edit("delta", |delta| self.delta(delta, conduit));
                return conduit.send_delta(flow.unwrap_or(Flow::Other), event);
            }
            "content_block_start" => {
                let flow = event.edit("content_block", |it| self.block(it, conduit));
                flow.unwrap_or(Flow::Other)
            }
            "message_start" => {
                event.edit("message", |message| self.whole(message, conduit));
                Flow::Other
            }
            "message_delta" => Flow::End,
            "message_stop" => {
                self.has_stopped = true;
                Flow::End
            }
            // The server sends its own.
            "ping" => return,
            _ => Flow::Other,
        };
        conduit.send(flow, event);
    }

    fn unchanged_text_event(&self) -> Option<&'static str> {
        Some("content_block_delta")
    }

    fn end(&mut self, _: &Reply, conduit: &mut Conduit<'_>) {
        if !self.has_stopped {
            conduit.send(Flow::End, &Object::of_type("message_stop"));
        }
    }
}

impl Events {
    fn block(&mut self, block: &mut Object<'_>, conduit: &mut Conduit<'_>) -> Flow {
        self.is_marked = false;
        match &*block.text("type") {
            "text" => return Flow::of_text(&block.text("text")),
            "tool_use" => {
                block.set("id", conduit.call_id(&block.text("id")));
                return Flow::Call;
            }
            "thinking" if block.text("signature").is_empty() => {}
            "thinking" => self.mark(block, conduit),
            "redacted_thinking" => conduit.stamp.mark_signature(block, "data"),
            _ => conduit.written.has_other_output = true,
        }
        Flow::Other
    }

    fn delta(&mut self, delta: &mut Object<'_>, conduit: &mut Conduit<'_>) -> Flow {
        let field = match &*delta.text("type") {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "input_json_delta" => {
                conduit.screen(delta, "partial_json");
                return Flow::Other;
            }
            "signature_delta" if !self.is_marked => {
                self.mark(delta, conduit);
                return Flow::Other;
            }
            _ => return Flow::Other,
        };
        conduit.screen(delta, field);
        Flow::of_text(&delta.text(field))
    }

    fn mark(&mut self, holder: &mut Object<'_>, conduit: &Conduit<'_>) {
        conduit.stamp.mark_signature(holder, "signature");
        self.is_marked = true;
    }
}
