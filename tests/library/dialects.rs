//! Replies in the shapes that real servers send.

use serde_json::{Value, json};
use tierline::chain::Answer;
use tierline::providers::{Adapter as _, Finish, Message, Reason, Request, ToolResult};
use tierline::testing::{Say, Script};
use tierline::{Chain, Error};
use tierline_providers::internal;

use crate::support::*;

pub(crate) fn stream(events: &[Value]) -> Say {
    Say::raw(
        200,
        events
            .iter()
            .map(|event| format!("data: {event}\n\n"))
            .collect::<String>(),
    )
}

pub(crate) async fn read(host: &str, response: Say) -> Result<Answer, Error> {
    let server = Script::new([response]).serve().await.unwrap();
    Chain::new("c", hosted(host, &server.url()))
        .retries(0)
        .call("Hi")
        .await
}

async fn reason(host: &str, response: Say) -> Option<Reason> {
    read(host, response)
        .await
        .unwrap_err()
        .record()
        .unwrap()
        .attempts()
        .next()
        .unwrap()
        .reason
}

pub(crate) fn delta(fields: &Value) -> Value {
    json!({"choices": [{"delta": fields}], "unknown": [1]})
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"finish_reason": reason}]})
}

#[tokio::test]
async fn call_fragments_are_joined_whatever_their_ids_and_indexes() {
    let (a, b) = (r#"{"id":"A"}"#, r#"{"id":"B"}"#);
    let piece = |index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments});
        delta(&json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
    };
    let (f, head, tail) = (Some("f"), json!(a[..4]), json!(a[4..]));
    let dialects = [
        (
            "interleaved",
            vec![
                piece(Some(0), Some("x"), f, head.clone()),
                piece(Some(1), Some("y"), f, json!(b)),
                piece(Some(0), None, None, tail.clone()),
            ],
        ),
        (
            "one index",
            vec![
                piece(Some(0), Some("x"), f, json!(a)),
                piece(Some(0), Some("y"), f, json!(b)),
            ],
        ),
        (
            "one id",
            vec![
                piece(Some(0), Some("x"), f, json!(a)),
                piece(Some(1), Some("x"), f, json!(b)),
            ],
        ),
        (
            "neither",
            vec![
                piece(None, None, f, head.clone()),
                piece(None, Some(""), None, tail.clone()),
                piece(None, None, f, json!(b)),
            ],
        ),
        (
            "a moving index",
            vec![
                piece(Some(0), Some("x"), f, head.clone()),
                piece(Some(1), None, None, tail.clone()),
                piece(Some(2), Some("y"), f, json!(b)),
            ],
        ),
        (
            "all repeated",
            vec![
                piece(Some(0), Some("x"), f, head),
                piece(Some(0), Some("x"), f, tail),
                piece(Some(1), Some("y"), f, json!(b)),
            ],
        ),
        (
            "objects",
            vec![
                piece(Some(0), None, f, json!({"id": "A"})),
                piece(Some(0), None, f, json!({"id": "B"})),
            ],
        ),
    ];
    for (dialect, mut events) in dialects {
        events.push(finish("a reason from the future"));
        let reply = read("openai-chat", stream(&events)).await.unwrap().reply;
        assert_eq!(
            reply
                .calls()
                .map(|call| (call.name(), call.arguments()))
                .collect::<Vec<_>>(),
            [("f", a), ("f", b)],
            "{dialect}"
        );
    }
}

