//! What a client sends back: reasoning, ids and references to items.

use serde_json::{Value, json};
use tierline::providers::{Capability, Reason};
use tierline::relay::{Api, ItemCache, Route};
use tierline::testing::{Say, Script};
use tierline::{Chain, Tier};

use super::client::*;
use crate::support::{assert_mentions, fails, look_up, says};

const THOUGHT: &str = "a-private-thought";

/// It thinks and calls once, and is down after that.
fn thinker() -> Script {
    Script::new([
        look_up("A-1").thinking(THOUGHT),
        Say::fail(Reason::Unavailable),
    ])
}

fn got_the_thought(script: &Script) -> bool {
    sent(script).to_string().contains(THOUGHT)
}

#[tokio::test]
async fn reasoning_and_ids_go_back_only_to_their_issuer() {
    for (api, own_id) in APIS
        .into_iter()
        .zip(["\"call_0\"", "\"call_0\"", "\"toolu_0\""])
    {
        let scripts = [thinker(), fails(Reason::Unavailable), says("Hello.")];
        let mut gateway = Gateway::default();
        for (host, script) in [home(api), home(api), "gemini"].into_iter().zip(&scripts) {
            gateway = gateway.then(host, script).await;
        }
        let first = gateway.send(api, &with_tools(api)).await.unwrap();
        gateway
            .send(api, &answered(api, with_tools(api), &first))
            .await
            .unwrap();

        assert_eq!(
            scripts.each_ref().map(got_the_thought),
            [true, false, false]
        );
        let bodies = scripts.each_ref().map(|script| sent(script).to_string());
        assert_eq!(
            bodies.each_ref().map(|body| body.matches(own_id).count()),
            [2, 0, 0]
        );
        assert!(
            !bodies.concat().contains("tlp"),
            "a mark reached a provider"
        );
    }
}

#[tokio::test]
async fn reasoning_with_no_mark_is_left_out() {
    let histories = [
        json!([{"role": "assistant", "content": "Hi", "reasoning_content": THOUGHT}]),
        json!([
            {"type": "reasoning", "id": "rs_1", "encrypted_content": THOUGHT},
            {"role": "assistant", "id": THOUGHT, "content": "Hi"},
        ]),
        json!([{"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": THOUGHT}]}]),
    ];
    for (api, mut history) in APIS.into_iter().zip(histories) {
        history
            .as_array_mut()
            .unwrap()
            .push(json!({"role": "user", "content": "Go on."}));
        let script = says("Hello.");
        let request = ask(api, json!({history_field(api): history}));
        Gateway::on(home(api), &script)
            .await
            .send(api, &request)
            .await
            .unwrap();
        assert!(!got_the_thought(&script), "{api:?}");
        assert!(!sent(&script).to_string().contains("[]"));
    }
}

#[tokio::test]
async fn a_translated_replys_reasoning_travels_unseen_to_its_issuer() {
    let thinks = json!({"thinking": {"type": "adaptive"}});
    for (api, more) in [(Api::Responses, json!({})), (Api::Messages, thinks)] {
        for host in other_hosts(api).filter(|host| *host != "openai-chat") {
            let (issuer, other) = (thinker(), says("Hello."));
            let gateway = Gateway::on(host, &issuer)
                .await
                .then(home(api), &other)
                .await;
            let request = with(with_tools(api), more.clone());
            let first = gateway.send(api, &request).await.unwrap();
            assert!(!first.body.contains(THOUGHT));

            gateway
                .send(api, &answered(api, request, &first))
                .await
                .unwrap();
            assert_eq!(
                [&issuer, &other].map(got_the_thought),
                [true, false],
                "{api:?} on {host}"
            );
            assert!(!sent(&other).to_string().contains("tlm"));
        }
    }
}

#[tokio::test]
async fn a_tool_loop_stays_on_the_endpoint_that_has_its_reasoning() {
    let scripts = [(); 2].map(|()| Script::new([look_up("A-1")]));
    let (a, b) = (
        scripts[0].serve().await.unwrap(),
        scripts[1].serve().await.unwrap(),
    );
    let model = |url: String| able("anthropic", &url, Capability::ForcedTools);
    let tier = Tier::new("tier", model(a.url())).endpoint(1, model(b.url()));
    let route = Route::new("route", Chain::new("chain", tier)).unwrap();

    let mut request = with_tools(Api::Chat);
    for _ in 0..4 {
        let read = Gateway::default().read(Api::Chat, &request).unwrap();
        let got = send(&route, Api::Chat, read).await.unwrap();
        request = answered(Api::Chat, request, &got);
    }
    assert_eq!(scripts.map(|script| script.requests().len()), [4, 0]);
}

#[tokio::test]
async fn a_reference_is_replaced_by_its_item_for_the_client_that_got_it() {
    const API: Api = Api::Responses;
    let referring = |got: &Got| {
        let item = json!({"type": "item_reference", "id": got.json()["output"][0]["id"]});
        let user = json!({"role": "user", "content": "Hi"});
        ask(API, json!({"input": [user, item, user]}))
    };
    for host in ["openai", "gemini"] {
        let script = Script::new([
            Say::text("First."),
            Say::text("Second."),
            Say::text("Third."),
        ]);
        let mut gateway = Gateway::on(host, &script).await;
        let first = gateway.send(API, &ask(API, json!({}))).await.unwrap();
        let unstored = gateway
            .send(API, &ask(API, json!({"store": false})))
            .await
            .unwrap();

        gateway.send(API, &referring(&first)).await.unwrap();
        assert_mentions(sent(&script), &["First."]);
        assert_mentions(
            gateway.read(API, &referring(&unstored)).unwrap_err(),
            &["store: false"],
        );
        gateway.items = ItemCache::new();
        assert_eq!(
            gateway.read(API, &referring(&first)).unwrap_err().status(),
            400
        );
    }
}

#[tokio::test]
async fn deepseek_gets_the_field_that_it_requires_on_another_tiers_reply() {
    let script = says("Hello.");
    let turns = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "Hi"}));
    let request = ask(Api::Chat, json!({"messages": turns}));
    Gateway::on("deepseek", &script)
        .await
        .send(Api::Chat, &request)
        .await
        .unwrap();
    assert_eq!(
        sent(&script)["messages"][1]["reasoning_content"],
        Value::from("")
    );
}
