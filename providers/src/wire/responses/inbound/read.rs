use super::Responses;
use crate::wire::inbound::{Fields, Malformed, Read, Reading, effort};
use crate::{Content, Setting};

/// These tune caching, accounting, delivery or style.
const HINTS: &[&str] = &[
    "client_metadata",
    "include",
    "metadata",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "stream_options",
    "user",
];

const DEFAULTS: &[(&str, &str)] = &[("top_logprobs", "0"), ("truncation", r#""disabled""#)];

impl Read for Responses {
    fn stateful_field(&self, body: &mut Fields<'_>) -> Option<&'static str> {
        body.ignore_defaults(&[("background", "false")]);
        let stateful = ["previous_response_id", "conversation", "background"];
        stateful.into_iter().find(|name| body.has(name))
    }

    fn read(&self, body: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed> {
        body.ignore(HINTS);
        body.ignore_defaults(DEFAULTS);
        reading.is_remembered = body.take("store").unwrap_or(true);
        reading.original.returns_reasoning = true;

        reading.transcript.system(&body.word("instructions"));
        if let Some(text) = body.text("input") {
            reading.transcript.user(vec![Content::text(text)]);
        } else {
            for mut fields in body.require::<Vec<Fields<'_>>>("input")? {
                item(&mut fields, reading);
            }
        }
        let tools: Vec<Fields<'_>> = body.take_strictly("tools")?.unwrap_or_default();
        for mut tool in tools {
            match &*tool.word("type") {
                "function" => reading.function(&mut tool, "parameters"),
                "custom" => reading.custom_tool(&mut tool),
                kind => reading.hosted_tool(kind),
            }
        }
        reading.openai_tool_choice(body);

        reading.output_limit(body, "max_output_tokens")?;
        reading.sampling(body);
        if let Some(mut reasoning) = body.take::<Fields<'_>>("reasoning") {
            if let Some(effort) = reasoning.take_as("effort", effort) {
                reading.set(Setting::Reasoning(effort), "reasoning");
            }
            reasoning.ignore(&["summary", "generate_summary"]);
            reading.unread_in(&reasoning, "reasoning");
        }
        text_options(body, reading)
    }
}

fn text_options(body: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed> {
    const FIELD: &str = "text";
    let mut text: Fields<'_> = body.take_strictly(FIELD)?.unwrap_or_default();
    if let Some(mut format) = text.take_strictly::<Fields<'_>>("format")? {
        match &*format.word("type") {
            "text" => {}
            "json_schema" => reading.output_schema(&mut format, FIELD)?,
            other => reading.omittable("the format", other, FIELD),
        }
    }
    text.ignore(&["verbosity"]);
    reading.unread_in(&text, FIELD);
    Ok(())
}

/// Clients send a reply's items back with whatever their SDK added, so other keys there are no
/// fault.
fn item(item: &mut Fields<'_>, reading: &mut Reading) {
    item.ignore(&["id", "status"]);
    match &*item.word("type") {
        "" | "message" => message(item, reading),
        "reasoning" => reading.transcript.reasoned(&item.word("encrypted_content")),
        "function_call" => {
            let (id, name) = (item.word("call_id"), item.word("name"));
            reading
                .transcript
                .called(&id, &name, &item.word("arguments"));
        }
        "custom_tool_call" => {
            let (id, name) = (item.word("call_id"), item.word("name"));
            reading.custom_call(&id, &name, &item.word("input"));
        }
        "function_call_output" | "custom_tool_call_output" => {
            let output = content(item, "output", reading);
            let call = item.word("call_id");
            reading.transcript.result(&call, output, false);
            item.ignore(&["name"]);
            reading.unread(item, "an item");
        }
        // What a hosted tool did may be left out where the tool itself may.
        other => match other.trim_end_matches("_output").trim_end_matches("_call") {
            tool if tool != other => reading.omittable("an item of the type", other, tool),
            _ => reading.untranslatable("an item of the type", other),
        },
    }
}

fn message(message: &mut Fields<'_>, reading: &mut Reading) {
    let role = message.word("role");
    let content = content(message, "content", reading);
    match &*role {
        "system" | "developer" => {
            let text = reading.only_text(&content, &role);
            reading.transcript.system(&text);
        }
        "user" => reading.transcript.user(content),
        "assistant" => {
            let text = reading.only_text(&content, &role);
            reading.transcript.said(&text);
            if !message.has("content") {
                return;
            }
        }
        other => reading.untranslatable("a message of the role", other),
    }
    reading.unread(message, "a message");
}

fn content(holder: &mut Fields<'_>, field: &str, reading: &mut Reading) -> Vec<Content> {
    if let Some(text) = holder.text(field) {
        return vec![Content::text(text)];
    }
    let parts: Vec<Fields<'_>> = holder.take(field).unwrap_or_default();
    let pieces = parts.into_iter().filter_map(|it| part(it, reading));
    pieces.collect()
}

fn part(mut part: Fields<'_>, reading: &mut Reading) -> Option<Content> {
    let piece = match &*part.word("type") {
        "input_text" => Some(Content::text(part.word("text"))),
        "output_text" => return Some(Content::text(part.word("text"))),
        "refusal" => return Some(Content::text(part.word("refusal"))),
        "input_image" => {
            part.ignore(&["detail", "file_id"]);
            reading.image_at(&part.word("image_url"))
        }
        "input_file" => reading.file(&mut part),
        other => {
            reading.untranslatable("a part of the type", other);
            return None;
        }
    };
    part.ignore(&["cache_control"]);
    reading.unread(&part, "a part");
    piece
}
