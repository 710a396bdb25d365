//! The configuration file.

use std::fs;
use std::time::Duration;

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
            &["t.toml:9", "max_concurrency"],
        ),
        (
            format!("{TIER}api_key_env = 'TIERLINE_NEVER_SET'"),
            &["`local`", "TIERLINE_NEVER_SET"],
        ),
        (
            format!("{TIER}api_key_command = []"),
            &["t.toml:9", "name a program"],
        ),
        (
            format!("{TIER}api_key_ttl = '1m'"),
            &["t.toml:9", "api_key_command"],
        ),
        (
            format!("{TIER}api_key_env = 'PATH'\napi_key_command = ['true']"),
            &["t.toml:9", "api_key_command"],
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

/// Each `#` comment is a part of the mistake that must be reported on its line, and no other may
/// be.
const ALL_WRONG: &str = r#"colour = "red"  # `colour`: unknown key
[chain]
retries = "two"  # `chain.retries`: invalid type
idle_timeout = "0s"  # `chain.idle_timeout`: it must be above zero
retrys = 1  # `chain.retrys`: unknown key
bakoff = "1s"  # `chain.bakoff`: unknown key

[[tier]]  # needs max_output_tokens # price must be # base_url # NEVER_SET # header name # `tools`
id = "a"
provider = "llama.cpp"
model = "m"
supports_tools = "yes"  # `tier[0].supports_tools`: invalid type
can_force_tool = true
window_tokens = 0  # `tier[0].window_tokens`: it must be above zero
base_url = "localhost:8080"
api_key_env = "TIERLINE_NEVER_SET"
price = { input = -1, outpt = 2 }  # `tier[0].price.output`: this key is missing # outpt
headers = { "a b" = "c", d = 4 }  # `tier[0].headers.d`: invalid type
body = { tools = [] }
[[tier.endpoint]]
wieght = 2  # `tier[0].endpoint[0].wieght`: unknown key

[[tier]]  # `tier[1].model`: this key is missing # NOR_THIS # two tiers have the id `a`
id = "a"
provider = "antropic"  # unknown provider `antropic`
api_key_env = "TIERLINE_NOR_THIS"

[[tier]]
id = "plain"
provider = "llama.cpp"
model = "m"
supports_tools = false
can_force_tool = false
window_tokens = 9000
max_output_tokens = 100

[agent]  # cannot call tools: `plain` # max_cost cannot be kept
max_cost = 1.0
max_steps = 0  # `agent.max_steps`: it must be above zero
lease = 30  # `agent.lease`: expected a duration

[[tool]]  # /required # command is empty # not a legal tool name
id = "look up"
effect = "raed"  # unknown variant `raed`
command = []
input = { type = "object", required = 3 }

[[tool]]  # `tool[1].effect`: this key is missing
id = "submit"
command = "date"  # `tool[1].command`: invalid type
timeout = "0s"  # `tool[1].timeout`: it must be above zero

[mcp]  # expected an array of tables # command is empty
id = "notes"
command = []
only = []
[mcp.tool.add]  # `only` leaves it out
aproval = "pause"  # `mcp[0].tool.add.aproval`: unknown key

[deliverable]  # two tools have the name `submit`
id = "submit"
input = { type = "array" }
"#;

#[test]
fn every_mistake_is_reported_in_one_run_and_none_twice() {
    let error = parse(ALL_WRONG).unwrap_err().to_string();
    let mut total = 0;
    for (number, line) in (1..).zip(ALL_WRONG.lines()) {
        let place = format!("t.toml:{number}: ");
        let told: Vec<_> = error
            .lines()
            .filter(|told| told.starts_with(&place))
            .collect();
        let expected: Vec<_> = line.split('#').skip(1).map(str::trim).collect();
        assert_eq!(told.len(), expected.len(), "{line}\n{error}");
        assert_mentions(told.concat(), &expected);
        total += told.len();
    }
    assert!(error.starts_with(&format!("t.toml has {total} mistakes:\n")));
}

#[tokio::test]
async fn a_chain_that_cannot_carry_the_agent_is_still_good_for_calls() {
    let text = format!(
        "{}[agent]\nmax_cost = 1\n[[tool]]\nid = 'a'\neffect = 'read'\ncommand = ['x']",
        TIER.replace("true", "false")
    );
    let config = parse(&text).unwrap();
    assert_eq!(config.tools().await.unwrap().len(), 1);
    assert_mentions(
        config.agent().await.unwrap_err(),
        &["t.toml:9", "cannot call tools: `local`", "has no price"],
    );
}

#[test]
fn a_file_in_another_encoding_is_told_to_be_utf8() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.toml");
    let latin1 = [b"# caf\xe9\n", TIER.as_bytes()].concat();
    for bytes in [utf16(&format!("\u{feff}{TIER}")), utf16(TIER), latin1] {
        fs::write(&path, bytes).unwrap();
        let error = Config::load(&path).unwrap_err();
        assert_mentions(error, &["t.toml", "must be saved as UTF-8"]);
    }
}

