//! Replies that are held to a schema: as a setting, and as the close gate's second way to force.

use serde_json::{Value, json};
use tierline::config::Config;
use tierline::providers::{
    Capability, Content, Deliverables, Dynamic, HttpModel, Message, ModelSpec, OutputSchema,
    Reason, Reply, Request, ToolResult, ToolSpec,
};
use tierline::record::{CallOutcome, Cause};
use tierline::testing::{Say, Script, Seen, conformance};
use tierline::{Agent, Chain, Deliverable, ErrorKind};

use crate::support::*;

fn with_schemas(host: &str, url: &str, level: Capability) -> HttpModel<Dynamic, ModelSpec> {
    provider(host, url).model(spec(host, level).with_json_schema(true))
}

fn unforced(script: &Script) -> Chain {
    let model = spec("a", Capability::UnforcedTools).with_json_schema(true);
    Chain::new("c", script.dynamic(model)).retries(0)
}

fn cents(cents: i64) -> Say {
    Say::text(json!({"cents": cents}).to_string())
}

fn held(script: &Script) -> Vec<bool> {
    let requests = script.requests();
    requests
        .iter()
        .map(|seen| seen.output_schema.is_some())
        .collect()
}

fn clerk(chain: Chain) -> Agent<(), Total> {
    let builder = Agent::builder("x", chain).dynamic_deliverable(total());
    builder.build().unwrap()
}

fn object(properties: Value, required: &[&str]) -> Value {
    let mut schema = json!({"type": "object", "required": required});
    schema["properties"] = properties;
    schema
}

/// The request that `host` gets for `schema`, and what the caller gets when it says `reply`.
async fn exchange(
    host: &str,
    schema: Value,
    reply: &str,
) -> Result<(Seen, String), tierline::Error> {
    let script = says(reply);
    let server = script.serve().await.unwrap();
    let chain = Chain::new(
        "c",
        with_schemas(host, &server.url(), Capability::ForcedTools),
    );
    let request = Request::new("Hi").output_schema(OutputSchema::new("out", schema));
    let text = chain.call(request).await?.reply.text();
    Ok((script.requests().remove(0), text))
}

#[test]
fn the_new_level_lies_between_text_and_tools() {
    use Capability::*;
    assert!([TextOnly, SchemaOnly, UnforcedTools, ForcedTools].is_sorted());
    assert_eq!(
        [TextOnly, UnforcedTools, ForcedTools].map(|level| level as u8),
        [0, 1, 2]
    );
}

