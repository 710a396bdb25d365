//! MCP tools, against a real server process.
#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

use std::fs::{self, File};
use std::io;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tierline::config::Config;
use tierline::mcp::Server;
use tierline::record::{CallOutcome, Cause};
use tierline::testing::{Say, Script};
use tierline::tool::Approval;
use tierline::{Agent, Chain, Decision, Effect, Error, ErrorKind, Record, Tool};

const SERVER: &str = env!("CARGO_BIN_EXE_notes-mcp-server");
const AMPLE: Duration = Duration::from_mins(1);

/// The folder that a server runs in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.0);
        command
    }

    async fn server(&self) -> Server {
        Server::start("notes", self.command(SERVER, &[]), AMPLE)
            .await
            .unwrap()
    }

    /// A file whose `[[mcp]]` table is on line 11 and ends with `keys`. `HOME` stands in for a
    /// tier's key.
    fn config(&self, keys: &str) -> Result<Config, Error> {
        let text = format!(
            "[[tier]]\nid = 'unused'\nprovider = 'openai-chat'\nmodel = 'none'\n\
            api_key_env = 'HOME'\nbase_url = 'http://127.0.0.1:1/v1'\n\
            supports_tools = true\ncan_force_tool = true\n\
            window_tokens = 9000\nmax_output_tokens = 100\n\
            [[mcp]]\nid = 'notes'\ncommand = ['{SERVER}']\n{keys}"
        );
        Config::parse(&text, self.0.path().join("tierline.toml"))
    }

    fn notes(&self) -> String {
        fs::read_to_string(self.0.path().join("notes.txt")).unwrap_or_default()
    }

    fn server_is_alive(&self) -> bool {
        File::open(self.0.path().join("alive")).is_ok_and(|file| file.try_lock().is_err())
    }

    /// Blocks the runtime, as a process that is exiting does: no task gets to clean up.
    fn assert_server_ends(&self) {
        let has_ended = |_| {
            std::thread::sleep(Duration::from_millis(10));
            !self.server_is_alive()
        };
        assert!((0..3000).any(has_ended), "the server is still running");
    }
}

fn agent(tools: Vec<Tool>, replies: impl IntoIterator<Item = Say>) -> Agent {
    let script = Script::new(replies.into_iter().chain([Say::text("Done.")]));
    Agent::builder("notary", Chain::new("test", script.forced("model")))
        .dynamic_tools(tools)
        .build()
        .unwrap()
}

async fn run(tools: Vec<Tool>, replies: impl IntoIterator<Item = Say>) -> Record {
    agent(tools, replies)
        .turn((), "Go")
        .actor("clerk")
        .await
        .unwrap()
        .record()
        .clone()
}

/// Calls one tool as a write, and gives what became of the call.
async fn call(name: &str) -> (CallOutcome, String) {
    let folder = Folder::new();
    let tool = folder.server().await.tool(name, Effect::Write).unwrap();
    let action = run(vec![tool], [Say::call(name, "{}")])
        .await
        .actions()
        .remove(0);
    (action.outcome(), action.result().unwrap().to_owned())
}

#[tokio::test]
async fn a_tool_waits_for_a_person_whatever_its_server_claims() {
    let folder = Folder::new();
    let agent = agent(
        folder.server().await.tools(),
        [Say::call("notes_add", json!({"text": "milk"}))],
    );
    assert_eq!(agent.tools().count(), 9, "both pages are listed");
    assert!(
        agent
            .tools()
            .all(|tool| tool.effect == Effect::Consequential && !tool.idempotent)
    );

    let paused = agent.turn((), "Go").await.unwrap().record().clone();
    assert_eq!(folder.notes(), "");
    let call = paused.pending().remove(0);
    let done = agent
        .decide((), paused, call.call(), Decision::approve("supervisor"))
        .await
        .unwrap();
    assert_eq!(done.record().actions()[0].result(), Some("added"));
    assert_eq!(folder.notes(), "milk\n");
}

#[tokio::test]
async fn the_grant_and_the_servers_schema_stop_a_call_before_it_is_sent() {
    let folder = Folder::new();
    let add = folder
        .server()
        .await
        .tool("notes.add", Effect::Write)
        .unwrap();
    let ungranted = run(
        vec![add.clone().grant("notes")],
        [Say::call("notes_add", json!({"text": "a"}))],
    );
    assert_eq!(
        ungranted.await.actions()[0].cause(),
        Some(Cause::NotGranted)
    );
    let invalid = run(vec![add], [Say::call("notes_add", json!({"text": 1}))]).await;
    assert_eq!(invalid.actions()[0].cause(), Some(Cause::Invalid));
    assert_eq!(folder.notes(), "");
}

