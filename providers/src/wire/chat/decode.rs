//! One decoder for every dialect: a host's row changes only what is sent.

use std::mem;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Chat;
use crate::reply::{Body, Echo, Part};
use crate::wire::lenient::{self, Count, First, Text, parse};
use crate::wire::{Decode, Draft, classify};
use crate::{Failure, Finish, Reason, ToolCall, Usage};

#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<First<Choice<'a>>>,
    usage: Option<Box<Counts>>,
    x_groq: Option<Groq>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<Counts>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Box<Delta<'a>>>,
    finish_reason: Text<'a>,
    native_finish_reason: Text<'a>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Text<'a>,
    reasoning: Option<&'a RawValue>,
    reasoning_content: Text<'a>,
    reasoning_details: Option<Vec<Echo>>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

#[derive(Deserialize)]
struct Fragment<'a> {
    index: Count,
    #[serde(borrow)]
    id: Text<'a>,
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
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
    fn whole(&self, body: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        completion(body, draft, false)
    }

    fn event(&self, data: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let mut envelope = mem::take(&mut draft.envelope);
        match envelope.open(data) {
            Some(payload) => completion(payload, draft, true)?,
            None => completion(data, draft, true).map(|()| envelope.learn(data))?,
        }
        draft.envelope = envelope;
        Ok(())
    }
}

fn completion(json: &str, draft: &mut Draft<'_>, streamed: bool) -> Result<(), Failure> {
    let Completion {
        choices,
        usage,
        x_groq,
        error,
    } = parse(json)?;
    if let Some(counts) = usage.or(x_groq.and_then(|groq| groq.usage)) {
        draft.usage(counts.usage());
    }
    if error.is_some() || (choices.is_none() && parse::<Value>(json)?["object"] == "error") {
        return Err(classify(None, json));
    }
    let Some(choice) = choices.and_then(|first| first.0) else {
        return Ok(());
    };
    if let Some(error) = choice.error {
        return Err(classify(None, error.get()));
    }
    // Some streams repeat the whole message beside their last delta.
    match choice.delta {
        Some(delta) if streamed => add(delta, draft, true)?,
        delta => choice
            .message
            .map(|message| *message)
            .or(delta)
            .map_or(Ok(()), |whole| add(whole, draft, false))?,
    }
    let cut = |reason: &str| {
        ["length", "model_length", "max_tokens", "max_output_tokens"]
            .iter()
            .any(|cut| reason.eq_ignore_ascii_case(cut))
    };
    match &*choice.finish_reason {
        "" => {}
        "content_filter" => draft.reject(
            Reason::ContentFilter,
            "a content filter stopped the reply".to_owned(),
        ),
        reason @ ("error" | "abort" | "insufficient_system_resource") => {
            draft.reject(
                Reason::Unavailable,
                format!("the reply ended with `{reason}`"),
            );
        }
        reason if cut(reason) || cut(&choice.native_finish_reason) => draft.end(Finish::Length),
        _ => draft.end(Finish::Stop),
    }
    Ok(())
}

fn add(delta: Delta<'_>, draft: &mut Draft<'_>, streamed: bool) -> Result<(), Failure> {
    let thought = if delta.reasoning_content.is_empty() {
        lenient::string_or_json(delta.reasoning)?
    } else {
        delta.reasoning_content.0
    };
    add_thought(&thought, draft);
    if let Some(details) = delta.reasoning_details {
        // OpenRouter sends the same reasoning in both fields.
        draft.expect_repeat(thought.len());
        for detail in details {
            add_detail(detail, draft);
        }
        draft.expect_repeat(0);
    }
    match delta.content.map(RawValue::get) {
        None => {}
        Some(blocks) if blocks.starts_with('[') => {
            for block in parse::<Vec<Block<'_>>>(blocks)? {
                draft.alive(block.thinking.map_or("", RawValue::get));
                draft.text(&block.text);
            }
        }
        Some(text) => draft.text(&lenient::unquote(text)?),
    }
    draft.refusal(&delta.refusal);
    for fragment in delta.tool_calls.into_iter().flatten() {
        add_fragment(fragment, draft, streamed)?;
        draft.check_size()?;
    }
    Ok(())
}