#[tokio::test]
async fn a_tier_without_tools_delivers_from_the_first_request_and_is_never_shown_a_call() {
    for host in PROTOCOLS {
        let script = Script::new([cents(-1), cents(7)]);
        let server = script.serve().await.unwrap();
        let model = with_schemas(host, &server.url(), Capability::SchemaOnly);
        let outcome = clerk(Chain::new("c", model)).turn((), "Hi").await.unwrap();
        let done = outcome.completed().unwrap();
        assert_eq!(
            (done.output.cents, held(&script)),
            (7, vec![true, true]),
            "{host}"
        );
        assert_eq!(
            outcomes(&done.record),
            [CallOutcome::Refused, CallOutcome::Ran]
        );

        let again = &script.requests()[1];
        assert!(again.tools.is_empty() && again.results.is_empty(), "{host}");
        assert_mentions(&again.system, &["Submit the total.", r#""cents""#]);
        assert_mentions(&again.user[1], &["Refused", "/cents"]);
        assert_mentions(&again.body, &[r#"{\"cents\":-1}"#]);
    }
}

#[tokio::test]
async fn other_calls_in_the_history_reach_such_a_tier_as_quoted_text() {
    let reply = Reply::new().with_call("lookup", r#"{"id":"1"}"#);
    let results = reply
        .calls()
        .map(|call| ToolResult::output(call, "700\ncents"))
        .collect();
    let history = [Message::user("Look."), reply.into(), Message::Tool(results)];
    let script = Script::new([cents(700)]);
    let agent = Agent::builder("x", Chain::new("c", script.schema_only("a"))).deliverable(total());
    agent
        .build()
        .unwrap()
        .turn((), "And?")
        .history(history)
        .await
        .unwrap();

    let seen = &script.requests()[0];
    assert_eq!((seen.user.len(), seen.results.len()), (2, 0));
    assert_mentions(&seen.user[1], &[r#""lookup": "700\ncents""#, "And?"]);
}

#[tokio::test]
async fn a_results_file_is_not_lost_when_the_result_becomes_text() {
    let reply = Reply::new().with_call("scan", "{}");
    let mut result = ToolResult::output(reply.calls().next().unwrap(), "A scan.");
    result.files.push(Content::image("image/png", b"png"));
    let history = [
        Message::user("Scan."),
        reply.into(),
        Message::Tool(vec![result]),
    ];
    let script = Script::new([cents(7)]);
    let sighted = spec("sighted", Capability::SchemaOnly).with_images(true);
    let chain = Chain::new("c", script.dynamic(spec("blind", Capability::SchemaOnly)))
        .fallback(script.dynamic(sighted));
    let outcome = clerk(chain)
        .turn((), "And?")
        .history(history)
        .await
        .unwrap();
    assert_eq!(
        fallbacks(outcome.record()),
        [("blind", Reason::NoImageSupport)]
    );
    assert_mentions(&script.requests()[0].body, &["cG5n"]);
}

#[tokio::test]
async fn a_tier_that_cannot_force_recovers_by_schema() {
    for host in PROTOCOLS {
        let script = Script::new([look_up("1"), cents(1), cents(700)]);
        let server = script.serve().await.unwrap();
        let model = with_schemas(host, &server.url(), Capability::UnforcedTools);
        let turn = clerk(Chain::new("c", model)).turn((), "Hi").tool(lookup());
        let done = turn.await.unwrap().completed().unwrap();
        assert_eq!(
            (done.output.cents, held(&script)),
            (700, vec![false, false, true]),
            "{host}"
        );

        let round = &script.requests()[2];
        // Converse takes no results without tools, so there they are told in words.
        let told = if host == "bedrock" {
            &round.user[1]
        } else {
            &round.results[0]
        };
        assert_mentions(told, &["order 1 is 700 cents"]);
        let (tools, choice) = match host {
            "anthropic" => (2, json!({"type": "none"})),
            _ => (0, Value::Null),
        };
        assert_eq!(
            (round.tools.len(), &round.body["tool_choice"]),
            (tools, &choice),
            "{host}"
        );
    }
}

#[tokio::test]
async fn a_tier_that_can_force_keeps_to_the_tool() {
    let script = Script::new([Say::text("Done."), submit(7)]);
    let model = spec("a", Capability::ForcedTools).with_json_schema(true);
    clerk(Chain::new("c", script.dynamic(model)))
        .turn((), "Hi")
        .await
        .unwrap();
    assert_eq!(held(&script), [false, false]);
}

#[tokio::test]
async fn a_round_whose_schema_is_refused_is_told_instead() {
    let refusal = Say::fail(Reason::BadRequest);
    let script = Script::new([Say::text("Done."), refusal, cents(1), cents(7)]);
    let outcome = clerk(unforced(&script)).turn((), "Hi").await.unwrap();
    let done = outcome.completed().unwrap();
    assert_eq!(
        (done.output.cents, held(&script)),
        (7, vec![false, true, false, true])
    );
    assert_eq!(fallbacks(&done.record), []);
}

#[tokio::test]
async fn a_schema_that_claude_cannot_take_is_not_sent() {
    let counts = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let script = Script::new([Say::text("Done."), Say::call("submit", json!({"a": 1}))]);
    let server = script.serve().await.unwrap();
    let model = with_schemas("anthropic", &server.url(), Capability::UnforcedTools);
    let map = Deliverable::from_spec(ToolSpec::new("submit", "", counts.clone()));
    let agent = Agent::builder("x", Chain::new("c", model)).dynamic_deliverable(map);
    agent.build().unwrap().turn((), "Hi").await.unwrap();
    assert_eq!(held(&script), [false, false]);

    let recursive = object(json!({"next": {"$ref": "#"}}), &[]);
    let untyped = object(json!({"any": true}), &[]);
    for (schema, why) in [
        (counts, "keys"),
        (recursive, "itself"),
        (untyped, "any type"),
    ] {
        let error = exchange("anthropic", schema, "{}").await.unwrap_err();
        assert_mentions(error, &["cannot-express", why]);
    }
}

#[tokio::test]
async fn a_host_that_ignores_the_schema_is_left_and_a_cut_reply_is_refused() {
    let ignores = Script::new([cents(1).truncated(), Say::text(r#"I said {"cents": 1}."#)]);
    let chain = Chain::new("c", ignores.schema_only("a"))
        .fallback(Script::new([cents(7)]).schema_only("b"));
    let agent = Agent::builder("x", chain).deliverable(total().recovery_rounds(1));
    let outcome = agent.build().unwrap().turn((), "Hi").await.unwrap();
    let record = outcome.record();
    let causes: Vec<_> = record
        .actions()
        .iter()
        .map(|action| action.cause())
        .collect();
    assert_eq!(causes, [Some(Cause::Truncated), Some(Cause::Invalid), None]);
    assert_eq!(fallbacks(record), [("a", Reason::Undelivered)]);
}

#[tokio::test]
async fn a_schema_stands_in_for_no_other_tool() {
    let (small, able) = (Script::new([cents(1)]), Script::new([submit(7)]));
    let chain = || Chain::new("c", small.schema_only("small")).fallback(able.forced("able"));
    let builder = || Agent::builder("x", chain()).deliverable(total());

    let error = builder()
        .dynamic_tools([lookup().erase()])
        .build()
        .unwrap_err();
    assert_mentions(error, &["declares tools", "`small`"]);
    let outcome = builder()
        .build()
        .unwrap()
        .turn((), "Hi")
        .tool(lookup())
        .await;
    assert_eq!(
        fallbacks(outcome.unwrap().record()),
        [("small", Reason::NoToolSupport)]
    );

    Agent::builder("x", chain())
        .build()
        .unwrap()
        .turn((), "Hi")
        .await
        .unwrap();
    assert_eq!(held(&small), [false]);
    let weaker = chain()
        .fallback(small.text_only("plain"))
        .widen::<Dynamic>();
    assert_mentions(
        weaker.require::<Deliverables>().unwrap_err(),
        &["schema: `plain`"],
    );
}

#[tokio::test]
async fn openai_gets_a_strict_schema_and_its_filler_nulls_are_dropped() {
    let fields = json!({
        "id": {"type": "string", "minLength": 2},
        "qty": {"type": "integer", "format": "uint32"},
        "note": {"type": ["string", "null"]},
    });
    for (host, format) in [
        ("openai-chat", "/response_format/json_schema"),
        ("openai", "/text/format"),
    ] {
        let said = r#"{"id":"A1","note":null,"qty":null}"#;
        let (seen, text) = exchange(host, object(fields.clone(), &["id"]), said)
            .await
            .unwrap();
        assert_eq!(text, r#"{"id":"A1","note":null}"#);
        let format = seen.body.pointer(format).unwrap();
        assert_eq!(
            (&format["name"], &format["strict"]),
            (&json!("out"), &json!(true))
        );
        let strict = json!({
            "type": "object",
            "additionalProperties": false,
            "required": ["id", "note", "qty"],
            "properties": {
                "id": {"type": "string", "description": "(minLength: 2)"},
                "qty": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
                "note": {"type": ["string", "null"]},
            },
        });
        assert_eq!(format["schema"], strict);
    }

    let map = object(
        json!({"qty": {"type": "integer"}, "more": {"type": "object"}}),
        &[],
    );
    let (seen, text) = exchange("openai", map.clone(), r#"{"qty":null}"#)
        .await
        .unwrap();
    assert_eq!(seen.body["text"]["format"]["strict"], false);
    assert_eq!((seen.output_schema, &*text), (Some(map), r#"{"qty":null}"#));
}

#[tokio::test]
async fn each_other_host_gets_the_rules_that_it_enforces() {
    let code = json!({"type": "string", "pattern": "[A-Z]"});
    let size = json!({"oneOf": [{"const": "big"}, {"type": "integer", "minimum": 1}]});
    let schema = object(json!({"code": code, "size": size}), &["code"]);
    let told = json!({"type": "string", "description": r#"(pattern: "[A-Z]")"#});
    let cases = [
        (
            "llama.cpp",
            json!({"code": {"type": "string"}, "size": size}),
        ),
        (
            "anthropic",
            json!({"code": told, "size": {"anyOf": [
                {"type": "string", "const": "big"},
                {"type": "integer", "description": "(minimum: 1)"},
            ]}}),
        ),
        (
            "gemini",
            json!({"code": told, "size": {"oneOf": [
                {"enum": ["big"]},
                {"type": "integer", "minimum": 1},
            ]}}),
        ),
    ];
    for (host, properties) in cases {
        let mut expected = object(properties, &["code"]);
        if host == "anthropic" {
            expected["additionalProperties"] = json!(false);
        }
        let (seen, _) = exchange(host, schema.clone(), "{}").await.unwrap();
        assert_eq!(seen.output_schema, Some(expected), "{host}");
    }
}

#[tokio::test]
async fn a_callers_schema_skips_the_tiers_that_cannot_honour_it() {
    let server = says("{}").serve().await.unwrap();
    let url = server.url();
    let chain = Chain::new("c", hosted("anthropic", &url))
        .fallback(with_schemas("deepseek", &url, Capability::ForcedTools))
        .fallback(with_schemas("llama.cpp", &url, Capability::ForcedTools))
        .fallback(with_schemas("openai", &url, Capability::ForcedTools));
    let under =
        |name| Request::new("Hi").output_schema(OutputSchema::new(name, object(json!({}), &[])));
    let record = chain
        .call(under("out").tools([lookup_spec()]))
        .await
        .unwrap()
        .record;

    assert_eq!(skips(&record), ["anthropic", "deepseek", "llama.cpp"]);
    let causes = [
        "supports_json_schema",
        "supports_json_schema",
        "beside tools",
    ];
    for (fallback, cause) in record.fallbacks_taken().zip(causes) {
        assert_mentions(&fallback.message, &[cause]);
    }
    assert_eq!(
        chain.call(under("no name")).await.unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[tokio::test]
async fn a_probe_finds_a_host_that_ignores_the_schema() {
    for host in PROTOCOLS {
        let server = Script::obedient().serve().await.unwrap();
        let chain = Chain::new(
            "c",
            with_schemas(host, &server.url(), Capability::UnforcedTools),
        );
        let probe = &chain.probe().await.unwrap()[0];
        assert!(probe.passed() && probe.supports_json_schema, "{probe:?}");
    }
    let error = conformance(says("Hello.").schema_only("a"))
        .await
        .unwrap_err();
    assert_mentions(error, &["ignored the schema"]);
}

#[test]
fn the_file_takes_schema_output_from_the_tier_or_else_the_catalog() {
    let level = |provider: &str, keys: &str| {
        let file = format!(
            "[[tier]]\nid = 'a'\nprovider = '{provider}'\nmodel = 'claude-opus-5-5'\n\
             base_url = 'http://127.0.0.1:9/v1'\nsupports_tools = false\n{keys}"
        );
        Config::parse(&file, "tierline.toml").map(|config| config.chain().tiers()[0].capability)
    };
    assert_eq!(level("anthropic", "").unwrap(), Capability::SchemaOnly);
    assert_eq!(
        level("anthropic", "supports_json_schema = false").unwrap(),
        Capability::TextOnly
    );
    assert_eq!(level("deepseek", "").unwrap(), Capability::TextOnly);
    let error = level("deepseek", "supports_json_schema = true").unwrap_err();
    assert_mentions(error, &["supports_json_schema", "`deepseek`"]);
}
