//! How keys reach a host, and stay out of all output.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use tierline::providers::host::{Azure, OpenAiChat};
use tierline::providers::{Adapter as _, Key, Provider, Reason, Request};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Effect, Tool};

use crate::http::model;
use crate::support::*;

const KEY: &str = "sk-canary-0123456789";

#[tokio::test]
async fn each_host_gets_its_key_in_its_own_header() {
    let script = says("Hello.");
    let server = script.serve().await.unwrap();
    let bearer = format!("Bearer {KEY}");
    let cases = [
        (
            "openai",
            Key::new(format!("{KEY}\n")),
            "authorization",
            bearer.as_str(),
        ),
        ("anthropic", Key::new(KEY), "x-api-key", KEY),
        ("gemini", Key::new(KEY), "x-goog-api-key", KEY),
        ("azure", Key::new(KEY), "api-key", KEY),
        ("azure-responses", Key::new(KEY), "api-key", KEY),
        ("bedrock", Key::new(KEY), "authorization", &bearer),
        ("vertex", Key::new(KEY), "authorization", &bearer),
        ("vertex-anthropic", Key::new(KEY), "authorization", &bearer),
        ("azure", Key::new(KEY).bearer(), "authorization", &bearer),
    ];
    for (host, key, header, value) in cases {
        Chain::new(
            "c",
            provider(host, &server.url())
                .key(key)
                .header("X-Team", "desk")
                .model(model()),
        )
        .call("Hi")
        .await
        .unwrap();
        let seen = script.requests().pop().unwrap();
        assert_eq!(
            (&*seen.headers[header], &*seen.headers["x-team"]),
            (value, "desk")
        );
        assert_eq!(
            seen.headers
                .values()
                .filter(|value| value.contains(KEY))
                .count(),
            1
        );
    }
}

#[tokio::test]
async fn a_key_appears_in_no_output_even_when_it_is_echoed() {
    let chunk = |text: &str| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"content": text}}]})
        )
    };
    let split = format!(
        "{}{}data: [DONE]\n\n",
        chunk(&format!("It is {}", &KEY[..9])),
        chunk(&format!("{}, sk", &KEY[9..]))
    );
    let script = Script::new([
        Say::raw(500, format!("bad key {KEY}")),
        look_up("1"),
        Say::raw(200, split),
    ]);
    let server = script.serve().await.unwrap();
    let with_password = server.url().replace("//", &format!("//user:{KEY}@"));
    let provider = provider("openai-chat", &with_password).key(Key::new(KEY));
    let leaky = Tool::new("lookup", "", Effect::Read, |_: Context, _: Order| async {
        Ok(KEY)
    });
    let chain = Chain::new("c", provider.model(model())).backoff(Duration::ZERO);
    let agent = Agent::builder("x", chain)
        .dynamic_tools([leaky.erase()])
        .build()
        .unwrap();
    let mut events = agent.turn((), "Hi").stream();
    assert_eq!(shown(&mut events).await, "It is [redacted], sk");
    let output = format!(
        "{:?} {agent:?} {provider:?} {:?}",
        events.finish().await.unwrap(),
        provider.model(model())
    );
    assert!(
        !output.contains("canary") && output.contains("bad key [redacted]"),
        "{output}"
    );
}

#[tokio::test]
async fn a_key_can_be_refreshed() {
    static ISSUED: AtomicU32 = AtomicU32::new(0);
    let key = Key::refreshed(|| async {
        match ISSUED.fetch_add(1, Ordering::Relaxed) {
            2 => Err("the vault is sealed".into()),
            serial => Ok(format!("token-{serial}")),
        }
    });
    let script = says("Hello.");
    let server = script.serve().await.unwrap();
    let own_client = reqwest::Client::builder()
        .no_proxy()
        .user_agent("mine")
        .build()
        .unwrap();
    let chain = Chain::new(
        "c",
        provider("openai", &server.url())
            .key(key)
            .http_client(own_client)
            .model(model()),
    );
    for token in ["Bearer token-0", "Bearer token-1"] {
        chain.call("Hi").await.unwrap();
        let headers = script.requests().pop().unwrap().headers;
        assert_eq!(
            (&*headers["authorization"], &*headers["user-agent"]),
            (token, "mine")
        );
    }
    let retried = chain.backoff(Duration::ZERO).call("Hi").await.unwrap();
    assert_eq!(
        attempts(&retried.record),
        [("m", Some(Reason::Unavailable)), ("m", None)]
    );
    assert_mentions(format!("{retried:?}"), &["the vault is sealed"]);
}

