use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Responses;
use crate::reply::{Body, Echo};
use crate::wire::lenient::{self, Count, Text, parse, undecodable};
use crate::wire::partial::echo;
use crate::wire::{Decode, PartialReply, classify};
use crate::{Failure, Finish, Reason, Usage};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    output_index: Count,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Text<'a>,
    output: Option<Vec<&'a RawValue>>,
    incomplete_details: Option<Incomplete<'a>>,
    error: Option<&'a RawValue>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Text<'a>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    id: Text<'a>,
    phase: Text<'a>,
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    refusal: Text<'a>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Count,
    output_tokens: Count,
    input_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Count,
    cache_write_tokens: Count,
    reasoning_tokens: Count,
}

impl Decode for Responses {
    fn whole(&self, body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        response(parse(body)?, "completed", partial)
    }

    fn event(&self, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        let event: Event<'_> = parse(data)?;
        let delta = || lenient::string_or_json(event.delta);
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "output_text.delta" => partial.text(&delta()?),
            "refusal.delta" => partial.refusal(&delta()?),
            "function_call_arguments.delta" => {
                partial.preview_arguments(event.output_index.0, &delta()?);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                partial.preview_reasoning(&delta()?);
            }
            "custom_tool_call_input.delta" => partial.alive(&delta()?),
            "output_item.added" => {
                if let Some(raw) = event.item
                    && let Ok(item) = parse::<Item<'_>>(raw.get())
                    && &*item.kind == "function_call"
                    && !item.name.is_empty()
                {
                    partial.preview_call(event.output_index.0, &item.name);
                }
            }
            "output_item.done" => {
                if let Some(raw) = event.item {
                    item(raw, partial, false)?;
                }
            }
            status @ ("completed" | "incomplete" | "failed") => {
                let last = event
                    .response
                    .ok_or_else(|| undecodable("the last event has no response"))?;
                response(parse(last.get())?, status, partial)?;
                partial.close();
            }
            kind => {
                if kind == "error" || event.error.is_some() {
                    return Err(classify(None, data));
                }
            }
        }
        Ok(())
    }
}

fn response(
    response: Response<'_>,
    implied_status: &str,
    partial: &mut PartialReply<'_>,
) -> Result<(), Failure> {
    if let Some(counts) = &response.usage {
        partial.usage(counts.usage());
    }
    if let Some(error) = response.error {
        return Err(classify(None, error.get()));
    }
    // The final copy is the authority. Where a host leaves it empty, what was streamed stands.
    if let Some(output) = response.output.filter(|output| !output.is_empty()) {
        partial.restart();
        for raw in output {
            item(raw, partial, true)?;
            partial.check_size()?;
        }
    }
    // llama.cpp calls a reply that hit the output limit `completed`.
    let at_limit = partial.reported_usage().output_tokens == Some(partial.output_limit.into());
    let why = response
        .incomplete_details
        .as_ref()
        .map_or("", |details| &details.reason);
    let status = match &*response.status {
        "" => implied_status,
        stated => stated,
    };
    match (status, why) {
        (_, "content_filter") => partial.reject(
            Reason::ContentFilter,
            "a content filter stopped the reply".to_owned(),
        ),
        ("completed", _) if !at_limit => partial.end(Finish::Stop),
        ("completed" | "incomplete", _) => partial.end(Finish::Length),
        (status, _) => partial.reject(
            Reason::Unavailable,
            format!("the response ended as `{status}`"),
        ),
    }
    Ok(())
}

fn item(raw: &RawValue, partial: &mut PartialReply<'_>, is_final: bool) -> Result<(), Failure> {
    let item: Item<'_> = parse(raw.get())?;
    match &*item.kind {
        "message" if is_final => {
            let blocks = item.content.map_or("[]", RawValue::get);
            for block in parse::<Vec<Block<'_>>>(blocks)? {
                partial.text(&block.text);
                partial.refusal(&block.refusal);
            }
            if let Some(part) = partial.parts.last_mut()
                && matches!(part.body, Body::Text { .. })
                && part.echo.is_empty()
            {
                part.echo = echo([("id", &item.id), ("phase", &item.phase)]);
            }
        }
        "function_call" | "custom_tool_call" => partial.call(
            &item.name,
            &lenient::string_or_json(item.arguments.or(item.input))?,
            echo([("id", &item.id)]),
        ),
        "reasoning" => {
            let mut fields: Echo = parse(raw.get())?;
            partial.count(readable(&fields).map(str::len).sum());
            for text in readable(&fields).filter(|_| is_final) {
                partial.whole_reasoning(text);
            }
            fields.retain(|name, value| name != "status" && !value.is_null());
            let filled = |value: &Value| *value != json!("") && *value != json!([]);
            // Nothing is stored at the provider, so an id alone would point nowhere.
            if ["encrypted_content", "content"]
                .iter()
                .any(|name| fields.get(*name).is_some_and(filled))
            {
                fields.entry("summary").or_insert_with(|| json!([]));
                partial.reasoning(fields);
            }
        }
        _ => {}
    }
    Ok(())
}

/// The text in a reasoning item.
fn readable(reasoning: &Echo) -> impl Iterator<Item = &str> {
    let lists = ["summary", "content"].map(|name| reasoning.get(name)?.as_array());
    let blocks = lists.into_iter().flatten().flatten();
    blocks.filter_map(|block| block["text"].as_str())
}

impl Counts {
    fn usage(&self) -> Usage {
        let input = self.input_tokens_details.unwrap_or_default();
        Usage {
            input_tokens: self.input_tokens.0,
            output_tokens: self.output_tokens.0,
            cached_tokens: input.cached_tokens.0,
            cache_write_tokens: input.cache_write_tokens.0,
            reasoning_tokens: self
                .output_tokens_details
                .unwrap_or_default()
                .reasoning_tokens
                .0,
        }
    }
}
