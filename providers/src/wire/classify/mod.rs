//! From an error's status and body to a reason.
//!
//! One table serves every protocol, because gateways pass their upstreams' errors through.
//!
//! A message may quote the request: a field's name, a value, a whole schema. So a reason that
//! shuts an endpoint out or ends a turn is read only from the status, the error's codes, or the
//! first words of the message, which are the provider's own.

use std::time::Duration;

use serde_json::Value;

use crate::{Failure, Reason};

/// Lower-case text in an error's codes that says more than its status does.
const CODES: [(Reason, &[&str]); 6] = [
    (
        Reason::Quota,
        &[
            "insufficient_quota",
            "billing_hard_limit_reached",
            "billing_error",
            "credit_balance_exhausted",
            "_spend_limit_",
            "organization_usage_limit_exceeded",
        ],
    ),
    (Reason::Auth, &["api_key_invalid", "invalid_api_key"]),
    (
        Reason::ContentFilter,
        &[
            "content_policy_violation",
            "content_filter",
            // OpenAI's safety stops. The first is a 403, and says nothing about the key.
            "misalignment_policy_violation",
            "bio_policy",
            "cyber_policy",
        ],
    ),
    (
        Reason::ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "invalid_request_prompt_too_long",
        ],
    ),
    (
        Reason::ModelNotFound,
        // The last is Google's 400 for a model that the project may not use.
        &["model_not_found", "invalid_model", "failed_precondition"],
    ),
    (Reason::BadResponse, &["tool_use_failed"]),
];

/// How the messages begin of errors that have no code of their own.
const OPENINGS: [(&str, Reason); 7] = [
    // Anthropic
    ("your credit balance is too low", Reason::Quota),
    ("you have reached your specified", Reason::Quota),
    // DeepSeek
    ("model not exist", Reason::ModelNotFound),
    ("the supported api model names", Reason::ModelNotFound),
    // Bedrock
    (
        "the provided model identifier is invalid",
        Reason::ModelNotFound,
    ),
    // Its model that answers only through an inference profile
    ("invocation of model id", Reason::ModelNotFound),
    // OpenRouter's 404 for a model that lacks what this one request needs
    ("no endpoints found that", Reason::BadRequest),
];

/// These count anywhere in a message. An overflow blames no endpoint, so a quotation costs little.
const OVERFLOW_WORDS: [&str; 9] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "input is too long",
    "input tokens exceeded",
    "exceeds the maximum number of tokens allowed",
    "maximum context length",
    "reduce the length of the messages",
    "exceeded max context length",
];

/// The status that an error inside a 200 would have had, by its type or code.
const STATUSES: [(u16, &[&str]); 5] = [
    // OpenAI has a dozen codes for a bad image, and one of them ends in `not_found`.
    (400, &["image"]),
    (
        429,
        &["rate_limit", "resource_exhausted", "too_many_requests"],
    ),
    (
        401,
        &[
            "authentication_error",
            "permission_error",
            "unauthenticated",
            "permission_denied",
        ],
    ),
    (404, &["not_found"]),
    (
        400,
        &[
            "invalid_request",
            "invalid_argument",
            "invalid_prompt",
            "request_too_large",
            "data_residency_mismatch",
        ],
    ),
];

/// Classifies an error. `status` is `None` for one that came inside a 200.
pub(crate) fn classify(status: Option<u16>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let error = error_in(&json);
    let effective = status
        .or_else(|| inner_status(error))
        .or_else(|| lookup(&STATUSES, &codes(error)))
        .unwrap_or(500);
    let message = match (own_message(error), upstream(error)) {
        (Some(own), Some(upstream)) => format!("{own}: {upstream}"),
        (Some(own), None) => own.to_owned(),
        (None, _) => body.trim().to_owned(),
    };
    let is_page = json.is_null() && is_from_an_intermediary(effective, &message);
    let reason = if is_page {
        Reason::Unavailable
    } else {
        // The wording of a rate limit or an outage may mention anything.
        let trusts_wording = status.is_none() || (effective < 500 && effective != 429);
        let passed_on = || stated_reason(upstream(error)?, effective, trusts_wording);
        stated_reason(body, effective, trusts_wording)
            .or_else(passed_on)
            .unwrap_or(by_status(effective))
    };
    // llama.cpp answers 500 to a missing flag, which no retry will supply.
    let is_lasting = is_page || message.contains("requires --jinja");
    let message = if message.is_empty() {
        format!("HTTP {effective} with no message")
    } else if json.is_null() && is_markup(&message) {
        format!("HTTP {effective} with a web page: {}", gist(&message))
    } else {
        message
    };
    Failure {
        status,
        retry_after: details(error).find_map(retry_delay),
        retryable: is_lasting.then_some(false),
        ..Failure::new(reason, message)
    }
}

