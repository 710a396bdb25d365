//! `batch`.

use serde_json::{Value, json};
use tierline::testing::{Say, Script};

use crate::desk::{Desk, Ran, UNTIL_GO, jobs, note_taker, note_tool, start, until};

const TWO_JOBS: &[u8] = b"{\"id\": 1, \"prompt\": \"one\"}\n{\"id\": \"b\", \"prompt\": \"two\"}\n";

fn echo() -> Script {
    Script::from_fn(|seen| Say::text(&seen.user[0]))
}

fn column(ran: &Ran, pointer: &str) -> Value {
    ran.lines()
        .iter()
        .map(|result| result.pointer(pointer).cloned())
        .collect()
}

#[tokio::test]
async fn a_bad_line_fails_alone_with_its_number() {
    let desk = Desk::new(&[&echo()], "").await;
    let long = "x".repeat(17 << 20);
    let lines: [&[u8]; 8] = [
        "\u{feff}{\"id\": 1, \"prompt\": \"café\"}".as_bytes(),
        b"",
        b"{\"id\": 3, \"prompt\": ",
        b"{\"id\": 4}",
        b"caf\xe9",
        long.as_bytes(),
        b"[]",
        b"{\"id\": 8, \"prompt\": \"last\"}",
    ];
    let ran = Ran::of(
        &mut desk.command(&["batch", "--concurrency", "1"]),
        &lines.join(&b"\r\n"[..]),
    )
    .await;
    assert_eq!(
        (ran.code, column(&ran, "/line")),
        (1, json!([1, 3, 4, 5, 6, 7, 8]))
    );
    assert_eq!(
        column(&ran, "/text"),
        json!(["café", "", "", "", "", "", "last"])
    );
    assert_eq!(
        column(&ran, "/id"),
        json!([1, null, 4, null, null, null, 8])
    );
    assert_eq!(
        ran.lines()[4]["error"]["message"],
        "line 6: it is longer than 16 MiB"
    );
}

#[tokio::test]
async fn a_budget_stops_the_requests_and_every_line_still_has_a_result() {
    let desk = Desk::new(&[&echo()], "").await;
    let ran = Ran::of(
        &mut desk.command(&["batch", "--concurrency", "1", "--max-tokens", "15"]),
        TWO_JOBS,
    )
    .await;
    assert_eq!(column(&ran, "/error/kind"), json!([null, "limit"]));
}

#[tokio::test]
async fn a_named_batch_is_run_again_after_a_kill_without_repeating_what_finished() {
    let script = Script::new([
        Say::text("first"),
        Say::text("").then_stall(),
        Say::text("second"),
    ]);
    let desk = Desk::new(&[&script], "[agent]\nlease = '1s'").await;
    let arguments = ["batch", "--concurrency", "1", "--name", "nightly"];
    let mut doomed = start(&mut desk.command(&arguments), TWO_JOBS).await;
    until(|| script.requests().len() == 2).await;
    doomed.kill().await.unwrap();

    let again = Ran::of(&mut desk.command(&arguments), TWO_JOBS).await;
    assert_eq!(
        (again.code, column(&again, "/text"), script.requests().len()),
        (0, json!(["first", "second"]), 3)
    );
}

#[tokio::test]
async fn what_would_mix_up_or_fail_every_line_is_refused() {
    let desk = Desk::new(&[&echo()], "").await;
    for flags in [["--name", "a/b"], ["--name", ""], ["--max-cost", "nan"]] {
        assert_eq!(
            desk.run(&[&["batch"], &flags[..]].concat()).await.code,
            2,
            "{flags:?}"
        );
    }
    let ran = Ran::of(
        &mut desk.command(&["batch"]),
        br#"{"id": 12345678901234567890123, "prompt": "x"}"#,
    )
    .await;
    assert!(
        ran.stdout.contains("write it as a string"),
        "{}",
        ran.stdout
    );
}

