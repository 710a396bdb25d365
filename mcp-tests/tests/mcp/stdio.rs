//! A server process's tools, its start and its end.

use std::io;
use std::time::Duration;

use serde_json::json;
use tierline::mcp::Server;
use tierline::record::{CallOutcome, Cause};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Decision, Effect, ErrorKind, Tool};

use crate::support::{AMPLE, Folder, SERVER, agent, run};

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
