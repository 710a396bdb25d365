//! `bench --replay`.

use serde_json::{Value, json};
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::desk::{Desk, note_taker, note_tool};

/// The turns `kettle` by Ann and `toaster` by Bob, on `t0`. The tier `t1` notes every turn as `kettle`.
async fn desk_with_turns(rest: &str) -> (Desk, Script) {
    let forgetful = Script::from_fn(|seen| {
        if seen.results.is_empty() {
            Say::call("note", json!({"text": "kettle"}))
        } else {
            Say::text("Done.")
        }
    });
    let file = note_tool("echo once >> ran; echo Noted") + rest;
    let desk = Desk::new(&[&note_taker(), &forgetful], &file).await;
    for (thing, actor) in [("kettle", "ann"), ("toaster", "bob")] {
        let ran = desk
            .run(&["run", thing, "--id", thing, "--actor", actor])
            .await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    }
    (desk, forgetful)
}

async fn report(desk: &Desk, filters: &[&str]) -> Value {
    let ran = desk
        .run(&[&["bench", "--replay", "--json"], filters].concat())
        .await;
    assert_eq!(ran.code, 0, "{}", ran.stdout);
    ran.json()
}

#[tokio::test]
async fn each_tier_is_scored_and_nothing_runs_or_is_stored() {
    let (desk, _) = desk_with_turns("").await;
    let turns_before = desk.run(&["turns", "--json"]).await.json();

    let report = report(&desk, &[]).await;
    let score = |tier: usize| {
        let replay = &report["tiers"][tier]["replay"];
        json!(["turns", "same_calls", "same_deliverable", "diverged"].map(|key| &replay[key]))
    };
    assert_eq!(
        (score(0), score(1)),
        (json!([2, 2, 2, []]), json!([2, 1, 2, ["toaster"]]))
    );
    assert_eq!(desk.read("ran"), "once\nonce\n");
    assert_eq!(desk.run(&["turns", "--json"]).await.json(), turns_before);
}

#[tokio::test]
async fn the_filters_of_turns_choose_what_is_replayed() {
    let (desk, candidate) = desk_with_turns("").await;
    for (filters, input) in [
        (["--actor", "ann"], "kettle"),
        (["--search", "toaster"], "toaster"),
        (["--conversation", "kettle"], "kettle"),
        (["--before", "toaster"], "kettle"),
        (["--limit", "1"], "toaster"),
    ] {
        assert_eq!(
            report(&desk, &filters).await["replay"]["turns"],
            1,
            "{filters:?}"
        );
        assert_eq!(
            candidate.requests().pop().unwrap().user,
            [input],
            "{filters:?}"
        );
    }
}

#[tokio::test]
async fn the_table_names_the_diverged_turns_and_says_what_the_figures_leave_out() {
    let (desk, _) = desk_with_turns("").await;
    let ran = desk.run(&["bench", "--replay", "--limit", "1"]).await;
    for words in [
        "1 stored turn of the agent",
        "(as recorded)",
        "t1: diverged in toaster",
        "no recorded result",
        "The text of replies is not compared",
    ] {
        assert!(ran.stdout.contains(words), "{}", ran.stdout);
    }
    assert!(ran.stderr.contains("--before toaster"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_tier_that_failed_turns_does_not_pass_for_a_cheap_one() {
    let down = Script::new([Say::fail(Reason::Auth)]);
    let desk = Desk::new(&[&Script::new([Say::text("Hello.")]), &down], "").await;
    desk.run(&["run", "Hi."]).await;

    let table = desk.run(&["bench", "--replay"]).await.stdout;
    let warnings = Vec::from_iter(table.lines().filter(|line| line.contains("look lower")));
    assert!(
        matches!(warnings[..], [only] if only.starts_with("t1: it failed 1 turn,")),
        "{table}"
    );
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_before_any_request() {
    let (desk, candidate) = desk_with_turns("").await;
    desk.write("prompts.jsonl", r#"{"prompt": "Hi."}"#);
    for (arguments, words) in [
        (
            "--replay --actor nobody --html report.html",
            "no turn to replay",
        ),
        ("--replay --agent another", "only its own turns"),
        ("--replay --store absent.db", "no store at absent.db"),
        ("--replay --limit 0", "limit"),
        ("--replay --requests 5", "--requests"),
        ("--replay --grant refunds", "--grant"),
        ("--replay --prompts prompts.jsonl", "--prompts"),
        ("--since 1d", "--replay"),
        ("--failed", "--replay"),
        ("--limit 5", "--replay"),
        ("--since 1d --prompts prompts.jsonl", "--since"),
        ("--limit 5 --requests 5", "--limit"),
    ] {
        let words_of_command = ["bench", "--json"].into_iter().chain(arguments.split(' '));
        let ran = desk.run(&Vec::from_iter(words_of_command)).await;
        assert_eq!(ran.code, 2, "{arguments}");
        let message = ran.json()["error"]["message"].to_string();
        assert!(message.contains(words), "{arguments}: {message}");
    }
    assert!(candidate.requests().is_empty());
    for file in ["report.html", "absent.db"] {
        assert!(!desk.folder.path().join(file).exists(), "{file}");
    }
}

#[tokio::test]
async fn a_shared_breaker_and_a_budget_are_neither_read_nor_changed() {
    let recovered = Script::new([Say::fail(Reason::Auth), Say::text("Hello.")]);
    let backup = Script::new([Say::text("Hello.")]);
    let desk = Desk::new(
        &[&recovered, &backup],
        "[[budget]]\nid = 'acme'\nmax_tokens = 1\n",
    )
    .await;
    let shared = desk
        .read("tierline.toml")
        .replace("[chain]", "[chain]\nshared = true");
    desk.write("tierline.toml", shared);
    desk.run(&["run", "Hi.", "--budget", "acme"]).await;
    let spent = desk.run(&["budgets", "--json"]).await.json();

    let report = report(&desk, &[]).await;
    assert_eq!(report["tiers"][0]["replay"]["same_calls"], 1);
    assert_eq!(desk.run(&["budgets", "--json"]).await.json(), spent);
    let later = desk.run(&["run", "Hi.", "--json"]).await.json();
    assert_eq!(
        (&later["tier"], recovered.requests().len()),
        (&json!("t1"), 2)
    );
}
