//! The Model panel, held against what the provider received.

use std::time::Duration;

use tierline::testing::{Say, Script};

use super::desk::{Desk, obliging};
use super::tab::Tab;

#[tokio::test(flavor = "multi_thread")]
async fn malformed_arguments_are_shown_as_they_were_sent_back() {
    let Some(mut tab) = Tab::new() else { return };
    let malformed = r#"{"order": A-1}"#;
    let script = Script::new([Say::call("look_up", malformed), Say::text("Sorry.")]);
    let desk = Desk::with("", &[("primary", &script)]).await;
    desk.run("t", "Where is A-1?");
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "t")]));
    tab.click("summary", "The conversation as sent");
    tab.wait_for("details .line.call footer", malformed);
    let messages = script.requests()[1].body["messages"].take();
    let mut messages = messages.as_array().unwrap().iter();
    let reply = messages.find(|it| it["role"] == "assistant").unwrap();
    let received = &reply["tool_calls"][0]["function"]["arguments"];
    assert_eq!(*received, tab.text("details .line.call pre"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_a_filter_stopped_is_not_called_silence() {
    let Some(mut tab) = Tab::new() else { return };
    let stream = r#"data: {"choices": [{"delta": {"content": "Here is how"}}]}

data: {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}

data: [DONE]

"#;
    let desk = Desk::with("", &[("primary", &Script::new([Say::raw(200, stream)]))]).await;
    desk.run("t", "Tell me how.");
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "t")]));
    for place in [".exchange .failure", ".answer .failure"] {
        let said = tab.text(place);
        assert!(said.contains("content filter"), "{said}");
        assert!(said.contains("after its output had begun"), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_hedge_the_attempt_that_answered_is_shown() {
    let Some(mut tab) = Tab::new() else { return };
    let slow = Script::new([Say::text("Late.").after(Duration::from_hours(1))]);
    let tiers = [("primary", &slow), ("backup", &obliging())];
    let desk = Desk::with("[chain]\nhedge_after = '20ms'", &tiers).await;
    desk.run("t", "Hello there.");
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "t")]));
    assert_eq!(tab.text(".inspector [data-key='Tier'] dd"), "backup");
    assert_eq!(tab.text(".answer pre"), "Hello there.");
    tab.click(".step.is-attempt", "primary");
    tab.wait_for(".answer", "The request to primary was given up");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hedge_that_lost_is_not_the_attempt_that_is_shown() {
    let Some(mut tab) = Tab::new() else { return };
    let hedge = Script::new([Say::text("Late.").after(Duration::from_hours(1))]);
    let first = Script::new([Say::text("In time.").after(Duration::from_secs(1))]);
    let tiers = [("primary", &first), ("backup", &hedge)];
    let desk = Desk::with("[chain]\nhedge_after = '1ms'", &tiers).await;
    desk.run("t", "Hello.");
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "t")]));
    assert_eq!(tab.texts(".step .status"), ["answered", "cancelled"]);
    assert_eq!(tab.text(".answer pre"), "In time.");
}
