use serde_json::value::RawValue;

use super::Messages;
use crate::wire::inbound::{Fields, Malformed, Read, Reading, ToolDemand, effort};
use crate::{Content, Effort, Media, Setting};

/// These tune caching, accounting, delivery or style.
const HINTS: &[&str] = &["cache_control", "metadata", "service_tier", "speed"];

impl Read for Messages {
    fn stateful_field(&self, body: &mut Fields<'_>) -> Option<&'static str> {
        body.has("thread").then_some("thread")
    }

    fn read(&self, body: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed> {
        reading.output_limit(body, "max_tokens")?;
        reading.sampling(body);
        reading.stop(body, "stop_sequences");
        // In this order, since a later word on the effort replaces an earlier one.
        let is_thinking_off = thinking(body, reading);
        output_config(body, reading)?;
        if let Some(mut format) = body.take_strictly::<Fields<'_>>("output_format")? {
            output_format(&mut format, "output_format", reading)?;
        }
        system(body, "system", reading);
        for mut fields in body.require::<Vec<Fields<'_>>>("messages")? {
            message(&mut fields, reading)?;
        }
        if is_thinking_off {
            reading.set(Setting::Reasoning(Effort::None), "thinking");
        }

        let tools: Vec<Fields<'_>> = body.take_strictly("tools")?.unwrap_or_default();
        for mut tool in tools {
            match &*tool.word("type") {
                "" | "custom" => reading.function(&mut tool, "input_schema"),
                kind => reading.hosted_tool(kind),
            }
        }
        if let Some(mut choice) = body.take_strictly::<Fields<'_>>("tool_choice")? {
            tool_choice(&mut choice, reading);
        }
        body.ignore(HINTS);
        Ok(())
    }
}

/// Says whether thinking is turned off.
fn thinking(body: &mut Fields<'_>, reading: &mut Reading) -> bool {
    const FIELD: &str = "thinking";
    let Some(mut thinking) = body.take::<Fields<'_>>(FIELD) else {
        return false;
    };
    let kind = thinking.word("type");
    match &*kind {
        "disabled" => {}
        "adaptive" | "between_tools" => reading.original.returns_reasoning = true,
        "enabled" => {
            reading.original.returns_reasoning = true;
            let effort = match thinking.take::<u64>("budget_tokens") {
                Some(..4096) => Effort::Low,
                Some(4096..16_384) | None => Effort::Medium,
                Some(16_384..) => Effort::High,
            };
            reading.set(Setting::Reasoning(effort), FIELD);
        }
        other => reading.omittable("thinking of the type", other, FIELD),
    }
    thinking.ignore(&["display"]);
    reading.unread_in(&thinking, FIELD);
    kind == "disabled"
}

/// Takes this field of the request, or of a system message.
fn output_config(holder: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed> {
    const FIELD: &str = "output_config";
    let mut config: Fields<'_> = holder.take_strictly(FIELD)?.unwrap_or_default();
    if let Some(effort) = config.take_as("effort", effort) {
        reading.set(Setting::Reasoning(effort), FIELD);
    }
    if let Some(mut format) = config.take_strictly::<Fields<'_>>("format")? {
        output_format(&mut format, FIELD, reading)?;
    }
    reading.unread_in(&config, FIELD);
    Ok(())
}

fn output_format(
    format: &mut Fields<'_>,
    field: &'static str,
    reading: &mut Reading,
) -> Result<(), Malformed> {
    match &*format.word("type") {
        "json_schema" => reading.output_schema(format, field)?,
        other => reading.omittable("the format", other, field),
    }
    Ok(())
}

fn tool_choice(choice: &mut Fields<'_>, reading: &mut Reading) {
    const FIELD: &str = "tool_choice";
    match &*choice.word("type") {
        "auto" => {}
        "none" => reading.forbids_calls = true,
        "any" => reading.demand = Some(ToolDemand::Any),
        "tool" => reading.demand = Some(ToolDemand::OneOf(vec![choice.word("name").into()])),
        other => reading.omittable("the tool_choice", other, FIELD),
    }
    if choice.take("disable_parallel_tool_use") == Some(true) {
        reading.set(Setting::ParallelCalls(false), "disable_parallel_tool_use");
    }
    reading.unread_in(choice, FIELD);
}

