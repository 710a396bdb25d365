use serde_json::{Value, json};

use super::Chat;
use crate::model::ChatTools;
use crate::wire::options::openai_tool_choice;
use crate::wire::replay::{Call, PastReply, filled};
use crate::wire::row::{Forcing, ReasoningField};
use crate::wire::{Encode, Json, Replay, Target, flat, output};
use crate::{Content, Effort, Exchange, Setting, ToolChoice, ToolResult, ToolSpec};

impl Encode for Chat {
    fn fields(&self, target: &Target) -> Value {
        let options = &target.options;
        let dialect = target.host.chat;
        let asks_for_usage = options.stream && dialect.stream_options;
        let limit = (!options.omits_output_limit).then_some(options.max_output_tokens);
        let mut fields = json!({
            "model": target.name(),
            "stream": options.stream.then_some(true),
            "stream_options": asks_for_usage.then(|| json!({"include_usage": true})),
            dialect.output_limit: limit,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "stop": options.stop,
        });
        if let Some(schema) = &options.output_schema {
            let format = output::openai_format(target.host, schema);
            fields["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        match (options.effort, dialect.reasoning) {
            (None, _) => {}
            (Some(Effort::None), ReasoningField::Required) => {
                fields["thinking"] = json!({"type": "disabled"})
            }
            (Some(effort), ReasoningField::Details) => {
                fields["reasoning"] = json!({"effort": effort})
            }
            (Some(effort), _) => fields["reasoning_effort"] = json!(effort),
        }
        fields
    }

    fn field_of(&self, target: &Target, setting: &Setting) -> Option<&'static str> {
        let dialect = target.host.chat;
        Some(match setting {
            Setting::MaxOutputTokens(_) => dialect.output_limit,
            Setting::Temperature(_) => "temperature",
            Setting::TopP(_) => "top_p",
            Setting::Stop(_) => "stop",
            Setting::Reasoning(effort) => match (effort, dialect.reasoning) {
                (Effort::None, ReasoningField::Required) => "thinking",
                (_, ReasoningField::Details) => "reasoning",
                _ => "reasoning_effort",
            },
            Setting::ToolChoice(_) => "tool_choice",
            Setting::OutputSchema(_) => "response_format",
            // A host that ignores `tool_choice` ignores this too.
            Setting::ParallelCalls(_) if target.host.forcing == Forcing::Never => return None,
            Setting::ParallelCalls(_) => "parallel_tool_calls",
        })
    }

    fn tool(&self, target: &Target, tool: &ToolSpec) -> Value {
        let function = json!({
            "name": tool.name(),
            "description": tool.description(),
            "parameters": flat::schema_for(target, tool),
        });
        json!({"type": "function", "function": function})
    }