#[tokio::test]
async fn a_text_only_tier_is_refused() {
    let folder = Folder::new();
    let chain = Chain::new("test", Script::new([]).text_only("mute"));
    let built = Agent::<()>::builder("notary", chain)
        .dynamic_tools(folder.server().await.tools())
        .build();
    assert!(built.unwrap_err().to_string().contains("`mute`"));
}

#[tokio::test]
async fn an_error_result_and_a_protocol_error_are_failures() {
    assert_eq!(
        call("complain").await,
        (
            CallOutcome::Failed,
            "Failed: the notebook is full".to_owned()
        )
    );
    assert_eq!(
        call("reject").await,
        (CallOutcome::Failed, "Failed: not today".to_owned())
    );
}

#[tokio::test]
async fn content_that_is_not_text_is_named_and_left_out() {
    let chart = "A chart:\n[Content that was not text was left out here: image/png]\nBlue is up.";
    assert_eq!(call("chart").await, (CallOutcome::Ran, chart.to_owned()));
    assert_eq!(
        call("count").await,
        (CallOutcome::Ran, r#"{"notes":0}"#.to_owned())
    );
}

#[tokio::test]
async fn a_write_whose_server_dies_is_unknown_and_later_calls_fail() {
    let folder = Folder::new();
    let crash = folder.server().await.tool("crash", Effect::Write).unwrap();
    let actions = run(
        vec![crash],
        [Say::call("crash", "{}"), Say::call("crash", "{}")],
    )
    .await
    .actions();
    assert_eq!(
        [actions[0].outcome(), actions[1].outcome()],
        [CallOutcome::Unknown, CallOutcome::Failed]
    );
    assert!(actions[1].result().unwrap().contains("`notes` had stopped"));
    assert_eq!(folder.notes(), "half done\n");
}

#[tokio::test]
async fn a_write_that_times_out_is_unknown_and_the_server_stays_in_use() {
    let folder = Folder::new();
    let server = folder.server().await;
    let hang = server
        .tool("hang", Effect::Write)
        .unwrap()
        .timeout(Duration::from_millis(1));
    let tools = vec![hang, server.tool("count", Effect::Read).unwrap()];
    let actions = run(tools, [Say::call("hang", "{}").and_call("count", "{}")])
        .await
        .actions();
    assert_eq!(
        [actions[0].outcome(), actions[1].outcome()],
        [CallOutcome::Unknown, CallOutcome::Ran]
    );
}

#[tokio::test]
async fn a_server_that_does_not_start_is_a_set_up_error() {
    let folder = Folder::new();
    for (command, limit, expected) in [
        (
            folder.command("./no-such-program", &[]),
            AMPLE,
            "could not start",
        ),
        (
            folder.command(SERVER, &["exit"]),
            AMPLE,
            "ended before it listed its tools (exit",
        ),
        (
            folder.command(SERVER, &["mute"]),
            Duration::from_millis(200),
            "within 200ms",
        ),
    ] {
        let error = Server::start("notes", command, limit).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(
            error.to_string().contains("`notes`") && error.to_string().contains(expected),
            "{error}"
        );
    }
    folder.assert_server_ends();
}

#[tokio::test]
async fn the_server_ends_with_its_last_tool() {
    let folder = Folder::new();
    let mut tools: Vec<Tool> = folder.server().await.tools();
    tools.truncate(1);
    assert!(folder.server_is_alive());
    drop(tools);
    folder.assert_server_ends();
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_behind_a_launcher_ends_too() {
    let folder = Folder::new();
    let launcher = folder.command("sh", &["-c", r#""$0"; exit"#, SERVER]);
    let server = Server::start("notes", launcher, AMPLE).await.unwrap();
    assert!(folder.server_is_alive());
    drop(server);
    folder.assert_server_ends();
}

#[test]
fn a_runtime_that_exits_lets_a_server_tidy_up_after_its_input_ends() {
    let folder = Folder::new();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(async {
        let tidy = folder.command(SERVER, &["tidy"]);
        Server::start("notes", tidy, AMPLE).await.unwrap();
    });
    assert_eq!(folder.notes(), "tidied up\n");
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_that_outstays_its_input_gets_sigterm_and_then_sigkill() {
    let folder = Folder::new();
    let stubborn = r#"trap "echo TERM >> notes.txt" TERM
        "$0" tidy; while :; do sleep 0.1 & wait; done"#;
    let mut launcher = folder.command("sh", &["-c", stubborn, SERVER]);
    let (mut held_open, writer) = io::pipe().unwrap();
    launcher.stderr(writer);
    drop(Server::start("notes", launcher, AMPLE).await.unwrap());
    tierline::mcp::wait_for_dropped_servers();
    assert_eq!(folder.notes(), "tidied up\nTERM\n");
    // The pipe ends only with the last process that has it.
    io::copy(&mut held_open, &mut io::sink()).unwrap();
}

#[tokio::test]
async fn in_the_file_a_tools_keys_override_its_servers() {
    let keys = "only = ['notes.add', 'notes.read', 'crash']\nprefix = 'my_'\n\
        grant = 'notes'\napproval = 'draft'\ntimeout = '5s'\nidempotent = true\n\
        [mcp.tool.'notes.read']\neffect = 'read'\n\
        [mcp.tool.crash]\ngrant = 'admin'\napproval = 'pause'\nidempotent = false";
    let folder = Folder::new();
    let tools = folder.config(keys).unwrap().tools().await.unwrap();
    let gates = tools.iter().map(Tool::info).map(|info| {
        assert_eq!(info.timeout, Duration::from_secs(5));
        (
            info.spec.name(),
            info.effect,
            info.grant.as_deref().unwrap(),
            info.approval,
            info.idempotent,
        )
    });
    let expected = [
        (
            "my_notes_add",
            Effect::Consequential,
            "notes",
            Approval::Draft,
            true,
        ),
        (
            "my_notes_read",
            Effect::Read,
            "notes",
            Approval::Draft,
            true,
        ),
        (
            "my_crash",
            Effect::Consequential,
            "admin",
            Approval::Pause,
            false,
        ),
    ];
    assert_eq!(gates.collect::<Vec<_>>(), expected);
}

#[cfg(unix)]
#[tokio::test]
async fn a_files_server_gets_the_idempotency_key_and_the_actor_and_no_tiers_key() {
    let folder = Folder::new();
    let tools = folder
        .config("effect = 'read'")
        .unwrap()
        .tools()
        .await
        .unwrap();
    let record = run(tools, [Say::call("inspect", "{}")]).await;
    let action = record.actions().remove(0);
    let seen: Value = serde_json::from_str(action.result().unwrap()).unwrap();
    assert_eq!(
        seen["meta"]["tierline/idempotency-key"],
        format!("{}:{}", record.turn(), action.call())
    );
    assert_eq!(
        (&seen["meta"]["tierline/actor"], &seen["home"]),
        (&json!("clerk"), &Value::Null)
    );
}

#[tokio::test]
async fn a_mistake_in_the_file_is_an_error_with_its_line() {
    let second = |id: &str| format!("[[mcp]]\nid = '{id}'\ncommand = ['{SERVER}']");
    let mut folders = Vec::new();
    for (keys, line, expected) in [
        (
            "[mcp.tool.notes_add]\ngrant = 'notes'",
            11,
            r#"has no tool "notes_add": it has ["notes.add""#,
        ),
        ("only = ['absent', 'lost']", 11, r#"has no tool "absent""#),
        ("only = ['absent', 'lost']", 11, r#"has no tool "lost""#),
        (
            "only = ['count']\n[mcp.tool.crash]",
            15,
            "`only` leaves it out",
        ),
        ("efect = 'read'", 14, "efect"),
        ("[mcp.tool.crash]\nidempotent = 'yes'", 15, "idempotent"),
        (&second("notes"), 14, "two servers have this id"),
        (
            &second("twin"),
            14,
            "mcp `twin`: two tools have the name `notes_add`",
        ),
    ] {
        let folder = Folder::new();
        let error = async { folder.config(keys)?.tools().await }
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(&format!("tierline.toml:{line}: ")) && error.contains(expected),
            "{error}"
        );
        folders.push(folder);
    }
    for folder in folders {
        folder.assert_server_ends();
    }
}