/// Whether a refusal that is not JSON came from a CDN or a proxy, which knows nothing about the
/// key, the account or the model. Firewalls also send their 403 as plain text.
fn is_from_an_intermediary(status: u16, body: &str) -> bool {
    match status {
        401 | 402 | 404 => is_markup(body),
        403 => !body.is_empty(),
        _ => false,
    }
}

fn is_markup(body: &str) -> bool {
    body.starts_with('<') || body.to_lowercase().contains("<html")
}

/// A page's title, or else all of it, on one line.
fn gist(page: &str) -> String {
    let after_tag = page.split_once("<title>").map(|(_, rest)| rest);
    let title = after_tag.and_then(|rest| Some(rest.split_once("</title>")?.0));
    Vec::from_iter(title.unwrap_or(page).split_whitespace()).join(" ")
}

/// The reason that a body itself gives, if it gives one.
fn stated_reason(body: &str, status: u16, trusts_wording: bool) -> Option<Reason> {
    let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
    let error = error_in(&json);
    let metadata = &error["metadata"];
    // OpenRouter's moderation
    if status == 403
        && metadata
            .get("flagged_input")
            .or(metadata.get("reasons"))
            .is_some()
    {
        return Some(Reason::ContentFilter);
    }
    if has_spent_a_daily_quota(error) {
        return Some(Reason::Quota);
    }
    let by_code = lookup(&CODES, &codes(error));
    if by_code.is_some() || !trusts_wording {
        return by_code;
    }
    by_wording(&own_message(error)?.trim().to_lowercase())
}

fn by_wording(message: &str) -> Option<Reason> {
    for (opening, reason) in OPENINGS {
        if message.starts_with(opening) {
            return Some(reason);
        }
    }
    // Some servers send a bare code as their whole message.
    for (reason, codes) in CODES {
        if codes.contains(&message) {
            return Some(reason);
        }
    }
    // OpenRouter's message is the model's name and then these words.
    if let Some((_, rest)) = message.split_once(' ')
        && rest.trim_end_matches('.') == "is not a valid model id"
    {
        return Some(Reason::ModelNotFound);
    }
    let overflowed = OVERFLOW_WORDS.iter().any(|words| message.contains(words));
    overflowed.then_some(Reason::ContextOverflow)
}

fn by_status(status: u16) -> Reason {
    match status {
        401 | 403 => Reason::Auth,
        402 => Reason::Quota,
        404 => Reason::ModelNotFound,
        429 => Reason::RateLimited,
        408 | 409 | 498 | 500.. => Reason::Unavailable,
        _ => Reason::BadRequest,
    }
}

fn lookup<T: Copy>(table: &[(T, &[&str])], text: &str) -> Option<T> {
    table
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| text.contains(sign)))
        .map(|(found, _)| *found)
}

/// The error itself, which Vertex may wrap in a list and Mistral does not wrap at all.
fn error_in(body: &Value) -> &Value {
    let root = body.get(0).unwrap_or(body);
    root.get("error")
        .filter(|error| error.is_object())
        .unwrap_or(root)
}

fn own_message(error: &Value) -> Option<&str> {
    let fields = ["message", "Message", "error", "detail"].map(|name| &error[name]);
    fields.into_iter().chain([error]).find_map(Value::as_str)
}

/// The body of the upstream's error, which OpenRouter passes on.
fn upstream(error: &Value) -> Option<&str> {
    error["metadata"]["raw"].as_str()
}

/// All of an error's codes, in lower case.
fn codes(error: &Value) -> String {
    let own = [
        &error["code"],
        &error["type"],
        &error["status"],
        &error["details"]["error_code"],
    ];
    let detailed = details(error).map(|detail| &detail["reason"]);
    let codes = own.into_iter().chain(detailed).filter_map(Value::as_str);
    codes.collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Gemini's 429 names the quota that ran out.
fn has_spent_a_daily_quota(error: &Value) -> bool {
    details(error)
        .filter_map(|detail| detail["violations"].as_array())
        .flatten()
        .filter_map(|violation| violation["quotaId"].as_str())
        .any(|quota| quota.contains("PerDay"))
}

fn inner_status(error: &Value) -> Option<u16> {
    [&error["code"], &error["status_code"], &error["status"]]
        .into_iter()
        .find_map(|code| {
            let number = code.as_u64().or_else(|| code.as_str()?.parse().ok())?;
            u16::try_from(number)
                .ok()
                .filter(|status| (400..600).contains(status))
        })
}

fn details(error: &Value) -> impl Iterator<Item = &Value> {
    let details: &[Value] = error["details"].as_array().map_or(&[], Vec::as_slice);
    details.iter()
}

fn retry_delay(detail: &Value) -> Option<Duration> {
    let seconds = detail["retryDelay"].as_str()?.strip_suffix('s')?;
    Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
}

#[cfg(test)]
mod tests;
