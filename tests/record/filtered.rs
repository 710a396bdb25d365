//! A turn that a content filter stopped, and the turns that follow it.

use tierline::providers::Reason;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, ErrorKind, store};

use crate::desk::{Desk, assert_says, builder, calls, note, record};

/// Refuses any request that holds the word `foul`.
fn prude() -> Script {
    Script::from_fn(|seen| {
        if seen.body.to_string().contains("did note foul") || seen.user.concat().contains("foul") {
            Say::fail(Reason::ContentFilter)
        } else if seen.user.last().unwrap() == "Note it." {
            calls(["note foul"])
        } else {
            Say::text("Hello.")
        }
    })
}

#[tokio::test]
async fn a_refused_input_stays_in_its_record_and_out_of_later_turns() {
    let model = prude();
    let agent = builder(&model, []).store(store::memory()).build().unwrap();
    let turn = |id: &str, input: &str| agent.turn(Desk::default(), input).id(id);
    turn("1", "Hi.").await.unwrap();
    let refused = turn("2", "Something foul.").after("1").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Refused);
    assert_says(serde_json::json!(refused.record()), "Something foul.");

    turn("3", "Sorry.").after("2").await.unwrap();
    let sent = model.requests().pop().unwrap().user;
    assert_eq!((&*sent[0], &*sent[2]), ("Hi.", "Sorry."));
    assert_says(&sent[1], "a filter stopped");

    let again = agent.resume(Desk::default(), "2").await.unwrap_err();
    assert_eq!(again.kind(), ErrorKind::Refused);
}

#[tokio::test]
async fn a_refused_turns_write_is_still_told_without_its_result() {
    let model = prude();
    let agent = builder(&model, [note()]).build().unwrap();
    let refused = agent.turn(Desk::default(), "Note it.").await.unwrap_err();
    let history = refused.record().unwrap().history();
    assert_eq!(history, refused.record().unwrap().history());

    record(agent.turn(Desk::default(), "Well?").history(history).await);
    let seen = model.requests().pop().unwrap();
    assert_says(&seen.body, r#"{\"order\":\"foul\"}"#);
    assert_says(&seen.results[0], "The call ran");
}

#[tokio::test]
async fn a_refusal_counts_even_if_the_turn_failed_for_a_later_tiers_reason() {
    let down = Script::new([Say::fail(Reason::Unavailable)]);
    let chain = Chain::new("chain", prude().forced("prude")).fallback(down.forced("down"));
    let chain = chain.retries(0).fall_back_on_content_filter(true);
    let agent = Agent::builder("desk", chain).build().unwrap();
    let failed = agent.turn((), "Something foul.").await.unwrap_err();
    assert_eq!(failed.kind(), ErrorKind::Exhausted);
    let history = failed.record().unwrap().history();
    agent.turn((), "Sorry.").history(history).await.unwrap();
}
