//! Both transports, against a server made with the official Python SDK.

use std::io::{self, Write as _};
use std::process::{Command, Stdio};
use std::{env, thread};

use tierline::mcp::Server;
use tierline::providers::{Content, Key};
use tierline::record::CallOutcome::{Failed, Ran, Unknown};
use tierline::testing::Say;
use tierline::{Effect, Tool};
use tokio::io::AsyncReadExt as _;
use tokio::process::{self, Child};

use crate::support::{AMPLE, Folder, Log, Port, assert_ends_as, call, run};

/// Names a Python that has the packages in `requirements.txt`.
const VARIABLE: &str = "TIERLINE_TEST_MCP_PYTHON";
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk_server.py");
const TOKEN: &str = "a-token-for-the-tests";

/// `None`, with a word on standard error, where there is no SDK. In CI that is a failure.
fn python() -> Option<String> {
    let python = env::var(VARIABLE).ok().filter(|path| !path.is_empty());
    if python.is_none() {
        assert!(env::var_os("CI").is_none(), "{VARIABLE} must be set in CI");
        let thread = thread::current();
        let test = thread.name().unwrap_or_default();
        let notice = format!("{test}: the Python SDK is skipped, because {VARIABLE} is not set\n");
        // The test harness would swallow `eprintln!`.
        io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    python
}

async fn listening(command: Command) -> Child {
    let mut command = process::Command::from(command);
    let mut child = command
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut line = [0; b"listening\n".len()];
    child
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut line)
        .await
        .unwrap();
    child
}

fn write(server: &Server, name: &str) -> Tool {
    server.tool(name, Effect::Write).unwrap()
}

/// Uses every tool, and last the one that kills the server.
async fn work_until_it_crashes(server: &Server) {
    assert_ends_as(call(&write(server, "add"), "milk").await, Ran, "added milk");
    assert_ends_as(
        call(&write(server, "complain"), "").await,
        Failed,
        "the notebook is full",
    );
    let charted = run(vec![write(server, "chart")], [Say::call("chart", "{}")]).await;
    assert_eq!(
        charted.actions()[0].files(),
        [Content::image("image/png", b"\x89PNG\r\n\x1a\n")]
    );
    assert_ends_as(
        call(&write(server, "crash"), "once").await,
        Unknown,
        "gave no result",
    );
}

async fn assert_each_note_was_kept_once(server: &Server) {
    let read = server.tool("read", Effect::Read).unwrap();
    assert_eq!(
        call(&read, "").await,
        (Ran, "milk\nonce\neggs\n".to_owned())
    );
}

#[tokio::test]
async fn over_stdio_it_is_restarted() {
    let Some(python) = python() else { return };
    let (log, folder) = (Log::start(), Folder::new());
    let command = folder.command(&python, &[SCRIPT]);
    let server = Server::start("notes", command, AMPLE)
        .await
        .unwrap()
        .pass_files();
    work_until_it_crashes(&server).await;
    assert_ends_as(
        call(&write(&server, "add"), "eggs").await,
        Ran,
        "added eggs",
    );
    folder.kill_server();
    assert_each_note_was_kept_once(&server).await;
    assert_eq!((folder.starts(), log.warnings().len()), (3, 2));
    drop(server);
    folder.assert_server_ends();
}

async fn over_http_it_is_reached_again(style: &str) {
    let Some(python) = python() else { return };
    let (folder, port) = (Folder::new(), Port::new());
    let (url, number) = (port.url(), port.number().to_string());
    let start = || listening(folder.command(&python, &[SCRIPT, &number, TOKEN, style]));
    let connect = |token| Server::connect("notes", &url, Some(Key::new(token)), AMPLE);

    let mut process = start().await;
    let refusal = connect("wrong").await.unwrap_err().to_string();
    assert!(refusal.contains("HTTP 401"), "{refusal}");
    let server = connect(TOKEN).await.unwrap().pass_files();
    work_until_it_crashes(&server).await;
    process.wait().await.unwrap();

    let add = write(&server, "add");
    assert_ends_as(call(&add, "lost").await, Failed, "did not act on the call");
    let mut process = start().await;
    assert_ends_as(call(&add, "eggs").await, Ran, "added eggs");

    // This restart falls between two calls.
    process.kill().await.unwrap();
    let _process = start().await;
    assert_each_note_was_kept_once(&server).await;
}

#[tokio::test]
async fn over_http_with_events() {
    over_http_it_is_reached_again("events").await;
}

#[tokio::test]
async fn over_http_with_json() {
    over_http_it_is_reached_again("json").await;
}

#[tokio::test]
async fn over_http_without_sessions() {
    over_http_it_is_reached_again("stateless").await;
}
