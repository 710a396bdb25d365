use serde_json::value::RawValue;

use super::Chat;
use crate::wire::inbound::{Fields, Malformed, Read, Reading, effort};
use crate::wire::lenient::string_or_json;
use crate::{Content, Setting};

/// These tune caching, accounting, delivery or style.
const HINTS: &[&str] = &[
    "cache_control",
    "metadata",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
    "verbosity",
];

const DEFAULTS: &[(&str, &str)] = &[
    ("frequency_penalty", "0"),
    ("logit_bias", "{}"),
    ("logprobs", "false"),
    ("modalities", r#"["text"]"#),
    ("presence_penalty", "0"),
    ("top_logprobs", "0"),
];

impl Read for Chat {
    fn read(&self, body: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed> {
        // Calls in this form would get past the guard and the gate.
        if body.has("functions") || body.has("function_call") {
            let why = "`functions` and `function_call` are not served: use `tools`";
            return Err(Malformed(why.to_owned()));
        }
        for mut fields in body.require::<Vec<Fields<'_>>>("messages")? {
            message(&mut fields, reading);
        }
        let tools: Vec<Fields<'_>> = body.take_strictly("tools")?.unwrap_or_default();
        let has_tools = !tools.is_empty();
        for mut fields in tools {
            tool(&mut fields, reading);
        }
        reading.openai_tool_choice(body);
        let has_schema = response_format(body, reading)?;

        body.ignore_defaults(&[("n", "1")]);
        let streams_calls = reading.original.streams && has_tools;
        if body.has("n") && (has_schema || reading.demand.is_some() || streams_calls) {
            let why = "`n` must be 1 in a request that demands a tool or a schema, or streams \
                       with tools: only one choice can be checked";
            return Err(Malformed(why.to_owned()));
        }

        reading.output_limit(body, "max_tokens")?;
        reading.output_limit(body, "max_completion_tokens")?;
        reading.sampling(body);
        reading.stop(body, "stop");
        if let Some(effort) = body.take_as("reasoning_effort", effort) {
            reading.set(Setting::Reasoning(effort), "reasoning_effort");
        }
        let mut options: Fields<'_> = body.take("stream_options").unwrap_or_default();
        reading.original.wants_usage = options.take("include_usage").unwrap_or(false);
        body.ignore(HINTS);
        body.ignore_defaults(DEFAULTS);
        Ok(())
    }
}

fn message(message: &mut Fields<'_>, reading: &mut Reading) {
    let role = message.word("role");
    let content = content(message, reading);
    match &*role {
        "system" | "developer" => {
            let text = reading.only_text(&content, &role);
            reading.transcript.system(&text);
        }
        "user" => reading.transcript.user(content),
        "assistant" => return reply(message, &content, reading),
        "tool" => {
            message.ignore(&["name"]);
            let call = message.word("tool_call_id");
            reading.transcript.result(&call, content, false);
        }
        other => return reading.untranslatable("a message of the role", other),
    }
    message.ignore(&["cache_control"]);
    reading.unread(message, "a message");
}

/// Clients send a reply back with whatever their SDK added to it, so other keys are no fault.
fn reply(message: &mut Fields<'_>, content: &[Content], reading: &mut Reading) {
    let text = reading.only_text(content, "assistant");
    reading.transcript.said(&text);
    reading.transcript.said(&message.word("refusal"));
    let calls: Vec<Fields<'_>> = message.take("tool_calls").unwrap_or_default();
    for mut call in calls {
        let id = call.word("id");
        if call.word("type") != "function"
            && let Some(mut custom) = call.take::<Fields<'_>>("custom")
        {
            reading.custom_call(&id, &custom.word("name"), &custom.word("input"));
        } else {
            let mut function: Fields<'_> = call.take("function").unwrap_or_default();
            let arguments = string_or_json(function.take::<&RawValue>("arguments"));
            let name = function.word("name");
            let arguments = arguments.unwrap_or_default();
            reading.transcript.called(&id, &name, &arguments);
        }
    }
    for name in ["content", "tool_calls", "function_call", "audio"] {
        if message.has(name) {
            reading.untranslatable("a message's field", name);
        }
    }
}

fn content(message: &mut Fields<'_>, reading: &mut Reading) -> Vec<Content> {
    if let Some(text) = message.text("content") {
        return vec![Content::text(text)];
    }
    let parts: Vec<Fields<'_>> = message.take("content").unwrap_or_default();
    let pieces = parts.into_iter().filter_map(|it| part(it, reading));
    pieces.collect()
}

fn part(mut part: Fields<'_>, reading: &mut Reading) -> Option<Content> {
    let piece = match &*part.word("type") {
        kind @ ("text" | "refusal") => Some(Content::text(part.word(kind))),
        "image_url" => {
            let image = part.take::<Fields<'_>>("image_url");
            let url = image.map_or_else(|| part.word("image_url"), |mut it| it.word("url"));
            reading.image_at(&url)
        }
        "file" => reading.file(&mut part.take("file").unwrap_or_default()),
        other => {
            reading.untranslatable("a part of the type", other);
            return None;
        }
    };
    part.ignore(&["cache_control"]);
    reading.unread(&part, "a part");
    piece
}

fn tool(tool: &mut Fields<'_>, reading: &mut Reading) {
    let kind = tool.word("type");
    match (&*kind, tool.take::<Fields<'_>>(&kind)) {
        ("function", Some(mut function)) => reading.function(&mut function, "parameters"),
        ("custom", Some(mut custom)) => reading.custom_tool(&mut custom),
        _ => return reading.hosted_tool(&kind),
    }
    tool.ignore(&["cache_control"]);
    reading.unread(tool, "a tool");
}

/// Says whether the reply is held to a schema.
fn response_format(body: &mut Fields<'_>, reading: &mut Reading) -> Result<bool, Malformed> {
    const FIELD: &str = "response_format";
    let Some(mut format) = body.take_strictly::<Fields<'_>>(FIELD)? else {
        return Ok(false);
    };
    let kind = format.word("type");
    match &*kind {
        "text" => {}
        "json_schema" => reading.output_schema(&mut format.require("json_schema")?, FIELD)?,
        other => reading.omittable("the response_format", other, FIELD),
    }
    reading.unread_in(&format, FIELD);
    Ok(kind == "json_schema")
}
