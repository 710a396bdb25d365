use serde_json::{Value, json};

use super::Responses;
use crate::wire::options::openai_tool_choice;
use crate::wire::replay::{PastReply, Piece, filled, with_files};
use crate::wire::{Encode, Json, Replay, Target, output, schema};
use crate::{Content, Exchange, Setting, ToolSpec};

impl Encode for Responses {
    fn fields(&self, target: &Target) -> Value {
        let options = &target.options;
        let text = options.output_schema.as_ref().map(|schema| {
            let mut format = output::openai_format(target.host, schema);
            format["type"] = "json_schema".into();
            json!({"format": format})
        });
        // No summary is asked for: OpenAI refuses that to an organisation that it has not verified.
        let reasoning = options.effort.map(|effort| json!({"effort": effort}));
        let asks_for_reasoning = target.host.asks_for_encrypted_reasoning;
        json!({
            "model": target.name(),
            "stream": options.stream.then_some(true),
            // The default keeps every conversation on OpenAI's servers.
            "store": false,
            "max_output_tokens": options.max_output_tokens,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "reasoning": reasoning,
            "include": asks_for_reasoning.then_some(["reasoning.encrypted_content"]),
            "text": text,
        })
    }

    fn field_of(&self, _: &Target, setting: &Setting) -> Option<&'static str> {
        match setting {
            Setting::MaxOutputTokens(_) => Some("max_output_tokens"),
            Setting::Temperature(_) => Some("temperature"),
            Setting::TopP(_) => Some("top_p"),
            Setting::Stop(_) => None,
            Setting::Reasoning(_) => Some("reasoning.effort"),
            Setting::ToolChoice(_) => Some("tool_choice"),
            Setting::OutputSchema(_) => Some("text.format"),
            Setting::ParallelCalls(_) => Some("parallel_tool_calls"),
        }
    }

    fn tool(&self, _: &Target, tool: &ToolSpec) -> Value {
        json!({
            "type": "function",
            "name": tool.name(),
            "description": tool.description(),
            "parameters": schema::portable(tool.schema(), |_| {}),
            // Left unsaid, the server turns this on and makes every optional property required.
            "strict": false,
        })
    }

    fn open(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        let system = exchange.system();
        if system.is_empty() {
            out.next(r#""input":["#);
        } else if target.spec.rules.caches_instructions {
            out.field("instructions", system).next(r#""input":["#);
        } else {
            out.next(r#""input":[{"type":"message","role":"developer""#)
                .field("content", system)
                .raw("}");
        }
    }

    fn message(&self, out: &mut Json, _: &Target, _: &Exchange<'_>, message: Replay<'_>) {
        match message {
            Replay::User { content, .. } => user(out, content),
            Replay::Assistant(past) => assistant(out, past),
            Replay::Results(past, results) => {
                for (call, result) in past.answered(results) {
                    out.next(r#"{"type":"function_call_output""#)
                        .field("call_id", &call.id());
                    if result.files.is_empty() {
                        out.field("output", &*result.text);
                    } else {
                        pieces(out.next(r#""output":"#), &with_files(result));
                    }
                    out.raw("}");
                }
            }
        }
    }

    fn tools(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        target.write_tools(out.next(r#""tools":"#), exchange.tools());
        if let Some(name) = exchange.forced_tool() {
            out.next(r#""tool_choice":{"type":"function""#)
                .field("name", name)
                .raw("}");
        } else if let Some(choice) = openai_tool_choice(target.options.tool_choice) {
            out.field("tool_choice", choice);
        }
        if target.options.forbids_parallel_calls {
            out.field("parallel_tool_calls", &false);
        }
    }
}

fn user(out: &mut Json, content: &[Content]) {
    pieces(
        out.next(r#"{"type":"message","role":"user","content":"#),
        content,
    );
    out.raw("}");
}

fn pieces(out: &mut Json, content: &[Content]) {
    out.raw("[");
    for piece in filled(content) {
        out.next("").value(&match piece {
            Content::Text(text) => json!({"type": "input_text", "text": text}),
            Content::Image(image) => {
                json!({"type": "input_image", "detail": "auto", "image_url": image.data_url()})
            }
            Content::Pdf(pdf) => json!({
                "type": "input_file",
                "filename": "document.pdf",
                "file_data": pdf.data_url(),
            }),
        });
    }
    out.raw("]");
}

/// A reasoning item must go back with the item that followed it, and an item's id only with its
/// reasoning.
fn assistant(out: &mut Json, past: PastReply<'_>) {
    let mut waiting = Vec::new();
    let mut reasoned = false;
    for piece in past.pieces() {
        if !matches!(piece, Piece::Reasoning(_)) {
            for item in waiting.drain(..) {
                out.next("").value(item);
                reasoned = true;
            }
        }
        match piece {
            Piece::Reasoning(item) => waiting.push(item),
            Piece::Text(text, echo) => {
                out.next(r#"{"type":"message","role":"assistant""#)
                    .field_if_some("phase", echo.get("phase"));
                match echo.get("id").filter(|_| reasoned) {
                    Some(id) => {
                        out.field("id", id).field("status", "completed");
                        out.next(r#""content":[{"type":"output_text","annotations":[]"#)
                            .field("text", text)
                            .raw("}]}")
                    }
                    None => out.field("content", text).raw("}"),
                };
            }
            Piece::Call(call) => {
                out.next(r#"{"type":"function_call""#)
                    .field_if_some("id", call.echo.get("id").filter(|_| reasoned));
                out.field("call_id", &call.id()).field("name", &call.name());
                out.field("arguments", call.arguments()).raw("}");
            }
        }
    }
}
