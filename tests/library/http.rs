//! The four adapters over real connections to simulated providers.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use tierline::providers::host::{Azure, OpenAiChat};
use tierline::providers::{
    Adapter as _, Capability, Finish, Key, Message, Provider, Reason, Request,
};
use tierline::testing::{Say, Script, conformance};
use tierline::{Agent, Budget, Chain, Context, Effect, Event, Tier, Tool};

use crate::support::*;

const KEY: &str = "sk-canary-0123456789";

fn model() -> tierline::providers::ModelSpec {
    spec("m", Capability::ForcedTools)
}

#[tokio::test]
async fn every_adapter_conforms() {
    let server = Script::obedient().serve().await.unwrap();
    for host in PROTOCOLS.into_iter().chain(RESELLERS).chain([
        "azure",
        "deepseek",
        "groq",
        "llama.cpp",
        "mistral",
        "ollama",
        "openrouter",
        "vllm",
    ]) {
        for stream in [true, false] {
            conformance(hosted(host, &server.url()).stream(stream))
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn a_probe_names_an_endpoint_that_the_others_would_cover_for() {
    let (sound, refusing) = (Script::obedient(), fails(Reason::Auth));
    let tier = Tier::new("t", sound.unforced("m")).endpoint(1, sound.unforced("m"));
    let probe = async |tier: Tier<_>| Chain::new("c", tier).probe().await.unwrap().remove(0);
    assert!(probe(tier.clone()).await.passed());

    let probe = probe(tier.endpoint(1, refusing.unforced("m"))).await;
    let failures = probe.checks.iter().filter_map(|it| it.failure.as_ref());
    let [failure] = Vec::from_iter(failures)[..] else {
        panic!("{probe:?}");
    };
    assert_mentions(failure, &["endpoint 3 failed", "auth"]);
}

#[tokio::test]
async fn conformance_catches_a_capability_that_is_only_declared() {
    assert_mentions(
        conformance(says("I called it.").forced("m"))
            .await
            .unwrap_err(),
        &["tool call: called no tool"],
    );
    let forgetful = Script::from_fn(|seen| {
        if seen.results.is_empty() {
            Say::call(seen.tools.concat(), "{}")
        } else {
            Say::text("Hm.")
        }
    });
    assert_mentions(
        conformance(forgetful.unforced("m")).await.unwrap_err(),
        &["result replay"],
    );
    let wilful =
        Script::from_fn(
            |seen| match (&seen.forced, seen.tools.first(), seen.results.first()) {
                (None, Some(tool), None) => Say::call(tool, "{}"),
                (_, _, result) => Say::text(format!("No. {result:?}")),
            },
        );
    assert_mentions(
        conformance(wilful.forced("m")).await.unwrap_err(),
        &["forcing: ignored"],
    );
    conformance(wilful.unforced("m")).await.unwrap();
}

#[tokio::test]
async fn a_tool_loop_moves_between_any_two_protocols_and_reasoning_stays_home() {
    let hosts = || PROTOCOLS.into_iter().chain(RESELLERS);
    for (from, to) in hosts().flat_map(|from| hosts().map(move |to| (from, to))) {
        let calls = look_up("1")
            .and_call("lookup", json!({"id": "2"}))
            .thinking("PRIVATE");
        let (first, second) = (
            Script::new([calls, Say::fail(Reason::Unavailable)]),
            says("Both are 700."),
        );
        let servers = [first.serve().await.unwrap(), second.serve().await.unwrap()];
        let chain = Chain::new("c", Tier::new("a", hosted(from, &servers[0].url())))
            .fallback(hosted(to, &servers[1].url()));
        let agent = Agent::builder("x", chain.retries(0))
            .dynamic_tools([lookup().erase()])
            .build()
            .unwrap();
        assert_eq!(
            agent
                .turn((), "Hi")
                .await
                .unwrap()
                .completed()
                .unwrap()
                .output,
            "Both are 700."
        );
        let (home, abroad) = (&first.requests()[1], &second.requests()[0]);
        assert_eq!(
            abroad.results,
            ["order 1 is 700 cents", "order 2 is 700 cents"]
        );
        assert!(
            !abroad.body.to_string().contains("PRIVATE"),
            "{from} to {to}"
        );
        assert_eq!(
            home.body.to_string().contains("PRIVATE"),
            from != "openai-chat",
            "{from}"
        );
    }
}

#[tokio::test]
async fn claudes_thinking_is_left_out_under_another_prompt() {
    let script = Script::new([Say::text("Hello.").thinking("BOUND")]);
    let server = script.serve().await.unwrap();
    let agent = |prompt: &str| {
        Agent::builder("x", Chain::new("c", hosted("anthropic", &server.url())))
            .prompt(prompt)
            .build()
            .unwrap()
    };
    let history = agent("one")
        .turn((), "Hi")
        .await
        .unwrap()
        .record()
        .history();
    for (prompt, is_kept) in [("one", true), ("two", false)] {
        agent(prompt)
            .turn((), "Again")
            .history(history.clone())
            .await
            .unwrap();
        assert_eq!(
            script
                .requests()
                .pop()
                .unwrap()
                .body
                .to_string()
                .contains("BOUND"),
            is_kept
        );
    }
}

#[tokio::test]
async fn claudes_thinking_is_left_out_after_a_changed_message() {
    let script = Script::new([Say::text("Hello.").thinking("BOUND")]);
    let server = script.serve().await.unwrap();
    let chain = Chain::new("c", hosted("anthropic", &server.url()));
    let agent = Agent::builder("x", chain).build().unwrap();
    let mut history = agent.turn((), "Hi").await.unwrap().record().history();
    history[0] = Message::user("Ho");
    agent.turn((), "Again").history(history).await.unwrap();
    assert!(!script.requests()[1].body.to_string().contains("BOUND"));
}

#[tokio::test]
async fn a_compaction_reaches_the_body_and_unbinds_only_the_thinking_after_it() {
    for is_format_1 in [false, true] {
        let script = Script::new([
            look_up("A").thinking("BEFORE"),
            Say::text("Read.").thinking("AFTER"),
            Say::fail(Reason::ContextOverflow),
            look_up("B").thinking("SINCE"),
            Say::text("Done."),
        ]);
        let server = script.serve().await.unwrap();
        let long = async |_: Context, _: Order| Ok("x".repeat(9000));
        let agent = Agent::builder("x", Chain::new("c", hosted("anthropic", &server.url())))
            .dynamic_tools([Tool::new("lookup", "", Effect::Read, long).erase()])
            .build()
            .unwrap();
        let mut history = json!(agent.turn((), "Hi").await.unwrap().record().history());
        if is_format_1 {
            for reply in [1, 3] {
                let origin = history[reply]["content"]["origin"].as_object_mut();
                origin.unwrap().remove("history").unwrap();
            }
        }
        let history: Vec<Message> = serde_json::from_value(history).unwrap();
        agent.turn((), "Again").history(history).await.unwrap();

        let requests = script.requests();
        let thoughts = |at: usize| {
            let body = requests[at].body.to_string();
            ["BEFORE", "AFTER", "SINCE"].map(|thought| body.contains(thought))
        };
        assert_eq!(thoughts(2), [true, true, false]);
        assert_eq!(thoughts(4), [true, false, true]);
        assert!(requests[3].results[0].len() < 5000);
    }
}

#[tokio::test]
async fn faults_have_their_reason_in_every_protocol() {
    use Reason::*;
    let reasons = [
        RateLimited,
        Quota,
        Auth,
        ModelNotFound,
        ContextOverflow,
        ContentFilter,
        BadRequest,
        BadResponse,
        Unavailable,
    ];
    let faults = reasons
        .map(|reason| (Say::fail(reason), reason))
        .into_iter()
        .chain([
            (look_up("1").then_cut(), Unavailable),
            (Say::raw(200, "<html>Sign in</html>"), BadResponse),
            (Say::raw(200, ""), BadResponse),
            (
                Say::raw(200, "data: {\"cho\n\ndata: [DONE]\n\n"),
                BadResponse,
            ),
            (
                Say::raw(200, "data: {\"error\": {\"code\": 429}}\n\n"),
                RateLimited,
            ),
            (
                Say::raw(200, r#"{"error": {"type": "overloaded_error"}}"#),
                Unavailable,
            ),
            (Say::raw(307, "{}"), BadRequest),
            (Say::raw(403, "<html>One moment</html>"), Unavailable),
        ]);
    for (fault, reason) in faults {
        let server = Script::new([fault.clone()]).serve().await.unwrap();
        // Bedrock's streams are not made of server-sent events.
        let is_an_event = format!("{fault:?}").contains("data: ");
        for host in PROTOCOLS {
            if is_an_event && host == "bedrock" {
                continue;
            }
            let error = Chain::new("c", hosted(host, &server.url()))
                .retries(0)
                .call("Hi")
                .await
                .unwrap_err();
            assert_eq!(
                attempts(error.record().unwrap()),
                [(host, Some(reason))],
                "{fault:?}"
            );
        }
    }
}

#[tokio::test]
async fn truncation_and_usage_are_read_in_every_protocol() {
    let server = Script::new([Say::text("The total is").usage(11, 3).truncated()])
        .serve()
        .await
        .unwrap();
    for (host, stream) in PROTOCOLS
        .into_iter()
        .flat_map(|host| [(host, true), (host, false)])
    {
        let mut events = Chain::new("c", hosted(host, &server.url()).stream(stream))
            .call("Hi")
            .stream();
        assert_eq!(shown(&mut events).await, "The total is");
        let answer = events.finish().await.unwrap();
        assert_eq!(
            (answer.reply.finish(), answer.record.usage().total_tokens()),
            (Finish::Length, Some(14)),
            "{host}"
        );
    }
}

#[tokio::test]
async fn unreported_usage_stays_unknown_and_still_drains_a_budget() {
    let server = Script::new([Say::raw(
        200,
        r#"{"choices": [{"message": {"content": "12345678"}}]}"#,
    )])
    .serve()
    .await
    .unwrap();
    let budget = Budget::new();
    let answer = Chain::new("c", hosted("openai-chat", &server.url()))
        .call("1234")
        .budget(&budget)
        .await
        .unwrap();
    assert_eq!(
        (answer.record.usage().total_tokens(), budget.spent_tokens()),
        (None, 3)
    );
}

#[tokio::test]
async fn one_connection_serves_every_step_and_a_dropped_turn_closes_it() {
    let script = Script::new([
        look_up("1"),
        look_up("2"),
        Say::text("Done."),
        Say::text("One").then_stall(),
    ]);
    let server = script.serve().await.unwrap();
    let agent = Agent::builder("x", Chain::new("c", hosted("openai-chat", &server.url())))
        .dynamic_tools([lookup().erase()]);
    let agent = agent.build().unwrap();
    agent.turn((), "Hi").stream().finish().await.unwrap();
    let mut events = agent.turn((), "Hi").stream();
    while !matches!(events.next().await.unwrap(), Event::Text { .. }) {}
    assert_eq!((server.connections(), server.open_connections()), (1, 1));
    drop(events);
    let closed = async {
        while server.open_connections() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(secs(30), closed).await.unwrap();
}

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

/// The limit on descriptors belongs to the whole process, so the test runs again in one of its own.
#[cfg(unix)]
#[tokio::test]
async fn running_out_of_descriptors_is_no_fault_of_the_endpoint() {
    use std::fs::File;
    use std::process::Command;
    use std::{env, iter};

    use tierline_providers::internal;

    if env::var_os("TIERLINE_TEST_FEW_DESCRIPTORS").is_none() {
        let child = Command::new("sh")
            .args(["-c", r#"ulimit -n 64 && exec "$0" "$1""#])
            .arg(env::current_exe().unwrap())
            .arg("running_out_of_descriptors")
            .env("TIERLINE_TEST_FEW_DESCRIPTORS", "1")
            .output()
            .unwrap();
        return assert_mentions(String::from_utf8_lossy(&child.stdout), &["ok. 1 passed"]);
    }
    let server = says("Hello.").serve().await.unwrap();
    let by_address = hosted("openai", &server.url());
    let by_name = hosted("openai", &server.url().replace("127.0.0.1", "localhost"));
    let with_certificates = hosted("openai", &server.url().replace("http:", "https:"));
    let (request, issuer) = (Request::new("Hi"), "tier".into());
    let exchange = internal::exchange(&request, None, &issuer, false);

    let hoard: Vec<File> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
    for model in [&by_address, &by_name, &with_certificates] {
        model.check(&[]).unwrap();
        let failure = model.send(&exchange).await.unwrap_err();
        assert!(internal::is_blameless(&failure), "{failure}");
        assert_eq!(failure.reason, Reason::Unavailable);
    }
    drop(hoard);
    by_address.send(&exchange).await.unwrap();
    by_name.send(&exchange).await.unwrap();
    let no_tls = with_certificates.send(&exchange).await.unwrap_err();
    assert!(!internal::is_blameless(&no_tls), "{no_tls}");
}
