//! What is sent to each host.

use serde_json::{Value, json};
use tierline::providers::catalog::{ClaudeHaiku45, Gpt6Luna, Gpt62Sol};
use tierline::providers::host::{Anthropic, OpenAiChat};
use tierline::providers::{
    Adapter, Content, Effort, Message, Provider, Reply, Request, ToolResult, ToolSpec,
};
use tierline::testing::Script;
use tierline::{Chain, Error};

use crate::support::*;

pub(crate) async fn sent<A: Adapter>(
    model: impl FnOnce(&str) -> A,
    request: Request,
) -> Result<Value, Error> {
    let script = Script::obedient();
    let server = script.serve().await.unwrap();
    Chain::new("c", model(&server.url())).call(request).await?;
    Ok(script.requests().remove(0).body)
}

pub(crate) async fn sent_to(host: &str, request: Request) -> Value {
    sent(|url| hosted(host, url), request).await.unwrap()
}

pub(crate) fn with_schema(schema: Value) -> Request {
    Request::new("Hi").tools([ToolSpec::new("shape", "", schema)])
}

#[tokio::test]
async fn each_host_gets_its_own_output_limit_and_usage_fields() {
    for (host, limit) in [
        ("openai-chat", "max_completion_tokens"),
        ("azure", "max_completion_tokens"),
        ("ollama", "max_tokens"),
        ("mistral", "max_tokens"),
    ] {
        let body = sent_to(host, Request::new("Hi")).await;
        assert_eq!(
            (&body[limit], body.get("stream_options").is_some()),
            (&json!(1000), host != "mistral"),
            "{host}"
        );
    }
}

#[tokio::test]
async fn llama_cpp_is_forced_by_offering_one_tool() {
    let tools = [
        lookup_spec(),
        ToolSpec::new("submit", "", json!({"type": "object"})),
    ];
    let body = sent_to("llama.cpp", Request::new("Hi").tools(tools).force("submit")).await;
    assert_eq!(
        (
            &body["tool_choice"],
            body["tools"].as_array().unwrap().len()
        ),
        (&json!("required"), 1)
    );
    assert_eq!(body["tools"][0]["function"]["name"], "submit");
}

#[tokio::test]
async fn foreign_calls_get_the_substitutes_that_a_host_needs() {
    let reply = Reply::new().with_call("lookup", "{}");
    let results = reply
        .calls()
        .map(|call| ToolResult::output(call, "700"))
        .collect();
    let request = Request::from_history([
        Message::user("Hi"),
        reply.into(),
        Message::Tool(results),
        Message::user("And?"),
    ]);
    assert_eq!(
        sent_to("deepseek", request.clone()).await["messages"][1]["reasoning_content"],
        ""
    );
    assert!(
        sent_to("gemini", request.clone()).await["contents"][1]["parts"][0]["thoughtSignature"]
            .is_string()
    );
    assert_eq!(
        sent_to("mistral", request).await["messages"][3]["role"],
        "assistant"
    );
}

#[tokio::test]
async fn images_and_pdfs_take_each_protocols_shape() {
    let request = Request::new([Content::image("image/png", b"png"), Content::pdf(b"pdf")]);
    let (png, pdf) = (
        "data:image/png;base64,cG5n",
        "data:application/pdf;base64,cGRm",
    );
    let cases = [
        (
            "openai-chat",
            "/messages/0/content",
            ["/0/image_url/url", png, "/1/file/file_data", pdf],
        ),
        (
            "openai",
            "/input/0/content",
            ["/0/image_url", png, "/1/file_data", pdf],
        ),
        (
            "anthropic",
            "/messages/0/content",
            ["/0/source/data", "cG5n", "/1/type", "document"],
        ),
        (
            "gemini",
            "/contents/0/parts",
            [
                "/0/inlineData/data",
                "cG5n",
                "/1/inlineData/mimeType",
                "application/pdf",
            ],
        ),
    ];
    for (host, parts, expected) in cases {
        let body = sent_to(host, request.clone()).await;
        for pair in expected.chunks(2) {
            assert_eq!(
                body.pointer(&format!("{parts}{}", pair[0])).unwrap(),
                pair[1],
                "{host}"
            );
        }
    }
}

