//! What differs by model and by host.

use serde_json::{Value, json};
use tierline::providers::catalog::{self, GroqGptOss120b};
use tierline::providers::host::Vllm;
use tierline::providers::{
    Adapter as _, Capability, Dynamic, Effort, HttpModel, Message, Model as _, ModelSpec, Price,
    Provider, Reply, Request, ToolResult, ToolSpec,
};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain};

use crate::requests::{sent, sent_to, with_schema};
use crate::support::*;

type Model = HttpModel<Dynamic, ModelSpec>;
type Set = fn(Model) -> Model;

/// For a model that is sent nothing.
const UNUSED: &str = "http://localhost";

fn named(host: &str, name: &str, url: &str) -> Model {
    let model = catalog::find(name).unwrap_or_else(|| spec(name, Capability::ForcedTools));
    provider(host, url).model(model)
}

async fn body(host: &str, name: &str, request: Request) -> Value {
    sent(|url| named(host, name, url), request).await.unwrap()
}

#[test]
fn a_setting_that_a_model_always_refuses_fails_the_check() {
    let none: Set = |model| model.reasoning(Effort::None);
    let low: Set = |model| model.reasoning(Effort::Low);
    let warm: Set = |model| model.temperature(0.5);
    let both: Set = |model| model.temperature(0.5).top_p(0.5);
    let budget: Set = |model| model.thinking_budget(2000);
    let cases = [
        ("anthropic", "claude-opus-5-5", none, "reasoning"),
        ("anthropic", "claude-sonnet-5-6", none, "reasoning"),
        ("anthropic", "claude-sonnet-5", budget, "thinking_budget"),
        ("anthropic", "claude-haiku-5-5", warm, "temperature"),
        ("anthropic", "claude-haiku-4-5", low, "a thinking_budget"),
        ("anthropic", "claude-haiku-4-5", both, "together"),
        ("gemini", "gemini-4-neon", none, "reasoning"),
        ("openai", "gpt-6.1-sol", none, "reasoning"),
        ("azure", "gpt-6.3-astra", both, "top_p"),
        ("openai", "gpt-6-luna", warm, "while it reasons"),
        (
            "mistral",
            "mistral-small-latest",
            low,
            r#""none" or "high""#,
        ),
        ("groq", "openai/gpt-oss-120b", none, "reasoning"),
    ];
    for (host, name, set, told) in cases {
        let error = set(named(host, name, UNUSED)).check(&[]).unwrap_err();
        assert_mentions(error, &[name, told]);
    }
    for taken in [
        warm(named("anthropic", "claude-haiku-4-5", UNUSED)),
        warm(named("openai", "gpt-5.4-mini", UNUSED)),
        none(warm(named("openai", "gpt-6-luna", UNUSED))),
        none(named("vllm", "openai/gpt-oss-120b", UNUSED)),
    ] {
        taken.check(&[]).unwrap();
    }
}

#[tokio::test]
async fn a_requests_settings_are_judged_together() {
    let luna = |url: &str| named("openai", "gpt-6-luna", url);
    let warm = Request::new("Hi").temperature(0.5);
    assert_mentions(
        sent(luna, warm.clone()).await.unwrap_err(),
        &["cannot-express"],
    );
    sent(luna, warm.reasoning(Effort::None)).await.unwrap();
    let chat = |url: &str| named("openai-chat", "gpt-6-luna", url);
    let stopped = sent(chat, Request::new("Hi").stop(["."])).await;
    assert_mentions(stopped.unwrap_err(), &["cannot-express", "stop"]);
}

#[tokio::test]
async fn reasoning_is_turned_off_in_each_models_words_and_otherwise_shown() {
    let cases = [
        (
            ["anthropic", "claude-sonnet-5-5", "/thinking"],
            json!({"type": "between_tools"}),
            json!({"type": "adaptive", "display": "summarized"}),
        ),
        (
            ["anthropic", "claude-haiku-4-5", "/thinking"],
            json!({"type": "disabled"}),
            Value::Null,
        ),
        (
            [
                "gemini",
                "gemini-3.5-flash-lite",
                "/generationConfig/thinkingConfig",
            ],
            json!({"thinkingLevel": "minimal"}),
            json!({"includeThoughts": true}),
        ),
        (
            ["openai", "gpt-6-luna", "/reasoning"],
            json!({"effort": "none"}),
            Value::Null,
        ),
    ];
    for ([host, name, field], off, unset) in cases {
        let hi = Request::new("Hi");
        let at = |body: Value| body.pointer(field).cloned().unwrap_or_default();
        assert_eq!(
            at(body(host, name, hi.clone().reasoning(Effort::None)).await),
            off
        );
        assert_eq!(at(body(host, name, hi.clone()).await), unset);
        let plain = sent(|url| named(host, name, url).stream(false), hi).await;
        assert_eq!(at(plain.unwrap()), Value::Null);
    }
}

#[test]
fn a_catalog_entry_holds_only_on_its_host_and_a_declaration_on_any() {
    let facts = |spec: ModelSpec| {
        let forces = spec.capability() == Some(Capability::ForcedTools);
        [
            spec.price().is_some(),
            spec.takes_images(),
            spec.takes_pdfs(),
            forces,
        ]
    };
    let luna = |host| named(host, "gpt-6-luna", UNUSED).spec();
    assert_eq!(facts(luna("openai-chat")), [true; 4]);
    assert_eq!(facts(luna("azure")), [false, true, false, true]);
    assert_eq!(facts(luna("vllm")), [false; 4]);
    let declared = GroqGptOss120b
        .spec()
        .with_price(Price::new(1.0, 1.0))
        .with_images(true)
        .with_pdfs(true)
        .with_capability(Capability::ForcedTools);
    assert_eq!(facts(Provider::new(Vllm).model(declared).spec()), [true; 4]);
}

