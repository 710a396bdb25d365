//! Bedrock's errors. Their names say more than their statuses, and in a stream they have none.

use serde_json::Value;

use crate::wire::classify;
use crate::{Failure, Reason};

/// The status with which any other provider would report each error.
const STATUSES: [(&str, u16); 9] = [
    ("ValidationException", 400),
    ("AccessDeniedException", 403),
    ("ResourceNotFoundException", 404),
    ("ModelTimeoutException", 408),
    ("ThrottlingException", 429),
    ("ServiceQuotaExceededException", 429),
    ("InternalServerException", 500),
    ("ModelNotReadyException", 503),
    ("ServiceUnavailableException", 503),
];

/// The status of an error that the model's own server raised.
const FAILED_DEPENDENCY: u16 = 424;

/// `status` is `None` for an error inside a stream, where `name` starts in lower case.
pub(super) fn read(status: Option<u16>, name: &str, body: &str) -> Failure {
    let named = STATUSES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    let usual = match named.map(|(_, status)| *status).or(status) {
        None | Some(FAILED_DEPENDENCY) => models_own_status(body),
        Some(status) => status,
    };
    let mut failure = classify(Some(usual), body);
    let message = failure.message.to_lowercase();
    if usual == 429 && message.starts_with("too many tokens per day") {
        failure.reason = Reason::Quota;
    } else if usual == 403 && message.contains("did not allow prompt caching") {
        failure.reason = Reason::BadRequest;
        failure.message += " (set prompt_caching = false)";
    }
    Failure { status, ..failure }
}

/// What the model's server says of a key or a model is about Bedrock's own, and not the user's.
fn models_own_status(body: &str) -> u16 {
    let error: Value = serde_json::from_str(body).unwrap_or_default();
    match error["originalStatusCode"].as_u64() {
        Some(400 | 413 | 422) => 400,
        Some(429) => 429,
        _ => 503,
    }
}

#[cfg(test)]
mod tests {
    use Reason::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_is_read_by_its_name_with_or_without_a_status() {
        let uncached = "Your request did not allow prompt caching.";
        let unprofiled = "Invocation of model ID m with on-demand throughput is not supported.";
        let cases = [
            (429, "Throttling", "Too many tokens, wait.", RateLimited),
            (429, "Throttling", "Too many tokens per day.", Quota),
            (429, "ModelNotReady", "Soon.", Unavailable),
            (400, "ServiceQuotaExceeded", "Later.", RateLimited),
            (408, "ModelTimeout", "Slow.", Unavailable),
            (424, "ModelError", "Broken.", Unavailable),
            (400, "Validation", "Input Tokens Exceeded", ContextOverflow),
            (400, "Validation", unprofiled, ModelNotFound),
            (400, "Validation", "Too many tokens per day", BadRequest),
            (404, "ResourceNotFound", "Retired.", ModelNotFound),
            (403, "AccessDenied", "No.", Auth),
            (403, "AccessDenied", uncached, BadRequest),
        ];
        for (status, name, message, reason) in cases {
            let name = format!("{name}Exception");
            for (status, name, field) in [
                (Some(status), name.clone(), "Message"),
                (None, name.to_lowercase(), "message"),
            ] {
                let failure = read(status, &name, &json!({field: message}).to_string());
                assert_eq!((failure.reason, failure.status), (reason, status), "{name}");
                assert!(failure.message.starts_with(message), "{failure}");
            }
        }
    }

    #[test]
    fn the_models_own_server_cannot_condemn_the_users_key() {
        for (original, reason) in [(400, BadRequest), (429, RateLimited), (403, Unavailable)] {
            let body = json!({"message": "No.", "originalStatusCode": original}).to_string();
            assert_eq!(read(Some(424), "ModelErrorException", &body).reason, reason);
            assert_eq!(
                read(None, "modelStreamErrorException", &body).reason,
                reason
            );
        }
    }
}