#[tokio::test]
async fn the_agents_keys_reach_it() {
    let script = Script::new([
        Say::call("poll", "{}").and_call("poll", "{}"),
        Say::text("Done."),
    ]);
    let server = script.serve().await.unwrap();
    let text = format!(
        "{TIER}base_url = '{}'\n[agent]\nlease = '7s'\nmax_repeats = 1\n\
         [[tool]]\nid = 'poll'\neffect = 'read'\ncommand = ['cargo', '--version']",
        server.url()
    );
    let config = parse(&text).unwrap();
    assert_eq!(config.lease(), Some(Duration::from_secs(7)));
    let agent = config.agent().await.unwrap().build().unwrap();
    agent.turn((), "Hi").await.unwrap();
    assert_mentions(&script.requests()[1].results[1], &["repeated"]);
}

#[test]
fn a_key_that_is_pasted_into_the_file_is_not_printed() {
    for line in [
        "api_key = 'sk-canary-0123456789abcdef'",
        "api_key_env = 'sk-canary-0123456789abcdef'",
        "api_key_env = sk-canary-01",
        "headers = 'Authorization: sk-canary-01'",
        "[[tool]]\ncommand = 'curl -u sk-canary-01'",
    ] {
        let error = parse(&format!("{TIER}{line}")).unwrap_err().to_string();
        assert!(!error.contains("canary"), "{error}");
    }
}

