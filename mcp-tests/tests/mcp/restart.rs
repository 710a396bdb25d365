//! A server process that dies.

use std::time::Duration;

use futures_util::future::join_all;
use tierline::mcp::Server;
use tierline::record::CallOutcome::{Failed, Ran, Unknown};
use tierline::{Effect, Tool};
use tokio::time;

use crate::support::{AMPLE, Folder, Log, SERVER, assert_ends_as, call};

const RESTARTING: &str = "restarting the MCP server `notes`: it has stopped";

fn add(server: &Server) -> Tool {
    server.tool("notes.add", Effect::Write).unwrap()
}

fn read(server: &Server) -> Tool {
    server.tool("notes.read", Effect::Read).unwrap()
}

#[tokio::test]
async fn a_call_whose_server_dies_is_not_repeated_and_the_next_restarts_it() {
    for (effect, outcome) in [(Effect::Write, Unknown), (Effect::Read, Failed)] {
        let (log, folder) = (Log::start(), Folder::new());
        let server = folder.server().await;
        let crash = server.tool("crash", effect).unwrap().idempotent();
        assert_ends_as(call(&crash, "").await, outcome, "gave no result");
        assert_eq!(folder.starts(), 1);

        assert_ends_as(call(&add(&server), "milk").await, Ran, "added");
        assert_eq!(folder.notes(), "half done\nmilk\n");
        assert_eq!(log.warnings(), [RESTARTING]);
        drop((server, crash));
        folder.assert_server_ends();
    }
}

#[tokio::test]
async fn calls_that_find_the_server_dead_share_one_restart() {
    let folder = Folder::new();
    let add = add(&folder.server().await);
    folder.kill_server();
    for call in join_all((0..20).map(|_| call(&add, "milk"))).await {
        assert_ends_as(call, Ran, "added");
    }
    assert_eq!((folder.starts(), folder.notes()), (2, "milk\n".repeat(20)));
}

#[tokio::test]
async fn a_crash_is_seen_though_a_helper_holds_the_pipes_open() {
    let folder = Folder::new();
    let script = r#"exec 3<&0; sleep 600 <&3 & exec "$0""#;
    let launcher = folder.command("sh", &["-c", script, SERVER]);
    let server = Server::start("notes", launcher, AMPLE).await.unwrap();
    folder.kill_server();
    assert_ends_as(call(&add(&server), "milk").await, Ran, "added");
}

#[tokio::test]
async fn a_tool_that_came_back_changed_or_not_at_all_is_not_called() {
    let (log, folder) = (Log::start(), Folder::new());
    let server = folder.server().await;
    folder.write("mode", "changed");
    folder.kill_server();
    assert_ends_as(
        call(&add(&server), "milk").await,
        Failed,
        "another input schema",
    );
    assert_ends_as(
        call(&read(&server), "").await,
        Failed,
        "no longer has the tool",
    );
    let unchanged = server.tool("count", Effect::Read).unwrap();
    assert_ends_as(call(&unchanged, "").await, Ran, "notes");
    assert_eq!((folder.notes(), log.warnings().len()), (String::new(), 3));
}

#[tokio::test]
async fn a_server_that_cannot_start_again_is_tried_less_and_less_often() {
    let folder = Folder::new();
    let add = add(&folder.server().await);
    folder.write("mode", "exit");
    folder.kill_server();
    for call in join_all((0..20).map(|_| call(&add, "lost"))).await {
        assert_ends_as(call, Failed, "ended before it listed its tools");
    }
    assert_eq!(folder.starts(), 2, "a failed restart is shared too");

    // The pause is measured on a clock that moves only when it is told to.
    time::pause();
    let (release, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv());
    for _ in 0..20 {
        assert_ends_as(call(&add, "lost").await, Failed, "did not act on the call");
    }
    assert_eq!(folder.starts(), 4);

    folder.write("mode", "");
    assert_ends_as(call(&add, "lost").await, Failed, "fails too often");
    time::advance(Duration::from_secs(1)).await;
    assert_ends_as(call(&add, "milk").await, Ran, "added");
    folder.kill_server();
    assert_ends_as(call(&add, "eggs").await, Ran, "added");
    assert_eq!(folder.notes(), "milk\neggs\n");
    drop(release);
}

#[tokio::test]
async fn a_restart_outlasts_a_call_that_times_out() {
    let folder = Folder::new();
    let server = folder.server().await;
    folder.write("mode", "wait");
    folder.kill_server();
    let hasty = read(&server).timeout(Duration::from_millis(50));
    assert_eq!(call(&hasty, "").await.0, Failed);
    folder.write("mode", "");
    assert_ends_as(call(&add(&server), "milk").await, Ran, "added");
    assert_eq!(folder.starts(), 2);
}

#[tokio::test]
async fn an_answer_past_the_limit_costs_its_call_and_not_the_server() {
    let folder = Folder::new();
    let server = folder.server().await;
    assert_ends_as(
        call(&read(&server), "flood").await,
        Failed,
        "larger than 16 MiB",
    );
    assert_ends_as(call(&add(&server), "milk").await, Ran, "added");
    assert_eq!(folder.starts(), 1);
}