#[test]
fn a_type_that_promises_forcing_on_another_host_is_refused_only_where_an_agent_relies_on_it() {
    let agent = || {
        let chain = Chain::new("c", Provider::new(Vllm).model(GroqGptOss120b));
        Agent::builder("x", chain).tool(lookup())
    };
    agent().deliverable(total()).build().unwrap();
    let forcing = agent().forced_deliverable(total()).build();
    assert_mentions(forcing.unwrap_err(), &["cannot force", "with_capability"]);
}

#[tokio::test]
async fn groq_gets_only_a_limit_that_was_chosen_and_128_tools_at_most() {
    let oss = |url: &str| named("groq", "openai/gpt-oss-120b", url);
    let hi = || Request::new("Hi");
    let bodies = [
        sent(oss, hi()).await,
        sent(oss, hi().max_output_tokens(5)).await,
        sent(|url| oss(url).max_output_tokens(32_000), hi()).await,
    ];
    let limits = bodies.map(|body| body.unwrap()["max_completion_tokens"].as_u64());
    assert_eq!(limits, [None, Some(5), Some(32_000)]);
    let tools = vec![lookup_spec(); 129];
    oss(UNUSED).check(&tools[1..]).unwrap();
    assert_mentions(oss(UNUSED).check(&tools).unwrap_err(), &["128"]);
}

#[tokio::test]
async fn a_mistral_model_gets_no_user_message_after_results_on_any_host() {
    let reply = Reply::new().with_call("lookup", "{}");
    let results = reply.calls().map(|call| ToolResult::output(call, "700"));
    let results = Message::Tool(results.collect());
    let history = [
        Message::user("Hi"),
        reply.into(),
        results,
        Message::user("And?"),
    ];
    for (name, role) in [("Devstral-Small.gguf", "assistant"), ("qwen3", "user")] {
        let body = body("llama.cpp", name, Request::from_history(history.clone())).await;
        assert_eq!(body["messages"][3]["role"], role);
    }
}

#[tokio::test]
async fn a_prompt_that_would_not_be_cached_as_instructions_goes_in_a_message() {
    let body = body("openai", "gpt-6.2-sol", Request::new("Hi").system("Help.")).await;
    let first = &body["input"][0];
    assert_eq!(
        json!([body["instructions"], first["role"], first["content"]]),
        json!([null, "developer", "Help."])
    );
}

#[tokio::test]
async fn claude_on_openrouter_has_its_prompt_and_only_its_last_message_marked() {
    let script = Script::new([look_up("1"), look_up("2"), Say::text("Done.")]);
    let server = script.serve().await.unwrap();
    let model = named("openrouter", "anthropic/claude-sonnet-5.5", &server.url());
    let agent = Agent::builder("x", Chain::new("c", model)).prompt("Help.");
    let agent = agent.dynamic_tools([lookup().erase()]).build().unwrap();
    agent.turn((), "Hi").await.unwrap();
    for (step, seen) in script.requests().iter().enumerate() {
        let messages = seen.body["messages"].as_array().unwrap();
        let is_marked = |at: &usize| messages[*at]["content"][0]["cache_control"].is_object();
        let marked: Vec<usize> = (0..messages.len()).filter(is_marked).collect();
        assert_eq!(
            (marked, messages.len()),
            (vec![0, 2 * step + 1], 2 * step + 2)
        );
    }
    let unaskable = named("openai-chat", "claude-x", UNUSED).prompt_caching(true);
    assert_mentions(unaskable.check(&[]).unwrap_err(), &["prompt_caching"]);
}

#[tokio::test]
async fn ollama_gets_a_schema_in_the_keywords_that_it_keeps() {
    let schema = json!({
        "type": "object",
        "properties": {
            "speed": {"$ref": "#/$defs/Speed", "description": "How fast."},
            "title": {"allOf": [{"type": "integer", "minimum": 1}]},
        },
        "$defs": {"Speed": {"oneOf": [{"const": "air"}, {"const": "sea"}]}},
    });
    let flat = json!({
        "type": "object",
        "properties": {
            "speed": {"anyOf": [{"enum": ["air"]}, {"enum": ["sea"]}], "description": "How fast."},
            "title": {"type": "integer", "description": "(minimum: 1)"},
        },
    });
    // Both hosts are sent the same `ToolSpec`, which keeps its encodings.
    let request = with_schema(schema.clone());
    for (host, expected) in [("ollama", flat), ("vllm", schema)] {
        let body = sent_to(host, request.clone()).await;
        assert_eq!(body["tools"][0]["function"]["parameters"], expected);
    }
}

#[test]
fn a_schema_that_cannot_be_written_out_for_ollama_is_refused() {
    let twice = |next: usize| {
        let next = json!({"$ref": format!("#/$defs/{next}")});
        json!({"properties": {"a": next, "b": next}})
    };
    let mut doubling: Value = (0..25).map(|at| (at.to_string(), twice(at + 1))).collect();
    doubling["25"] = json!({});
    for (definitions, told) in [(json!({"0": twice(0)}), "itself"), (doubling, "too large")] {
        let schema = json!({"type": "object", "$ref": "#/$defs/0", "$defs": definitions});
        let checked = hosted("ollama", UNUSED).check(&[ToolSpec::new("shape", "", schema)]);
        assert_mentions(checked.unwrap_err(), &["`shape`", "#/$defs/", told]);
    }
}