    fn open(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        out.next(r#""messages":["#);
        if !exchange.system().is_empty() {
            out.raw(r#"{"role":"system""#);
            text_content(out, exchange.system(), cache_mark(target, exchange));
            out.raw("}");
        }
    }

    fn message(&self, out: &mut Json, target: &Target, _: &Exchange<'_>, message: Replay<'_>) {
        write_message(out, target, message, Mark::None);
    }

    fn last_message(
        &self,
        out: &mut Json,
        target: &Target,
        exchange: &Exchange<'_>,
        message: Replay<'_>,
    ) -> bool {
        let is_marked = cache_mark(target, exchange) == Mark::Cache;
        if is_marked {
            write_message(out, target, message, Mark::Cache);
        }
        is_marked
    }

    fn tools(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        let options = &target.options;
        // A host that ignores `tool_choice` calls none only if it is offered none.
        if options.tool_choice == ToolChoice::None && target.host.forcing == Forcing::Never {
            return;
        }
        out.next(r#""tools":"#);
        match (exchange.forced_tool(), target.host.forcing) {
            (Some(name), Forcing::OnlyTool) => {
                target.write_tools(
                    out,
                    exchange.tools().iter().filter(|tool| tool.name() == name),
                );
                out.field("tool_choice", "required");
            }
            (Some(name), Forcing::ByName) => {
                target.write_tools(out, exchange.tools());
                out.next(r#""tool_choice":{"type":"function","function":{"#)
                    .field("name", name)
                    .raw("}}");
            }
            (None, _) | (_, Forcing::Never) => {
                target.write_tools(out, exchange.tools());
                out.field_if_some(
                    "tool_choice",
                    openai_tool_choice(options.tool_choice).as_ref(),
                );
            }
        }
        if options.forbids_parallel_calls {
            out.field("parallel_tool_calls", &false);
        }
        let effort_is_set =
            options.effort.is_some() || options.body.contains_key("reasoning_effort");
        if target.spec.chat_tools == ChatTools::WithoutReasoning && !effort_is_set {
            out.field("reasoning_effort", "none");
        }
    }
}

/// Whether a message asks that the prompt be cached up to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    None,
    Cache,
}

fn cache_mark(target: &Target, exchange: &Exchange<'_>) -> Mark {
    let by_default = !target.family.caches_unasked && !exchange.tools().is_empty();
    if target.host.chat.cache_marks && target.options.prompt_caching.unwrap_or(by_default) {
        Mark::Cache
    } else {
        Mark::None
    }
}

fn write_message(out: &mut Json, target: &Target, message: Replay<'_>, mark: Mark) {
    match message {
        Replay::User {
            content,
            after_results,
            ..
        } => {
            if after_results {
                close_results(out, target);
            }
            user(out, content, mark);
        }
        Replay::Assistant(past) => assistant(out, past, target.host.chat.reasoning),
        Replay::Results(past, results) => tool_results(out, target, past, results, mark),
    }
}

/// A tool message takes only text, so files follow the last of them.
fn tool_results(
    out: &mut Json,
    target: &Target,
    past: PastReply<'_>,
    results: &[ToolResult],
    mark: Mark,
) {
    let mut files = Vec::new();
    let mut answered = past.answered(results).peekable();
    while let Some((call, result)) = answered.next() {
        let id = call_id(&call, target.host.chat.reasoning);
        if !result.files.is_empty() {
            files.push(call.notice_of_files(&id));
            files.extend_from_slice(&result.files);
        }
        let is_last = answered.peek().is_none() && files.is_empty();
        out.next(r#"{"role":"tool""#).field("tool_call_id", &id);
        text_content(out, &result.text, if is_last { mark } else { Mark::None });
        out.raw("}");
    }
    if !files.is_empty() {
        close_results(out, target);
        user(out, &files, mark);
    }
}

/// Some hosts and models take no user message straight after tool results.
fn close_results(out: &mut Json, target: &Target) {
    if !target.host.chat.user_after_tool || !target.family.user_after_tool {
        out.next(r#"{"role":"assistant","content":"OK"}"#);
    }
}

fn user(out: &mut Json, content: &[Content], mark: Mark) {
    out.next(r#"{"role":"user""#);
    match content {
        [Content::Text(text)] => text_content(out, text, mark),
        _ => parts(out, content, mark),
    }
    out.raw("}");
}

fn text_content(out: &mut Json, text: &str, mark: Mark) {
    if mark == Mark::Cache && !text.trim().is_empty() {
        parts(out, &[Content::text(text)], mark);
    } else {
        out.field("content", text);
    }
}

fn parts(out: &mut Json, content: &[Content], mark: Mark) {
    out.next(r#""content":["#);
    let mut pieces = filled(content).peekable();
    while let Some(piece) = pieces.next() {
        let mut part = match piece {
            Content::Text(text) => json!({"type": "text", "text": text}),
            Content::Image(image) => {
                json!({"type": "image_url", "image_url": {"url": image.data_url()}})
            }
            Content::Pdf(pdf) => json!({
                "type": "file",
                "file": {"filename": "document.pdf", "file_data": pdf.data_url()},
            }),
        };
        if mark == Mark::Cache && pieces.peek().is_none() {
            part["cache_control"] = json!({"type": "ephemeral"});
        }
        out.next("").value(&part);
    }
    out.raw("]");
}

fn assistant(out: &mut Json, past: PastReply<'_>, field: ReasoningField) {
    let text = past.reply.text();
    out.next(r#"{"role":"assistant""#).field(
        "content",
        &Some(&text).filter(|text| !text.trim().is_empty()),
    );
    let thought = past.reasoning().find_map(|echo| echo.get("thought"));
    match field {
        ReasoningField::None => {}
        ReasoningField::Optional(name) => {
            out.field_if_some(name, thought);
        }
        ReasoningField::Required => {
            out.field("reasoning_content", thought.unwrap_or(&json!("")));
        }
        ReasoningField::Details => {
            let details: Vec<_> = past
                .reasoning()
                .filter(|echo| !echo.contains_key("thought"))
                .collect();
            out.field_if_some(
                "reasoning_details",
                Some(&details).filter(|details| !details.is_empty()),
            );
        }
    }
    if past.calls().next().is_some() {
        out.next(r#""tool_calls":["#);
        for call in past.calls() {
            out.next(r#"{"type":"function""#)
                .field("id", &call_id(&call, field))
                .field_if_some("extra_content", call.echo.get("extra_content"));
            out.next(r#""function":{"#)
                .field("name", &call.name())
                .field("arguments", call.arguments())
                .raw("}}");
        }
        out.raw("]");
    }
    out.raw("}");
}

/// OpenRouter ties some signatures to the id that it gave a call, so such a call keeps that id.
fn call_id(call: &Call<'_>, field: ReasoningField) -> String {
    let signed = call
        .echo
        .get("id")
        .filter(|_| field == ReasoningField::Details);
    signed
        .and_then(Value::as_str)
        .map_or_else(|| call.id(), str::to_owned)
}
