//! To a tier of another protocol, and back.

use serde_json::{Value, json};
use tierline::providers::{Capability, Finish, catalog};
use tierline::relay::Api;
use tierline::testing::{Say, Script};

use super::client::*;
use crate::support::{PROTOCOLS, assert_mentions, look_up, provider, says};

#[tokio::test]
async fn any_client_runs_a_tool_loop_on_any_tier() {
    for (api, host) in APIS
        .into_iter()
        .flat_map(|api| PROTOCOLS.map(|host| (api, host)))
    {
        let script = Script::from_fn(|seen| match &*seen.results {
            [] => Say::text("One moment.")
                .and_call("lookup", r#"{"id":"A"}"#)
                .and_call("refund", r#"{"id":"B"}"#),
            _ => Say::text("It is in Oslo."),
        });
        let gateway = Gateway::on(host, &script).await;
        let first = gateway.send(api, &with_tools(api)).await.unwrap();
        let as_a_stream = gateway.send(api, &streamed(with_tools(api))).await.unwrap();
        for got in [&first, &as_a_stream] {
            assert_eq!(got.text(), "One moment.", "{api:?} on {host}");
            assert_eq!(
                got.calls(),
                [r#"lookup {"id":"A"}"#, r#"refund {"id":"B"}"#]
            );
        }

        let second = gateway
            .send(api, &answered(api, with_tools(api), &first))
            .await;
        assert_eq!(second.unwrap().text(), "It is in Oslo.");
        let seen = script.requests().pop().unwrap();
        assert_eq!(
            (seen.results, seen.user),
            (vec!["Oslo".to_owned(); 2], vec![QUESTION.to_owned()])
        );
        assert_mentions(seen.body, &["One moment."]);
    }
}

#[tokio::test]
async fn files_and_system_messages_are_translated_wherever_they_stand() {
    let (png, pdf) = (
        "data:image/png;base64,UE5H",
        "data:application/pdf;base64,UERG",
    );
    let parts = [
        json!([{"type": "image_url", "image_url": {"url": png, "detail": "low"}}, {"type": "file", "file": {"file_data": pdf}}]),
        json!([{"type": "input_image", "image_url": png}, {"type": "input_file", "filename": "a.pdf", "file_data": pdf}]),
        json!([
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "UE5H"}},
            {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "UERG"}},
        ]),
    ];
    for (api, parts) in APIS.into_iter().zip(parts) {
        let messages = json!([
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": QUESTION},
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": parts},
        ]);
        for host in other_hosts(api) {
            let script = says("Hello.");
            let request = ask(api, json!({history_field(api): messages}));
            Gateway::on(host, &script)
                .await
                .send(api, &request)
                .await
                .unwrap();
            let seen = script.requests().remove(0);
            assert_eq!(seen.system, "Be brief.\n\nBe kind.");
            assert_mentions(seen.body, &[QUESTION, "UE5H", "UERG"]);
        }
    }
}

#[tokio::test]
async fn settings_are_translated() {
    let script = says("Hello.");
    let settings = json!({
        "temperature": 0.25, "top_p": 0.5, "stop": "END", "max_tokens": 70,
        "reasoning_effort": "minimal", "parallel_tool_calls": false,
    });
    let request = with(with_tools(Api::Chat), settings);
    Gateway::on("anthropic", &script)
        .await
        .send(Api::Chat, &request)
        .await
        .unwrap();
    let expected = json!({
        "temperature": 0.25, "top_p": 0.5, "stop_sequences": ["END"], "max_tokens": 70,
        "output_config": {"effort": "low"},
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": true},
    });
    assert_eq!(sent(&script), with(sent(&script), expected));

    let gateway = Gateway::on("openai", &script).await;
    for (thinking, effort) in [
        (
            json!({"type": "enabled", "budget_tokens": 20_000}),
            json!("high"),
        ),
        (json!({"type": "disabled"}), json!("none")),
        (json!({"type": "adaptive"}), Value::Null),
    ] {
        let request = ask(Api::Messages, json!({"thinking": thinking}));
        gateway.send(Api::Messages, &request).await.unwrap();
        assert_eq!(sent(&script)["reasoning"]["effort"], effort);
    }
}

