//! What is sent to Bedrock.

use serde_json::{Value, json};
use tierline::providers::{
    Adapter as _, Capability, Content, Dynamic, Effort, HttpModel, Message, ModelSpec,
    OutputSchema, Reply, Request, ToolChoice, ToolResult,
};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain};

use crate::requests::{sent, with_schema};
use crate::support::*;

type Model = HttpModel<Dynamic, ModelSpec>;
type Set = fn(Model) -> Model;

const CLAUDE: &str = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0";
const NOVA: &str = "amazon.nova-lite-v1:0";
const LLAMA: &str = "us.meta.llama3-3-70b-instruct-v1:0";
const LLAMA_4: &str = "us.meta.llama4-maverick-17b-instruct-v1:0";
const GPT_OSS: &str = "openai.gpt-oss-120b-1:0";
const ARN: &str = "arn:aws:bedrock:eu-west-1:111122223333:application-inference-profile/abc";
const UNUSED: &str = "http://localhost";

/// A model that is declared to do everything.
fn model(id: &str, url: &str) -> Model {
    let spec = ModelSpec::new(id.to_owned(), 1_000_000, 4000)
        .with_capability(Capability::ForcedTools)
        .with_json_schema(true)
        .with_images(true)
        .with_pdfs(true);
    provider("bedrock", url).model(spec)
}

async fn body(id: &str, request: Request) -> Value {
    sent(|url| model(id, url), request).await.unwrap()
}

fn png() -> Content {
    Content::image("image/png", b"png")
}

/// A question, a call, and its result with these files.
fn after_a_result(files: Vec<Content>) -> Vec<Message> {
    let reply = Reply::new().with_call("lookup", "{}");
    let mut result = ToolResult::error(reply.calls().next().unwrap(), "No such order.");
    result.files = files;
    vec![
        Message::user("Hi"),
        reply.into(),
        Message::Tool(vec![result]),
    ]
}

fn with_tools(history: Vec<Message>) -> Request {
    Request::from_history(history).tools([lookup_spec()])
}

/// The kinds of the blocks in each turn, with those inside a result in brackets.
fn outline(body: &Value) -> String {
    fn kinds(blocks: &Value) -> String {
        let kind = |block: &Value| match block.get("toolResult") {
            Some(result) => format!("result({})", kinds(&result["content"])),
            None => block.as_object().unwrap().keys().next().unwrap().clone(),
        };
        let kinds: Vec<_> = blocks.as_array().unwrap().iter().map(kind).collect();
        kinds.join(" ")
    }
    let turns = body["messages"].as_array().unwrap().iter();
    let turns: Vec<_> = turns.map(|turn| kinds(&turn["content"])).collect();
    turns.join(" | ")
}

