//! Interrupts and crashes, and what they leave of tools and servers.

use rustix::process::Signal;
use serde_json::json;
use tierline::testing::{Say, Script};
use tokio::process::Child;

use crate::desk::{Desk, Ran, UNTIL_GO, note_taker, note_tool, send, start, until};

/// An MCP server with no tools. It notes the end of its input and SIGTERM, and exits at the latter.
const SERVER: &str = r#"
[[mcp]]
id = "lingering"
command = ["sh", "-c", '''
trap "echo TERM >> server; exit" TERM
while read -r request; do
  id=$(echo "$request" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $request in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{},
      "serverInfo":{"name":"lingering","version":"1"}}';;
    *'"tools/list"'*) result='{"tools":[]}';;
    *) continue;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done
echo end >> server
sleep 60 & wait
''']
"#;

/// A desk whose write waits for the file `go`.
async fn slow_desk(rest: &str) -> Desk {
    let tool = note_tool(&format!("echo x >> ran; {UNTIL_GO}"));
    Desk::new(&[&note_taker()], &(tool + rest)).await
}

/// A run of the turn `t`, once its write has started. Its standard error is the file `told`.
async fn writing(desk: &Desk, setup: &str) -> Child {
    let setup = format!("exec 2> told; {setup}");
    let arguments = ["run", "Hi", "--id", "t", "--json"];
    let run = start(&mut desk.command_after(&setup, &arguments), b"").await;
    until(|| !desk.read("ran").is_empty()).await;
    run
}

async fn interrupt(desk: &Desk, run: &Child, signals: &[Signal]) {
    for signal in signals {
        send(*signal, run);
    }
    until(|| desk.read("told").contains("interrupted")).await;
}

/// Signals that are ignored are inherited, as when the tests themselves run under `nohup`.
async fn hangups_are_heard() -> bool {
    let mut shell = tokio::process::Command::new("sh");
    let ended = shell.args(["-c", "kill -HUP $$"]).status().await;
    cfg!(target_os = "linux") && !ended.unwrap().success()
}

#[tokio::test]
async fn an_interrupt_lets_a_write_finish_and_leaves_the_turn_resumable() {
    let mut interrupts = vec![&[Signal::INT][..], &[Signal::TERM]];
    if hangups_are_heard().await {
        interrupts.extend([&[Signal::HUP][..], &[Signal::HUP, Signal::HUP]]);
    }
    for signals in interrupts {
        let desk = slow_desk("").await;
        let run = writing(&desk, "").await;
        interrupt(&desk, &run, signals).await;
        desk.write("go", "");
        let ran = Ran::to_the_end(run).await;
        assert_eq!((ran.code, &ran.json()["status"]), (130, &json!("running")));

        let resumed = desk.run(&["resume", "t", "--json"]).await.json();
        assert_eq!(resumed["status"], "completed");
        assert_eq!(resumed["actions"][0]["outcome"], "ran");
        assert_eq!(desk.read("ran"), "x\n");
    }
}

#[tokio::test]
async fn under_nohup_a_hangup_changes_nothing() {
    let desk = slow_desk("").await;
    let run = writing(&desk, "trap '' HUP").await;
    send(Signal::HUP, &run);
    desk.write("go", "");
    assert_eq!(Ran::to_the_end(run).await.code, 0);
}

#[tokio::test]
async fn a_second_interrupt_waits_for_no_write_and_still_stops_the_servers_in_order() {
    let desk = slow_desk(SERVER).await;
    let run = writing(&desk, "").await;
    interrupt(&desk, &run, &[Signal::TERM]).await;
    send(Signal::INT, &run);
    assert_eq!(Ran::to_the_end(run).await.code, 130);
    assert_eq!(desk.read("server"), "end\nTERM\n");
}

#[tokio::test]
async fn a_command_stops_its_servers_before_it_exits() {
    let desk = Desk::new(&[&note_taker()], SERVER).await;
    let ran = Ran::of(&mut desk.command_after("exec 2> told", &["check"]), b"").await;
    assert_eq!(ran.code, 0, "{}", desk.read("told"));
    assert_eq!(desk.read("server"), "end\nTERM\n");
}

#[tokio::test]
async fn a_command_that_runs_no_tool_ends_at_the_first_interrupt() {
    let script = Script::new([Say::text("").then_stall()]);
    let desk = Desk::new(&[&script], "").await;
    let call = start(&mut desk.command(&["call", "Hi"]), b"").await;
    until(|| !script.requests().is_empty()).await;
    send(Signal::TERM, &call);
    assert_eq!(Ran::to_the_end(call).await.code, 130);
}

#[tokio::test]
async fn a_tool_that_outlives_a_crash_has_all_its_input() {
    let arguments = json!({"text": "x".repeat(200_000)}).to_string();
    let script = Script::new([Say::call("note", &*arguments)]);
    let tool = note_tool(&format!("echo x > ran; {UNTIL_GO}; wc -c > size"));
    let desk = Desk::new(&[&script], &tool).await;
    writing(&desk, "").await.kill().await.unwrap();
    desk.write("go", "");
    until(|| desk.read("size").ends_with('\n')).await;
    assert_eq!(desk.read("size").trim(), arguments.len().to_string());
}

#[tokio::test]
async fn a_worker_finishes_what_sigterm_stopped_and_not_what_ctrl_c_did() {
    let stall = || Say::text("").then_stall();
    let model = Script::new([stall(), stall(), Say::text("Done.")]);
    let desk = Desk::new(&[&model], "").await;
    for (asked, (id, signal)) in [("term", Signal::TERM), ("int", Signal::INT)]
        .into_iter()
        .enumerate()
    {
        let child = start(&mut desk.command(&["run", "Hi", "--id", id]), b"").await;
        until(|| model.requests().len() > asked).await;
        send(signal, &child);
        assert_eq!(Ran::to_the_end(child).await.code, 130);
    }
    let worked = desk.run(&["worker", "--once", "--json"]).await;
    assert_eq!((worked.code, &worked.json()["recovered"]), (0, &1.into()));
    for (id, status) in [("term", "completed"), ("int", "running")] {
        assert_eq!(
            desk.run(&["show", id, "--json"]).await.json()["status"],
            status
        );
    }
}