#[tokio::test]
async fn nulls_hints_and_defaults_are_left_out() {
    let script = says("Hello.");
    let hints = json!({"new": null, "user": "u", "store": true, "n": 1, "presence_penalty": 0.0, "tools": []});
    let gateway = Gateway::on("gemini", &script).await;
    let got = gateway
        .send(Api::Chat, &ask(Api::Chat, hints))
        .await
        .unwrap();
    assert_eq!(got.served.omitted, [""; 0]);
}

#[tokio::test]
async fn all_that_cannot_be_translated_is_named_and_skips_the_tier() {
    let (foreign, own) = (says("Without it."), says("Hello."));
    let content = json!([
        {"type": "input_audio", "input_audio": {}},
        {"type": "image_url", "image_url": {"url": "https://pictures.example/a.png"}},
        {"type": "text", "text": "Hi", "in_part": 1},
    ]);
    let messages = json!([
        {"role": "user", "content": content, "name": "ann"},
        {"role": "assistant", "content": "It starts with"},
    ]);
    let more = json!({"messages": messages, "seed": 7, "stop": "END", "top_p": "high", "tools": [{"type": "mcp"}]});
    let gateway = Gateway::on("openai", &foreign)
        .await
        .then("openai-chat", &own)
        .await;
    let got = gateway
        .send(Api::Chat, &ask(Api::Chat, more))
        .await
        .unwrap();

    assert_eq!(got.fallbacks(), ["t0=cannot-express"]);
    let named = [
        "input_audio",
        "base64",
        "in_part",
        "`name`",
        "must end with",
        "seed",
        "stop",
        "top_p",
        "mcp",
    ];
    assert_mentions(&got.served.fallbacks[0].message, &named);
    assert!(foreign.requests().is_empty());
}

#[tokio::test]
async fn a_route_may_omit_fields_hosted_tools_and_settings_that_a_tier_refuses() {
    let script = says("Hello.");
    let model = |url: &str| provider("openai", url).model(catalog::find("gpt-6.1-sol").unwrap());
    let gateway = Gateway::default().then_model(&script, model).await;
    let searched = json!([
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "Nothing was found."},
    ]);
    let request = json!({
        "model": "route", "top_k": 5, "temperature": 0.5, "output_config": {"effort": "low"},
        "tools": [{"type": "web_search_20250305", "name": "web_search"}],
        "messages": [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": searched},
            {"role": "user", "content": "Again"},
        ],
    });
    assert_eq!(
        gateway
            .send(Api::Messages, &request)
            .await
            .unwrap_err()
            .status(),
        400
    );

    let route = gateway.route().may_omit([
        "top_k",
        "web_search",
        "temperature",
        "output_config",
        "unused",
    ]);
    let got = send(
        &route,
        Api::Messages,
        gateway.read(Api::Messages, &request).unwrap(),
    )
    .await;
    assert_eq!(
        got.unwrap().served.omitted,
        ["temperature", "top_k", "web_search"]
    );
    let body = sent(&script);
    assert_eq!(
        (&body["temperature"], &body["reasoning"]["effort"]),
        (&Value::Null, &json!("low"))
    );
}

#[tokio::test]
async fn a_tool_that_one_host_cannot_take_skips_only_that_tier() {
    let script = says("Hello.");
    let schema = json!({"type": "object", "properties": {"two words": {"type": "string"}}});
    let tool = json!({"type": "function", "function": {"name": "note", "parameters": schema}});
    let gateway = Gateway::on("anthropic", &script)
        .await
        .then("gemini", &script)
        .await;
    let got = gateway
        .send(Api::Chat, &ask(Api::Chat, json!({"tools": [tool]})))
        .await;
    assert_eq!(got.unwrap().fallbacks(), ["t0=cannot-express"]);
}

