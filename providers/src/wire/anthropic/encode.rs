use serde_json::{Value, json};

use super::Messages;
use crate::wire::replay::{Piece, filled, with_files};
use crate::wire::{Encode, Json, Replay, Target, claude, output, schema};
use crate::{Content, Effort, Exchange, Media, Setting, ToolChoice, ToolResult, ToolSpec};

impl Encode for Messages {
    fn fields(&self, target: &Target) -> Value {
        let options = &target.options;
        let effort = claude::effort(target);
        let format = options.output_schema.as_ref().and_then(|schema| {
            let schema = output::for_claude(schema.schema()).ok()?;
            Some(json!({"type": "json_schema", "schema": schema}))
        });
        let output_config = (effort.is_some() || format.is_some())
            .then(|| json!({"effort": effort, "format": format}));
        let is_on_vertex = target.host.is_on_vertex();
        json!({
            "model": (!is_on_vertex).then(|| target.name()),
            "anthropic_version": is_on_vertex.then_some("vertex-2023-10-16"),
            "stream": options.stream.then_some(true),
            "max_tokens": options.max_output_tokens,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "stop_sequences": options.stop,
            "thinking": claude::thinking(target, "thinking"),
            "output_config": output_config,
        })
    }

    fn field_of(&self, _: &Target, setting: &Setting) -> Option<&'static str> {
        Some(match setting {
            Setting::MaxOutputTokens(_) => "max_tokens",
            Setting::Temperature(_) => "temperature",
            Setting::TopP(_) => "top_p",
            Setting::Stop(_) => "stop_sequences",
            Setting::Reasoning(Effort::None) => "thinking",
            Setting::Reasoning(_) => "output_config.effort",
            Setting::ToolChoice(_) | Setting::ParallelCalls(_) => "tool_choice",
            Setting::OutputSchema(_) => "output_config.format",
        })
    }

    fn tool(&self, _: &Target, tool: &ToolSpec) -> Value {
        json!({
            "name": tool.name(),
            "description": tool.description(),
            "input_schema": schema::portable(tool.schema(), |_| {}),
        })
    }

    fn open(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        let mark = cache_mark(target, exchange);
        // The mark on the request follows the end of the conversation. The one on the system prompt
        // lets other conversations share the tools and the prompt.
        if !target.host.is_on_vertex() && !target.options.body.contains_key("cache_control") {
            out.field_if_some("cache_control", mark.as_ref());
        }
        if !exchange.system().trim().is_empty() {
            out.next(r#""system":[{"type":"text""#)
                .field("text", exchange.system());
            out.field_if_some("cache_control", mark.as_ref()).raw("}]");
        }
        out.next(r#""messages":["#);
    }

    fn message(&self, out: &mut Json, _: &Target, exchange: &Exchange<'_>, message: Replay<'_>) {
        let role = if matches!(message, Replay::Assistant(_)) {
            "assistant"
        } else {
            "user"
        };
        out.next("{").field("role", role).next(r#""content":["#);
        // Claude rejects thinking whose prompt or tools have changed.
        match message.bound_to(exchange) {
            Replay::User { content, .. } => {
                for piece in filled(content) {
                    user_block(out, piece);
                }
            }
            Replay::Assistant(past) => {
                for piece in past.pieces() {
                    assistant_block(out, &piece);
                }
            }
            Replay::Results(past, results) => {
                for (call, result) in past.answered(results) {
                    out.next(r#"{"type":"tool_result""#)
                        .field("tool_use_id", &call.id());
                    result_content(out, result);
                    out.field("is_error", &result.is_error).raw("}");
                }
            }
        }
        out.raw("]}");
    }

    /// Vertex has refused the mark on the request, so there the last block has it.
    fn last_message(
        &self,
        out: &mut Json,
        target: &Target,
        exchange: &Exchange<'_>,
        message: Replay<'_>,
    ) -> bool {
        let Some(mark) = cache_mark(target, exchange).filter(|_| target.host.is_on_vertex()) else {
            return false;
        };
        self.message(out, target, exchange, message);
        out.insert_field("cache_control", &mark, "}]}");
        true
    }

    fn tools(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        target.write_tools(out.next(r#""tools":"#), exchange.tools());
        let is_serial = target.options.forbids_parallel_calls;
        let mut choice = match (exchange.forced_tool(), target.options.tool_choice) {
            (Some(name), _) => json!({"type": "tool", "name": name}),
            (None, ToolChoice::Required) => json!({"type": "any"}),
            (None, ToolChoice::None) => json!({"type": "none"}),
            (None, ToolChoice::Auto) if is_serial => json!({"type": "auto"}),
            (None, ToolChoice::Auto) => return,
        };
        if is_serial && choice["type"] != "none" {
            choice["disable_parallel_tool_use"] = true.into();
        }
        out.field("tool_choice", &choice);
    }
}

fn cache_mark(target: &Target, exchange: &Exchange<'_>) -> Option<Value> {
    let by_default = !exchange.tools().is_empty();
    let caches = target.options.prompt_caching.unwrap_or(by_default);
    caches.then(|| json!({"type": "ephemeral"}))
}

fn result_content(out: &mut Json, result: &ToolResult) {
    if result.files.is_empty() {
        out.field("content", &*result.text);
        return;
    }
    out.next(r#""content":["#);
    for piece in filled(&with_files(result)) {
        user_block(out, piece);
    }
    out.raw("]");
}

fn user_block(out: &mut Json, piece: &Content) {
    let file = |kind: &str, media: &Media| {
        json!({
            "type": kind,
            "source": {"type": "base64", "media_type": media.media_type(), "data": media.base64()},
        })
    };
    out.next("").value(&match piece {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image(image) => file("image", image),
        Content::Pdf(pdf) => file("document", pdf),
    });
}

fn assistant_block(out: &mut Json, piece: &Piece<'_>) {
    match piece {
        Piece::Text(text, _) => {
            out.next(r#"{"type":"text""#).field("text", text).raw("}");
        }
        Piece::Call(call) => {
            out.next(r#"{"type":"tool_use""#)
                .field("id", &call.id())
                .field("name", &call.name());
            out.next(r#""input":"#).raw(call.arguments()).raw("}");
        }
        Piece::Reasoning(block) => {
            // Thinking that was never signed would be rejected.
            if block.contains_key("signature") || block.contains_key("data") {
                out.next("").value(block);
            }
        }
    }
}
