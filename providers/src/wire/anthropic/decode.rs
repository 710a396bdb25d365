use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Messages;
use crate::reply::{Body, Echo};
use crate::wire::lenient::{self, Count, Text, parse, undecodable};
use crate::wire::partial::echo;
use crate::wire::template::Gap;
use crate::wire::{Decode, PartialReply, classify, claude};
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
    fn whole(&self, body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        let message: Message<'_> = parse(body)?;
        if message.error.is_some() {
            return Err(classify(None, body));
        }
        for block in message.content.unwrap_or_default() {
            open_block(&block, None, partial)?;
            partial.check_size()?;
        }
        count(message.usage.as_ref(), partial);
        stop(&message.stop_reason, message.stop_details, partial);
        Ok(())
    }

    fn event(&self, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        let event: Event<'_> = parse(data)?;
        let kind = &*event.kind;
        let no_content = || undecodable(format_args!("`{kind}` has no content"));
        match kind {
            "content_block_delta" => {
                let delta = event.delta.ok_or_else(no_content)?;
                continue_block(&delta, event.index.0, partial)?;
                if *delta.kind == *"text_delta"
                    && event.error.is_none()
                    && let Some(gap) = Gap::of(&delta.text, data)
                {
                    partial.template.learn(data, gap);
                }
            }
            "content_block_start" => {
                let block = event.content_block.ok_or_else(no_content)?;
                open_block(&block, event.index.0, partial)?;
            }
            "message_start" if let Some(message) = event.message => {
                count(parse::<Message<'_>>(message.get())?.usage.as_ref(), partial);
            }
            "message_delta" => {
                count(event.usage.as_deref(), partial);
                if let Some(delta) = event.delta {
                    stop(&delta.stop_reason, delta.stop_details, partial);
                }
            }
            "message_stop" => partial.close(),
            _ => {
                if kind == "error" || event.error.is_some() {
                    return Err(classify(None, data));
                }
            }
        }
        Ok(())
    }
}

fn open_block(
    block: &Block<'_>,
    index: Option<u64>,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    match &*block.kind {
        "text" => {
            partial.text(&block.text);
            return Ok(());
        }
        "tool_use" => {
            // In a stream the input is a placeholder, and the arguments follow.
            let input = lenient::string_or_json(block.input)?;
            partial.call(
                &block.name,
                if input == "{}" { "" } else { &input },
                Echo::new(),
            );
        }
        "thinking" => {
            let mut fields = echo([("type", "thinking"), ("signature", &block.signature)]);
            fields.insert("thinking".to_owned(), (*block.thinking).into());
            partial.alive(&block.thinking);
            partial.live.reasoning(&block.thinking);
            partial.reasoning(fields);
        }
        "redacted_thinking" => {
            let data = lenient::string_or_json(block.data)?;
            partial.alive(&data);
            partial.reasoning(echo([("type", "redacted_thinking"), ("data", &data)]));
        }
        // A block of an unknown kind gets a part that is never sent, so that its deltas land
        // nowhere else.
        _ => partial.reasoning(Echo::new()),
    }
    partial.open_slot(index, "");
    Ok(())
}

fn continue_block(
    delta: &Delta<'_>,
    index: Option<u64>,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    let started = |partial: &PartialReply<'_>| {
        partial
            .slot(index)
            .ok_or_else(|| undecodable("a delta has no block"))
    };
    match &*delta.kind {
        "text_delta" => partial.text(&delta.text),
        "input_json_delta" => partial.more_arguments(started(partial)?, &delta.partial_json),
        "thinking_delta" | "signature_delta" => {
            let part = started(partial)?;
            partial.live.reasoning(&delta.thinking);
            for (field, more) in [
                ("thinking", &delta.thinking),
                ("signature", &delta.signature),
            ] {
                if !more.is_empty() && partial.parts[part].body == Body::Reasoning {
                    partial.more_echo(part, field, more);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn stop(reason: &str, details: Option<&RawValue>, partial: &mut PartialReply<'_>) {
    match reason {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => {
            partial.end(Finish::Length)
        }
        "refusal" => {
            let details = details
                .map(|details| format!(": {details}"))
                .unwrap_or_default();
            partial.reject(Reason::ContentFilter, format!("the model refused{details}"));
        }
        "schema_enforcement_failed" => partial.reject(
            Reason::BadResponse,
            format!("the reply ended with `{reason}`"),
        ),
        _ => partial.end(Finish::Stop),
    }
}

fn count(counts: Option<&Counts>, partial: &mut PartialReply<'_>) {
    let Some(counts) = counts else { return };
    let details = counts.output_tokens_details.as_ref();
    let counts = Usage {
        input_tokens: counts.input_tokens.0,
        output_tokens: counts.output_tokens.0,
        cached_tokens: counts.cache_read_input_tokens.0,
        cache_write_tokens: counts.cache_creation_input_tokens.0,
        reasoning_tokens: details.and_then(|details| details.thinking_tokens.0),
    };
    claude::count(counts, partial);
}