#[tokio::test]
async fn a_line_sends_its_files_or_fails() {
    let script = echo();
    let desk = Desk::new(&[&script], "").await;
    desk.write("scan.png", "png");
    let lines = [json!(["scan.png"]), json!(["lost.png"]), json!("scan.png")]
        .map(|attach| format!("{}\n", json!({"prompt": "Read.", "attach": attach})));
    let mut batch = desk.command(&["batch", "--concurrency", "1"]);
    let results = Ran::of(&mut batch, lines.concat().as_bytes()).await.lines();
    let message = |at: usize| results[at]["error"]["message"].as_str().unwrap();
    assert!(message(1).starts_with("line 2: lost.png: "));
    assert!(message(2).starts_with("line 3: `attach` must be a list"));

    let [sent] = &script.requests()[..] else {
        panic!("only the first line has a request");
    };
    let image = &sent.body["input"][0]["content"][1];
    assert_eq!(image["image_url"], "data:image/png;base64,cG5n");
}

#[tokio::test]
async fn each_key_that_is_ignored_gets_one_warning() {
    let desk = Desk::new(&[&echo()], "").await;
    let lines = r#"{"id": 1, "prompt": "a", "attach": [], "files": 1}
        {"prompt": "b", "files": 2, "tags": 3}
        {"prompt": "c", "tags": 4}"#;
    let ran = Ran::of(&mut desk.command(&["batch"]), lines.as_bytes()).await;
    assert_eq!(
        ran.stderr,
        "warning: line 1: the key `files` is ignored, there and on later lines\n\
         warning: line 2: the key `tags` is ignored, there and on later lines\n"
    );
}

#[tokio::test]
async fn a_batch_ends_with_a_count_of_its_troubled_writes() {
    let tool = note_tool("case $(cat) in *refuse*) exit 1;; *die*) kill -9 $$;; esac");
    let desk = Desk::new(&[&note_taker()], &tool).await;
    let lines = jobs(["refuse", "die", "fine", "refuse"]);
    let ran = Ran::of(&mut desk.command(&["batch"]), &lines).await;
    assert_eq!(ran.code, 0);
    for count in ["writes that failed: 2.", "outcome is unknown: 1."] {
        assert!(ran.stderr.contains(count), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn a_second_run_waits_for_the_lines_that_the_first_has() {
    let tool = note_tool(&format!("echo x >> ran; {UNTIL_GO}"));
    let desk = Desk::new(&[&note_taker()], &tool).await;
    let named = ["batch", "--name", "nightly"];
    let first = start(&mut desk.command(&named), TWO_JOBS).await;
    until(|| desk.read("ran") == "x\nx\n").await;
    let second = start(&mut desk.command_after("exec 2> told", &named), TWO_JOBS).await;
    until(|| desk.read("told").contains("waiting")).await;
    desk.write("go", "");
    for run in [first, second] {
        let ran = Ran::to_the_end(run).await;
        assert_eq!(column(&ran, "/text"), json!(["Done.", "Done."]));
    }
    assert_eq!(desk.read("ran"), "x\nx\n");
}

#[tokio::test]
async fn lines_that_race_to_create_one_turn_all_get_its_result() {
    let script = echo();
    let desk = Desk::new(&[&script], "").await;
    let lines = jobs(["same"]).repeat(8);
    let ran = Ran::of(&mut desk.command(&["batch", "--name", "n"]), &lines).await;
    assert_eq!(column(&ran, "/text"), json!(vec!["same"; 8]));
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn a_batch_leaves_a_turn_that_is_taken_over_to_its_new_owner() {
    let script = Script::from_fn(|_| Say::text("").then_stall());
    let desk = Desk::new(&[&script], "[agent]\nlease = '1s'").await;
    let batch = start(&mut desk.command(&["batch", "--name", "n"]), &jobs(["Hi"])).await;
    until(|| script.requests().len() == 1).await;
    let _new_owner = start(&mut desk.command(&["resume", "n/0", "--force"]), b"").await;
    let ran = Ran::to_the_end(batch).await;
    assert_eq!(column(&ran, "/error/kind"), json!(["conflict"]));
}
