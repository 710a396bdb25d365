use Reason::*;
use serde_json::json;

use super::*;

/// An error that came inside a 200.
const NONE: u16 = 0;

#[track_caller]
fn assert_reason(status: u16, error: &Value, expected: Reason) {
    let body = json!({"error": error}).to_string();
    let status = (status != NONE).then_some(status);
    assert_eq!(classify(status, &body).reason, expected, "{body}");
}

#[test]
fn status_and_codes_decide_together() {
    let daily = json!([{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]);
    let capped = json!({"error_code": "enforced_spend_limit_reached"});
    let upstream = json!({"error": {"code": "insufficient_quota"}}).to_string();
    let cases = [
        (429, json!({"type": "insufficient_quota"}), Quota),
        (429, json!({"details": capped}), Quota),
        (429, json!({"details": daily}), Quota),
        (429, json!({"metadata": {"raw": upstream}}), Quota),
        (
            400,
            json!({"details": [{"reason": "API_KEY_INVALID"}]}),
            Auth,
        ),
        (400, json!({"code": "model_not_found"}), ModelNotFound),
        (400, json!({"status": "FAILED_PRECONDITION"}), ModelNotFound),
        (400, json!({"code": "content_filter"}), ContentFilter),
        (403, json!({"metadata": {"reasons": []}}), ContentFilter),
        (
            403,
            json!({"code": "misalignment_policy_violation"}),
            ContentFilter,
        ),
        (403, json!({}), Auth),
        (400, json!({"code": "tool_use_failed"}), BadResponse),
        (422, json!({}), BadRequest),
        (529, json!({"type": "overloaded_error"}), Unavailable),
        (NONE, json!({"type": "overloaded_error"}), Unavailable),
        (NONE, json!({"type": "rate_limit_error"}), RateLimited),
        (NONE, json!({"code": 402}), Quota),
        (NONE, json!({"type": "invalid_request_error"}), BadRequest),
        (NONE, json!({"code": "invalid_image"}), BadRequest),
        (NONE, json!({"code": "image_file_not_found"}), BadRequest),
        (NONE, json!({"code": "data_residency_mismatch"}), BadRequest),
        (
            NONE,
            json!({"code": "image_content_policy_violation"}),
            ContentFilter,
        ),
        (NONE, json!("it broke"), Unavailable),
    ];
    for (status, error, reason) in cases {
        assert_reason(status, &error, reason);
    }
}

#[test]
fn a_providers_own_sentence_is_believed_directly_or_through_a_gateway() {
    let cases = [
        (400, "Your credit balance is too low.", Quota),
        (400, "You have reached your specified API limits.", Quota),
        (400, "invalid_api_key", Auth),
        (400, "Model Not Exist", ModelNotFound),
        (400, "The supported API model names are a, b", ModelNotFound),
        (
            400,
            "The provided model identifier is invalid.",
            ModelNotFound,
        ),
        (400, "a/b is not a valid model ID", ModelNotFound),
        (404, "No endpoints found for a/b.", ModelNotFound),
        (404, "No endpoints found that support tool use.", BadRequest),
        (400, "prompt is too long: 9 > 8", ContextOverflow),
        (429, "reduce the length of the messages", RateLimited),
    ];
    for (status, message, reason) in cases {
        assert_reason(status, &json!({"message": message}), reason);
        let raw = json!({"error": {"message": message}}).to_string();
        let passed_on = json!({"message": "Provider returned error", "metadata": {"raw": raw}});
        assert_reason(status, &passed_on, reason);
    }
}

#[test]
fn no_sign_counts_when_it_is_quoted_from_a_request() {
    let codes = CODES
        .iter()
        .filter(|(reason, _)| *reason != ContextOverflow);
    let codes = codes.flat_map(|(_, codes)| codes.iter().copied());
    let openings = OPENINGS.map(|(opening, _)| opening);
    let others = ["pricePerDay", "x is not a valid model ID"];
    for sign in codes.chain(openings).chain(others) {
        let message = format!("Invalid value for '{sign}'.");
        let violation = json!({"fieldViolations": [{"field": sign, "description": sign}]});
        let errors = [
            json!({"message": message, "param": sign}),
            json!({"message": format!("'{sign}' is not of type 'number'")}),
            json!({"message": format!("tools.0.{sign}: Extra inputs are not permitted")}),
            json!({"message": {"detail": [{"type": "missing", "input": {"code": sign}}]}}),
            json!({"message": "Provider returned error", "metadata": {"raw": message}}),
            json!({"details": [violation]}),
        ];
        for mut error in errors {
            assert_reason(400, &error, BadRequest);
            error["type"] = json!("invalid_request_error");
            assert_reason(NONE, &error, BadRequest);
        }
        assert_eq!(classify(Some(422), &message).reason, BadRequest);
    }
}

#[test]
fn an_intermediarys_page_is_an_outage_that_is_not_retried() {
    let page = "\n<!DOCTYPE html><title>invalid_api_key</title>";
    for (status, body) in [
        (401, page),
        (403, page),
        (404, page),
        (403, "error code: 1020"),
    ] {
        let failure = classify(Some(status), body);
        assert_eq!(
            (failure.reason, failure.retryable),
            (Unavailable, Some(false))
        );
    }
    assert_eq!(classify(Some(429), page).reason, RateLimited);
    assert_eq!(classify(Some(401), "Unauthorized").reason, Auth);
    assert_eq!(classify(Some(403), r#"{"message":"<key>"}"#).reason, Auth);
}

#[test]
fn a_page_is_told_in_one_line_with_its_status() {
    for (page, told) in [
        (
            "<html>\n<title>Just a\nmoment</title>\n<style>",
            "Just a moment",
        ),
        ("<h1>Blocked</h1>\n<hr>", "<h1>Blocked</h1> <hr>"),
    ] {
        let expected = format!("HTTP 403 with a web page: {told}");
        assert_eq!(classify(Some(403), page).message, expected);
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
