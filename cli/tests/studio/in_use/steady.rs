//! The reader's place holds while turns run.

use std::fs;

use serde_json::json;
use tierline::testing::{Say, Script};

use super::desk::Desk;
use super::tab::Tab;

#[tokio::test(flavor = "multi_thread")]
async fn rows_arrive_by_themselves_until_the_list_is_in_use() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("first", "Hello.");
    let studio = desk.studio(&[]);
    tab.open(&studio.page("turns", &[]));
    desk.ask_for_refund("second");
    tab.wait_for("tbody tr:first-child", "paused");

    tab.point_at("tbody code", "first");
    desk.run("third", "Hello.");
    desk.json(&["cancel", "second"]);
    tab.wait_for(".update", "Show 1 new");
    tab.wait_for("tbody tr:first-child", "cancelled");
    assert_eq!(tab.texts("tbody code"), ["second", "first"]);
    tab.click(".update", "");
    assert_eq!(tab.texts("tbody code"), ["third", "second", "first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_focus_and_a_selection_in_the_list_outlast_a_batch() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("mine", "Where is A-1?");
    let studio = desk.studio(&[]);
    tab.open(&studio.page("turns", &[]));
    tab.run("all('.filters a').at(-1).focus()");
    tab.press_tab();
    tab.run("getSelection().selectAllChildren(one('tbody code'))");

    desk.batch(55, |_| "Hello.".to_owned());
    tab.wait_for(".update", "Show 50+ new");
    assert_eq!(tab.text(":focus"), "Where is A-1?");
    assert_eq!(tab.run("String(getSelection())"), "mine");
}

#[tokio::test(flavor = "multi_thread")]
async fn folds_panes_and_the_chosen_step_hold_as_a_turn_goes_on() {
    let Some(mut tab) = Tab::new() else { return };
    let script = Script::new([
        Say::call("slow_read", "{}"),
        Say::call("look_up", "{}"),
        Say::text("All done."),
    ]);
    let desk = Desk::with("", &[("primary", &script)]).await;
    let _owner = desk.start("live", &"A line.\n".repeat(50));
    let studio = desk.studio(&[]);
    tab.open(&studio.page("turn", &[("turn", "live")]));
    tab.wait_for(".step", "slow_read");
    tab.click(".step", "primary");
    tab.click(".offered summary", "refund");
    tab.wait_for("details[open] pre", "order");
    tab.run(
        "one('.pane').scrollTop = 200; getSelection().selectAllChildren(one('details[open] p'))",
    );
    let place =
        "[location.hash, one('.pane').scrollTop, String(getSelection()), one(':focus').tagName]";
    let address = tab.run("location.hash");

    fs::remove_file(desk.path("busy")).unwrap();
    tab.wait_for(".headline", "completed");
    assert_eq!(
        tab.run(place),
        json!([address, 200, "Refund an order.", "SUMMARY"])
    );
    assert_eq!(tab.run("one('.step').ariaCurrent"), "true");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_selected_command_stays_with_its_card_as_calls_come_and_go() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.ask_for_refund("A-1");
    let above = desk.ask_for_refund("A-2");
    let studio = desk.studio(&[]);
    tab.open(&studio.page("approvals", &[]));
    tab.click(".command pre", "approve A-1");
    let selection = "[String(getSelection()), one('pre', 'approve A-1').getBoundingClientRect().y]";
    let before = tab.run(selection);
    assert!(
        before[0]
            .as_str()
            .unwrap()
            .starts_with("tierline approve A-1 ")
    );

    desk.ask_for_refund("A-3");
    desk.json(&["deny", "A-2", &above, "--reason", "No.", "--actor", "lead"]);
    tab.wait_for(".update", "Show 1 new");
    tab.wait_for(".standing", "denied by lead");
    assert_eq!(tab.run(selection), before);
}