#[tokio::test]
async fn settings_land_in_each_protocols_fields() {
    let cases = [
        ("openai-chat", "/temperature", "/reasoning_effort"),
        ("openrouter", "/temperature", "/reasoning/effort"),
        ("openai", "/temperature", "/reasoning/effort"),
        ("anthropic", "/temperature", "/output_config/effort"),
        (
            "gemini",
            "/generationConfig/temperature",
            "/generationConfig/thinkingConfig/thinkingLevel",
        ),
    ];
    for (host, temperature, effort) in cases {
        let model = |url: &str| {
            hosted(host, url)
                .temperature(0.5)
                .reasoning(Effort::Low)
                .body_field("generationConfig", json!({"seed": 3}))
        };
        let body = sent(model, Request::new("Hi")).await.unwrap();
        let fields = [temperature, effort, "/generationConfig/seed"].map(|at| body.pointer(at));
        assert_eq!(json!(fields), json!([0.5, "low", 3]), "{host}");
    }
    let stripped = sent(
        |url| hosted("openai", url).body_field("tools", Value::Null),
        Request::new("Hi"),
    )
    .await;
    assert_mentions(stripped.unwrap_err(), &["`tools` is tierline's to set"]);
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_a_tool_loop() {
    let body = sent_to(
        "anthropic",
        Request::new("Hi").system("Help.").tools([lookup_spec()]),
    )
    .await;
    assert_eq!(
        [
            &body["cache_control"]["type"],
            &body["system"][0]["cache_control"]["type"]
        ],
        ["ephemeral"; 2]
    );
    assert!(
        !sent_to("anthropic", Request::new("Hi").system("Help."))
            .await
            .to_string()
            .contains("cache_control")
    );
}

#[tokio::test]
async fn a_setting_that_would_lose_a_capability_is_handled_before_any_request() {
    let request = || Request::new("Hi").tools([lookup_spec()]);
    let chat = |url: &str| Provider::new(OpenAiChat).base_url(url);
    assert_eq!(
        sent(|url| chat(url).model(Gpt6Luna), request())
            .await
            .unwrap()["reasoning_effort"],
        "none"
    );
    assert_mentions(
        sent(
            |url| chat(url).model(Gpt6Luna).reasoning(Effort::High),
            request(),
        )
        .await
        .unwrap_err(),
        &["without reasoning"],
    );
    assert_mentions(
        sent(|url| chat(url).model(Gpt62Sol), request())
            .await
            .unwrap_err(),
        &["only through the host `OpenAi`"],
    );
    let thinking = |url: &str| {
        Provider::new(Anthropic)
            .base_url(url)
            .model(ClaudeHaiku45)
            .body_field("thinking", json!({"type": "enabled"}))
    };
    assert_mentions(
        sent(thinking, request()).await.unwrap_err(),
        &["thinking_budget"],
    );
}

#[tokio::test]
async fn gemini_gets_an_adapted_schema_with_every_property() {
    let properties = json!({
        "title": {"const": "a", "title": "T"},
        "list": {"type": "array", "format": "x"},
        "any": true,
    });
    let body = sent_to(
        "gemini",
        with_schema(json!({"type": "object", "title": "T", "properties": properties})),
    )
    .await;
    let adapted =
        json!({"title": {"enum": ["a"]}, "list": {"type": "array", "items": {}}, "any": {}});
    assert_eq!(
        body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"],
        json!({"type": "object", "properties": adapted})
    );
}

#[tokio::test]
async fn a_schema_that_a_tier_cannot_express_names_the_tool_the_tier_and_the_path() {
    let node = |required: &[&str]| {
        let node = json!({
            "type": "object",
            "required": required,
            "properties": {"next": {"$ref": "#/$defs/Node"}},
        });
        json!({
            "type": "object",
            "required": ["first"],
            "properties": {"first": {"$ref": "#/$defs/Node"}},
            "$defs": {"Node": node},
        })
    };
    let cases = [
        (
            "anthropic",
            json!({"type": "object", "oneOf": [{}]}),
            "/oneOf",
        ),
        (
            "anthropic",
            json!({"type": "object", "properties": {"a b": {}}}),
            "/properties/a b",
        ),
        ("openai", json!({"type": "object", "anyOf": [{}]}), "/anyOf"),
        ("gemini", node(&["next"]), "#/$defs/Node"),
    ];
    for (host, schema, path) in cases {
        assert_mentions(
            sent(|url| hosted(host, url), with_schema(schema))
                .await
                .unwrap_err(),
            &["`shape`", &format!("tier `{host}`"), path],
        );
    }
    sent_to("gemini", with_schema(node(&[]))).await;
}
