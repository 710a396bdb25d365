//! Getting to a turn, a step or a decision, and back.

use std::collections::HashSet;

use serde_json::json;
use tierline::testing::{Say, Script};

use super::desk::Desk;
use super::tab::Tab;

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_is_found_by_its_id_its_actor_or_its_words() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("invoice-77", "Hello.");
    desk.run("words", "My parcel went to Lisbon.");
    desk.json(&["run", "Hi.", "--id", "theirs", "--actor", "desk-9"]);
    desk.batch(55, |_| "Hello.".to_owned());
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turns", &[]));
    assert!(!tab.text("tbody").contains("invoice-77"));
    for (sought, id) in [
        ("invoice-7", "invoice-77"),
        ("lisbon parcel", "words"),
        ("desk-9", "theirs"),
    ] {
        tab.fill(".search", sought);
        tab.wait_for("tbody code", id);
        assert_eq!(tab.texts("tbody code"), [id]);
    }
    assert!(tab.text("tbody").contains("desk-9"));
    assert_eq!(tab.run("location.hash"), "#turns?search=desk-9");
    tab.fill(".search", "nowhere");
    tab.wait_for(".notice", "No turn matches");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_conversation_is_read_through_from_its_first_turn() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    let letter = format!("Dear desk,\n{}\nThe last line.", "word ".repeat(100));
    desk.run("c1", &letter);
    for (id, parent) in [("c2", "c1"), ("c3", "c2"), ("c4", "c3")] {
        desk.json(&["run", id, "--id", id, "--continue", parent]);
    }
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "c1")]));
    assert_eq!(tab.texts(".exchange .prose")[0], letter);
    tab.click(".neighbours a", "Next");
    tab.wait_for("h1", "c2");
    tab.click(".neighbours a", "Read it all");
    tab.wait_for("h1", "Conversation");
    for side in [".asked .prose", ".answered .prose"] {
        assert_eq!(tab.texts(side), [&letter, "c2", "c3", "c4"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_decision_on_an_old_turn_is_at_the_top_of_the_log() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    let call = desk.ask_for_refund("old");
    desk.batch(60, |at| format!(r#"Call refund {{"order": "B-{at}"}}"#));
    desk.json(&["approve", "old", &call, "--actor", "lead"]);
    let studio = desk.studio(&[]);

    tab.open(&studio.page("decisions", &[]));
    let top = tab.text("tbody tr:first-child");
    assert!(
        top.contains(r#""old""#) && top.contains("approved by lead"),
        "{top}"
    );
    tab.click(".pager a", "Older");
    tab.wait_for("tbody", r#""B-0""#);
    assert_eq!(tab.texts("tbody tr").len(), 11);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_to_a_late_step_brings_it_into_view() {
    let Some(mut tab) = Tab::new() else { return };
    let mut lookups = Say::text("");
    for order in 0..70 {
        lookups = lookups.and_call("look_up", json!({"order": order}));
    }
    let script = Script::new([lookups, Say::text("Done.")]);
    let desk = Desk::with("[agent]\nmax_tool_calls = 100", &[("primary", &script)]).await;
    desk.run("long", "Look them all up.");
    let studio = desk.studio(&[]);
    let steps = studio.api("turn", &[("turn", "long")]).await["steps"].take();
    let seq = steps[60]["seq"].to_string();

    for width in [1400, 390] {
        tab.resize(width, 800);
        tab.open(&studio.page("turn", &[("turn", "long"), ("step", &seq)]));
        tab.wait_until(
            "all('.step').slice(60, 61).some((step) => {
                const { x, y, height } = step.getBoundingClientRect();
                const seen = document.elementFromPoint(x + 20, y + height / 2);
                return step.ariaCurrent && step.contains(seen);
            })",
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn back_returns_to_the_same_place_in_the_list() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.batch(40, |at| format!("Question {at}."));
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turns", &[]));
    tab.point_at("tbody a", "Question 3.");
    let place = tab.run("scrollY");
    assert_ne!(place, 0);
    tab.click("tbody a", "Question 3.");
    tab.wait_for("h1", "Question 3.");
    tab.run("history.back()");
    tab.wait_for("h1", "Turns");
    assert_eq!(tab.run("scrollY"), place);
    assert_eq!(tab.text(":focus"), "Question 3.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_outlasts_a_restart_and_its_error_clears() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("ended", "Hello.");
    let studio = desk.studio(&[]);
    let port = studio.url.port().unwrap();

    tab.open(&studio.page("turn", &[("turn", "ended")]));
    drop(studio);
    tab.wait_for(".outage", "has stopped");
    assert_eq!(tab.texts("h1, #pulse"), ["offline", "Hello."]);
    let _studio = desk.studio_on(port, &[]);
    tab.wait_until("!one('.outage')");
    assert_eq!(tab.texts("h1, #pulse"), ["live", "Hello."]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_page_has_a_title_of_its_own() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("t", "Where is A-1?");
    let studio = desk.studio(&[]);

    let mut titles = HashSet::new();
    for view in super::VIEWS {
        tab.open(&studio.page(view, &[("turn", "t")]));
        assert!(titles.insert(tab.text("title")), "{view}: {titles:?}");
    }
    assert!(titles.contains("Where is A-1? · tierline Studio"));
}
