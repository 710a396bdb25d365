//! A low limit on open files loses no write.

use serde_json::json;
use tierline::testing::{Say, Script};

use crate::desk::{Desk, Ran, jobs, note_taker, note_tool};

#[tokio::test]
async fn the_soft_limit_is_raised_to_the_hard_one() {
    let desk = Desk::new(&[&note_taker()], &note_tool("ulimit -Sn > limit")).await;
    let mut run = desk.command_after("ulimit -Sn 50; ulimit -Hn 200", &["run", "Hi"]);
    Ran::of(&mut run, b"").await;
    assert_eq!(desk.read("limit"), "200\n");
}

#[tokio::test]
async fn tools_take_turns_under_a_low_hard_limit() {
    let desk = Desk::new(&[&note_taker()], &note_tool("sleep 0.5; echo x >> ran")).await;
    let mut batch = desk.command_after("ulimit -n 128", &["batch", "--concurrency", "40"]);
    let ran = Ran::of(&mut batch, &jobs(["Hi"; 40])).await;
    assert_eq!((ran.code, desk.read("ran")), (0, "x\n".repeat(40)));
}

#[tokio::test]
async fn a_batch_that_cannot_fit_does_not_start() {
    let script = Script::new([Say::text("Hello.")]);
    let desk = Desk::new(&[&script], "").await;
    let mut batch = desk.command_after("ulimit -n 128", &["batch", "--concurrency", "41"]);
    let ran = Ran::of(&mut batch, &jobs(["Hi"])).await;
    assert_eq!((ran.code, script.requests().len()), (2, 0));
    assert!(
        ran.stderr.contains("use --concurrency 40"),
        "{}",
        ran.stderr
    );
}

#[tokio::test]
async fn a_write_that_can_never_start_fails_its_turn_and_a_resume_does_it() {
    let desk = Desk::new(&[&note_taker()], &note_tool("echo x >> ran")).await;
    // The lowest limit at which the model is reached leaves too little for a tool.
    for limit in 12..64 {
        let (setup, turn) = (format!("ulimit -n {limit}"), format!("turn-{limit}"));
        let mut run = desk.command_after(&setup, &["run", "Hi", "--id", &turn, "--json"]);
        let stdout = Ran::of(&mut run, b"").await.stdout;
        let result = stdout.parse().unwrap_or(json!({}));
        if result["actions"][0].is_null() {
            continue;
        }
        assert_eq!(result["error"]["kind"], "limit", "{result}");
        assert_eq!(result["actions"][0]["outcome"], "queued");
        assert_eq!(desk.run(&["resume", &turn]).await.code, 0);
        break;
    }
    assert_eq!(desk.read("ran"), "x\n");
}
