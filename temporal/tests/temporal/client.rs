//! Turns that a Rust client starts and answers.

use serde_json::json;
use tierline::record::{Cause, Status};
use tierline::{Agent, Decision, ErrorKind};
use tierline_temporal::{Client, Error};

use crate::world::{World, assert_says, caller, until};

#[track_caller]
fn kind(error: Error) -> ErrorKind {
    match error {
        Error::Turn(error) => error.kind(),
        other => unreachable!("{other}"),
    }
}

fn approval() -> Decision {
    Decision::approve("supervisor")
}

#[tokio::test(flavor = "multi_thread")]
async fn input_results_and_edits_reach_the_worker_and_never_temporal() {
    let world = World::new().await;
    let client = &world.client;
    let test = async {
        // Temporal takes no payload of more than 2 MB.
        let input = format!("ask refund\n{}", "secret ".repeat(400_000));
        client.start(world.turn("ticket", &input)).await.unwrap();

        let asked = world.held_call("ticket").await;
        let answer = Ok("A secret.".into());
        client
            .supply(caller(), "ticket", &asked, answer)
            .await
            .unwrap();
        let held = world.held_call("ticket").await;
        let unusable = Decision::approve_with("supervisor", json!({"order": 7}));
        let refused = client.decide(caller(), "ticket", &held, unusable).await;
        assert_eq!(kind(refused.unwrap_err()), ErrorKind::Config);
        let edit = Decision::approve_with("supervisor", json!({"order": "secret"}));
        client
            .decide(caller(), "ticket", &held, edit)
            .await
            .unwrap();

        assert_says(world.output("ticket").await, "A secret.");
        assert_eq!(world.desk.ledger(), ["refund secret for acme"]);
        assert_eq!(world.closed("ticket").await["status"], "COMPLETED");
        assert!(world.temporal_has_stored(&held));
        assert!(!world.temporal_has_stored("secret"));
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_workflow_stays_open_for_an_expiry_and_for_a_draft() {
    let world = World::new().await;
    let client = &world.client;
    let test = async {
        client.start(world.turn("expiry", "waive")).await.unwrap();
        assert_eq!(world.closed("expiry").await["status"], "COMPLETED");
        let waived = world.stored("expiry").await.actions().remove(0);
        assert_eq!(waived.cause(), Some(Cause::Expired));

        client.start(world.turn("draft", "email")).await.unwrap();
        let draft = world.held_call("draft").await;
        assert_eq!(world.stored("draft").await.status(), Status::Completed);
        let decide = json!({"call": draft, "approved": true, "by": "supervisor"});
        let update = world.command(
            "update execute --name decide",
            "tierline:draft",
            Some(decide),
        );
        update.await.unwrap();
        assert_eq!(world.closed("draft").await["status"], "COMPLETED");
        assert_eq!(world.desk.ledger(), ["email A for acme"]);
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_that_fails_is_tried_again_only_when_it_is_resumed() {
    let world = World::new().await;
    let client = &world.client;
    let test = async {
        client.start(world.turn("ticket", "break")).await.unwrap();
        for _ in 0..2 {
            let failure = client.wait("ticket").await.unwrap_err();
            assert_eq!(kind(failure), ErrorKind::Exhausted);
            let closed = world.closed("ticket").await;
            assert_eq!(
                closed["failure"]["applicationFailureInfo"]["type"],
                "exhausted"
            );
            assert_eq!(world.desk.model.requests().len(), 1);
            client.wake("ticket").await.unwrap();
        }
        client.resume(caller(), "ticket").await.unwrap();
        world.output("ticket").await;
        assert_eq!(world.desk.model.requests().len(), 2);
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_ends_a_running_or_paused_turn_and_its_workflow() {
    let world = World::new().await;
    let client = &world.client;
    let test = async {
        client.start(world.turn("running", "stall")).await.unwrap();
        until(|| !world.desk.model.requests().is_empty()).await;
        client.start(world.turn("paused", "refund")).await.unwrap();
        world.held_call("paused").await;

        let stranger = Agent::<()>::builder("other", world.agent.chain().clone());
        let stranger = stranger.store(world.agent.store().unwrap().clone());
        let stranger = Client::new(stranger.build().unwrap(), world.queue.clone());
        assert_says(stranger.cancel("paused").await.unwrap_err(), "has no turn");

        for turn in ["running", "paused"] {
            client.cancel(turn).await.unwrap();
            let ended = client.wait(turn).await.unwrap_err();
            assert_eq!(kind(ended), ErrorKind::Cancelled);
            assert_eq!(world.closed(turn).await["status"], "CANCELED");
        }
        assert!(world.desk.ledger().is_empty());
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_stored_and_never_reached_temporal_goes_on_when_it_is_asked_for() {
    let world = World::new().await;
    let test = async {
        world.turn("ticket", "refund").enqueue().await.unwrap();
        let held = world.held_call("ticket").await;

        let lost = world.agent.decide(caller(), "ticket", &*held, approval());
        lost.enqueue().await.unwrap();
        let again = world
            .client
            .decide(caller(), "ticket", &held, approval())
            .await;
        assert_eq!(kind(again.unwrap_err()), ErrorKind::Conflict);
        assert_eq!(world.closed("ticket").await["status"], "COMPLETED");
        assert_eq!(world.desk.ledger(), ["refund A for acme"]);
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_that_cannot_reach_temporal_names_the_stored_turn() {
    let world = World::new().await;
    let turn = world.agent.turn(caller(), "refund");
    drop(world.server);
    let Err(Error::Unscheduled { turn, .. }) = world.client.start(turn).await else {
        unreachable!("no server is there to schedule it");
    };
    assert!(world.agent.outcome(&turn).await.unwrap().is_none());
}
