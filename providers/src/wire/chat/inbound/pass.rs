use serde_json::json;

use crate::wire::inbound::{Conduit, Flow, Object, Pass, list};
use crate::{Reply, ToolCall};

/// The fields of a delta that hold text to show.
const TEXTS: [&str; 3] = ["content", "reasoning_content", "reasoning"];

/// Servers number and split a stream's calls in ways that SDKs cannot join. So the calls are taken
/// out of their chunks, and sent in one as the decoder has joined them.
#[derive(Default)]
pub(super) struct Chunks {
    /// The first chunk that had a choice, without that.
    envelope: Option<Object<'static>>,
    /// The fragments that named a tool.
    openers: Vec<Object<'static>>,
    has_finish_reason: bool,
}

impl Pass for Chunks {
    fn whole(&mut self, body: &mut Object<'_>, conduit: &mut Conduit<'_>) {
        body.set("model", &conduit.model);
        // The decoder reads only the first choice.
        let mut is_first = true;
        body.edit_each("choices", |choice| {
            let is_cut = (is_first && conduit.is_cut) || choice.text("finish_reason") == "length";
            is_first = false;
            choice.edit("message", |message| {
                conduit.written.has_other_output |= has_other_output(message);
                if is_cut {
                    message.remove("tool_calls");
                }
                message.edit_each("tool_calls", |call| {
                    call.set("id", conduit.call_id(&call.text("id")));
                });
            });
            if is_cut {
                choice.set("finish_reason", "length");
            }
        });
    }

    fn event(&mut self, chunk: &mut Object<'_>, conduit: &mut Conduit<'_>) {
        chunk.set("model", &conduit.model);
        let mut flow = Flow::Other;
        let mut choices = 0;
        let mut has_only_calls = true;
        chunk.edit_each("choices", |choice| {
            choices += 1;
            let had_only_calls = choice.edit("delta", |delta| {
                flow = screen(delta, conduit);
                self.take_calls(delta) && delta.is_empty()
            });
            if !choice.text("finish_reason").is_empty() {
                self.has_finish_reason = true;
                flow = Flow::End;
                if conduit.is_cut {
                    choice.set("finish_reason", "length");
                }
            }
            has_only_calls &= had_only_calls == Some(true) && flow != Flow::End;
        });
        if choices > 0 && self.envelope.is_none() {
            let mut envelope = chunk.clone().into_owned();
            envelope.remove("usage");
            self.envelope = Some(envelope);
        }
        let is_only_usage = choices == 0 && chunk.has("usage");
        if !conduit.frames.wants_usage {
            chunk.remove("usage");
        }
        if is_only_usage && conduit.frames.wants_usage {
            conduit.send(Flow::End, chunk);
        } else if !is_only_usage && (choices == 0 || !has_only_calls) {
            conduit.send_delta(flow, chunk);
        }
    }

    fn end(&mut self, reply: &Reply, conduit: &mut Conduit<'_>) {
        let has_calls = reply.calls().next().is_some() && !conduit.is_cut;
        if has_calls {
            let delta = Object::default().with_json("tool_calls", self.calls(reply, conduit));
            conduit.send_before_the_end(&self.chunk(&delta, None));
        }
        if !self.has_finish_reason {
            let reason = if has_calls { "tool_calls" } else { "stop" };
            conduit.send_before_the_end(&self.chunk(&Object::default(), Some(reason)));
        }
        conduit.frames.data("[DONE]");
    }
}

impl Chunks {
    /// Says whether the delta had calls.
    fn take_calls(&mut self, delta: &mut Object<'_>) -> bool {
        if !delta.has("tool_calls") {
            return false;
        }
        for fragment in delta.objects("tool_calls") {
            if names_a_tool(&fragment, "function") || names_a_tool(&fragment, "custom") {
                self.openers.push(fragment.into_owned());
            }
        }
        delta.remove("tool_calls");
        true
    }

    fn calls(&mut self, reply: &Reply, conduit: &mut Conduit<'_>) -> String {
        // Some servers repeat the name in every fragment.
        if self.openers.len() != reply.calls().count() {
            self.openers.dedup_by(|a, b| a.json("id") == b.json("id"));
        }
        let mut openers = self.openers.drain(..);
        list(reply.calls().enumerate().map(|(index, call)| {
            let opener = openers.next().unwrap_or_default();
            let id = conduit.call_id(&opener.text("id"));
            filled(opener, call).with("index", index).with("id", id)
        }))
    }

    fn chunk(&self, delta: &Object<'_>, finish_reason: Option<&str>) -> Object<'static> {
        let choice = Object::default()
            .with("index", 0)
            .with_json("delta", delta)
            .with("finish_reason", finish_reason);
        let envelope = self.envelope.clone().unwrap_or_default();
        envelope.with_json("choices", list([choice]))
    }
}

fn names_a_tool(fragment: &Object<'_>, kind: &str) -> bool {
    let body = fragment.object(kind);
    body.is_some_and(|body| !body.text("name").is_empty())
}

fn filled(opener: Object<'static>, call: &ToolCall) -> Object<'static> {
    if names_a_tool(&opener, "custom") {
        return opener.with(
            "custom",
            json!({"name": call.name(), "input": call.arguments}),
        );
    }
    let function = json!({"name": call.name(), "arguments": call.arguments()});
    opener.with("type", "function").with("function", function)
}

fn screen(delta: &mut Object<'_>, conduit: &mut Conduit<'_>) -> Flow {
    conduit.written.has_other_output |= has_other_output(delta);
    let Some(field) = TEXTS.iter().find(|field| !delta.text(field).is_empty()) else {
        return Flow::Other;
    };
    conduit.screen(delta, field);
    Flow::of_text(&delta.text(field))
}

fn has_other_output(message: &Object<'_>) -> bool {
    message.has("audio") || message.has("images")
}
