use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Converse, errors};
use crate::reply::{Body, Echo};
use crate::wire::lenient::{self, Count, Text, parse, undecodable};
use crate::wire::partial::echo;
use crate::wire::{Decode, PartialReply, Stage, classify, claude};
use crate::{Failure, Finish, Reason, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    output: Option<Output<'a>>,
    stop_reason: Text<'a>,
    usage: Option<Counts>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockEvent<'a> {
    content_block_index: Count,
    #[serde(borrow)]
    start: Option<Block<'a>>,
    delta: Option<Block<'a>>,
}

/// A whole block, or a piece of one. It has one of these fields, or none that is known.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    tool_use: Option<ToolUse<'a>>,
    reasoning_content: Option<Reasoning<'a>>,
}

#[derive(Deserialize)]
struct ToolUse<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    name: Text<'a>,
    input: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reasoning<'a> {
    /// In a plain reply, this holds the text and the signature.
    #[serde(borrow)]
    reasoning_text: Option<Box<Reasoning<'a>>>,
    text: Text<'a>,
    signature: Text<'a>,
    redacted_content: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    input_tokens: Count,
    output_tokens: Count,
    cache_read_input_tokens: Count,
    cache_write_input_tokens: Count,
}

impl Decode for Converse {
    fn whole(&self, body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        let response: Response<'_> = parse(body)?;
        if response.error.is_some() {
            return Err(classify(None, body));
        }
        let message = response.output.and_then(|output| output.message);
        let blocks = message.and_then(|message| message.content);
        for (index, block) in (0..).zip(blocks.unwrap_or_default()) {
            partial.text(&block.text);
            if let Some(call) = &block.tool_use {
                open_call(call, Some(index), partial)?;
            }
            if let Some(reasoning) = &block.reasoning_content {
                add_reasoning(reasoning, Some(index), partial);
            }
            partial.check_size()?;
        }
        count(response.usage, partial);
        stop(&response.stop_reason, partial);
        Ok(())
    }

    /// Its events come in frames, which hold their names.
    fn event(&self, _: &str, _: &mut PartialReply<'_>) -> Result<(), Failure> {
        Err(undecodable("Converse has no server-sent events"))
    }

    fn rejection(&self, status: u16, name: &str, body: &str) -> Failure {
        errors::read(Some(status), name, body)
    }
}

/// Reads the payload of one frame. Only a call's block has a start, and no block needs its stop.
pub(super) fn event(name: &str, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    match name {
        "contentBlockStart" => {
            let event: BlockEvent<'_> = parse(data)?;
            if let Some(call) = event.start.and_then(|start| start.tool_use) {
                open_call(&call, event.content_block_index.0, partial)?;
            }
        }
        "contentBlockDelta" => {
            let event: BlockEvent<'_> = parse(data)?;
            let no_content = || undecodable("`contentBlockDelta` has no content");
            let delta = event.delta.ok_or_else(no_content)?;
            continue_block(&delta, event.content_block_index.0, partial)?;
        }
        "messageStop" => stop(&parse::<Response<'_>>(data)?.stop_reason, partial),
        "metadata" => {
            count(parse::<Response<'_>>(data)?.usage, partial);
            // It is the last event, but it does not make whole a reply that had no stop.
            if partial.stage() == Stage::Finished {
                partial.close();
            }
        }
        _ => {}
    }
    Ok(())
}

fn open_call(
    call: &ToolUse<'_>,
    index: Option<u64>,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    if &*call.kind == "server_tool_use" {
        // Bedrock has run it. It gets a part that is never sent, so that its deltas land nowhere
        // else.
        partial.reasoning(Echo::new());
    } else {
        let input = lenient::string_or_json(call.input)?;
        partial.call(&call.name, &input, Echo::new());
    }
    partial.open_slot(index, "");
    Ok(())
}

fn continue_block(
    delta: &Block<'_>,
    index: Option<u64>,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    partial.text(&delta.text);
    if let Some(call) = &delta.tool_use {
        let no_start = || undecodable("a delta has no block");
        let part = partial.slot(index).ok_or_else(no_start)?;
        partial.more_arguments(part, &lenient::string_or_json(call.input)?);
    }
    if let Some(reasoning) = &delta.reasoning_content {
        add_reasoning(reasoning, index, partial);
    }
    Ok(())
}

fn add_reasoning(reasoning: &Reasoning<'_>, index: Option<u64>, partial: &mut PartialReply<'_>) {
    if !reasoning.redacted_content.is_empty() {
        partial.alive(&reasoning.redacted_content);
        partial.reasoning(echo([("redacted", &reasoning.redacted_content)]));
        return;
    }
    let is_reasoning = |part: &usize| partial.parts[*part].body == Body::Reasoning;
    let part = partial.slot(index).filter(is_reasoning).unwrap_or_else(|| {
        partial.reasoning(Echo::new());
        partial.open_slot(index, "");
        partial.parts.len() - 1
    });
    let Reasoning {
        text, signature, ..
    } = reasoning.reasoning_text.as_deref().unwrap_or(reasoning);
    partial.live.reasoning(text);
    for (field, more) in [("text", text), ("signature", signature)] {
        if !more.is_empty() {
            partial.more_echo(part, field, more);
        }
    }
}

fn stop(reason: &str, partial: &mut PartialReply<'_>) {
    let (failure, what) = match reason {
        "" => return,
        "end_turn" | "tool_use" | "stop_sequence" => return partial.end(Finish::Stop),
        "max_tokens" | "model_context_window_exceeded" => return partial.end(Finish::Length),
        "guardrail_intervened" | "content_filtered" | "refusal" => {
            (Reason::ContentFilter, "was blocked")
        }
        "malformed_model_output" | "malformed_tool_use" => (Reason::BadResponse, "is unusable"),
        _ => (Reason::Unavailable, "was stopped early"),
    };
    partial.reject(failure, format!("the reply {what} ({reason})"));
}

fn count(counts: Option<Counts>, partial: &mut PartialReply<'_>) {
    let Some(counts) = counts else { return };
    let counts = Usage {
        input_tokens: counts.input_tokens.0,
        output_tokens: counts.output_tokens.0,
        cached_tokens: counts.cache_read_input_tokens.0,
        cache_write_tokens: counts.cache_write_input_tokens.0,
        reasoning_tokens: None,
    };
    claude::count(counts, partial);
}