fn add_thought(thought: &str, draft: &mut Draft<'_>) {
    match draft
        .parts
        .iter()
        .position(|part| part.echo.contains_key("thought"))
    {
        _ if thought.is_empty() => {}
        Some(part) => draft.more_echo(part, "thought", thought),
        None => {
            draft.reasoning(Echo::new());
            draft.more_echo(draft.parts.len() - 1, "thought", thought);
        }
    }
}

/// OpenRouter streams a reasoning block in pieces and wants it back whole.
fn add_detail(detail: Echo, draft: &mut Draft<'_>) {
    let continues = |part: &Part| {
        matches!(part.body, Body::Reasoning)
            && !detail.contains_key("data")
            && ["type", "index"]
                .iter()
                .all(|field| part.echo.get(*field) == detail.get(*field))
    };
    let Some(part) = draft.parts.iter().rposition(continues) else {
        let text = detail.get("text").or(detail.get("summary"));
        draft.alive(text.and_then(Value::as_str).unwrap_or_default());
        draft.overhead(1);
        return draft.reasoning(detail);
    };
    for (field, value) in detail {
        match (field.as_str(), value) {
            ("text" | "summary" | "signature", Value::String(delta)) => {
                draft.more_echo(part, &field, &delta)
            }
            (_, Value::Null) => {}
            (_, value) => {
                draft.overhead(field.len() + value.to_string().len());
                draft.parts[part].echo.insert(field, value);
            }
        }
    }
}

fn add_fragment(
    fragment: Fragment<'_>,
    draft: &mut Draft<'_>,
    streamed: bool,
) -> Result<(), Failure> {
    let Fragment {
        index: Count(index),
        id,
        function,
    } = fragment;
    let Function { name, arguments } = function.unwrap_or_default();
    let arguments = lenient::string_or_json(arguments)?;
    let with_id = || {
        draft
            .slots
            .iter()
            .filter(|slot| !id.is_empty() && slot.id == *id)
            .map(|slot| slot.part)
    };
    let by_id = || with_id().next_back();
    let open = if index.is_none() {
        by_id().or(draft.slot(None))
    } else {
        draft.slot(index)
    };
    // Some servers count the index up with each fragment of one call.
    let open = open.or_else(|| by_id().or(draft.slot(None)).filter(|_| name.is_empty()));

    let continued = open.filter(|part| {
        let other_id = !id.is_empty() && with_id().all(|known| known != *part);
        let call = draft.parts[*part].as_call();
        streamed
            && call.is_some_and(|call| {
                !starts_another(call, &name, &arguments, other_id, id.is_empty())
            })
    });
    match continued {
        Some(part) => {
            if let Body::Call(call) = &mut draft.parts[part].body
                && call.name.is_empty()
            {
                call.name = (*name).into();
            }
            draft.more_arguments(part, &arguments);
        }
        None => {
            draft.call(&name, &arguments, Echo::new());
            draft.open_slot(index, &id);
        }
    }
    Ok(())
}

/// Whether a fragment that points at `open` is really a new call: ids and indexes go missing and
/// repeat.
fn starts_another(
    open: &ToolCall,
    name: &str,
    arguments: &str,
    other_id: bool,
    no_id: bool,
) -> bool {
    if name.is_empty() || open.name.is_empty() {
        return false;
    }
    let opens_arguments =
        arguments.trim_start().starts_with('{') || (no_id && arguments.is_empty());
    let is_whole = |json: &str| json.trim_end().ends_with('}') && parse::<IgnoredAny>(json).is_ok();
    other_id || name != open.name() || (opens_arguments && is_whole(&open.arguments))
}

impl Counts {
    fn usage(&self) -> Usage {
        let input = self.prompt_tokens_details.unwrap_or_default();
        // Some hosts count reasoning only in the total.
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
