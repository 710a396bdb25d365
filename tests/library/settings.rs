//! A request's own settings, and the output limit that the chain fits to each window.

use serde_json::{Value, json};
use tierline::providers::{
    Adapter, Capability, Content, Effort, Exchange, Failure, Finish, ForcedTools, ModelSpec,
    Reason, Reply, Request, ToolChoice,
};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, ErrorKind, Event};

use crate::support::*;

/// An adapter that knows nothing of settings.
struct Plain(ModelSpec);

impl Adapter for Plain {
    type Level = ForcedTools;

    fn spec(&self) -> ModelSpec {
        self.0.clone()
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        assert_eq!(exchange.settings(), []);
        Ok(Reply::new().with_text("plain"))
    }
}

fn sized(window: u32, limit: u32) -> ModelSpec {
    spec("a", Capability::ForcedTools)
        .with_limits(window, limit)
        .with_images(true)
}

fn limits(script: &Script) -> Vec<Option<u32>> {
    let requests = script.requests();
    requests.iter().map(|seen| seen.max_output_tokens).collect()
}

async fn sent_to(host: &str, request: Request) -> Value {
    let script = says("Hello.");
    let server = script.serve().await.unwrap();
    let model = hosted(host, &server.url()).temperature(1.0);
    Chain::new("c", model).call(request).await.unwrap();
    script.requests().remove(0).body
}

#[tokio::test]
async fn a_requests_settings_replace_the_tiers() {
    let cases = [
        (
            "openai-chat",
            "/max_completion_tokens /temperature /top_p /reasoning_effort /stop/0",
        ),
        (
            "anthropic",
            "/max_tokens /temperature /top_p /output_config/effort /stop_sequences/0",
        ),
        (
            "gemini",
            "/generationConfig/maxOutputTokens /generationConfig/temperature \
             /generationConfig/topP /generationConfig/thinkingConfig/thinkingLevel \
             /generationConfig/stopSequences/0",
        ),
        (
            "openai",
            "/max_output_tokens /temperature /top_p /reasoning/effort",
        ),
    ];
    for (host, places) in cases {
        let request = Request::new("Hi")
            .max_output_tokens(50)
            .temperature(0.75)
            .temperature(0.25)
            .top_p(0.5)
            .reasoning(Effort::Low)
            .stop((host != "openai").then_some("END"));
        let body = sent_to(host, request).await;
        let expected = [
            json!(50),
            json!(0.25),
            json!(0.5),
            json!("low"),
            json!("END"),
        ];
        for (place, value) in places.split(' ').zip(&expected) {
            assert_eq!(body.pointer(place), Some(value), "{host} {place}");
        }
    }
    let above_the_tiers = Request::new("Hi").max_output_tokens(5000);
    assert_eq!(sent_to("vllm", above_the_tiers).await["max_tokens"], 1000);
}

#[tokio::test]
async fn a_tool_choice_takes_each_protocols_form() {
    let choosing = |choice| {
        Request::new("Hi")
            .tools([lookup_spec()])
            .tool_choice(choice)
    };
    for (host, place, none, required) in [
        ("openai-chat", "/tool_choice", "none", "required"),
        ("openai", "/tool_choice", "none", "required"),
        ("anthropic", "/tool_choice/type", "none", "any"),
        (
            "gemini",
            "/toolConfig/functionCallingConfig/mode",
            "NONE",
            "ANY",
        ),
    ] {
        for (choice, word) in [
            (ToolChoice::Auto, None),
            (ToolChoice::None, Some(none)),
            (ToolChoice::Required, Some(required)),
        ] {
            let body = sent_to(host, choosing(choice)).await;
            assert_eq!(body.pointer(place).and_then(Value::as_str), word, "{host}");
        }
    }
    let ignores_the_choice = sent_to("ollama", choosing(ToolChoice::None)).await;
    assert_eq!(ignores_the_choice.get("tools"), None);

    let chain = Chain::new("c", says("a").unforced("a")).fallback(says("b").forced("b"));
    let answer = chain.call(choosing(ToolChoice::Required)).await.unwrap();
    assert_eq!(fallbacks(&answer.record), [("a", Reason::CannotForce)]);
}

