//! What a program in another language does, played by Temporal's command, which is written in Go.

use serde_json::{Value, json};
use tierline::ErrorKind;
use tierline::record::Cause;

use crate::world::{World, assert_says, until};

const START: &str = "start --type tierline.turn --task-queue turns";

async fn start(world: &World, turn: &str, argument: Option<Value>) {
    let workflow = format!("tierline:{turn}");
    world.command(START, &workflow, argument).await.unwrap();
}

async fn update(world: &World, name: &str, argument: Option<Value>) -> Result<Value, String> {
    let command = format!("update execute --name {name}");
    let updated = world.command(&command, "tierline:ticket", argument).await;
    Ok(updated?["result"].take())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_is_started_answered_and_awaited_by_name() {
    let world = World::new().await;
    let test = async {
        let argument = json!({
            "input": "note ask ask refund",
            "actor": "acme",
            "grants": ["notes"],
            "instructions": "Be brief.",
        });
        start(&world, "ticket", Some(argument)).await;
        let wait = async || update(&world, "wait", None).await.unwrap();
        let next_call = async || wait().await["pending"][0]["call"].take();

        let paused = wait().await;
        let call = world.stored("ticket").await.pending()[0].call().to_owned();
        let expected = json!({
            "turn": "ticket",
            "status": "paused",
            "error": null,
            "pending": [{"call": call, "tool": "ask", "supplied": true}],
            "unknown": [],
            "expires_at": null,
        });
        assert_eq!(paused, expected);
        let empty = update(&world, "supply", Some(json!({"call": call}))).await;
        assert_says(empty.unwrap_err(), "workflow: config: give either");
        let result = json!({"call": call, "result": "Blue."});
        update(&world, "supply", Some(result.clone()))
            .await
            .unwrap();
        let second_call = next_call().await;
        let again = update(&world, "supply", Some(result)).await;
        assert_says(again.unwrap_err(), "workflow: conflict: ");
        let error = json!({"call": second_call, "error": "They left."});
        update(&world, "supply", Some(error)).await.unwrap();

        let call = next_call().await;
        let misspelt = json!({"call": call, "approved": true, "by": "supervisor", "args": "{}"});
        let refused = update(&world, "decide", Some(misspelt)).await;
        assert_says(refused.unwrap_err(), "unknown field");
        let edit = json!({"call": call, "approved": true, "by": "supervisor", "arguments": r#"{"order": "B"}"#});
        update(&world, "decide", Some(edit)).await.unwrap();

        assert_eq!(
            world.closed("ticket").await["result"]["status"],
            "completed"
        );
        assert_eq!(
            world.desk.ledger(),
            ["note A for acme", "refund B for acme"]
        );
        let asked = world.desk.model.requests().pop().unwrap();
        assert_says(asked.system, "Be brief.");
        assert_eq!(asked.results[1], "Blue.");
        assert_says(&asked.results[2], "They left.");

        let next = json!({"input": "Thanks.", "actor": "acme", "after": "ticket"});
        start(&world, "next", Some(next)).await;
        assert_eq!(world.closed("next").await["status"], "COMPLETED");
        assert_eq!(world.stored("next").await.conversation(), Some("ticket"));
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_denial_runs_nothing() {
    let world = World::new().await;
    let test = async {
        world.turn("ticket", "refund").enqueue().await.unwrap();
        start(&world, "ticket", Some(Value::Null)).await;
        let call = update(&world, "wait", None).await.unwrap()["pending"][0]["call"].take();
        let denial =
            json!({"call": call, "approved": false, "by": "supervisor", "reason": "Too late."});
        update(&world, "decide", Some(denial)).await.unwrap();
        assert_says(world.output("ticket").await, "Too late.");
        assert!(world.desk.ledger().is_empty());
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wake_with_an_argument_does_not_stop_the_workflow() {
    let world = World::new().await;
    let test = async {
        let turn = world.turn("ticket", "ask");
        world.client.start(turn).await.unwrap();
        let result = json!({"call": world.held_call("ticket").await, "result": "Blue."});
        // It prints no JSON, and no complaint either.
        let signal = world.command("signal --name wake", "tierline:ticket", Some(json!({})));
        assert_eq!(signal.await.unwrap_err(), "");
        update(&world, "supply", Some(result)).await.unwrap();
        assert_says(world.output("ticket").await, "Blue.");
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grant_that_the_worker_takes_away_stays_lost_after_an_answer() {
    let world = World::new().await;
    let test = async {
        let turn = world.turn("ticket", "ask note").grants(["notes"]);
        world.client.start(turn).await.unwrap();
        let result = json!({"call": world.held_call("ticket").await, "result": "Blue."});
        update(&world, "supply", Some(result)).await.unwrap();
        world.output("ticket").await;
        let note = world.stored("ticket").await.actions().remove(1);
        assert_eq!(note.cause(), Some(Cause::NotGranted));
    };
    let worker = world.desk.worker().await;
    let worker = worker.prepare(async |_, turn| Ok(turn.still_granted(["refunds"])));
    world.with(worker, test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_that_cannot_be_honoured_fails_the_workflow() {
    let world = World::new().await;
    let test = async {
        world.turn("taken", "ask").await.unwrap();
        for (turn, argument, complaint) in [
            ("none", None, "config: the store has no turn"),
            (
                "shape",
                Some(json!("Hi")),
                "config: the workflow's argument",
            ),
            (
                "field",
                Some(json!({"input": "Hi", "grant": []})),
                "unknown field `grant`",
            ),
            (
                "empty",
                Some(json!({"input": "", "actor": "acme"})),
                "input is empty",
            ),
            ("nobody", Some(json!({"input": "Hi"})), "it has no actor"),
            (
                "taken",
                Some(json!({"input": "Hi", "actor": "acme"})),
                "conflict: ",
            ),
            (
                "spy",
                Some(json!({"input": "Hi", "actor": "rival", "after": "taken"})),
                "no turn `taken`",
            ),
        ] {
            start(&world, turn, argument).await;
            assert_says(&world.closed(turn).await["failure"]["message"], complaint);
        }
        let taken = world.closed("taken").await["failure"].take();
        assert_eq!(taken["applicationFailureInfo"]["type"], "conflict");
        world.command(START, "bare", None).await.unwrap();
        let closed = world.end_of("bare").await;
        assert_says(&closed["failure"]["message"], "must be `tierline:`");
        assert_eq!(world.desk.model.requests().len(), 1);
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_the_workflow_cancels_the_turn_though_the_worker_is_full() {
    let world = World::new().await;
    let test = async {
        let input = |input| Some(json!({"input": input, "actor": "acme"}));
        start(&world, "ticket", input("refund")).await;
        update(&world, "wait", None).await.unwrap();
        start(&world, "running", input("stall")).await;
        until(|| world.desk.model.requests().len() == 2).await;
        start(&world, "queued", input("refund")).await;

        for turn in ["ticket", "queued", "running"] {
            // It prints no JSON.
            let _ = world
                .command("cancel", &format!("tierline:{turn}"), None)
                .await;
            assert_eq!(world.closed(turn).await["status"], "CANCELED");
            let kind = world.stored(turn).await.failure().map(|(kind, _)| kind);
            assert_eq!(kind, Some(ErrorKind::Cancelled));
        }
        assert_eq!(world.desk.model.requests().len(), 2);
    };
    let worker = world.desk.worker().await.concurrency(1);
    world.with(worker, test).await;
}
