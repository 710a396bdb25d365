//! Turns that follow each other.

use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, ErrorKind};

use crate::desk::{Desk, Office, assert_says, calls, note, record, refund};

#[tokio::test]
async fn a_result_names_its_actor_parent_and_conversation() {
    let office = Office::new([], []);
    let turn = |id: &str| office.agent.turn(Desk::default(), "And?").id(id);
    let first = office.run().await.summary();
    turn("second").after("ticket").await.unwrap();
    let third = record(turn("third").after("second").await).summary();

    let fields = ["actor", "parent", "conversation"];
    assert_eq!(
        json!(fields.map(|field| &first[field])),
        json!(["customer", null, "ticket"])
    );
    assert_eq!(
        json!(fields.map(|field| &third[field])),
        json!([null, "second", "ticket"])
    );
}

#[tokio::test]
async fn the_model_is_the_one_that_gave_the_last_reply() {
    let down = || Say::fail(Reason::BadRequest);
    let (small, large) = (
        Script::new([down()]),
        Script::new([calls(["note A"]), down()]),
    );
    let chain = Chain::new("chain", small.forced("small")).fallback(large.forced("large"));
    let agent = Agent::builder("support", chain)
        .tool(note())
        .build()
        .unwrap();
    let error = agent.turn(Desk::default(), "Help.").await.unwrap_err();
    assert_eq!(error.record().unwrap().model(), Some("large"));
}

#[tokio::test]
async fn after_own_finds_only_a_turn_of_the_same_agent_and_actor() {
    let office = Office::new([refund()], [Say::text("Hello."), calls(["refund A"])]);
    office.run().await;
    office
        .agent
        .turn(Desk::default(), "Refund.")
        .id("paused")
        .actor("customer")
        .await
        .unwrap();
    let specialist = Agent::builder("specialist", office.agent.chain().clone());
    let specialist: Agent<Desk> = specialist.store(office.store.clone()).build().unwrap();

    let turn = |agent: &Agent<Desk>| agent.turn(Desk::default(), "And?");
    let strangers = [
        turn(&office.agent).actor("stranger").after_own("ticket"),
        turn(&office.agent).actor("stranger").after_own("paused"),
        turn(&office.agent).after_own("ticket"),
        turn(&office.agent).actor("customer").after_own("absent"),
        turn(&specialist).actor("customer").after_own("ticket"),
    ];
    for stranger in strangers {
        let error = stranger.await.unwrap_err();
        assert_eq!((error.kind(), error.record()), (ErrorKind::Config, None));
        assert_says(error, "of this agent and this actor");
    }
    assert_eq!(office.model.requests().len(), 2);
    turn(&office.agent)
        .after_own("ticket")
        .actor("customer")
        .await
        .unwrap();
    turn(&specialist).after("ticket").await.unwrap();
}

#[tokio::test]
async fn instructions_last_for_their_turn_and_no_longer() {
    let office = Office::new([refund()], [calls(["refund A"])]);
    let turn = office
        .turn()
        .instructions("The tenant is Acme.")
        .instructions("Be brief.");
    let paused = record(turn.await);
    office.approve(&paused.pending()[0]).await.unwrap();
    office
        .agent
        .turn(Desk::default(), "And?")
        .after("ticket")
        .await
        .unwrap();

    let prompts = Vec::from_iter(office.model.requests().into_iter().map(|seen| seen.system));
    let own = "The tenant is Acme.\n\nBe brief.";
    assert_eq!(prompts, [own, own, ""]);
    let other = office.turn().instructions("The tenant is Bolt.").await;
    assert_eq!(other.unwrap_err().kind(), ErrorKind::Conflict);
}
