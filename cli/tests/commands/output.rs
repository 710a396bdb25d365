//! Output that cannot be written, and readers that leave or stall.

use std::io;

use rustix::io::ioctl_fionread;
use rustix::process::Signal;
use tierline::testing::{Say, Script};

use crate::desk::{Desk, Ran, jobs, send, soon, start, until};

const PRINTING: [&[&str]; 10] = [
    &["run", "Hi", "--id", "t"],
    &["run", "Hi", "--events"],
    &["call", "Hi", "--json"],
    &["batch"],
    &["show", "t"],
    &["turns", "--json"],
    &["check"],
    &["demo"],
    &["completions", "bash"],
    &["--help"],
];

fn says(text: String) -> Script {
    Script::from_fn(move |_| Say::text(&text))
}

#[tokio::test]
async fn output_that_cannot_be_written_is_a_failure() {
    let desk = Desk::new(&[&says("Hello.".into())], "").await;
    for arguments in PRINTING {
        let mut read_only = desk.command_after("exec 1< /dev/null", arguments);
        let ran = Ran::of(&mut read_only, &jobs(["Hi"])).await;
        assert_eq!(ran.code, 1, "{arguments:?}");
        assert!(ran.stderr.contains("standard output cannot be written"));
    }
}

#[tokio::test]
async fn a_reader_that_has_left_is_no_failure() {
    let desk = Desk::new(&[&says("Hello.".into())], "").await;
    for arguments in PRINTING {
        let (_, unread) = io::pipe().unwrap();
        let ran = Ran::of(desk.command(arguments).stdout(unread), &jobs(["Hi"])).await;
        assert_eq!(ran.code, 0, "{arguments:?}: {}", ran.stderr);
    }
}

#[tokio::test]
async fn a_batch_whose_results_are_lost_runs_no_further_line_and_says_so() {
    let script = says("Hello.".into());
    let desk = Desk::new(&[&script], "").await;
    let mut batch = desk.command_after("exec 1< /dev/null", &["batch", "--concurrency", "1"]);
    let ran = Ran::of(&mut batch, &jobs(["Hi"; 5])).await;
    assert_eq!(script.requests().len(), 1);
    assert!(ran.stderr.contains("no further line"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_reader_that_has_stalled_does_not_shut_out_a_signal() {
    let desk = Desk::new(&[&says("x".repeat(400_000))], "").await;
    let stall = async |arguments: &[&str]| {
        let mut child = start(&mut desk.command(arguments), &jobs(["Hi"; 20])).await;
        let stalled = child.stdout.take().unwrap();
        until(|| ioctl_fionread(&stalled).unwrap() > 0).await;
        send(Signal::TERM, &child);
        assert_eq!(soon(child.wait()).await.unwrap().code(), Some(130));
    };
    tokio::join!(stall(&["batch"]), stall(&["call", "Hi"]));
}

#[tokio::test]
async fn lines_keep_their_order_where_both_streams_lead_to_one_place() {
    let desk = Desk::new(&[&says("x".repeat(400_000))], "").await;
    let ran = Ran::of(&mut desk.command_after("exec 2>&1", &["run", "Hi"]), b"").await;
    let (reply, footer) = ran.stdout.split_once('\n').unwrap();
    assert_eq!((reply.len(), &footer[..9]), (400_000, "completed"));
}
