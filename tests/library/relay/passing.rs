//! To a tier of the client's own protocol, and back.

use serde_json::{Value, json};
use tierline::chain::BreakerState;
use tierline::providers::{Capability, Effort, Key, Reason};
use tierline::relay::Api;
use tierline::testing::{Say, Script};

use super::client::*;
use crate::dialects::{delta, finish, stream};
use crate::support::{assert_mentions, fails, look_up, provider, says, spec};

#[tokio::test]
async fn only_the_model_and_the_limit_change() {
    for api in APIS {
        let script = says("Hello.");
        let gateway = Gateway::on(home(api), &script).await;
        let odd = json!({"new": {"seed": u64::MAX}, "temperature": "warm", limit_field(api): 5000});
        let mut request = with(with_tools(api), odd);
        request["tools"]
            .as_array_mut()
            .unwrap()
            .push(json!({"type": "web_search"}));
        request[history_field(api)][0]["new"] = json!([1, null]);

        assert_eq!(gateway.send(api, &request).await.unwrap().text(), "Hello.");
        let changes = json!({"model": home(api), limit_field(api): 1000});
        assert_eq!(sent(&script), with(request, changes));
    }
}

#[tokio::test]
async fn unknown_fields_of_a_reply_reach_the_client_even_from_a_tier_that_does_not_stream() {
    let replies = [
        json!({"new": 1, "choices": [{"message": {"content": "Hi", "inner": 2}, "finish_reason": "stop"}]}),
        json!({"new": 1, "status": "completed", "output": [
            {"type": "message", "id": "m", "inner": 2, "content": [{"type": "output_text", "text": "Hi"}]}]}),
        json!({"new": 1, "stop_reason": "end_turn", "content": [{"type": "text", "text": "Hi", "inner": 2}]}),
    ];
    for (api, reply) in APIS.into_iter().zip(replies) {
        let script = Script::new([Say::raw(200, reply.to_string())]);
        let model = |url: &str| able(home(api), url, Capability::ForcedTools).stream(false);
        let gateway = Gateway::default().then_model(&script, model).await;
        for request in [ask(api, json!({})), streamed(ask(api, json!({})))] {
            let got = gateway.send(api, &request).await.unwrap();
            assert_eq!(got.text(), "Hi");
            assert_eq!(got.body.starts_with('{'), request["stream"].is_null());
            assert_mentions(&got.body, &[r#""new":1"#, r#""inner":2"#, home(api)]);
            assert_eq!(sent(&script)["stream"], Value::Null);
        }
    }
}

#[tokio::test]
async fn a_chat_stream_is_asked_for_its_usage_and_shows_it_only_if_the_client_asked() {
    let script = says("Hello.");
    let gateway = Gateway::on("openai-chat", &script).await;
    for wanted in [false, true] {
        let options = json!({"stream_options": {"include_usage": wanted}});
        let got = gateway
            .send(Api::Chat, &streamed(ask(Api::Chat, options)))
            .await;
        assert_eq!(got.unwrap().body.contains("prompt_tokens"), wanted);
        assert_eq!(sent(&script)["stream_options"]["include_usage"], true);
    }
}

#[tokio::test]
async fn a_tiers_settings_stand_where_the_client_set_none_and_its_body_fields_always() {
    let script = says("Hello.");
    let model = |url: &str| {
        let model = able("openai-chat", url, Capability::ForcedTools);
        model
            .temperature(0.5)
            .reasoning(Effort::Low)
            .body_field("store", false)
    };
    let gateway = Gateway::default().then_model(&script, model).await;
    let own = json!({"temperature": 1.5, "reasoning_effort": "xhigh", "store": true});
    for (set, expected) in [
        (json!({}), json!([0.5, "low", false])),
        (own, json!([1.5, "xhigh", false])),
    ] {
        gateway.send(Api::Chat, &ask(Api::Chat, set)).await.unwrap();
        let body = sent(&script);
        assert_eq!(
            json!([body["temperature"], body["reasoning_effort"], body["store"]]),
            expected
        );
    }
}

#[tokio::test]
async fn a_thinking_budget_is_lowered_with_the_limit() {
    let script = says("Hello.");
    let spec = spec("m", Capability::ForcedTools).with_limits(100_000, 8000);
    let model = |url: &str| provider("anthropic", url).model(spec);
    let gateway = Gateway::default().then_model(&script, model).await;
    let thinking = json!({"type": "enabled", "budget_tokens": 31_999});
    let request = ask(
        Api::Messages,
        json!({"max_tokens": 32_000, "thinking": thinking}),
    );
    gateway.send(Api::Messages, &request).await.unwrap();
    let body = sent(&script);
    assert_eq!(
        (&body["max_tokens"], &body["thinking"]["budget_tokens"]),
        (&json!(8000), &json!(4000))
    );
}

#[tokio::test]
async fn hosts_that_ignore_a_tool_choice_are_offered_only_what_may_be_called() {
    let script = Script::new([look_up("A-1")]);
    let gateway = Gateway::on("llama.cpp", &script).await;
    gateway
        .send(Api::Chat, &demanding(Api::Chat))
        .await
        .unwrap();
    let seen = script.requests().remove(0);
    assert_eq!(
        (seen.tools, &seen.body["tool_choice"]),
        (vec!["lookup".to_owned()], &json!("required"))
    );

    let script = says("Hello.");
    let gateway = Gateway::on("ollama", &script).await;
    let request = with(with_tools(Api::Chat), json!({"tool_choice": "none"}));
    gateway.send(Api::Chat, &request).await.unwrap();
    assert_eq!(sent(&script)["tools"], Value::Null);
}

#[tokio::test]
async fn claude_on_vertex_gets_its_own_path_and_version() {
    let script = says("Hello.");
    let gateway = Gateway::on("vertex-anthropic", &script).await;
    let plain = ask(Api::Messages, json!({}));
    for (request, verb) in [
        (streamed(plain.clone()), ":streamRawPredict"),
        (plain, ":rawPredict"),
    ] {
        let request = gateway.read(Api::Messages, &request).unwrap();
        let request = request.with_headers(|name| Some(format!("my-{name}")));
        send(&gateway.route(), Api::Messages, request)
            .await
            .unwrap();
        let seen = script.requests().pop().unwrap();
        assert!(seen.path.ends_with(verb), "{}", seen.path);
        assert_eq!(seen.headers["anthropic-beta"], "my-anthropic-beta");
        assert_eq!(seen.headers.get("anthropic-version"), None);
        assert_eq!(seen.body["model"], Value::Null);
        assert_eq!(seen.body["anthropic_version"], "vertex-2023-10-16");
    }
}

#[tokio::test]
async fn a_chat_streams_calls_are_joined_however_the_server_numbers_them() {
    let chunk = |delta: Value, finish: Value| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": delta, "finish_reason": finish}]})
        )
    };
    let call = |id: &str| {
        let function = json!({"name": "lookup", "arguments": json!({"id": id}).to_string()});
        chunk(
            json!({"tool_calls": [{"id": "", "function": function, "new": id}]}),
            Value::Null,
        )
    };
    let stream = [call("A"), call("B"), chunk(json!({}), json!("tool_calls"))].concat();
    let gateway = Gateway::on("openai-chat", &Script::new([Say::raw(200, stream)])).await;
    let got = gateway
        .send(Api::Chat, &streamed(with_tools(Api::Chat)))
        .await
        .unwrap();

    let calls = got.events()[0]["choices"][0]["delta"]["tool_calls"].clone();
    assert_eq!(
        [&calls[0]["index"], &calls[1]["index"], &calls[1]["new"]],
        [&json!(0), &json!(1), &json!("B")]
    );
    assert_ne!(calls[0]["id"], calls[1]["id"]);
    assert_eq!(
        got.calls(),
        [r#"lookup {"id":"A"}"#, r#"lookup {"id":"B"}"#]
    );
    assert!(got.body.ends_with("data: [DONE]\n\n"));
}

#[tokio::test]
async fn a_key_reaches_no_client_even_when_deltas_split_it() {
    // A script streams a word at a time.
    const KEY: &str = "sk-first second third";
    for api in APIS {
        for host in [home(api), "gemini"] {
            let script = says(&format!("It asks for sk-other words, then {KEY} and more."));
            let spec = spec("m", Capability::ForcedTools);
            let model = |url: &str| provider(host, url).key(Key::new(KEY)).model(spec);
            let gateway = Gateway::default().then_model(&script, model).await;
            for request in [ask(api, json!({})), streamed(ask(api, json!({})))] {
                let got = gateway.send(api, &request).await.unwrap();
                assert_eq!(
                    got.text(),
                    "It asks for sk-other words, then [redacted] and more."
                );
                assert!(!got.body.contains("second"), "{}", got.body);
            }
        }
    }
}

#[tokio::test]
async fn a_client_cannot_open_the_breaker_with_what_only_the_provider_understands() {
    let gateway = Gateway::on("openai", &fails(Reason::ModelNotFound)).await;
    for (more, expected) in [
        (json!({"prompt": {"id": "pmpt_gone"}}), BreakerState::Closed),
        (json!({}), BreakerState::Open),
    ] {
        let request = ask(Api::Responses, more);
        gateway.send(Api::Responses, &request).await.unwrap_err();
        assert_eq!(gateway.route().chain().tiers()[0].breaker, expected);
    }
}

#[tokio::test]
async fn a_reply_may_be_empty_at_the_clients_own_limit_or_after_results() {
    for api in APIS {
        let script = Script::new([Say::text("").truncated()]);
        let gateway = Gateway::on(home(api), &script).await;
        assert_eq!(
            gateway
                .send(api, &ask(api, json!({})))
                .await
                .unwrap_err()
                .status(),
            503
        );
        let request = ask(api, json!({limit_field(api): 1}));
        assert_eq!(gateway.send(api, &request).await.unwrap().text(), "");

        let gateway = Gateway::on(home(api), &Script::new([look_up("A-1"), Say::text("")])).await;
        let first = gateway.send(api, &with_tools(api)).await.unwrap();
        let request = answered(api, with_tools(api), &first);
        assert_eq!(gateway.send(api, &request).await.unwrap().text(), "");
    }
}

#[tokio::test]
async fn a_function_call_with_a_blank_custom_part_stays_a_function_call() {
    let call = json!({
        "id": "c", "type": "function", "custom": {"name": "", "input": ""},
        "function": {"name": "lookup", "arguments": "{}"},
    });
    let events = [delta(&json!({"tool_calls": [call]})), finish("tool_calls")];
    let gateway = Gateway::on("openai-chat", &Script::new([stream(&events)])).await;
    let got = gateway
        .send(Api::Chat, &streamed(with_tools(Api::Chat)))
        .await
        .unwrap();
    assert_eq!(got.calls(), ["lookup {}"]);
    assert_mentions(got.body, &[r#""custom":{"input":"","name":""}"#]);
}
