//! The commands that drive or show one turn.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::desk::{Desk, REFUND, Ran, note_taker, note_tool, send, start, until};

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
async fn deciding_a_draft_succeeds_whatever_became_of_its_turn() {
    let tools = format!(
        "{REFUND}approval = 'draft'\n{}approval = 'pause'",
        note_tool("true")
    );
    for (then, status) in [
        (Say::fail(Reason::Unavailable), "failed"),
        (Say::call("note", "{}"), "paused"),
        (Say::text("Done."), "completed"),
    ] {
        let desk = Desk::new(&[&Script::new([Say::call("refund", "{}"), then])], &tools).await;
        let held = desk.run(&["run", "Hi", "--id", "t", "--json"]).await.json();
        let call = held["actions"][0]["call"].as_str().unwrap();
        let approved = desk.run(&["approve", "t", call, "--json"]).await;
        let result = approved.json();
        assert_eq!(approved.code, 0, "{result}");
        assert_eq!(
            [&result["status"], &result["actions"][0]["outcome"]],
            [status, "ran"]
        );
        assert_eq!(desk.run(&["approve", "t", call]).await.code, 1);
        assert_eq!(desk.read("ran"), "{}");
    }
}

#[tokio::test]
async fn a_turn_with_an_id_runs_once() {
    let script = Script::new([Say::text("Hello.")]);
    let desk = Desk::new(&[&script], "").await;
    for _ in 0..2 {
        assert_eq!(
            desk.run(&["run", "Hi", "--id", "t"]).await.stdout,
            "Hello.\n"
        );
    }
    let other = desk.run(&["run", "Bye", "--id", "t", "--json"]).await;
    assert_eq!(other.json()["error"]["kind"], "conflict");
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn the_stores_file_alone_is_whole_however_the_command_ends() {
    let script = Script::new([
        Say::text("Hello."),
        Say::fail(Reason::Unavailable),
        Say::text("").then_stall(),
    ]);
    let desk = Desk::new(&[&script], "").await;
    for (sent, status) in (1..).zip(["completed", "failed", "running"]) {
        let store = format!("{status}.db");
        let run = ["run", "Hi", "--id", "t", "--store", &store];
        let run = start(&mut desk.command(&run), b"").await;
        if status == "running" {
            until(|| script.requests().len() == sent).await;
            send(Signal::TERM, &run);
        }
        Ran::to_the_end(run).await;
        let copy = format!("copy-of-{store}");
        desk.write(&copy, fs::read(desk.folder.path().join(store)).unwrap());
        let shown = desk.run(&["show", "t", "--store", &copy, "--json"]).await;
        assert_eq!(shown.json()["turn"], "t");
        assert_eq!(shown.json()["status"], status);
    }
}

#[tokio::test]
async fn a_read_that_needs_approval_is_listed_so_and_waits() {
    let tool = note_tool("true").replace("'write'", "'read'") + "approval = 'pause'";
    let desk = Desk::new(&[&note_taker()], &tool).await;
    let inventory = desk.run(&["check", "--json"]).await.json();
    assert_eq!(inventory["tools"][0]["approval"], "pause");
    assert_eq!(desk.run(&["run", "Hi"]).await.code, 3);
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

#[tokio::test]
async fn a_paused_turn_is_cancelled_and_only_its_own_actor_follows_it() {
    let model = Script::new([Say::call("refund", "{}"), Say::text("Hello.")]);
    let desk = Desk::new(&[&model], REFUND).await;
    desk.run(&["run", "Refund.", "--id", "first", "--actor", "ann"])
        .await;
    let cancelled = desk.run(&["cancel", "first", "--json"]).await;
    assert_eq!(cancelled.code, 0);
    assert_eq!(cancelled.json()["error"]["kind"], "cancelled");
    assert_eq!(desk.run(&["cancel", "other"]).await.code, 2);

    let follow = [
        "run",
        "Hi",
        "--continue",
        "first",
        "--own",
        "--instructions",
        "Rhyme.",
        "--actor",
    ];
    assert_eq!(desk.run(&[&follow[..], &["bob"]].concat()).await.code, 2);
    assert_eq!(desk.run(&[&follow[..], &["ann"]].concat()).await.code, 0);
    assert_eq!(model.requests()[1].system, "Rhyme.");
    assert_eq!(desk.read("ran"), "");
}

#[tokio::test]
async fn the_file_says_when_to_make_room() {
    let tool = note_tool("yes | head -c 40000");
    let file = format!("[agent]\ncompact_at_tokens = 2000\nwhen_full = 'clear'\n{tool}");
    let ran = Desk::new(&[&note_taker()], &file)
        .await
        .run(&["run", "Hi", "--json"])
        .await;
    assert_eq!(ran.json()["compactions"], 1);
    assert!(ran.stderr.contains("made room"), "{}", ran.stderr);

    let contradictory = Desk::new(&[&note_taker()], &file.replace("clear", "fail")).await;
    assert_eq!(contradictory.run(&["check"]).await.code, 2);
}

#[tokio::test]
async fn a_call_is_supplied_and_another_approved_with_other_arguments() {
    let first = Say::call("ask", "{}").and_call("refund", json!({"cents": 9000}));
    let model = Script::new([first, Say::text("Done.")]);
    let ask = "[[tool]]\nid = 'ask'\neffect = 'read'\nsupplied = true\n";
    let desk = Desk::new(&[&model], &format!("{REFUND}{ask}")).await;
    let paused = desk.run(&["run", "Hi", "--id", "t"]).await;
    assert!(
        paused.stderr.contains("tierline supply t "),
        "{}",
        paused.stderr
    );
    let actions = desk.run(&["show", "t", "--json"]).await.json()["actions"].take();
    let [ask_call, refund] = [0, 1].map(|at| actions[at]["call"].as_str().unwrap());

    let edit = |arguments| ["approve", "t", refund, "--arguments", arguments];
    assert_eq!(desk.run(&edit("[]")).await.code, 2);
    assert_eq!(desk.run(&edit(r#"{"cents":40}"#)).await.code, 3);
    assert_eq!(desk.run(&["supply", "t", ask_call]).await.code, 2);
    assert_eq!(
        desk.run(&["supply", "t", ask_call, "--result", "-5"])
            .await
            .code,
        0
    );
    assert_eq!(desk.read("ran"), r#"{"cents":40}"#);
    assert_eq!(model.requests()[1].results[0], "-5");

    let contradictory = Desk::new(&[&model], &format!("{ask}approval = 'auto'")).await;
    assert_eq!(contradictory.run(&["check"]).await.code, 2);
}

#[tokio::test]
async fn a_commands_content_names_files_in_the_files_folder() {
    let tool =
        "[[tool]]\nid = 'note'\neffect = 'read'\noutput = 'content'\ncommand = ['cat', 'out']";
    for (printed, outcome) in [
        (r#"[{"text": "a page"}, {"image": "scan.PNG"}]"#, "ran"),
        (r#"[{"image": "gone.png"}]"#, "failed"),
        (r#"[{"image": "out"}]"#, "failed"),
        (r#"[{"pdf": "."}]"#, "failed"),
        ("a page", "failed"),
    ] {
        let model = note_taker();
        let desk = Desk::new(&[&model], tool).await;
        desk.write("scan.PNG", "image");
        desk.write("out", printed);
        let result = desk.run(&["run", "Hi", "--json"]).await.json();
        assert_eq!(result["actions"][0]["outcome"], outcome, "{printed}");
        let has_image = model.requests()[1].body.to_string().contains("aW1hZ2U=");
        assert_eq!(has_image, outcome == "ran");
    }
}
