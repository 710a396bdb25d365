//! One decoder for every dialect: a host's row changes only what is sent.

use std::mem;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls::{Fragment, add_fragment};
use super::{Chat, refused, think};
use crate::reply::{Body, Echo, Part};
use crate::wire::lenient::{self, Count, First, Text, parse};
use crate::wire::template::Gap;
use crate::wire::{Decode, PartialReply, classify};
use crate::{Exchange, Failure, Finish, Reason, Usage};

#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<First<Choice<'a>>>,
    usage: Option<Box<Counts>>,
    x_groq: Option<Groq<'a>>,
    error: Option<IgnoredAny>,
}

/// Where Groq puts a stream's usage, and the only word that it stopped the stream early.
#[derive(Deserialize)]
struct Groq<'a> {
    usage: Option<Box<Counts>>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Box<Delta<'a>>>,
    finish_reason: Text<'a>,
    /// OpenRouter reports `tool_calls` for arguments that were cut off, and the truth here.
    native_finish_reason: Text<'a>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Text<'a>,
    /// From Groq, Ollama, OpenRouter and vLLM.
    reasoning: Option<&'a RawValue>,
    /// From DeepSeek, llama.cpp and older versions of vLLM.
    reasoning_content: Text<'a>,
    /// From OpenRouter, with the upstream's signatures.
    reasoning_details: Option<Vec<Echo>>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

/// Mistral's content, which is a list of text and thinking.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    thinking: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Count,
    completion_tokens: Count,
    total_tokens: Count,
    /// DeepSeek's name for cached tokens.
    prompt_cache_hit_tokens: Count,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Count,
    cache_write_tokens: Count,
    reasoning_tokens: Count,
}

impl Decode for Chat {
    fn whole(&self, body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        completion(body, partial, false).map(drop)
    }

    fn event(&self, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        let mut envelope = mem::take(&mut partial.envelope);
        let gap = match envelope.open(data) {
            Some(payload) => completion(payload, partial, true)?,
            None => completion(data, partial, true).inspect(|_| envelope.learn(data))?,
        };
        partial.envelope = envelope;
        if let Some(gap) = gap {
            partial.template.learn(data, gap);
        }
        Ok(())
    }

    fn text(&self, text: &str, partial: &mut PartialReply<'_>) {
        think::add_content(text, partial);
    }

    fn end(&self, partial: &mut PartialReply<'_>) {
        think::settle(partial);
    }

    fn holds_a_reply(&self, error: &str, exchange: &Exchange<'_>) -> bool {
        refused::calls(error, exchange).is_some()
    }
}

/// Says where the text is, if that is all that `json` holds.
fn completion(
    json: &str,
    partial: &mut PartialReply<'_>,
    streamed: bool,
) -> Result<Option<Gap>, Failure> {
    let completion: Completion<'_> = parse(json)?;
    let gap = completion.lone_text().and_then(|it| Gap::of(it, json));
    let Completion {
        choices,
        usage,
        x_groq,
        error,
    } = completion;
    let stopped_early = x_groq.as_ref().and_then(|groq| groq.error);
    if let Some(counts) = usage.or(x_groq.and_then(|groq| groq.usage)) {
        partial.usage(counts.usage());
    }
    if error.is_some()
        && let Some(calls) = refused::calls(json, partial.exchange)
    {
        think::settle(partial);
        for call in calls {
            partial.call(&call.name, &call.arguments, Echo::new());
            partial.check_size()?;
        }
        partial.close();
        return Ok(None);
    }
    let why = lenient::string_or_json(stopped_early)?;
    if !why.is_empty() {
        let message = format!("the stream was stopped early: {why}");
        return Err(Failure::new(Reason::Unavailable, message));
    }
    // OpenRouter and Groq send `error` inside a 200. Mistral's errors are flat objects.
    if error.is_some() || (choices.is_none() && parse::<Value>(json)?["object"] == "error") {
        return Err(classify(None, json));
    }
    // OpenAI sends a stream's usage in a last chunk that has no choice.
    let Some(choice) = choices.and_then(|first| first.0) else {
        return Ok(None);
    };
    if let Some(error) = choice.error {
        return Err(classify(None, error.get()));
    }
    // A chunk that has both repeats in its message what the deltas have said.
    match (choice.delta, choice.message) {
        (Some(delta), _) if streamed => add(delta, partial, true)?,
        (_, Some(message)) => add(*message, partial, false)?,
        (Some(delta), None) => add(delta, partial, false)?,
        (None, None) => {}
    }
    finish(&choice.finish_reason, &choice.native_finish_reason, partial);
    Ok(gap)
}

fn finish(reason: &str, native_reason: &str, partial: &mut PartialReply<'_>) {
    match reason {
        // Snowflake leaves it empty even at the end.
        "" => {}
        "content_filter" => partial.reject(
            Reason::ContentFilter,
            "a content filter stopped the reply".to_owned(),
        ),
        // From Mistral, vLLM and DeepSeek, in that order.
        "error" | "abort" | "insufficient_system_resource" => partial.reject(
            Reason::Unavailable,
            format!("the reply ended with `{reason}`"),
        ),
        _ => {
            let is_cut = means_cut(reason) || means_cut(native_reason);
            partial.end(if is_cut { Finish::Length } else { Finish::Stop });
        }
    }
}