#[tokio::test]
async fn chat_content_may_be_a_list_and_a_cut_may_show_only_natively() {
    let content =
        json!([{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "4"}]);
    let end =
        json!({"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "length"}]});
    let usage = json!({
        "usage": {
            "prompt_tokens": 5,
            "completion_tokens": 1,
            "total_tokens": 9,
            "prompt_cache_hit_tokens": 2.0,
        },
    });
    let answer = read(
        "mistral",
        stream(&[
            delta(&json!({"content": content})),
            end,
            finish("stop"),
            usage,
        ]),
    )
    .await
    .unwrap();
    assert_eq!(
        (answer.reply.text().as_str(), answer.reply.finish()),
        ("4", Finish::Length)
    );
    assert_eq!(
        (
            answer.record.usage().output_tokens,
            answer.record.usage().cached_tokens
        ),
        (Some(4), Some(2))
    );
}

#[tokio::test]
async fn a_200_that_is_not_an_answer_fails() {
    let text = || delta(&json!({"content": "Yes"}));
    let gemini = |reason: &str| {
        let content = json!({"parts": [{"text": "Yes"}]});
        json!({"candidates": [{"content": content, "finishReason": reason}]})
    };
    let claude = |reason: &str| {
        Say::raw(
            200,
            json!({"content": [{"type": "text", "text": "Yes"}], "stop_reason": reason})
                .to_string(),
        )
    };
    let refusal = json!({
        "status": "completed",
        "output": [{"type": "message", "content": [{"refusal": "No."}]}],
    });
    let cases = [
        (
            "openai-chat",
            stream(&[delta(&json!({"refusal": "No."})), finish("stop")]),
            Reason::ContentFilter,
        ),
        (
            "openai-chat",
            stream(&[text(), finish("stop"), json!({"error": {"code": 502}})]),
            Reason::Unavailable,
        ),
        (
            "openai-chat",
            stream(&[text(), finish("error")]),
            Reason::Unavailable,
        ),
        (
            "openai-chat",
            stream(&[text(), finish("stop"), text()]),
            Reason::Unavailable,
        ),
        (
            "anthropic",
            Say::raw(200, "data: [DONE]\n\n"),
            Reason::Unavailable,
        ),
        (
            "openai-chat",
            Say::raw(200, format!("data: {}\n\ndata: {{\"cho", text())),
            Reason::Unavailable,
        ),
        (
            "openai",
            Say::raw(200, refusal.to_string()),
            Reason::ContentFilter,
        ),
        (
            "openai",
            stream(&[json!({
                "type": "response.failed",
                "response": {"error": {"code": "rate_limit_exceeded"}},
            })]),
            Reason::RateLimited,
        ),
        ("anthropic", claude("refusal"), Reason::ContentFilter),
        (
            "anthropic",
            claude("schema_enforcement_failed"),
            Reason::BadResponse,
        ),
        ("gemini", stream(&[gemini("SAFETY")]), Reason::ContentFilter),
        ("gemini", stream(&[gemini("OTHER")]), Reason::Unavailable),
        (
            "gemini",
            stream(&[gemini("A_NEW_REASON")]),
            Reason::Unavailable,
        ),
        (
            "groq",
            stream(&[
                text(),
                finish("stop"),
                json!({"x_groq": {"error": "over_capacity"}}),
            ]),
            Reason::Unavailable,
        ),
        (
            "gemini",
            stream(&[gemini("MALFORMED_FUNCTION_CALL")]),
            Reason::BadResponse,
        ),
        (
            "gemini",
            stream(&[json!({"promptFeedback": {"blockReason": "OTHER"}})]),
            Reason::ContentFilter,
        ),
        (
            "gemini",
            Say::raw(
                200,
                format!(
                    "data: {}\n\n{{\n \"error\": {{\"code\": 429}}\n}}",
                    gemini("")
                ),
            ),
            Reason::RateLimited,
        ),
    ];
    for (host, response, expected) in cases {
        assert_eq!(
            reason(host, response.clone()).await,
            Some(expected),
            "{response:?}"
        );
    }
}

#[tokio::test]
async fn counts_that_a_provider_keeps_apart_are_added() {
    let start = json!({
        "type": "message_start",
        "message": {
            "usage": {
                "input_tokens": 3,
                "cache_read_input_tokens": 90,
                "cache_creation_input_tokens": 7,
            },
        },
    });
    let text =
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi"}});
    let end = json!({
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"input_tokens": 3, "output_tokens": 5},
    });
    let usage = read("anthropic", stream(&[start, text, end]))
        .await
        .unwrap()
        .record
        .usage();
    assert_eq!(
        [usage.input_tokens, usage.output_tokens, usage.cached_tokens],
        [100, 5, 90].map(Some)
    );

    let counts =
        json!({"promptTokenCount": 8, "candidatesTokenCount": 2, "thoughtsTokenCount": 40});
    let reply = json!({
        "candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
        "usageMetadata": counts,
    });
    let usage = read("gemini", stream(&[reply]))
        .await
        .unwrap()
        .record
        .usage();
    assert_eq!(
        [usage.output_tokens, usage.reasoning_tokens],
        [42, 40].map(Some)
    );
}

#[tokio::test]
async fn a_responses_reply_that_used_its_whole_limit_is_cut_whatever_it_says() {
    let reply = read("openai", Say::text("The total is").usage(5, 1000))
        .await
        .unwrap()
        .reply;
    assert_eq!(reply.finish(), Finish::Length);
}

#[tokio::test]
async fn openrouter_gets_its_reasoning_back_whole() {
    let detail = |fields: Value| delta(&json!({"reasoning_details": [fields]}));
    let events = [
        detail(json!({"type": "reasoning.text", "index": 0, "text": "Look "})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "it up.", "signature": "S"})),
        detail(json!({"type": "reasoning.encrypted", "id": "theirs", "data": "D"})),
        delta(&json!({"tool_calls": [{"id": "theirs", "function": {"name": "f"}}]})),
        finish("tool_calls"),
    ];
    let script = Script::new([stream(&events)]);
    let server = script.serve().await.unwrap();
    let chain = Chain::new("c", hosted("openrouter", &server.url()));
    let reply = chain.call("Hi").await.unwrap().reply;
    let results = reply
        .calls()
        .map(|call| ToolResult::output(call, "ok"))
        .collect();
    chain
        .call(Request::from_history([
            Message::user("Hi"),
            reply.into(),
            Message::Tool(results),
        ]))
        .await
        .unwrap();
    let messages = &script.requests()[1].body["messages"];
    let whole = json!([
        {"type": "reasoning.text", "index": 0, "text": "Look it up.", "signature": "S"},
        {"type": "reasoning.encrypted", "id": "theirs", "data": "D"},
    ]);
    assert_eq!(
        (
            &messages[1]["reasoning_details"],
            &messages[2]["tool_call_id"]
        ),
        (&whole, &json!("theirs"))
    );
}

