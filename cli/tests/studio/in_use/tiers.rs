//! The Tiers page.

use std::time::Duration;

use serde_json::{Value, json};
use tierline::providers::Reason;
use tierline::record::{Entry, Index};
use tierline::store::Lease;
use tierline::testing::{Say, Script};

use super::desk::{Desk, obliging};
use super::tab::Tab;

const DAY_MS: u64 = 86_400_000;

/// Stores a copy of a turn under another id, with a change to the JSON of each event.
async fn copy_turn(desk: &Desk, turn: &str, copy: &str, change: impl Fn(&mut Value)) {
    let store = desk.store().await;
    let record = store.load(turn).await.unwrap().unwrap();
    let changed = |entry: &Entry| {
        let mut event = json!(entry);
        change(&mut event);
        serde_json::from_value(event).unwrap()
    };
    let entries: Vec<Entry> = record.entries().iter().map(changed).collect();
    let lease = Lease::new(copy, Duration::ZERO);
    store
        .append(&lease, &entries, Index::of(&record))
        .await
        .unwrap();
}

fn taking(ms: f64) -> impl Fn(&mut Value) {
    move |event| {
        if event["type"] == "attempted" {
            event["first_output_ms"] = ms.into();
            event["total_ms"] = ms.into();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_chains_have_their_own_rows_and_a_cost_that_is_known_in_part_is_shown() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::with("[chain]\nid = 'billing'", &[("primary", &obliging())]).await;
    desk.run("billed", "Hello.");
    desk.edit_file("'billing'", "'support'");
    desk.batch(2, |_| "Hello.".to_owned());
    desk.edit_file("price =", "# price =");
    desk.run("unpriced", "Hello.");
    let studio = desk.studio(&[]);

    tab.open(&studio.page("tiers", &[]));
    assert_eq!(tab.texts(".chain-name bdi"), ["billing", "support"]);
    let cells = ".chain > .card td:is(:nth-child(-n + 2), :last-child)";
    assert_eq!(
        tab.texts(cells),
        [
            "primary",
            "1",
            "$0.020",
            "primary",
            "3",
            "$0.040 + 1 unpriced"
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_slow_request_does_not_flatten_the_plots() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("t", "Hello.");
    for ms in [200, 300, 400, 500, 600, 700, 800, 90_000] {
        copy_turn(&desk, "t", &ms.to_string(), taking(ms.into())).await;
    }
    let studio = desk.studio(&[]);

    tab.open(&studio.page("tiers", &[]));
    let are_wide =
        "all('.track .box').map((box) => box.offsetWidth > box.parentNode.offsetWidth / 10)";
    assert_eq!(tab.run(are_wide), json!([true, true]));
    assert_eq!(tab.texts(".beyond"), ["→ 90 s", "→ 90 s"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_period_chooses_the_turns_whose_fallbacks_and_latency_are_drawn_over_time() {
    let Some(mut tab) = Tab::new() else { return };
    let down = Script::new([Say::fail(Reason::Unavailable)]);
    let tiers = [("primary", &down), ("backup", &obliging())];
    let desk = Desk::with("[chain]\nretries = 0", &tiers).await;
    desk.run("today", "Hello.");
    for (copy, days) in [("recent", 3), ("as-recent", 3), ("old", 20)] {
        let age = |event: &mut Value| {
            taking(750.0)(event);
            event["at"] = (event["at"].as_u64().unwrap() - days * DAY_MS).into();
        };
        copy_turn(&desk, "today", copy, age).await;
    }
    let studio = desk.studio(&[]);

    tab.open(&studio.page("tiers", &[]));
    for (period, turns) in [
        ("24 hours", "1 turn"),
        ("30 days", "4 turns"),
        ("7 days", "3 turns"),
    ] {
        tab.click(".filters a", period);
        tab.wait_for(".heading", &format!("From {turns}."));
    }
    let told = |mark| format!("all('.column:has({mark})').map((it) => it.title.split('\\n')[1])");
    assert_eq!(
        tab.run(&told(".stack")),
        json!([
            "primary: 2 fallbacks, 2 requests",
            "primary: 1 fallback, 1 request"
        ])
    );
    assert_eq!(tab.run(&told(".dot"))[0], "backup: p50 750 ms, p95 750 ms");
}