/// `model_length` is Mistral's. The last two are the words of Claude, Gemini and Responses, which
/// may come as OpenRouter's native reason.
fn means_cut(reason: &str) -> bool {
    ["length", "model_length", "max_tokens", "max_output_tokens"]
        .iter()
        .any(|cut| reason.eq_ignore_ascii_case(cut))
}

fn add(delta: Delta<'_>, partial: &mut PartialReply<'_>, streamed: bool) -> Result<(), Failure> {
    let thought = if delta.reasoning_content.is_empty() {
        lenient::string_or_json(delta.reasoning)?
    } else {
        delta.reasoning_content.0
    };
    keep_thought(&thought, partial);
    partial.live.reasoning(&thought);
    if let Some(details) = delta.reasoning_details {
        // OpenRouter sends the same reasoning in both fields.
        partial.expect_repeat(thought.len());
        for detail in details {
            if thought.is_empty() {
                partial.live.reasoning(text_of(&detail));
            }
            add_detail(detail, partial);
        }
        partial.expect_repeat(0);
    }
    match delta.content.map(RawValue::get) {
        None => {}
        Some(blocks) if blocks.starts_with('[') => {
            for block in parse::<Vec<Block<'_>>>(blocks)? {
                partial.alive(block.thinking.map_or("", RawValue::get));
                let thoughts = block
                    .thinking
                    .and_then(|raw| parse::<Vec<Block<'_>>>(raw.get()).ok());
                for thought in thoughts.unwrap_or_default() {
                    partial.live.reasoning(&thought.text);
                }
                think::add_content(&block.text, partial);
            }
        }
        Some(text) => think::add_content(&lenient::unquote(text)?, partial),
    }
    // OpenAI's refusal finishes with `stop`, and shows only here.
    partial.refusal(&delta.refusal);
    for fragment in delta.tool_calls.unwrap_or_default() {
        think::settle(partial);
        add_fragment(fragment, partial, streamed)?;
        partial.check_size()?;
    }
    Ok(())
}

pub(super) fn keep_thought(thought: &str, partial: &mut PartialReply<'_>) {
    if thought.is_empty() {
        return;
    }
    let mut parts = partial.parts.iter();
    let earlier = parts.position(|part| part.echo.contains_key("thought"));
    let part = earlier.unwrap_or_else(|| {
        partial.reasoning(Echo::new());
        partial.parts.len() - 1
    });
    partial.more_echo(part, "thought", thought);
}

fn text_of(detail: &Echo) -> &str {
    let text = detail.get("text").or(detail.get("summary"));
    text.and_then(Value::as_str).unwrap_or_default()
}

/// OpenRouter streams a reasoning block in pieces and wants it back whole.
fn add_detail(detail: Echo, partial: &mut PartialReply<'_>) {
    let continues = |part: &Part| {
        matches!(part.body, Body::Reasoning)
            && !detail.contains_key("data")
            && ["type", "index"]
                .iter()
                .all(|field| part.echo.get(*field) == detail.get(*field))
    };
    let Some(part) = partial.parts.iter().rposition(continues) else {
        partial.alive(text_of(&detail));
        partial.overhead(1);
        return partial.reasoning(detail);
    };
    for (field, value) in detail {
        match (field.as_str(), value) {
            ("text" | "summary" | "signature", Value::String(delta)) => {
                partial.more_echo(part, &field, &delta)
            }
            (_, Value::Null) => {}
            (_, value) => {
                partial.overhead(field.len() + value.to_string().len());
                partial.parts[part].echo.insert(field, value);
            }
        }
    }
}

impl Completion<'_> {
    /// A delta's text as it is written, if there is nothing else to read. The patterns are whole, so
    /// that no new field is forgotten here.
    fn lone_text(&self) -> Option<&str> {
        let Self {
            choices: Some(First(Some(choice))),
            usage: None,
            x_groq: None,
            error: None,
        } = self
        else {
            return None;
        };
        let Choice {
            delta: Some(delta),
            message: None,
            finish_reason,
            native_finish_reason,
            error: None,
        } = choice
        else {
            return None;
        };
        let Delta {
            content: Some(content),
            refusal,
            reasoning: None,
            reasoning_content,
            reasoning_details: None,
            tool_calls: None,
        } = delta
        else {
            return None;
        };
        let texts = [
            finish_reason,
            native_finish_reason,
            refusal,
            reasoning_content,
        ];
        let text = content.get().strip_prefix('"')?.strip_suffix('"')?;
        texts.iter().all(|it| it.is_empty()).then_some(text)
    }
}

impl Counts {
    fn usage(&self) -> Usage {
        let input = self.prompt_tokens_details.unwrap_or_default();
        // Gemini's compatible endpoint counts reasoning only in the total.
        let rest_of_total = self
            .total_tokens
            .0
            .zip(self.prompt_tokens.0)
            .and_then(|(all, input)| all.checked_sub(input));
        Usage {
            input_tokens: self.prompt_tokens.0,
            output_tokens: self.completion_tokens.0.max(rest_of_total),
            cached_tokens: input.cached_tokens.0.or(self.prompt_cache_hit_tokens.0),
            cache_write_tokens: input.cache_write_tokens.0,
            reasoning_tokens: self
                .completion_tokens_details
                .unwrap_or_default()
                .reasoning_tokens
                .0,
        }
    }
}