#[tokio::test]
async fn the_guard_sees_tools_and_files_that_only_a_provider_knows() {
    let script = says("Made up.");
    let spec = crate::support::spec("m", Capability::TextOnly);
    let model = |url: &str| provider("openai", url).model(spec);
    let gateway = Gateway::default().then_model(&script, model).await;
    let with_part = |part: Value| json!({"input": [{"role": "user", "content": [part]}]});
    for (more, reason) in [
        (
            json!({"tools": [{"type": "web_search"}]}),
            "no-tool-support",
        ),
        (
            with_part(json!({"type": "input_image", "file_id": "f"})),
            "no-image-support",
        ),
        (
            with_part(json!({"type": "input_file", "file_id": "f"})),
            "no-pdf-support",
        ),
        (
            under_schema(Api::Responses, &json!({"type": "object"})),
            "supports_json_schema",
        ),
    ] {
        let refusal = gateway
            .send(Api::Responses, &ask(Api::Responses, more))
            .await;
        assert_mentions(refusal.unwrap_err(), &[reason]);
    }
    assert!(script.requests().is_empty());
}

#[tokio::test]
async fn a_custom_tool_is_a_function_of_one_string() {
    let grammar = json!({"syntax": "lark", "definition": "start: HUNK+"});
    let tools = [
        json!({"type": "custom", "custom": {"name": "patch", "format": {"type": "grammar", "grammar": grammar}}}),
        json!({"type": "custom", "name": "patch", "format": with(grammar, json!({"type": "grammar"}))}),
    ];
    for (api, tool) in APIS.into_iter().zip(tools) {
        let script = Script::new([
            Say::call("patch", json!({"input": "+\"a\""})),
            Say::text("Done."),
        ]);
        let gateway = Gateway::on("gemini", &script).await;
        let request = ask(api, json!({"tools": [tool]}));
        let first = gateway.send(api, &request).await.unwrap();
        assert_eq!(first.calls(), ["patch +\"a\""]);
        assert_mentions(&first.body, &["\"type\":\"custom"]);

        gateway
            .send(api, &answered(api, request, &first))
            .await
            .unwrap();
        assert_mentions(
            sent(&script),
            &["start: HUNK+", r#"{"input":"+\"a\""}"#, "Oslo"],
        );
    }
}

#[tokio::test]
async fn a_call_that_the_clients_protocol_cannot_hold_moves_on() {
    let broken = Script::new([Say::call("lookup", r#"{"id": "#)]);
    let sound = Script::new([look_up("A-1")]);
    let gateway = Gateway::on("openai-chat", &broken)
        .await
        .then("gemini", &sound)
        .await;
    let got = gateway
        .send(Api::Messages, &with_tools(Api::Messages))
        .await;
    assert_eq!(got.unwrap().fallbacks(), ["t0=bad-response"]);
}

#[tokio::test]
async fn no_call_is_sent_from_a_reply_that_was_cut_off() {
    for (api, host) in APIS
        .into_iter()
        .flat_map(|api| PROTOCOLS.map(|host| (api, host)))
    {
        let script = Script::new([Say::text("One moment.")
            .and_call("refund", r#"{"id":"A"}"#)
            .truncated()]);
        let gateway = Gateway::on(host, &script).await;
        for request in [with_tools(api), streamed(with_tools(api))] {
            let got = gateway.send(api, &request).await.unwrap();
            let reply = got.reply().unwrap();
            assert_eq!(
                (reply.text(), reply.finish()),
                ("One moment.".to_owned(), Finish::Length)
            );
            assert_eq!(got.calls(), [""; 0], "{api:?} on {host}");
            assert!(
                !got.body.contains("call_id") && !got.body.contains("tool_use"),
                "{}",
                got.body
            );
        }
    }
}
