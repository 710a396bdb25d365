//! What runs of the command share through their store: health and budgets.

use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::desk::{Desk, REFUND, Ran, jobs};

const ACME: &str = "[[budget]]\nid = 'acme'\nmax_tokens = 250\nperiod = 'month'\n";

#[tokio::test]
async fn runs_and_calls_hit_a_dead_tier_once_if_the_chain_is_shared() {
    let dead = Script::new([Say::fail(Reason::Auth)]);
    let desk = Desk::new(&[&dead, &Script::new([Say::text("Hello.")])], "").await;
    let shared = "[chain]\nshared = true\nbreaker_cooldown = '1h'";
    desk.write(
        "tierline.toml",
        desk.read("tierline.toml").replace("[chain]", shared),
    );
    let checked = desk.run(&["check", "--json"]).await.json();
    assert_eq!(checked["chain"]["shared"], true);
    assert!(!desk.folder.path().join(".tierline").exists());
    for command in ["call", "run", "call"] {
        assert_eq!(desk.run(&[command, "Hi"]).await.stdout, "Hello.\n");
    }
    assert_eq!(dead.requests().len(), 1);
}

#[tokio::test]
async fn a_budget_is_kept_by_runs_decisions_and_batches() {
    let replies = [Say::call("refund", "{}"), Say::text("Done.")];
    let model = Script::new(replies.map(|say| say.usage(90, 10)));
    let desk = Desk::new(&[&model], &format!("{REFUND}{ACME}")).await;
    let spent = async || desk.run(&["budgets", "--json"]).await.json()[0]["spent_tokens"].take();
    assert_eq!(spent().await, 0);

    let run = [
        "run",
        "Refund it.",
        "--id",
        "t",
        "--budget",
        "acme",
        "--json",
    ];
    let paused = desk.run(&run).await.json();
    let call = paused["actions"][0]["call"].as_str().unwrap();
    assert_eq!(desk.run(&["approve", "t", call]).await.code, 0);
    assert_eq!(spent().await, 200);

    let mut batch = desk.command(&["batch", "--budget", "acme"]);
    let lines = Ran::of(&mut batch, &jobs(["a", "b", "c"])).await.lines();
    let over = lines.iter().filter(|line| line["error"]["kind"] == "limit");
    assert_eq!((over.count(), spent().await), (2, json!(300)));
    let shown = desk.run(&["budgets"]).await.stdout;
    assert!(
        shown.starts_with("acme: at most 250 tokens a month;"),
        "{shown}"
    );
    assert!(shown.ends_with("and 300 tokens\n"), "{shown}");

    let late = desk.run(&["run", "Hi", "--id", "u"]).await;
    assert_eq!((late.code, late.stderr.contains("budget")), (0, false));
    let late = desk
        .run(&["run", "Hi", "--id", "u", "--budget", "acme"])
        .await;
    assert!(late.stderr.contains("began without the budget `acme`"));

    let unknown = desk.run(&["run", "Hi", "--budget", "acne", "--json"]).await;
    assert_eq!(
        (unknown.code, &unknown.json()["error"]["kind"]),
        (2, &json!("config"))
    );
}

#[tokio::test]
async fn every_mistake_in_the_budgets_is_reported() {
    let mistakes =
        "[[budget]]\nid = 'acme'\nmax_cost = -1.0\n[[budget]]\nid = 'b'\nperiod = 'week'";
    let desk = Desk::new(&[&Script::obedient()], &format!("{ACME}{mistakes}")).await;
    let checked = desk.run(&["check"]).await;
    assert_eq!(checked.code, 2);
    for mistake in [
        "another budget has",
        "not negative",
        "it needs a max_cost",
        "`week`",
    ] {
        assert!(checked.stderr.contains(mistake), "{}", checked.stderr);
    }
}
