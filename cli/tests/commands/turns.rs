//! The commands that drive or show one turn.

use std::fs;

use serde_json::{Value, json};
use tierline::providers::Reason;
use tierline::testing::{Say, Script};
use tokio::process::Command;

use crate::desk::{Desk, REFUND, Ran, until};

#[tokio::test]
async fn events_come_as_lines_with_the_result_last_and_fallbacks_warn() {
    let desk = Desk::new(
        &[
            &Script::new([Say::text("No").then_cut()]),
            &Script::new([Say::text("Yes")]),
        ],
        "",
    )
    .await;
    let ran = desk.run(&["run", "Hi", "--events"]).await;
    let lines = ran.lines();
    let kinds = lines.iter().filter_map(|line| line["type"].as_str());
    let kinds: Vec<&str> = kinds
        .filter(|kind| ["text", "discard", "fallback", "result"].contains(kind))
        .collect();
    assert_eq!(
        (kinds, &lines.last().unwrap()["text"]),
        (
            vec!["text", "discard", "fallback", "text", "result"],
            &json!("Yes")
        )
    );
    assert!(ran.stderr.contains("`t0` (unavailable)"));
}

#[tokio::test]
async fn call_offers_the_tools_and_runs_none() {
    let desk = Desk::new(&[&Script::new([Say::call("refund", "{")])], REFUND).await;
    let result = desk.run(&["call", "Hi", "--json"]).await.json();
    assert_eq!(
        (&result["tool_calls"], desk.read("ran")),
        (
            &json!([{"name": "refund", "arguments": null}]),
            String::new()
        )
    );
}

#[tokio::test]
async fn a_refund_is_approved_once_survives_an_outage_and_is_on_record() {
    let script = Script::new([
        Say::call("refund", json!({"order": "A-1"})),
        Say::fail(Reason::Unavailable),
        Say::text("Done."),
    ]);
    let desk = Desk::new(&[&script], REFUND).await;
    assert_eq!(
        desk.run(&["run", "Refund A-1", "--actor", "desk"])
            .await
            .code,
        3
    );
    let paused = desk.run(&["turns", "--pending", "--json"]).await.json()[0].clone();
    let (turn, call) = (
        paused["turn"].as_str().unwrap(),
        paused["actions"][0]["call"].as_str().unwrap(),
    );

    let approve = ["approve", turn, call, "--actor", "supervisor", "--json"];
    assert_eq!(
        desk.run(&approve).await.json()["error"]["kind"],
        "exhausted"
    );
    assert_eq!(desk.run(&approve).await.json()["error"]["kind"], "conflict");
    assert_eq!(
        (desk.run(&["resume", turn]).await.stdout, desk.read("ran")),
        ("Done.\n".into(), r#"{"order":"A-1"}"#.into())
    );

    let entry = desk.run(&["turns", "--decisions", "--json"]).await.json()[0].clone();
    assert_eq!(
        [
            &entry["actor"],
            &entry["tier"],
            &entry["decision"]["by"],
            &entry["outcome"]
        ],
        ["desk", "t0", "supervisor", "ran"]
    );
    assert!(
        !desk
            .run(&["show", turn, "--redact", "--json"])
            .await
            .stdout
            .contains("A-1")
    );
    desk.run(&["run", "Thanks", "--continue", turn]).await;
    assert_eq!(script.requests().pop().unwrap().results, ["Refunded"]);
    assert_eq!(
        desk.run(&["prune", "--older-than", "0s", "--json"])
            .await
            .json()["pruned"],
        2
    );
}

#[tokio::test]
async fn an_interrupt_lets_a_write_finish_and_leaves_the_turn_resumable() {
    interrupt_with("INT").await;
    interrupt_with("TERM").await;
}

async fn interrupt_with(signal: &str) {
    let slow = "[[tool]]\nid = 'note'\neffect = 'write'\ncommand = ['sh', '-c', 'echo x >> ran; until [ -e go ]; do sleep 0.01; done']";
    let desk = Desk::new(
        &[&Script::new([Say::call("note", "{}"), Say::text("Done.")])],
        slow,
    )
    .await;
    let mut run = desk.command(&["run", "Hi", "--json"]);
    let run = run
        .stderr(fs::File::create(desk.folder.path().join("stderr")).unwrap())
        .spawn()
        .unwrap();
    until(|| !desk.read("ran").is_empty()).await;
    Command::new("sh")
        .args(["-c", &format!("kill -{signal} {}", run.id().unwrap())])
        .status()
        .await
        .unwrap();
    until(|| desk.read("stderr").contains("interrupted")).await;
    fs::write(desk.folder.path().join("go"), "").unwrap();
    let ended = run.wait_with_output().await.unwrap();
    let running: Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!(
        (ended.status.code(), &running["status"]),
        (Some(130), &json!("running"))
    );

    let resumed = desk
        .run(&["resume", running["turn"].as_str().unwrap(), "--json"])
        .await
        .json();
    assert_eq!(
        [
            &resumed["status"],
            &resumed["actions"][0]["outcome"],
            &json!(desk.read("ran"))
        ],
        ["completed", "ran", "x\n"]
    );
}

#[tokio::test]
async fn an_attachment_goes_with_the_prompt() {
    let script = Script::new([Say::text("A cat.")]);
    let desk = Desk::new(&[&script], "").await;
    fs::write(desk.folder.path().join("cat.JPG"), "jpg").unwrap();
    desk.run(&["run", "What is it?", "--attach", "cat.JPG"])
        .await;
    assert_eq!(
        script.requests()[0].body["input"][0]["content"][1]["image_url"],
        "data:image/jpeg;base64,anBn"
    );
}

#[tokio::test]
async fn an_approval_is_for_the_command_that_was_held() {
    let desk = Desk::new(
        &[&Script::new([
            Say::call("refund", "{}"),
            Say::text("Done."),
        ])],
        REFUND,
    )
    .await;
    let staging = desk.read("tierline.toml").replace(">> ran", ">> staged");
    fs::write(desk.folder.path().join("my staging.toml"), staging).unwrap();
    let paused = desk
        .run(&["run", "Hi", "--config", "my staging.toml"])
        .await;
    let hint = paused
        .stderr
        .lines()
        .find(|line| line.contains("tierline approve"))
        .unwrap();
    let words = shlex::split(hint).unwrap();
    let words: Vec<&str> = words[1..].iter().map(String::as_str).collect();

    assert_eq!(
        (
            desk.run(&words[..3]).await.code,
            desk.run(&words).await.code
        ),
        (2, 0)
    );
    assert_eq!(
        (desk.read("ran"), desk.read("staged")),
        (String::new(), "{}".to_owned())
    );
}

#[tokio::test]
async fn a_dash_reads_the_prompt_from_standard_input() {
    let script = Script::new([Say::text("Hello.")]);
    let desk = Desk::new(&[&script], "").await;
    Ran::of(&mut desk.command(&["run", "-"]), b"piped").await;
    assert_eq!(script.requests()[0].user, ["piped"]);
}
