//! The status and the shape of each error.

use serde_json::{Value, json};
use tierline::Budget;
use tierline::providers::Reason;
use tierline::relay::{Api, ItemCache, ModelRequest};
use tierline::testing::{Say, Script};

use super::client::*;
use crate::support::{assert_mentions, fails, says, secs};

#[tokio::test]
async fn the_status_follows_from_all_tiers_causes() {
    use Reason::*;
    for (reasons, status, is_overflow) in [
        ([BadRequest, BadRequest], 400, false),
        ([BadRequest, ContextOverflow], 400, true),
        ([Unavailable, ContentFilter], 400, false),
        ([RateLimited, BadRequest], 429, false),
        ([RateLimited, Unavailable], 503, false),
        ([ContextOverflow, Auth], 503, false),
    ] {
        let gateway = Gateway::on("openai", &fails(reasons[0])).await;
        let gateway = gateway.then("openai", &fails(reasons[1])).await;
        let refusal = gateway
            .send(Api::Chat, &ask(Api::Chat, json!({})))
            .await
            .unwrap_err();
        assert_eq!(
            (refusal.status(), refusal.is_final()),
            (status, status == 503),
            "{reasons:?}"
        );

        let [openai, anthropic] =
            [Api::Chat, Api::Messages].map(|api| refusal.body(api).parse::<Value>().unwrap());
        assert_eq!(
            openai["error"]["code"] == "context_length_exceeded",
            is_overflow
        );
        let message = anthropic["error"]["message"].as_str().unwrap();
        assert_eq!(message.starts_with("prompt is too long"), is_overflow);
        assert_eq!(anthropic["type"], "error");
    }
}

#[tokio::test]
async fn a_rate_limit_says_when_to_come_back() {
    let limited = Script::new([Say::fail(Reason::RateLimited).retry_after(secs(60))]);
    let gateway = Gateway::on("openai", &limited).await;
    let refusal = gateway
        .send(Api::Chat, &ask(Api::Chat, json!({})))
        .await
        .unwrap_err();
    assert!(refusal.retry_after().is_some_and(|wait| wait <= secs(60)));
}

#[tokio::test]
async fn a_budget_that_is_used_up_refuses() {
    let gateway = Gateway::on("anthropic", &says("Hello.")).await;
    let budget = Budget::new().max_tokens(15);
    let relay = || {
        gateway
            .relay(Api::Messages, &ask(Api::Messages, json!({})))
            .budget(&budget)
    };
    relay().whole().await.unwrap();
    let refusal = relay().whole().await.unwrap_err();
    assert_eq!(
        (refusal.status(), refusal.is_final(), budget.spent_tokens()),
        (429, true, 15)
    );
}

#[test]
fn a_malformed_request_is_refused_with_its_cause() {
    let chat = |more| ask(Api::Chat, more).to_string();
    let responses = |more| ask(Api::Responses, more).to_string();
    let deep = format!(
        r#"{{"model": "m", "messages": [], "x": {}"#,
        "[".repeat(1 << 20)
    );
    let twice = r#"{"model": "m", "messages": [], "tools": [], "tools": []}"#.to_owned();
    for (api, body, cause) in [
        (Api::Chat, String::new(), "not a JSON object"),
        (Api::Chat, "[]".to_owned(), "not a JSON object"),
        (Api::Chat, deep, "nested more than 100"),
        (Api::Chat, twice, "twice"),
        (
            Api::Chat,
            chat(json!({"model": null})),
            "`model` is missing",
        ),
        (
            Api::Chat,
            chat(json!({"messages": "Hi"})),
            "`messages` is malformed",
        ),
        (
            Api::Chat,
            chat(json!({"stream": "yes"})),
            "`stream` is malformed",
        ),
        (Api::Chat, chat(json!({"functions": []})), "use `tools`"),
        (
            Api::Chat,
            chat(json!({"n": 2, "tool_choice": "required"})),
            "`n` must be 1",
        ),
        (
            Api::Chat,
            chat(json!({"response_format": {"type": "json_schema"}})),
            "`json_schema` is missing",
        ),
        (
            Api::Responses,
            responses(json!({"previous_response_id": "r"})),
            "previous_response_id",
        ),
        (
            Api::Responses,
            responses(json!({"background": true})),
            "background",
        ),
        (
            Api::Messages,
            chat(json!({"thread": {"type": "create"}})),
            "`thread`",
        ),
        (
            Api::Messages,
            chat(json!({"max_tokens": "9"})),
            "`max_tokens` is malformed",
        ),
        (
            Api::Chat,
            chat(json!({"max_tokens": -1})),
            "a count of tokens",
        ),
        (
            Api::Responses,
            responses(json!({"max_output_tokens": 1.5})),
            "a count of tokens",
        ),
        (
            Api::Messages,
            chat(json!({"tool_choice": "required"})),
            "`tool_choice` is malformed",
        ),
    ] {
        let refusal = ModelRequest::read(api, body.as_bytes(), &ItemCache::new()).unwrap_err();
        assert_eq!(refusal.status(), 400);
        assert_mentions(refusal, &[cause]);
    }
}

#[test]
fn a_byte_order_mark_and_brackets_in_text_are_no_fault() {
    let request = ask(Api::Chat, json!({"user": "\\\"[".repeat(500)}));
    let body = format!("\u{feff}{request}");
    let read = ModelRequest::read(Api::Chat, body.as_bytes(), &ItemCache::new());
    assert_eq!(read.unwrap().model(), "route");
}

#[test]
fn a_thread_is_refused_with_the_code_on_which_a_tool_runner_does_without_one() {
    let request = ask(Api::Messages, json!({"thread": {"type": "create"}}));
    let refusal = Gateway::default()
        .read(Api::Messages, &request)
        .unwrap_err();
    let body: Value = refusal.body(Api::Messages).parse().unwrap();
    assert_eq!(
        body["error"]["details"]["error_code"],
        "thread_unsupported_request"
    );
}

#[tokio::test]
async fn a_refusal_speaks_of_the_clients_own_fields() {
    let gateway = Gateway::on("gemini", &says("Hello.")).await;
    let one_call = json!({"parallel_tool_calls": false, "top_p": "high", "seed": 1});
    let not_a_schema = under_schema(Api::Chat, &json!({"type": 7}));
    for (request, words) in [
        (
            with(with_tools(Api::Chat), one_call),
            &[
                "`parallel_tool_calls`",
                "this value of the field `top_p`",
                "sent the field `seed`",
            ][..],
        ),
        (ask(Api::Chat, not_a_schema), &["the schema of the output"]),
    ] {
        assert_mentions(gateway.send(Api::Chat, &request).await.unwrap_err(), words);
    }
}
