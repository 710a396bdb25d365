//! From an error's status and body to a reason.
//!
//! One table serves every protocol, because gateways pass their upstreams' errors through.

use std::time::Duration;

use serde_json::Value;

use crate::{Failure, Reason};

/// Lower-case text in an error's codes or message that says more than its status does.
const SIGNS: [(Reason, &[&str]); 6] = [
    (
        Reason::Quota,
        &[
            "insufficient_quota",
            "billing_hard_limit_reached",
            "billing_error",
            "credit_balance_exhausted",
            "_spend_limit_",
            "organization_usage_limit_exceeded",
            "credit balance is too low",
            "you have reached your specified",
            "perday",
        ],
    ),
    (Reason::Auth, &["api_key_invalid", "invalid_api_key"]),
    (
        Reason::ContentFilter,
        &["content_policy_violation", "content_filter"],
    ),
    (
        Reason::ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "invalid_request_prompt_too_long",
            "prompt is too long",
            "input is too long",
            "exceeds the maximum number of tokens allowed",
            "maximum context length",
            "reduce the length of the messages",
            "exceeded max context length",
        ],
    ),
    (
        Reason::ModelNotFound,
        &[
            "model_not_found",
            "invalid_model",
            "model not exist",
            "supported api model names",
            "not a valid model id",
            "model identifier is invalid",
        ],
    ),
    (Reason::BadResponse, &["tool_use_failed"]),
];

/// The status that an error inside a 200 would have had, by its type or code.
const STATUSES: [(u16, &[&str]); 4] = [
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
        ],
    ),
];

/// Classifies an error. `status` is `None` for one that came inside a 200.
pub(crate) fn classify(status: Option<u16>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let root = json.get(0).unwrap_or(&json);
    let error = root
        .get("error")
        .filter(|error| error.is_object())
        .unwrap_or(root);
    let message = message(error).unwrap_or_else(|| body.trim().to_owned());
    let codes = codes(error).to_lowercase();

    let effective = status
        .or_else(|| inner_status(error))
        .or_else(|| lookup(&STATUSES, &codes))
        .unwrap_or(500);
    let flagged = ["/metadata/flagged_input", "/metadata/reasons"]
        .iter()
        .any(|at| error.pointer(at).is_some());
    // The wording of a rate limit or an outage may mention anything, so only their codes are
    // believed.
    let trusts_wording = status.is_none() || (effective < 500 && effective != 429);
    let wording = || lookup(&SIGNS, &message.to_lowercase()).filter(|_| trusts_wording);
    let reason = match effective {
        403 if flagged => Reason::ContentFilter,
        _ => lookup(&SIGNS, &codes)
            .or_else(wording)
            .unwrap_or(by_status(effective)),
    };
    Failure {
        reason,
        status,
        blameless: false,
        retry_after: details(error).find_map(retry_delay),
        // llama.cpp answers 500 to a missing flag, which no retry will supply.
        retryable: message.contains("requires --jinja").then_some(false),
        message: if message.is_empty() {
            format!("HTTP {effective} with no message")
        } else {
            message
        },
    }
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

fn message(error: &Value) -> Option<String> {
    let own = [&error["message"], &error["error"], &error["detail"], error]
        .into_iter()
        .find_map(Value::as_str)?;
    Some(match error["metadata"]["raw"].as_str() {
        Some(upstream) => format!("{own}: {upstream}"),
        None => own.to_owned(),
    })
}

fn codes(error: &Value) -> String {
    let own = [
        &error["code"],
        &error["type"],
        &error["status"],
        &error["details"]["error_code"],
    ];
    let detailed = details(error).flat_map(|detail| {
        let quotas = detail["violations"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|violation| &violation["quotaId"]);
        quotas.chain([&detail["reason"]])
    });
    own.into_iter()
        .chain(detailed)
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(" ")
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
    error["details"].as_array().into_iter().flatten()
}

fn retry_delay(detail: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(
        detail["retryDelay"]
            .as_str()?
            .strip_suffix('s')?
            .parse()
            .ok()?,
    )
    .ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn status_and_body_decide_together() {
        let daily = json!([{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]);
        let cases = [
            (
                Some(429),
                json!({"message": "slow down"}),
                Reason::RateLimited,
            ),
            (
                Some(429),
                json!({"message": "reduce the length of the messages"}),
                Reason::RateLimited,
            ),
            (
                Some(429),
                json!({"type": "insufficient_quota"}),
                Reason::Quota,
            ),
            (
                Some(429),
                json!({"details": {"error_code": "enforced_spend_limit_reached"}}),
                Reason::Quota,
            ),
            (Some(429), json!({"details": daily}), Reason::Quota),
            (
                Some(400),
                json!({"message": "Your credit balance is too low."}),
                Reason::Quota,
            ),
            (
                Some(400),
                json!({"details": [{"reason": "API_KEY_INVALID"}]}),
                Reason::Auth,
            ),
            (
                Some(400),
                json!({"code": "model_not_found"}),
                Reason::ModelNotFound,
            ),
            (
                Some(400),
                json!({"message": "prompt is too long: 9 > 8"}),
                Reason::ContextOverflow,
            ),
            (
                Some(400),
                json!({"code": "content_filter"}),
                Reason::ContentFilter,
            ),
            (
                Some(403),
                json!({"metadata": {"reasons": ["violence"]}}),
                Reason::ContentFilter,
            ),
            (Some(403), json!({}), Reason::Auth),
            (
                Some(400),
                json!({"code": "tool_use_failed"}),
                Reason::BadResponse,
            ),
            (Some(422), json!({}), Reason::BadRequest),
            (
                Some(529),
                json!({"type": "overloaded_error"}),
                Reason::Unavailable,
            ),
            (
                None,
                json!({"type": "overloaded_error"}),
                Reason::Unavailable,
            ),
            (
                None,
                json!({"type": "rate_limit_error"}),
                Reason::RateLimited,
            ),
            (None, json!({"code": 402}), Reason::Quota),
            (
                None,
                json!({"type": "invalid_request_error"}),
                Reason::BadRequest,
            ),
            (None, json!("it broke"), Reason::Unavailable),
        ];
        for (status, error, reason) in cases {
            assert_eq!(
                classify(status, &json!({"error": error}).to_string()).reason,
                reason,
                "{error}"
            );
        }
    }

    #[test]
    fn the_providers_words_are_kept_whatever_the_shape() {
        for body in [
            r#"{"error":{"message":"no"}}"#,
            r#"{"message":"no"}"#,
            r#"{"error":"no"}"#,
            r#"{"detail":"no"}"#,
            "no\n",
        ] {
            assert_eq!(classify(Some(500), body).message, "no");
        }
    }

    #[test]
    fn a_wait_in_the_body_is_a_hint() {
        let failure = classify(Some(429), r#"{"error":{"details":[{"retryDelay":"14s"}]}}"#);
        assert_eq!(failure.retry_after, Some(Duration::from_secs(14)));
    }
}