fn system(holder: &mut Fields<'_>, field: &str, reading: &mut Reading) {
    let content = content(holder, field, reading);
    let text = reading.only_text(&content, "system");
    reading.transcript.system(&text);
}

fn message(message: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed> {
    match &*message.word("role") {
        "system" => {
            system(message, "content", reading);
            output_config(message, reading)?;
        }
        "user" => {
            let content = content(message, "content", reading);
            reading.transcript.user(content);
        }
        "assistant" => {
            reading.transcript.said(&message.word("content"));
            let blocks: Vec<Fields<'_>> = message.take("content").unwrap_or_default();
            for mut block in blocks {
                reply_block(&mut block, reading);
            }
            // Clients send a reply back whole, with its id and its usage.
            if !message.has("content") {
                return Ok(());
            }
        }
        other => reading.untranslatable("a message of the role", other),
    }
    reading.unread(message, "a message");
    Ok(())
}

fn reply_block(block: &mut Fields<'_>, reading: &mut Reading) {
    let transcript = &mut reading.transcript;
    match &*block.word("type") {
        "text" => transcript.said(&block.word("text")),
        "tool_use" => {
            let input = block.take("input").map_or("{}", RawValue::get);
            transcript.called(&block.word("id"), &block.word("name"), input);
        }
        "thinking" => {}
        "redacted_thinking" => transcript.reasoned(&block.word("data")),
        // What a hosted tool did may be left out where the tool itself may.
        "server_tool_use" => {
            let tool = block.word("name");
            reading.omittable("a call to the hosted tool", &tool, &tool);
        }
        other => match other.strip_suffix("_tool_result") {
            Some(tool) => reading.omittable("a block of the type", other, tool),
            None => reading.untranslatable("a block of the type", other),
        },
    }
}

/// The pieces in a field. Tool results among them go straight to the transcript, and so come first.
fn content(holder: &mut Fields<'_>, field: &str, reading: &mut Reading) -> Vec<Content> {
    if let Some(text) = holder.text(field) {
        return vec![Content::text(text)];
    }
    let blocks: Vec<Fields<'_>> = holder.take(field).unwrap_or_default();
    let pieces = blocks.into_iter().filter_map(|it| block(it, reading));
    pieces.collect()
}

fn block(mut block: Fields<'_>, reading: &mut Reading) -> Option<Content> {
    let piece = match &*block.word("type") {
        "text" => Some(Content::text(block.word("text"))),
        kind @ ("image" | "document") => {
            block.ignore(&["title"]);
            file(kind, &mut block.take("source").unwrap_or_default(), reading)
        }
        "tool_result" => {
            let content = content(&mut block, "content", reading);
            let is_error = block.take("is_error").unwrap_or(false);
            let call = block.word("tool_use_id");
            reading.transcript.result(&call, content, is_error);
            None
        }
        // A translation offers the deferred tools from the start, so the name is all that is new.
        "tool_reference" => Some(Content::text(block.word("tool_name"))),
        other => {
            reading.untranslatable("a block of the type", other);
            return None;
        }
    };
    block.ignore(&["cache_control"]);
    block.take_as("citations", |mut citations: Fields<'_>| {
        (citations.take("enabled") != Some(true)).then_some(())
    });
    reading.unread(&block, "a block");
    piece
}

fn file(kind: &str, source: &mut Fields<'_>, reading: &mut Reading) -> Option<Content> {
    let data = source.word("data");
    let media_type = source.word("media_type");
    match (kind, &*source.word("type")) {
        ("image", "base64") => Some(Content::Image(Media::from_base64(&media_type, &data))),
        ("image", _) => reading.remote_image(),
        (_, "base64") => reading.document(Media::from_base64(&media_type, &data)),
        (_, "text") => Some(Content::text(data)),
        (_, "url" | "file") => reading.remote_pdf(),
        (_, other) => {
            reading.untranslatable("a document's source of the type", other);
            None
        }
    }
}
