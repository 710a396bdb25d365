//! The gate: a request that demands a tool or a schema gets that, or an error.

use serde_json::{Value, json};
use tierline::providers::{Capability, Reason};
use tierline::relay::Api;
use tierline::testing::{Say, Script};

use super::client::*;
use crate::support::{assert_mentions, fails, look_up, says};

const CALLED: [&str; 1] = [r#"lookup {"id":"A-1"}"#];

fn cents() -> Value {
    json!({"type": "object", "properties": {"cents": {"type": "integer", "minimum": 0}}, "required": ["cents"]})
}

#[tokio::test]
async fn the_client_sees_only_the_reply_that_passed() {
    let shortfalls = [
        (Say::text("Sloppy."), "did not count"),
        (
            Say::call("lookup", json!({"sloppy": 1})),
            "invalid arguments",
        ),
        (Say::call("refund", json!({"id": "Sloppy"})), "unknown tool"),
        (look_up("Sloppy").and_call("invented", "{}"), "another call"),
        (look_up("Sloppy").truncated(), "cut this reply off"),
    ];
    for api in APIS {
        for host in [home(api), "gemini"] {
            for (shortfall, told) in shortfalls.clone() {
                let script = Script::new([shortfall, look_up("A-1")]);
                let gateway = Gateway::on(host, &script).await;
                let got = gateway.send(api, &streamed(demanding(api))).await.unwrap();
                assert_eq!(got.calls(), CALLED);
                assert!(!got.body.to_lowercase().contains("sloppy"));
                assert_mentions(sent(&script), &[told]);
                assert_eq!(script.requests()[1].forced.as_deref(), Some("lookup"));
            }
        }
    }
}

#[tokio::test]
async fn each_tier_has_three_tries_and_starts_from_the_clients_own_request() {
    for api in APIS {
        let (down, sloppy) = (fails(Reason::Unavailable), says("Done."));
        let dies = Script::new([Say::text("Done."), Say::fail(Reason::Unavailable)]);
        let last = Script::new([Say::text("Done."), Say::text("Done."), look_up("A-1")]);
        let mut gateway = Gateway::default();
        for script in [&down, &sloppy, &dies, &last] {
            gateway = gateway.then(home(api), script).await;
        }
        let got = gateway.send(api, &demanding(api)).await.unwrap();

        assert_eq!(
            got.fallbacks(),
            ["t0=unavailable", "t1=undelivered", "t2=unavailable"]
        );
        assert_eq!(
            [down, sloppy, dies].map(|it| it.requests().len()),
            [1, 3, 2]
        );
        assert_eq!(last.requests()[0].user, [QUESTION]);
    }
}

#[tokio::test]
async fn a_tier_that_cannot_force_is_told_and_checked() {
    for api in APIS {
        for host in [home(api), "gemini"] {
            let script = Script::new([Say::text("Done."), look_up("A-1")]);
            let model = |url: &str| able(host, url, Capability::UnforcedTools);
            let gateway = Gateway::default().then_model(&script, model).await;
            assert_eq!(
                gateway.send(api, &demanding(api)).await.unwrap().calls(),
                CALLED
            );
            for seen in script.requests() {
                assert_eq!(seen.forced, None);
                assert_mentions(
                    seen.user.last().unwrap(),
                    &["must be a call to the tool `lookup`"],
                );
            }
        }
    }
}

#[tokio::test]
async fn a_recovery_round_can_follow_an_input_that_is_one_string() {
    let script = Script::new([Say::text("Done."), look_up("A-1")]);
    let request = with(demanding(Api::Responses), json!({"input": QUESTION}));
    let gateway = Gateway::on("openai", &script).await;
    assert_eq!(
        gateway
            .send(Api::Responses, &request)
            .await
            .unwrap()
            .calls(),
        CALLED
    );
    assert_eq!(script.requests()[1].user[0], QUESTION);
}

#[tokio::test]
async fn only_the_allowed_tools_meet_a_demand() {
    let script = Script::new([Say::call("refund", json!({"id": "A-1"})), look_up("A-1")]);
    let lookup = json!({"type": "function", "name": "lookup"});
    let choice = json!({"type": "allowed_tools", "mode": "required", "tools": [lookup]});
    let request = with(with_tools(Api::Responses), json!({"tool_choice": choice}));
    let gateway = Gateway::on("anthropic", &script).await;
    assert_eq!(
        gateway
            .send(Api::Responses, &request)
            .await
            .unwrap()
            .calls(),
        CALLED
    );
    assert_eq!(script.requests()[0].tools, ["lookup"]);
}

#[tokio::test]
async fn a_demand_for_a_hosted_tool_is_met_by_its_work() {
    let searched = json!({"stop_reason": "end_turn", "content": [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    ]});
    let script = Script::new([
        Say::text("I searched."),
        Say::raw(200, searched.to_string()),
    ]);
    let request = ask(
        Api::Messages,
        json!({
            "tools": [{"type": "web_search_20250305", "name": "web_search"}],
            "tool_choice": {"type": "tool", "name": "web_search"},
        }),
    );
    let got = Gateway::on("anthropic", &script)
        .await
        .send(Api::Messages, &request)
        .await;
    assert_eq!(got.unwrap().json()["content"], searched["content"]);
}

#[tokio::test]
async fn output_is_held_to_its_schema_as_the_client_will_get_it() {
    for api in APIS {
        for host in [home(api), "gemini"] {
            let replies = ["Seven.", r#"{"cents": -1}"#, r#"{"cents": 7}"#].map(Say::text);
            let gateway = Gateway::on(host, &Script::new(replies)).await;
            let request = streamed(ask(api, under_schema(api, &cents())));
            assert_eq!(
                gateway.send(api, &request).await.unwrap().text(),
                r#"{"cents": 7}"#
            );
        }
    }
    // Passed through, the client would get these tags too.
    let gateway = Gateway::on("openai-chat", &says(r#"<think>Hm.</think>{"cents": 7}"#)).await;
    let request = ask(Api::Chat, under_schema(Api::Chat, &cents()));
    assert_eq!(
        gateway
            .send(Api::Chat, &request)
            .await
            .unwrap_err()
            .status(),
        502
    );
}

#[tokio::test]
async fn under_a_schema_a_call_to_one_of_the_tools_also_passes() {
    for api in APIS {
        let script = Script::new([Say::call("invented", "{}"), look_up("A-1")]);
        let request = with(with_tools(api), under_schema(api, &cents()));
        let got = Gateway::on(home(api), &script)
            .await
            .send(api, &request)
            .await;
        assert_eq!(got.unwrap().calls(), CALLED);
    }
}

#[tokio::test]
async fn when_none_delivers_the_error_names_each_tier() {
    let gateway = Gateway::on("gemini", &says("Done.")).await;
    let gateway = gateway.then("openai", &fails(Reason::RateLimited)).await;
    let refusal = gateway
        .send(Api::Chat, &demanding(Api::Chat))
        .await
        .unwrap_err();
    assert_eq!((refusal.status(), refusal.is_final()), (502, true));
    assert_mentions(refusal, &["`t0` (undelivered", "`t1` (rate-limited"]);
}

#[tokio::test]
async fn a_filter_in_a_recovery_round_is_not_routed_around() {
    let filtered = Script::new([Say::text("Done."), Say::fail(Reason::ContentFilter)]);
    let next = Script::new([look_up("A-1")]);
    let gateway = Gateway::on("openai", &filtered)
        .await
        .then("openai", &next)
        .await;
    let refusal = gateway
        .send(Api::Chat, &demanding(Api::Chat))
        .await
        .unwrap_err();
    assert_eq!((refusal.status(), next.requests().len()), (400, 0));
}

#[tokio::test]
async fn a_schema_that_nothing_can_be_held_against_reaches_no_tier() {
    let script = says("{}");
    let request = ask(
        Api::Chat,
        under_schema(Api::Chat, &json!({"type": "thing"})),
    );
    let refusal = Gateway::on("openai-chat", &script)
        .await
        .send(Api::Chat, &request)
        .await;
    assert_eq!(
        (refusal.unwrap_err().status(), script.requests().len()),
        (400, 0)
    );
}
