use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Messages;
use crate::reply::{Body, Echo};
use crate::usage::add_reported;
use crate::wire::draft::echo;
use crate::wire::lenient::{self, Count, Text, parse, undecodable};
use crate::wire::{Decode, Draft, classify};
use crate::{Failure, Finish, Reason, Usage};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    index: Count,
    delta: Option<Delta<'a>>,
    content_block: Option<Box<Block<'a>>>,
    message: Option<&'a RawValue>,
    usage: Option<Box<Counts>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    stop_reason: Text<'a>,
    stop_details: Option<&'a RawValue>,
    usage: Option<Counts>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    text: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    data: Option<&'a RawValue>,
    name: Text<'a>,
    input: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    text: Text<'a>,
    partial_json: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    stop_reason: Text<'a>,
    stop_details: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Count,
    output_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    output_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    thinking_tokens: Count,
}

impl Decode for Messages {
    fn whole(&self, body: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let message: Message<'_> = parse(body)?;
        if message.error.is_some() {
            return Err(classify(None, body));
        }
        for block in message.content.iter().flatten() {
            open_block(block, None, draft).and(draft.check_size())?;
        }
        count(message.usage.as_ref(), draft);
        stop(&message.stop_reason, message.stop_details, draft);
        Ok(())
    }

    fn event(&self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let event: Event<'_> = parse(data)?;
        match (
            &*event.kind,
            event.delta,
            event.content_block,
            event.message,
        ) {
            ("content_block_delta", Some(delta), ..) => {
                continue_block(&delta, event.index.0, draft)?
            }
            ("content_block_start", _, Some(block), _) => open_block(&block, event.index.0, draft)?,
            (kind @ ("content_block_delta" | "content_block_start"), ..) => {
                return Err(undecodable(format_args!("`{kind}` has no content")));
            }
            ("message_start", .., Some(message)) => {
                count(parse::<Message<'_>>(message.get())?.usage.as_ref(), draft)
            }
            ("message_delta", delta, ..) => {
                count(event.usage.as_deref(), draft);
                delta.inspect(|delta| stop(&delta.stop_reason, delta.stop_details, draft));
            }
            ("message_stop", ..) => draft.close(),
            (kind, ..) if kind == "error" || event.error.is_some() => {
                return Err(classify(None, data));
            }
            _ => {}
        }
        Ok(())
    }
}

fn open_block(block: &Block<'_>, index: Option<u64>, draft: &mut Draft<'_>) -> Result<(), Failure> {
    match &*block.kind {
        "text" => {
            draft.text(&block.text);
            return Ok(());
        }
        "tool_use" => {
            // In a stream the input is a placeholder, and the arguments follow.
            let input = lenient::string_or_json(block.input)?;
            draft.call(
                &block.name,
                if input == "{}" { "" } else { &input },
                Echo::new(),
            );
        }
        "thinking" => {
            let mut fields = echo([("type", "thinking"), ("signature", &block.signature)]);
            fields.insert("thinking".to_owned(), (*block.thinking).into());
            draft.alive(&block.thinking);
            draft.reasoning(fields);
        }
        "redacted_thinking" => {
            let data = lenient::string_or_json(block.data)?;
            draft.alive(&data);
            draft.reasoning(echo([("type", "redacted_thinking"), ("data", &data)]));
        }
        // A block of an unknown kind gets a part that is never sent, so that its deltas land
        // nowhere else.
        _ => draft.reasoning(Echo::new()),
    }
    draft.open_slot(index, "");
    Ok(())
}

fn continue_block(
    delta: &Delta<'_>,
    index: Option<u64>,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let started = |draft: &Draft<'_>| {
        draft
            .slot(index)
            .ok_or_else(|| undecodable("a delta has no block"))
    };
    match &*delta.kind {
        "text_delta" => draft.text(&delta.text),
        "input_json_delta" => draft.more_arguments(started(draft)?, &delta.partial_json),
        "thinking_delta" | "signature_delta" => {
            let part = started(draft)?;
            for (field, more) in [
                ("thinking", &delta.thinking),
                ("signature", &delta.signature),
            ] {
                if !more.is_empty() && draft.parts[part].body == Body::Reasoning {
                    draft.more_echo(part, field, more);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn stop(reason: &str, details: Option<&RawValue>, draft: &mut Draft<'_>) {
    match reason {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => draft.end(Finish::Length),
        "refusal" => {
            let details = details
                .map(|details| format!(": {details}"))
                .unwrap_or_default();
            draft.reject(Reason::ContentFilter, format!("the model refused{details}"));
        }
        "schema_enforcement_failed" => draft.reject(
            Reason::BadResponse,
            format!("the reply ended with `{reason}`"),
        ),
        _ => draft.end(Finish::Stop),
    }
}

/// Anthropic counts cached input apart, and a later event may repeat only some of the counts.
fn count(counts: Option<&Counts>, draft: &mut Draft<'_>) {
    let Some(counts) = counts else { return };
    let known = draft.reported_usage();
    let read = counts.cache_read_input_tokens.0.or(known.cached_tokens);
    let written = counts
        .cache_creation_input_tokens
        .0
        .or(known.cache_write_tokens);
    draft.usage(Usage {
        input_tokens: counts
            .input_tokens
            .0
            .and_then(|fresh| add_reported(Some(fresh), add_reported(read, written))),
        output_tokens: counts.output_tokens.0,
        cached_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: counts
            .output_tokens_details
            .as_ref()
            .and_then(|details| details.thinking_tokens.0),
    });
}
