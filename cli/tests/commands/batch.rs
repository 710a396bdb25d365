//! `batch`.

use serde_json::{Value, json};
use tierline::testing::{Say, Script};
use tokio::io::AsyncWriteExt as _;

use crate::desk::{Desk, Ran, until};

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
    let desk = Desk::new(&[&script], "").await;
    let arguments = ["batch", "--concurrency", "1", "--name", "nightly"];
    let mut doomed = desk.command(&arguments).spawn().unwrap();
    doomed
        .stdin
        .as_mut()
        .unwrap()
        .write_all(TWO_JOBS)
        .await
        .unwrap();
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