#[tokio::test]
async fn a_request_has_converses_shape() {
    let request = with_tools(after_a_result(vec![]))
        .system("Help.")
        .force("lookup")
        .temperature(0.5)
        .stop(["END"]);
    let mut body = body(CLAUDE, request).await;
    let schema = body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"].take();
    assert_eq!(schema["json"]["required"], json!(["id"]));
    let point = json!({"cachePoint": {"type": "default"}});
    let call = json!({"toolUseId": "c00001000", "name": "lookup", "input": {}});
    let content = json!([{"text": "No such order."}]);
    let result = json!({"toolUseId": "c00001000", "content": content, "status": "error"});
    let tool = json!({"name": "lookup", "description": "Work on an order.", "inputSchema": null});
    let expected = json!({
        "system": [{"text": "Help."}, point],
        "messages": [
            {"role": "user", "content": [{"text": "Hi"}]},
            {"role": "assistant", "content": [{"toolUse": call}]},
            {"role": "user", "content": [{"toolResult": result}, point]},
        ],
        "toolConfig": {"tools": [{"toolSpec": tool}], "toolChoice": {"tool": {"name": "lookup"}}},
        "inferenceConfig": {"maxTokens": 4000, "temperature": 0.5, "stopSequences": ["END"]},
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn each_family_gets_files_and_text_where_it_takes_them() {
    let mut history = after_a_result(vec![png(), Content::pdf(b"pdf")]);
    history.push(Message::user("And?"));
    for (id, after_the_call) in [
        (CLAUDE, "result(text image document) text cachePoint"),
        (NOVA, "result(text image) | text | text document text"),
        (LLAMA_4, "result(text image document) | text | text"),
        (
            ARN,
            "result(text) | text | text image document | text | text",
        ),
    ] {
        let body = body(id, with_tools(history.clone())).await;
        assert_eq!(outline(&body), format!("text | toolUse | {after_the_call}"));
    }
}

#[tokio::test]
async fn an_odd_history_is_made_legal() {
    let late_text = Reply::new().with_call("lookup", "{}").with_text("Looking.");
    let blank = ToolResult::output(late_text.calls().next().unwrap(), " ");
    let history = vec![
        Message::assistant("Welcome."),
        Message::assistant("Ask away."),
        Message::user([Content::pdf(b"pdf")]),
        late_text.into(),
        Message::Tool(vec![blank]),
    ];
    let body = body(ARN, with_tools(history)).await;
    assert_eq!(
        outline(&body),
        "text | text text | text document | text toolUse | result(text)"
    );
    let told = &body["messages"][4]["content"][0]["toolResult"]["content"][0]["text"];
    assert_mentions(told, &["no text"]);
}

#[tokio::test]
async fn calls_are_told_in_words_where_no_tool_can_be_offered() {
    let history = || after_a_result(vec![]);
    let forbidden = || with_tools(history()).tool_choice(ToolChoice::None);
    let no_tools = Request::from_history(history()).tool_choice(ToolChoice::None);
    for body in [body(CLAUDE, no_tools).await, body(NOVA, forbidden()).await] {
        assert_eq!(outline(&body), "text | text | text");
        assert_mentions(&body["messages"], &["Called", "No such order."]);
        let fields = body.as_object().unwrap().keys();
        assert!(fields.eq(["inferenceConfig", "messages"]), "{body}");
    }
    let claudes = body(CLAUDE, forbidden()).await;
    assert_eq!(
        json!([
            claudes["toolConfig"]["tools"][0]["toolSpec"]["name"],
            claudes["toolConfig"]["toolChoice"],
            claudes["additionalModelRequestFields"]
        ]),
        json!(["lookup", null, {"tool_choice": {"type": "none"}}])
    );
}

#[tokio::test]
async fn cache_points_go_only_to_a_model_that_takes_them_and_do_not_pile_up() {
    let asked: Set = |model| model.prompt_caching(true);
    let usual: Set = |model| model;
    for (id, set, expected) in [
        (CLAUDE, usual, [2, 2, 2]),
        (CLAUDE, |model| model.prompt_caching(false), [0; 3]),
        ("anthropic.claude-3-haiku-20240307-v1:0", usual, [0; 3]),
        (NOVA, usual, [2, 1, 1]),
        (LLAMA, usual, [0; 3]),
        (ARN, usual, [0; 3]),
        (ARN, asked, [2, 1, 1]),
    ] {
        let script = Script::new([look_up("1"), look_up("2"), Say::text("Done.")]);
        let server = script.serve().await.unwrap();
        let chain = Chain::new("c", set(model(id, &server.url())));
        let agent = Agent::builder("x", chain).prompt("Help.");
        let agent = agent.dynamic_tools([lookup().erase()]).build().unwrap();
        agent.turn((), "Hi").await.unwrap();
        let bodies = script.requests().into_iter().map(|seen| seen.body);
        let points = bodies.map(|body| body.to_string().matches("cachePoint").count());
        assert_eq!(points.collect::<Vec<_>>(), expected, "{id}");
    }
}

#[tokio::test]
async fn each_family_is_told_to_reason_in_its_own_field() {
    let thinking = json!({"type": "adaptive", "display": "summarized"});
    let claudes = json!({"thinking": thinking, "output_config": {"effort": "high"}});
    for (id, expected) in [
        (CLAUDE, claudes),
        (GPT_OSS, json!({"reasoning_effort": "high"})),
        ("deepseek.v3.2", json!({"reasoning_effort": "high"})),
        (
            "us.openai.gpt-6-luna",
            json!({"reasoning": {"effort": "high"}}),
        ),
        ("qwen.qwen3-32b-v1:0", json!({"reasoning_config": "high"})),
    ] {
        let body = body(id, Request::new("Hi").reasoning(Effort::High)).await;
        assert_eq!(body["additionalModelRequestFields"], expected);
    }
    let manual = sent(|url| model(CLAUDE, url).thinking_budget(2000), "Hi".into()).await;
    assert_eq!(
        manual.unwrap()["additionalModelRequestFields"],
        json!({"thinking": {"type": "enabled", "budget_tokens": 2000}})
    );
}

#[test]
fn a_setting_that_a_family_refuses_fails_the_check() {
    let high: Set = |model| model.reasoning(Effort::High);
    let manual: Set = |model| {
        let fields = json!({"thinking": {"type": "enabled"}});
        model.body_field("additionalModelRequestFields", fields)
    };
    let cases: [(&str, Set, &str); 10] = [
        (CLAUDE, |model| model.temperature(1.5), "temperature"),
        (CLAUDE, manual, "rules out forcing"),
        (ARN, high, "reasoning"),
        ("zai.glm-5", high, "cannot be forced while"),
        (GPT_OSS, |model| model.reasoning(Effort::None), "reasoning"),
        ("us.xai.grok-4.6", |model| model.top_p(0.5), "top_p"),
        (NOVA, |model| model.thinking_budget(2000), "thinking_budget"),
        (LLAMA, |model| model.prompt_caching(true), "prompt_caching"),
        (LLAMA_4, |model| model.stream(true), "stream = false"),
        ("..", |model| model, "no Bedrock id"),
    ];
    for (id, set, told) in cases {
        let checked = set(model(id, UNUSED)).check(&[lookup_spec()]);
        assert_mentions(checked.unwrap_err(), &[told]);
    }
}

#[test]
fn a_family_that_takes_no_forcing_is_not_forced_whatever_is_declared() {
    let level = |id| model(id, UNUSED).spec().capability().unwrap();
    for id in [LLAMA, GPT_OSS, "mistral.mistral-large-3", "zai.glm-5.3"] {
        assert_eq!(level(id), Capability::UnforcedTools, "{id}");
    }
    assert_eq!([CLAUDE, NOVA, ARN].map(level), [Capability::ForcedTools; 3]);
}

#[tokio::test]
async fn files_that_bedrock_does_not_take_cost_no_request() {
    let bitmap = Content::image("image/bmp", b"bmp");
    for (files, told) in [
        (vec![Content::pdf(b"pdf"); 6], "5 PDFs"),
        (vec![png(); 21], "20 images"),
        (vec![bitmap], "image/bmp"),
    ] {
        let script = says("Seen.");
        let server = script.serve().await.unwrap();
        let chain = Chain::new("c", model(CLAUDE, &server.url())).breaker_failures(1);
        let error = chain.call(with_tools(after_a_result(files))).await;
        assert_mentions(error.unwrap_err(), &["cannot-express", told]);
        chain.call([png()]).await.unwrap();
        assert_eq!(script.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_schema_is_closed_and_unbounded_and_only_claude_takes_it_beside_tools() {
    let cents = json!({"type": "integer", "minimum": 0});
    let schema = json!({"type": "object", "properties": {"cents": cents}});
    let request = Request::new("Hi").output_schema(OutputSchema::new("total", schema));
    let body = body(CLAUDE, request.clone().tools([lookup_spec()])).await;
    let format = &body["outputConfig"]["textFormat"]["structure"]["jsonSchema"];
    let schema: Value = format["schema"].as_str().unwrap().parse().unwrap();
    let cents = json!({"type": "integer", "description": "(minimum: 0)"});
    assert_eq!(
        schema,
        json!({"type": "object", "properties": {"cents": cents}, "additionalProperties": false})
    );
    let beside = sent(|url| model(ARN, url), request.tools([lookup_spec()])).await;
    assert_mentions(beside.unwrap_err(), &["cannot-express", "beside tools"]);
}

#[tokio::test]
async fn references_are_written_out_for_a_family_that_misreads_them() {
    let request = with_schema(json!({
        "type": "object",
        "properties": {"id": {"$ref": "#/$defs/Id"}},
        "$defs": {"Id": {"type": "string"}},
    }));
    for (id, has_reference) in [(GPT_OSS, false), (CLAUDE, true)] {
        let tools = body(id, request.clone()).await["toolConfig"].to_string();
        assert_eq!(tools.contains("$ref"), has_reference, "{tools}");
        assert!(!tools.contains("description"), "an empty one is refused");
    }
}
