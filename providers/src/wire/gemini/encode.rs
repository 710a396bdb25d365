use serde_json::{Value, json};

use super::GenerateContent;
use crate::rules::OffSwitch;
use crate::wire::replay::{PastReply, Piece, filled};
use crate::wire::schema::{self, Schema};
use crate::wire::{Encode, Json, Replay, Target, output};
use crate::{Content, Effort, Exchange, Setting, ToolChoice, ToolSpec};

/// Gemini rejects a step whose first call is unsigned, and takes this for calls made elsewhere. It
/// is `skip_thought_signature_validator` in base64.
const FOREIGN_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

impl Encode for GenerateContent {
    fn fields(&self, target: &Target) -> Value {
        let options = &target.options;
        let mut thinking = match options.effort {
            None => Value::Null,
            Some(Effort::None) if has_minimal_level(target) => json!({"thinkingLevel": "minimal"}),
            Some(Effort::None) => json!({"thinkingBudget": 0}),
            Some(level) => json!({"thinkingLevel": level}),
        };
        if target.wants_thoughts("generationConfig.thinkingConfig") {
            thinking["includeThoughts"] = true.into();
        }
        let schema = options.output_schema.as_ref();
        json!({"generationConfig": {
            "maxOutputTokens": options.max_output_tokens,
            "temperature": options.temperature,
            "topP": options.top_p,
            "stopSequences": options.stop,
            "thinkingConfig": thinking,
            "responseMimeType": schema.map(|_| "application/json"),
            "responseJsonSchema": schema.map(|schema| output::for_gemini(schema.schema())),
        }})
    }

    fn field_of(&self, target: &Target, setting: &Setting) -> Option<&'static str> {
        Some(match setting {
            Setting::MaxOutputTokens(_) => "generationConfig.maxOutputTokens",
            Setting::Temperature(_) => "generationConfig.temperature",
            Setting::TopP(_) => "generationConfig.topP",
            Setting::Stop(_) => "generationConfig.stopSequences",
            Setting::Reasoning(Effort::None) if !has_minimal_level(target) => {
                "generationConfig.thinkingConfig.thinkingBudget"
            }
            Setting::Reasoning(_) => "generationConfig.thinkingConfig.thinkingLevel",
            Setting::ToolChoice(_) => "toolConfig",
            Setting::OutputSchema(_) => "generationConfig.responseJsonSchema",
            Setting::ParallelCalls(_) => return None,
        })
    }

    fn tool(&self, _: &Target, tool: &ToolSpec) -> Value {
        json!({
            "name": tool.name(),
            "description": tool.description(),
            "parametersJsonSchema": schema::portable(tool.schema(), adapt),
        })
    }

    fn open(&self, out: &mut Json, _: &Target, exchange: &Exchange<'_>) {
        if !exchange.system().trim().is_empty() {
            out.next(r#""systemInstruction":{"parts":[{"#)
                .field("text", exchange.system())
                .raw("}]}");
        }
        out.next(r#""contents":["#);
    }

    fn message(&self, out: &mut Json, _: &Target, _: &Exchange<'_>, message: Replay<'_>) {
        let role = if matches!(message, Replay::Assistant(_)) {
            "model"
        } else {
            "user"
        };
        out.next("{").field("role", role).next(r#""parts":["#);
        match message {
            Replay::User { content, .. } => {
                for piece in filled(content) {
                    user_part(out, piece);
                }
            }
            Replay::Assistant(past) => model_parts(out, past),
            Replay::Results(past, results) => {
                for (call, result) in past.answered(results) {
                    out.next(r#"{"functionResponse":{"#)
                        .field("name", &call.name());
                    out.field_if_some("id", call.echo.get("id"))
                        .next(r#""response":{"#);
                    // Always a string: a `$ref` key inside a response is rejected.
                    out.field(
                        if result.is_error { "error" } else { "output" },
                        &*result.text,
                    )
                    .raw("}");
                    if !result.files.is_empty() {
                        out.next(r#""parts":["#);
                        for file in &result.files {
                            user_part(out, file);
                        }
                        out.raw("]");
                    }
                    out.raw("}}");
                }
            }
        }
        out.raw("]}");
    }

    fn tools(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>) {
        target.write_tools(
            out.next(r#""tools":[{"functionDeclarations":"#),
            exchange.tools(),
        );
        out.raw("}]");
        let choice = match (exchange.forced_tool(), target.options.tool_choice) {
            (Some(name), _) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
            (None, ToolChoice::Required) => json!({"mode": "ANY"}),
            (None, ToolChoice::None) => json!({"mode": "NONE"}),
            (None, ToolChoice::Auto) => return,
        };
        out.field("toolConfig", &json!({"functionCallingConfig": choice}));
    }
}

fn has_minimal_level(target: &Target) -> bool {
    target.spec.rules.off_switch == OffSwitch::Minimal
}

fn user_part(out: &mut Json, piece: &Content) {
    match piece {
        Content::Text(text) => out.next("{").field("text", &**text).raw("}"),
        Content::Image(file) | Content::Pdf(file) => out
            .next(r#"{"inlineData":{"#)
            .field("mimeType", file.media_type())
            .field("data", file.base64())
            .raw("}}"),
    };
}

fn model_parts(out: &mut Json, past: PastReply<'_>) {
    let mut substitute = Some(json!(FOREIGN_SIGNATURE));
    for piece in past.pieces() {
        match piece {
            Piece::Reasoning(part) => out.next("").value(part),
            Piece::Text(text, echo) => out
                .next("{")
                .field("text", text)
                .field_if_some("thoughtSignature", echo.get("signature"))
                .raw("}"),
            Piece::Call(call) => {
                out.next(r#"{"functionCall":{"#)
                    .field("name", &call.name())
                    .field_if_some("id", call.echo.get("id"));
                out.next(r#""args":"#).raw(call.arguments()).raw("}");
                let for_first_call = substitute.take();
                out.field_if_some(
                    "thoughtSignature",
                    call.echo.get("signature").or(for_first_call.as_ref()),
                )
                .raw("}")
            }
        };
    }
}

fn adapt(schema: &mut Schema) {
    if schema.contains_key("$ref") {
        schema.retain(|keyword, _| keyword.starts_with('$'));
    }
    for keyword in [
        "title",
        "examples",
        "discriminator",
        "format",
        "exclusiveMinimum",
        "exclusiveMaximum",
    ] {
        schema.remove(keyword);
    }
    if let Some(only) = schema.remove("const") {
        schema.insert("enum".to_owned(), json!([only]));
    }
}