/// A key whose values are `KEY` with 0, 1, 2 and so on after it.
fn counting_key() -> Key {
    let issued = AtomicU32::new(0);
    Key::refreshed(move || {
        let serial = issued.fetch_add(1, Ordering::Relaxed);
        async move { Ok(format!("{KEY}{serial}")) }
    })
}

#[tokio::test]
async fn a_refreshed_key_is_masked_in_results_later_replies_and_other_tiers_errors() {
    let first = Script::new([
        look_up("1"),
        Say::fail(Reason::Unavailable),
        Say::text(format!("It was {KEY}0.")),
    ]);
    let second = Script::new([Say::raw(500, format!("saw {KEY}1"))]);
    let servers = [first.serve().await.unwrap(), second.serve().await.unwrap()];
    let refreshed = provider("openai", &servers[0].url()).key(counting_key());
    let chain = Chain::new("c", refreshed.model(model()))
        .fallback(hosted("gemini", &servers[1].url()))
        .retries(0);
    let leaky = Tool::new("lookup", "", Effect::Read, |_: Context, _: Order| async {
        Ok(format!("{KEY}0"))
    });
    let agent = Agent::builder("x", chain).dynamic_tools([leaky.erase()]);
    let agent = agent.build().unwrap();

    let failed = format!("{:?}", agent.turn((), "Hi").await.unwrap_err().record());
    assert!(!failed.contains("canary") && failed.contains("saw [redacted]"));
    assert_eq!(second.requests()[0].results, ["[redacted]"]);
    let mut events = agent.turn((), "Hi").stream();
    assert_eq!(shown(&mut events).await, "It was [redacted].");
}

#[tokio::test]
async fn only_the_recent_values_of_a_refreshed_key_are_kept() {
    let server = says("Hello.").serve().await.unwrap();
    let account = provider("openai", &server.url()).key(counting_key());
    let chain = Chain::new("c", account.model(model()));
    for _ in 0..65 {
        chain.call("Hi").await.unwrap();
    }
    let mut text = format!("{KEY}0 {KEY}1 {KEY}64");
    account.model(model()).redact(&mut text);
    assert_eq!(text, format!("{KEY}0 [redacted] [redacted]"));
}

#[tokio::test]
async fn an_async_openai_configuration_makes_a_tier() {
    use async_openai::config::{AzureConfig, OpenAIConfig};

    let script = says("Hello.");
    let server = script.serve().await.unwrap();
    let plain = OpenAIConfig::new()
        .with_api_base(server.url())
        .with_api_key(KEY)
        .with_org_id("org-7");
    Chain::new(
        "c",
        Provider::from_async_openai(OpenAiChat, &plain).model(model()),
    )
    .call("Hi")
    .await
    .unwrap();
    let azure = AzureConfig::new()
        .with_api_base(server.url())
        .with_api_key(KEY)
        .with_deployment_id("d")
        .with_api_version("9");
    Chain::new(
        "c",
        Provider::from_async_openai(Azure, &azure).model(model()),
    )
    .call(Request::new("Hi"))
    .await
    .unwrap();

    let [plain, azure] = &script.requests()[..] else {
        panic!("two requests")
    };
    assert_eq!(
        (&*plain.path, &*plain.headers["openai-organization"]),
        ("/v1/chat/completions", "org-7")
    );
    assert_eq!(plain.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        (&*azure.path, &*azure.headers["api-key"]),
        (
            "/v1/openai/deployments/d/chat/completions?api-version=9",
            KEY
        )
    );
}

#[tokio::test]
async fn a_wrong_address_or_a_missing_key_is_pointed_out() {
    for (status, key, told) in [
        (404, None, "POST /v1/responses"),
        (401, None, "no key was sent"),
        (401, Some(KEY), "No)"),
    ] {
        let server = Script::new([Say::raw(status, "No")]).serve().await.unwrap();
        let mut provider = provider("openai", &server.url());
        if let Some(key) = key {
            provider = provider.key(key);
        }
        assert_mentions(
            Chain::new("c", provider.model(model()))
                .call("Hi")
                .await
                .unwrap_err(),
            &[told],
        );
    }
}
