//! Bedrock, Vertex and Azure: addresses, catalog models and the file's keys.
//!
//! Nothing here sends a request with a cloud's own credentials, whose search could leave this
//! machine. The command's tests do that, in an environment of their own.

use serde_json::json;
use tierline::config::Config;
use tierline::providers::host::{AzureResponses, Bedrock, Vertex};
use tierline::providers::{
    Adapter as _, Auth, Capability, Effort, ModelSpec, Provider, Reason, Request, catalog,
};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Tier};
use tierline_providers::internal::credential_variables;

use crate::requests::sent;
use crate::support::*;

const UNUSED: &str = "http://localhost";
const KEY: &str = "dummy-key-0123456789";

fn tier(provider: &str, model: &str, rest: &str) -> Result<Config, tierline::Error> {
    let file = format!("[[tier]]\nid = 't'\nprovider = '{provider}'\nmodel = '{model}'\n{rest}");
    Config::parse(&file, "t.toml")
}

#[tokio::test]
async fn a_models_name_and_a_project_stay_one_segment_each() {
    let vertex = "/v1/projects/a.org%3A..%2Fp/locations/global/publishers";
    let name = "..%2Fm%3A0@1%3Fx%23%252F";
    for (host, stream, expected) in [
        ("bedrock", true, format!("/v1/model/{name}/converse-stream")),
        ("bedrock", false, format!("/v1/model/{name}/converse")),
        (
            "vertex",
            false,
            format!("{vertex}/google/models/{name}:generateContent"),
        ),
        (
            "vertex-anthropic",
            true,
            format!("{vertex}/anthropic/models/{name}:streamRawPredict"),
        ),
        (
            "vertex-anthropic",
            false,
            format!("{vertex}/anthropic/models/{name}:rawPredict"),
        ),
    ] {
        let script = says("Hello.");
        let server = script.serve().await.unwrap();
        let mut provider = provider(host, &server.url());
        if host != "bedrock" {
            provider = provider.project("a.org:../p");
        }
        let model = provider.model(spec("../m:0@1?x#%2F", Capability::TextOnly));
        let chain = Chain::new("c", model.stream(stream));
        chain.call("Hi").await.unwrap();
        let seen = script.requests().remove(0);
        assert_eq!(seen.path, expected);
        assert!(!seen.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn claude_on_vertex_has_its_version_in_the_body_and_its_cache_marks_on_blocks() {
    let script = Script::new([look_up("1"), look_up("2"), Say::text("Done.")]);
    let server = script.serve().await.unwrap();
    let chain = Chain::new("c", hosted("vertex-anthropic", &server.url()));
    let agent = Agent::builder("x", chain).prompt("Help.");
    let agent = agent.dynamic_tools([lookup().erase()]).build().unwrap();
    agent.turn((), "Hi").await.unwrap();
    assert_eq!(script.requests().len(), 3);
    for seen in script.requests() {
        let body = &seen.body;
        let last = body["messages"].as_array().unwrap().last().unwrap();
        assert!(last["content"][0]["cache_control"].is_object());
        assert!(body["system"][0]["cache_control"].is_object());
        assert_eq!(body.to_string().matches("cache_control").count(), 2);
        assert_eq!(
            json!([body["anthropic_version"], body["model"], body["stream"]]),
            json!(["vertex-2023-10-16", null, true])
        );
        assert!(!seen.headers.contains_key("anthropic-version"));
    }
}

#[tokio::test]
async fn an_error_in_a_list_is_read_inside_a_stream_too() {
    let listed = r#"[{"error": {"code": 429, "message": "Quota exceeded."}}]"#;
    for status in [429, 200] {
        let server = Script::new([Say::raw(status, listed)]);
        let server = server.serve().await.unwrap();
        let chain = Chain::new("c", hosted("vertex", &server.url())).retries(0);
        let error = chain.call("Hi").await.unwrap_err();
        let expected = [("vertex", Some(Reason::RateLimited))];
        assert_eq!(attempts(error.record().unwrap()), expected);
    }
}

#[tokio::test]
async fn a_deployment_has_the_rules_of_the_model_that_it_serves() {
    let sol = |url: &str| {
        let azure = Provider::new(AzureResponses).base_url(url);
        azure.model(catalog::Gpt62Sol).served_as("support")
    };
    let body = sent(sol, Request::new("Hi").system("Help.")).await.unwrap();
    assert_eq!(
        json!([body["model"], body["include"], body["input"][0]["role"]]),
        json!(["support", ["reasoning.encrypted_content"], "developer"])
    );
    assert_eq!(sol(UNUSED).spec().name(), "support");
    let unreasoning = sol(UNUSED).reasoning(Effort::None).check(&[]);
    assert_mentions(unreasoning.unwrap_err(), &["gpt-6.2-sol", "reasoning"]);
}

/// A model's name, and all that it has.
fn facts(spec: &ModelSpec) -> String {
    let forces = spec.capability() == Some(Capability::ForcedTools);
    let facts = [
        (true, spec.name()),
        (forces, "forcing"),
        (spec.takes_json_schema(), "schema"),
        (spec.takes_images(), "images"),
        (spec.takes_pdfs(), "pdfs"),
        (spec.price().is_some(), "price"),
    ];
    let held = facts.iter().filter(|(holds, _)| *holds);
    held.map(|(_, fact)| *fact).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_catalog_model_has_on_a_cloud_only_what_that_cloud_gives_it() {
    let cases = "\
        bedrock eu.anthropic.claude-sonnet-5-5: eu.anthropic.claude-sonnet-5-5 images pdfs
        bedrock claude-sonnet-5: anthropic.claude-sonnet-5 forcing images pdfs
        bedrock claude-haiku-4-5: anthropic.claude-haiku-4-5-20251001-v1:0 forcing schema images pdfs
        bedrock us-gov.openai.gpt-6.2-sol: us-gov.openai.gpt-6.2-sol forcing images
        bedrock openai/gpt-oss-120b: openai.gpt-oss-120b-1:0
        vertex gemini-4-neon: gemini-4-neon forcing schema images pdfs
        vertex-anthropic claude-opus-5-5@default: claude-opus-5-5@default schema images pdfs
        vertex-anthropic claude-haiku-4-5: claude-haiku-4-5@20251001 forcing images pdfs
        azure-responses gpt-6.2-sol: gpt-6.2-sol forcing schema images pdfs";
    for case in cases.lines() {
        let (asked, expected) = case.trim().split_once(": ").unwrap();
        let (host, name) = asked.split_once(' ').unwrap();
        let mut rest = format!("base_url = '{UNUSED}'\n");
        if host.starts_with("vertex") {
            rest += "project = 'p'\nregion = 'global'";
        }
        let config = tier(host, name, &rest).unwrap();
        assert_eq!(facts(&config.chain().tiers()[0].model), expected);
        if let Some(listed) = catalog::find(name) {
            assert_eq!(
                facts(&provider(host, UNUSED).model(listed).spec()),
                expected
            );
        }
    }
}

#[test]
fn a_type_that_says_more_than_bedrock_gives_is_refused_and_a_declaration_holds() {
    let bedrock = Provider::new(Bedrock).base_url(UNUSED);
    let oss = bedrock.model(catalog::GroqGptOss120b);
    assert_mentions(oss.check(&[]).unwrap_err(), &["`bedrock` cannot force"]);
    assert_eq!(oss.spec().max_output_tokens(), 16_384);
    let rest = format!("base_url = '{UNUSED}'\nsupports_json_schema = true");
    let declared = tier("bedrock", "eu.anthropic.claude-opus-5-5", &rest).unwrap();
    assert!(declared.chain().tiers()[0].model.takes_json_schema());
}

#[test]
fn a_mistake_in_a_clouds_keys_is_named() {
    let opus = "claude-opus-5-5";
    let arn = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-5";
    let cases: [(&str, &str, &str, &[&str]); 15] = [
        ("bedrock", opus, "", &["needs a region"]),
        ("bedrock", opus, "region = 'a.b/'", &["region must be"]),
        ("bedrock", opus, "project = 'p'", &["takes no project"]),
        ("bedrock", arn, "region = 'r'", &["needs supports_tools"]),
        (
            "bedrock",
            "eu.anthropic.claude-opus-5-5",
            "reasoning = 'none'",
            &["needs a region", "does not take reasoning"],
        ),
        (
            "bedrock",
            opus,
            "region = 'r'\nauth = 'aws'\napi_key_command = ['true']",
            &["auth", "takes no key"],
        ),
        (
            "bedrock",
            opus,
            "region = 'r'\nauth = 'aws'\nheaders = { Authorization = 'x' }",
            &["header `authorization`"],
        ),
        (
            "bedrock",
            opus,
            "region = 'r'\nauth = 'google'",
            &["auth", "`vertex`"],
        ),
        (
            "vertex-anthropic",
            opus,
            "",
            &["needs a region", "needs a project"],
        ),
        ("vertex", opus, "", &["does not list", "on `vertex`"]),
        ("bedrock", "gemini-4-neon", "", &["does not list"]),
        ("azure", "mine", "", &["does not know", "served_as"]),
        ("anthropic", opus, "auth = 'aws'", &["auth", "`bedrock`"]),
        ("anthropic", opus, "region = 'r'", &["takes no region"]),
        (
            "azure-responses",
            "gpt-6-luna",
            "base_url = 'http://localhost'\nauth = 'bearer'",
            &["auth", "needs a key"],
        ),
    ];
    for (provider, model, rest, told) in cases {
        assert_mentions(tier(provider, model, rest).unwrap_err(), told);
    }
}

#[tokio::test]
async fn an_endpoint_takes_the_tiers_project_and_may_have_its_own_region() {
    let script = Script::new([Say::fail(Reason::Unavailable)]);
    let server = script.serve().await.unwrap();
    let rest = format!(
        "base_url = '{}'\nproject = 'p'\nregion = 'eu'\napi_key_command = ['echo', '{KEY}']\n\
         [[tier.endpoint]]\nregion = 'us'\n[chain]\nretries = 1\nbackoff = '1ms'",
        server.url()
    );
    let config = tier("vertex", "gemini-4-neon", &rest).unwrap();
    config.chain().call("Hi").await.unwrap_err();
    for region in ["eu", "us"] {
        let place = format!("/projects/p/locations/{region}/");
        let mut requests = script.requests().into_iter();
        let seen = requests.find(|seen| seen.path.contains(&place)).unwrap();
        assert_eq!(seen.headers["authorization"], format!("Bearer {KEY}"));
    }
}

#[tokio::test]
async fn a_turns_own_key_keeps_the_tiers_way_of_sending_it() {
    let script = says("Hello.");
    let server = script.serve().await.unwrap();
    let azure = provider("azure-responses", &server.url())
        .key("the-tiers-own")
        .auth(Auth::Bearer);
    let tier = Tier::new("main", azure.model(spec("m", Capability::TextOnly)));
    let agent = Agent::builder("x", Chain::new("c", tier)).build().unwrap();
    agent.turn((), "Hi").key("main", KEY).await.unwrap();
    let headers = script.requests().remove(0).headers;
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    assert!(!headers.contains_key("api-key"));
}

#[test]
fn a_clouds_credentials_are_the_default_only_at_its_own_address_and_without_a_key() {
    let vertex = || Provider::new(Vertex);
    for (provider, uses_them) in [
        (vertex(), true),
        (vertex().key(KEY), false),
        (vertex().base_url(UNUSED), false),
        (vertex().base_url(UNUSED).auth(Auth::Google), true),
    ] {
        assert_eq!(!credential_variables(&provider).is_empty(), uses_them);
    }
}