#[test]
fn a_pasted_character_that_breaks_the_syntax_is_named() {
    for (line, told) in [
        ("id =\u{a0}'a'", "no-break space"),
        ("id = “a”", "curly quote"),
    ] {
        let error = parse(&format!("[chain]\n{line}\n")).unwrap_err();
        assert_mentions(error, &[":2: `id`", told]);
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
            Capability::SchemaOnly,
        ),
        (
            "ollama",
            "openai/gpt-oss-120b",
            "can_force_tool = true",
            Capability::UnforcedTools,
        ),
        ("openai-chat", "gpt-6.2-sol", "", Capability::SchemaOnly),
    ];
    for (provider, model, extra, capability) in cases {
        let text = format!(
            "[[tier]]\nid = 'a'\nprovider = '{provider}'\nmodel = '{model}'\n\
             base_url = 'http://127.0.0.1:9'\n{extra}"
        );
        let tier = parse(&text).unwrap().chain().tiers().remove(0);
        assert_eq!(
            (tier.capability, tier.model.price().is_some()),
            (capability, provider != "ollama"),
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
mod programs {
    use tierline::record::CallOutcome::{self, Failed, Ran, Unknown};

    use super::*;

    const ARGUMENTS: &str = r#"{"a":"$(exit 1)"}"#;

    /// Calls a tool that is this shell script, in a folder that is gone afterwards.
    async fn assert_call(effect: &str, program: &str, outcome: CallOutcome, told: &str) {
        let script = Script::new([Say::call("tool", ARGUMENTS), Say::text("Done.")]);
        let server = script.serve().await.unwrap();
        let text = format!(
            "{TIER}base_url = '{}'\n\
             [[tool]]\nid = 'tool'\neffect = '{effect}'\ncommand = ['sh', '-c', '{program}']",
            server.url(),
        );
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.toml");
        fs::write(&path, text).unwrap();
        let builder = Config::load(path).unwrap().agent().await.unwrap();
        let ended = builder.build().unwrap().turn((), "Hi").await.unwrap();
        let action = ended.record().actions().remove(0);
        assert_eq!(action.outcome(), outcome, "{program}");
        assert_mentions(action.result().unwrap(), &[told]);
    }

    #[tokio::test]
    async fn a_program_gets_its_arguments_as_data_and_its_failures_are_told() {
        assert_call("write", "cat", Ran, ARGUMENTS).await;
        assert_call("write", "ls", Ran, "t.toml").await;
        assert_call("write", "echo offline >&2; exit 3", Failed, "offline").await;
        assert_call("write", "kill -9 $$", Unknown, "SIGKILL").await;
    }

    #[tokio::test]
    async fn a_write_that_prints_too_much_goes_on_to_its_end_and_a_read_is_stopped() {
        let flood = "yes | head -c 20000000";
        assert_call("write", flood, Ran, "16 MiB").await;
        let then_fails = format!("{flood}; echo late >&2; exit 1");
        assert_call("write", &then_fails, Failed, "late").await;
        assert_call("write", &format!("{flood} >&2; echo ok"), Ran, "ok").await;
        assert_call("read", "yes", Failed, "16 MiB").await;
    }

    #[tokio::test]
    async fn a_child_that_is_left_behind_does_not_hold_the_result_up() {
        let quiet = "(while [ -e t.toml ]; do sleep 0.1; done) &";
        assert_call("write", &format!("{quiet} echo noted"), Ran, "noted").await;
        let refuses = format!("{quiet} echo full >&2; exit 1");
        assert_call("write", &refuses, Failed, "full").await;
        assert_call("write", "yes >&2 & echo noted", Ran, "noted").await;
    }
}

/// A chain whose key is what this shell script prints.
fn keyed_by(script: &str, url: &str, more: &str) -> tierline::Chain {
    let tier = format!("base_url = '{url}'\napi_key_command = ['sh', '-c', '{script}']\n{more}");
    let config = parse(&format!("{TIER}{tier}")).unwrap();
    config.chain().clone().retries(0)
}

#[cfg(unix)]
#[tokio::test]
async fn a_printed_key_is_kept_until_it_is_old_or_refused() {
    use std::collections::BTreeSet;

    use futures_util::future::join_all;

    let hello = || Say::text("Hello.");
    let refusal = || Say::raw(401, "No");
    for (replies, more, keys) in [
        (vec![hello()], "", 1),
        (vec![hello()], "api_key_ttl = '0s'", 3),
        (vec![refusal(), hello()], "", 2),
    ] {
        let script = Script::new(replies);
        let server = script.serve().await.unwrap();
        let chain = keyed_by("echo key-of-process-$$", &server.url(), more);
        let answers = join_all((0..3).map(|_| chain.call("Hi").into_future())).await;
        let requests = script.requests();
        let sent: BTreeSet<_> = requests
            .iter()
            .map(|seen| &seen.headers["authorization"])
            .collect();
        assert_eq!((answers.iter().flatten().count(), sent.len()), (3, keys));
    }
    let script = Script::new([refusal()]);
    let server = script.serve().await.unwrap();
    let refused = keyed_by("echo key", &server.url(), "").call("Hi").await;
    assert_mentions(refused.unwrap_err(), &["auth"]);
    assert_eq!(script.requests().len(), 2);
}

#[cfg(unix)]
#[tokio::test]
async fn a_key_command_that_fails_is_an_outage_and_is_not_quoted() {
    let server = says("Hello.").serve().await.unwrap();
    for script in [
        "echo canary; echo canary >&2; false",
        "echo canary; echo canary",
        "true",
    ] {
        let error = keyed_by(script, &server.url(), "")
            .call("Hi")
            .await
            .unwrap_err();
        assert_mentions(&error, &["unavailable", "api_key_command"]);
        assert!(!format!("{error:?}").contains("canary"));
    }
}
