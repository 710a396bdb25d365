//! The configuration file.

use tierline::config::Config;
use tierline::providers::Capability;
use tierline::testing::{Say, Script};

use crate::support::*;

const TIER: &str = r#"[[tier]]
id = "local"
provider = "llama.cpp"
model = "m"
supports_tools = true
can_force_tool = true
window_tokens = 32000
max_output_tokens = 4000
"#;

fn parse(text: &str) -> Result<Config, tierline::Error> {
    Config::parse(text, "t.toml")
}

#[test]
fn an_error_gives_the_line_and_the_key() {
    let tool = "[[tool]]\nid = 'a'\neffect = 'read'\ncommand = ['x']\n";
    let cases = [
        (String::new(), &["t.toml:1", "chain is empty"][..]),
        (format!("{TIER}strem = true"), &["t.toml:9", "strem"]),
        (
            format!("{TIER}stream = 'yes'"),
            &["t.toml:9", "tier[0].stream", "expected a boolean"],
        ),
        (
            format!("{TIER}max_wait = 5"),
            &["t.toml:9", "max_wait", "\"10s\""],
        ),
        (format!("{TIER}max_wait = 5s"), &["t.toml:9", "max_wait"]),
        (
            format!("{TIER}max_concurrency = 0"),
            &["t.toml:1", "max_concurrency"],
        ),
        (
            format!("{TIER}api_key_env = 'TIERLINE_NEVER_SET'"),
            &["`local`", "TIERLINE_NEVER_SET"],
        ),
        (
            format!("{TIER}base_url = 'localhost:8080'"),
            &["base_url", "http://"],
        ),
        (
            format!("{TIER}price = {{ input = -1, output = 1 }}"),
            &["price"],
        ),
        (
            format!("{TIER}{TIER}"),
            &["t.toml:9", "two tiers have the id `local`"],
        ),
        (
            format!("{TIER}{tool}{tool}"),
            &["t.toml:13", "two tools have the name `a`"],
        ),
        (
            format!("{TIER}{}", tool.replace("['x']", "[]")),
            &["t.toml:9", "command is empty"],
        ),
        (
            format!("{TIER}{tool}input = {{ type = 'object', required = 3 }}"),
            &["t.toml:9", "/required"],
        ),
        (
            TIER.replace("supports_tools = true", "supports_tools = false"),
            &["can_force_tool needs supports_tools"],
        ),
        (
            TIER.replace("window_tokens = 32000", ""),
            &["does not know the model `m`", "window_tokens"],
        ),
        (
            TIER.replace("llama.cpp", "lama"),
            &["t.toml:3", "unknown provider `lama`", "llama.cpp"],
        ),
        (
            format!("{TIER}body = {}", "[".repeat(10_000)),
            &["t.toml:9"],
        ),
    ];
    for (text, told) in cases {
        assert_mentions(parse(&text).unwrap_err(), told);
    }
}

#[test]
fn a_key_that_is_pasted_into_the_file_is_not_printed() {
    for line in [
        "api_key = 'sk-canary-0123456789abcdef'",
        "api_key_env = 'sk-canary-0123456789abcdef'",
        "api_key_env = sk-canary-01",
    ] {
        let error = parse(&format!("{TIER}{line}")).unwrap_err().to_string();
        assert!(!error.contains("canary"), "{error}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = format!(
        "[agent]\nprompt = \"\"\"\nRéponds.\nBriefly.\"\"\"\n\n{}",
        TIER.replace("llama", "LLaMA")
    );
    let config = parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(
        (config.prompt(), config.chain().tiers()[0].model.provider()),
        ("Réponds.\nBriefly.", "llama.cpp")
    );
}

#[test]
fn the_catalog_fills_in_a_known_model_and_hosts_and_settings_lower_it() {
    let cases = [
        ("anthropic", "claude-haiku-4-5", "", Capability::ForcedTools),
        (
            "anthropic",
            "claude-haiku-4-5",
            "thinking_budget = 2048",
            Capability::UnforcedTools,
        ),
        (
            "anthropic",
            "claude-haiku-4-5",
            "supports_tools = false",
            Capability::TextOnly,
        ),
        (
            "ollama",
            "openai/gpt-oss-120b",
            "can_force_tool = true",
            Capability::UnforcedTools,
        ),
        ("openai-chat", "gpt-6.2-sol", "", Capability::TextOnly),
    ];
    for (provider, model, extra, capability) in cases {
        let text = format!(
            "[[tier]]\nid = 'a'\nprovider = '{provider}'\nmodel = '{model}'\nbase_url = 'http://127.0.0.1:9'\n{extra}"
        );
        let tier = parse(&text).unwrap().chain().tiers().remove(0);
        assert_eq!(
            (tier.capability, tier.model.price().is_some()),
            (capability, true),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_tiers_keys_reach_its_requests_and_endpoints() {
    let (first, second) = (says("first"), says("second"));
    let (near, far) = (first.serve().await.unwrap(), second.serve().await.unwrap());
    let keys =
        "stream = false\ntemperature = 0\nheaders = { X-Team = 'desk' }\nbody = { seed = 3 }";
    let text = format!(
        "{TIER}base_url = '{}/'\n{keys}\n[[tier.endpoint]]\nbase_url = '{}'\nweight = 2",
        near.url(),
        far.url()
    );
    let config = parse(&text).unwrap();
    for _ in 0..3 {
        config.chain().call("Hi").await.unwrap();
    }
    let seen = first.requests().remove(0);
    assert_eq!(
        (
            &*seen.path,
            &*seen.headers["x-team"],
            second.requests().len()
        ),
        ("/v1/chat/completions", "desk", 2)
    );
    assert!(
        seen.body["seed"] == 3 && seen.body["temperature"] == 0.0 && seen.body["stream"].is_null()
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_gets_its_arguments_as_data_and_its_failures_are_told() {
    let tools = [
        ("echo", "cat"),
        ("fail", "echo offline >&2; exit 3"),
        ("killed", "kill -9 $$"),
        ("flood", "yes"),
        ("where", "pwd"),
    ];
    let table = |(id, script): (&str, &str)| {
        format!("[[tool]]\nid = '{id}'\neffect = 'write'\ncommand = ['sh', '-c', '{script}']\n")
    };
    let calls = tools.iter().fold(Say::text(""), |say, (id, _)| {
        say.and_call(*id, r#"{"a":"$(exit 1)"}"#)
    });
    let script = Script::new([calls, Say::text("Done.")]);
    let server = script.serve().await.unwrap();
    let text = format!(
        "{TIER}base_url = '{}'\n{}",
        server.url(),
        tools.map(table).concat()
    );
    let agent = Config::parse(&text, "/usr/t.toml")
        .unwrap()
        .agent()
        .await
        .unwrap()
        .build()
        .unwrap();
    agent.turn((), "Hi").await.unwrap();
    let told = [
        r#"{"a":"$(exit 1)"}"#,
        "Failed: offline",
        "Unknown",
        "16 MiB",
        "/usr",
    ];
    for (result, told) in script.requests()[1].results.iter().zip(told) {
        assert_mentions(result, &[told]);
    }
}