#[tokio::test]
async fn a_tier_that_cannot_be_sent_a_setting_is_skipped_with_all_of_them_named() {
    let unasked = says("Hello.");
    let server = unasked.serve().await.unwrap();
    let url = server.url();
    let thinking = hosted("anthropic", &url).max_output_tokens(9000);
    let fixed = hosted("gemini", &url).body_field("generationConfig", json!({"topP": 1}));
    let chain = Chain::new("c", Plain(sized(9000, 100)))
        .fallback(hosted("openai", &url))
        .fallback(thinking.thinking_budget(2000))
        .fallback(fixed)
        .fallback(says("Hello.").forced("able"));
    let request = Request::new("Hi").stop(["END"]).top_p(0.5);
    let request = request.max_output_tokens(50).reasoning(Effort::None);
    let record = chain.call(request).await.unwrap().record;

    let named: [&[&str]; 4] = [
        &["`stop`", "`top_p`", "`max_output_tokens`", "`reasoning`"],
        &["`stop`"],
        &["`max_output_tokens`", "`reasoning`", "thinking_budget"],
        &["`top_p`", "generationConfig.topP"],
    ];
    assert_eq!(skips(&record), ["a", "openai", "anthropic", "gemini"]);
    for (fallback, words) in record.fallbacks_taken().zip(named) {
        assert_eq!(fallback.reason, Reason::CannotExpress);
        assert_mentions(&fallback.message, words);
    }
    assert_eq!((unasked.requests().len(), record.format()), (0, 2));
}

#[tokio::test]
async fn a_setting_that_makes_no_sense_is_refused_before_any_request() {
    let script = says("Hello.");
    let chain = Chain::new("c", script.forced("a"));
    let hi = || Request::new("Hi");
    for (request, name) in [
        (hi().max_output_tokens(0), "max_output_tokens"),
        (hi().temperature(f64::NAN), "temperature"),
        (hi().top_p(-1.0), "top_p"),
        (hi().stop([""]), "stop"),
        (hi().tool_choice(ToolChoice::Required), "tool_choice"),
    ] {
        let error = chain.call(request).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(error, &[name]);
    }
    assert!(script.requests().is_empty());
}

#[tokio::test]
async fn the_output_limit_follows_the_room_that_is_left_on_every_protocol() {
    for host in PROTOCOLS {
        let script = Script::new([look_up(&"x".repeat(4000)), Say::text("Done.")]);
        let server = script.serve().await.unwrap();
        let model = provider(host, &server.url()).model(sized(8000, 7000));
        let agent =
            Agent::builder("agent", Chain::new("c", model)).dynamic_tools([lookup().erase()]);
        let done = agent.build().unwrap().turn((), "Hi").await.unwrap();

        // The call and its result have 8,000 bytes, which is about 2,000 tokens.
        let [Some(7000), Some(second @ 5700..6000)] = limits(&script)[..] else {
            panic!("{host}: {:?}", limits(&script));
        };
        let recorded = done
            .record()
            .entries()
            .iter()
            .filter_map(|entry| match entry.event {
                Event::Requested {
                    max_output_tokens, ..
                } => Some(max_output_tokens),
                _ => None,
            });
        assert_eq!(Vec::from_iter(recorded), [None, Some(second)]);
    }
}

#[tokio::test]
async fn a_reply_that_reaches_a_requests_limit_is_cut_off() {
    let server = says("Hello.").serve().await.unwrap();
    let chain = Chain::new("c", hosted("openai", &server.url()));
    let answer = chain.call(Request::new("Hi").max_output_tokens(5)).await;
    assert_eq!(answer.unwrap().reply.finish(), Finish::Length);
}

#[tokio::test]
async fn only_a_tier_that_can_be_told_a_limit_is_skipped_for_want_of_room_to_reply() {
    let script = says("Hello.");
    let chain = Chain::new("c", script.dynamic(sized(8000, 7000)))
        .fallback(Plain(ModelSpec::new("plain", 8000, 7000)));
    let leaving = |tokens: usize| "x".repeat((8000 - tokens) * 6);

    let record = chain.call(leaving(499)).await.unwrap().record;
    assert_eq!((skips(&record), record.tier()), (vec!["a"], Some("plain")));
    assert_eq!(fallbacks(&record), [("a", Reason::ContextOverflow)]);
    chain.call(leaving(500)).await.unwrap();
    assert_eq!(limits(&script), [Some(500)]);
}

#[tokio::test]
async fn an_overflow_that_the_limit_may_have_caused_is_tried_once_more() {
    let ask = async |request: Request, replies: Vec<Say>| {
        let script = Script::new(replies);
        let chain = Chain::new("c", script.dynamic(sized(8000, 4000))).retries(0);
        (chain.call(request).await.is_ok(), limits(&script))
    };
    let overflow = || Say::fail(Reason::ContextOverflow);
    let long = || Request::new("x".repeat(8000));
    let image = Request::new([Content::image("image/png", b"png")]);

    let twice = vec![None, Some(500)];
    assert_eq!(
        ask(long(), vec![overflow(), Say::text("Hi")]).await,
        (true, twice.clone())
    );
    assert_eq!(ask(long(), vec![overflow()]).await, (false, twice.clone()));
    assert_eq!(ask(image, vec![overflow()]).await, (false, twice));
    assert_eq!(
        ask("short".into(), vec![overflow()]).await,
        (false, vec![None])
    );
    let already_low = long().max_output_tokens(100);
    assert_eq!(
        ask(already_low, vec![overflow()]).await,
        (false, vec![Some(100)])
    );
}
