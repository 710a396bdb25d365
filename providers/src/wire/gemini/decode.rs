use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::GenerateContent;
use crate::reply::Body;
use crate::usage::add_reported;
use crate::wire::lenient::{self, Count, First, Text, parse};
use crate::wire::partial::echo;
use crate::wire::{Decode, PartialReply, classify};
use crate::{Failure, Finish, Reason, Usage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    candidates: Option<First<Candidate<'a>>>,
    prompt_feedback: Option<Feedback<'a>>,
    usage_metadata: Option<Counts>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback<'a> {
    #[serde(borrow)]
    block_reason: Text<'a>,
    block_reason_message: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Parts<'a>>,
    finish_reason: Text<'a>,
    finish_message: Text<'a>,
}

#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    thought: Option<bool>,
    thought_signature: Text<'a>,
    function_call: Option<Box<FunctionCall<'a>>>,
}

#[derive(Deserialize)]
struct FunctionCall<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    id: Text<'a>,
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Count,
    candidates_token_count: Count,
    thoughts_token_count: Count,
    cached_content_token_count: Count,
}

impl Decode for GenerateContent {
    fn whole(&self, body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        self.event(body, partial)
    }

    fn event(&self, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
        let response: Response<'_> = parse(data)?;
        if let Some(counts) = response.usage_metadata {
            partial.usage(Usage {
                input_tokens: counts.prompt_token_count.0,
                output_tokens: add_reported(
                    counts.candidates_token_count.0,
                    counts.thoughts_token_count.0,
                ),
                cached_tokens: counts.cached_content_token_count.0,
                cache_write_tokens: None,
                reasoning_tokens: counts.thoughts_token_count.0,
            });
        }
        if response.error.is_some() {
            return Err(classify(None, data));
        }
        if let Some(feedback) = response
            .prompt_feedback
            .filter(|feedback| !feedback.block_reason.is_empty())
        {
            let why = explain(
                "the prompt was blocked",
                &feedback.block_reason,
                &feedback.block_reason_message,
            );
            partial.reject(Reason::ContentFilter, why);
        }
        let Some(candidate) = response.candidates.and_then(|first| first.0) else {
            return Ok(());
        };
        let parts = candidate.content.and_then(|content| content.parts);
        for part in parts.unwrap_or_default() {
            add(&part, partial)?;
            partial.check_size()?;
        }
        finish(&candidate.finish_reason, &candidate.finish_message, partial);
        Ok(())
    }
}

fn add(part: &Part<'_>, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    let signature = &*part.thought_signature;
    if let Some(call) = &part.function_call {
        let echo = echo([("id", &call.id), ("signature", signature)]);
        partial.call(&call.name, &lenient::string_or_json(call.args)?, echo);
    } else if part.thought == Some(true) {
        partial.alive(&part.text);
        partial.live.reasoning(&part.text);
        if !signature.is_empty() {
            let mut fields = echo([("thoughtSignature", signature)]);
            fields.extend([
                ("thought".to_owned(), true.into()),
                ("text".to_owned(), (*part.text).into()),
            ]);
            partial.reasoning(fields);
        }
    } else {
        partial.text(&part.text);
        // In a stream, the signature of the text may come last, on an empty part.
        if let Some(last) = partial.parts.last_mut()
            && !signature.is_empty()
            && matches!(last.body, Body::Text { .. })
        {
            last.echo = echo([("signature", signature)]);
            partial.overhead(signature.len());
        }
    }
    Ok(())
}

fn finish(reason: &str, message: &str, partial: &mut PartialReply<'_>) {
    match reason {
        "" | "FINISH_REASON_UNSPECIFIED" => {}
        "STOP" => partial.end(Finish::Stop),
        "MAX_TOKENS" | "CONTINUATION" => partial.end(Finish::Length),
        "SAFETY"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION"
        | "RECITATION"
        | "LANGUAGE"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "MODEL_ARMOR"
        | "ESCALATION"
        | "PUP_LIMITED_DISABLED" => {
            partial.reject(
                Reason::ContentFilter,
                explain("the reply was blocked", reason, message),
            );
        }
        "MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "MISSING_THOUGHT_SIGNATURE"
        | "TOO_MANY_TOOL_CALLS"
        | "UNEXPECTED_TOOL_CALL" => partial.reject(
            Reason::BadResponse,
            explain("the reply is unusable", reason, message),
        ),
        // The list is open, and only `STOP` is a normal end.
        _ => partial.reject(
            Reason::Unavailable,
            explain("the reply was stopped early", reason, message),
        ),
    }
}

fn explain(what: &str, code: &str, message: &str) -> String {
    if message.is_empty() {
        format!("{what} ({code})")
    } else {
        format!("{what} ({code}): {message}")
    }
}