#[tokio::test]
async fn an_oversized_reply_is_refused() {
    let error = read(
        "openai-chat",
        Say::raw(200, format!("{{{}", " ".repeat(33 << 20))),
    )
    .await
    .unwrap_err();
    assert_mentions(error, &["bad-response", "32 MiB"]);
    let mut many = Say::text("");
    for _ in 0..1100 {
        many = many.and_call("f", "{}");
    }
    assert_mentions(
        read("gemini", many).await.unwrap_err(),
        &["more than 1024 calls"],
    );
}

/// The output that an attempt has counted once it has failed or ended.
async fn output_bytes(host: &str, streamed: bool, say: Say) -> usize {
    let server = Script::new([say]).serve().await.unwrap();
    let (request, issuer) = (Request::new("Hi"), "tier".into());
    let exchange = internal::exchange(&request, None, &issuer, false);
    let model = hosted(host, &server.url()).stream(streamed);
    let _ = model.send(&exchange).await;
    internal::progress(&exchange).output_bytes
}

#[tokio::test]
async fn each_byte_of_output_is_counted_once() {
    let say = Say::text("Let me look.").and_call("f", r#"{"id":"1"}"#);
    for host in PROTOCOLS {
        assert_eq!(output_bytes(host, true, say.clone()).await, 22, "{host}");
        assert_eq!(output_bytes(host, false, say.clone()).await, 22, "{host}");
        let cut = Say::text("Let me look.").then_cut();
        assert_eq!(output_bytes(host, true, cut).await, 12, "{host}");
    }
    let twice = delta(&json!({"reasoning": "hm", "reasoning_details": [{"text": "hm"}]}));
    assert_eq!(output_bytes("openrouter", true, stream(&[twice])).await, 2);
    let unkept = json!({"type": "response.reasoning_text.delta", "delta": "hm"});
    assert_eq!(output_bytes("openai", true, stream(&[unkept])).await, 2);
}

#[tokio::test]
async fn a_plain_body_that_is_cut_counts_whole_and_an_error_not_at_all() {
    let cut = r#"{"choices": [{"message": {"content": "Let me"#;
    for (body, bytes) in [(cut, cut.len()), (r#"{"error": {}}"#, 0), ("<html>", 0)] {
        let counted = output_bytes("openai-chat", false, Say::raw(200, body)).await;
        assert_eq!(counted, bytes, "{body}");
    }
}
