//! Money is paid once, whatever happens to the replicas.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::StatusCode;
use serde_json::{Value, json};
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::world::{World, completed, hand_over, refund};

#[tokio::test]
async fn a_childs_refund_is_held_by_one_replica_paid_by_a_second_and_finished_by_a_third() {
    // Each reply costs twice the one before, so only one sum of them is right.
    let replies = [
        hand_over(),
        refund("A-1", 12_000),
        Say::text("Paid."),
        Say::text("Refunded."),
    ];
    let sized = replies.into_iter().zip([1, 2, 4, 8]);
    let primary = Script::new(sized.map(|(say, size)| say.usage(1000 * size, 100 * size)));
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let (mut first, mut second) = tokio::join!(world.start_replica(), world.start_replica());

    assert_eq!(first.say("T-1", None).await["status"], "paused");
    first.process.kill().await.unwrap();

    // The payment waits for this row until its replica is dead, and then goes through.
    let mut gate = world.shop.begin().await.unwrap();
    sqlx::query("SELECT 1 FROM orders FOR UPDATE")
        .execute(&mut *gate)
        .await
        .unwrap();
    let path = second.approval_path().await;
    let half = json!({"order_id": "A-1", "cents": 6_000});
    let approval = json!({"decision": "approve", "by": "supervisor-1", "arguments": half});
    let blocked =
        "SELECT 1 FROM pg_locks WHERE relation = 'orders'::regclass AND locktype = 'tuple'";
    tokio::select! {
        events = second.post(&path, approval) => unreachable!("the payment did not wait: {events:?}"),
        () = world.until(blocked) => {}
    }
    second.process.kill().await.unwrap();
    gate.commit().await.unwrap();
    world.until("SELECT 1 FROM payments").await;

    // Nobody asks the third replica to: it finds the turn when the lease has run out.
    let third = world.start_replica().await;
    assert_eq!(
        third.get("/kettles/turns/T-1").await["billing"][0]["outcome"],
        "unknown"
    );
    let finished = async {
        while world.record("T-1").await.unwrap().summary()["status"] != "completed" {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), finished)
        .await
        .unwrap();
    assert_eq!(third.say("T-1", None).await, completed("Refunded."));

    assert_eq!(world.payments().await, [("A-1".to_owned(), 6_000)]);
    let paid = &third.get("/kettles/turns/T-1").await["billing"][0];
    assert_eq!(paid["outcome"], "ran");
    assert_eq!(paid["arguments"], half);
    assert_eq!(paid["proposed_arguments"]["cents"], 12_000);
    assert_eq!(paid["decision"]["by"], "supervisor-1");
    assert_eq!(paid["actor"], "kettles/customer-1");

    let parent = world.record("T-1").await.unwrap();
    let child = parent.actions()[0].child().unwrap().to_owned();
    let child = world.record(&child).await.unwrap();
    let caller = child.start().unwrap().caller.as_ref().unwrap();
    assert_eq!(
        (&*caller.turn, &*caller.call),
        ("T-1", parent.actions()[0].call())
    );

    let attempts = parent.attempts().chain(child.attempts());
    let costs: Vec<f64> = attempts.map(|attempt| attempt.cost.unwrap()).collect();
    assert_eq!((costs.len(), primary.requests().len()), (4, 4));
    let total = third.get("/kettles/turns/T-1").await["cost"]
        .as_f64()
        .unwrap();
    assert!(
        (total / costs.iter().sum::<f64>() - 1.0).abs() < 1e-9,
        "{total} of {costs:?}"
    );
    assert!(
        (total / costs[0] - 15.0).abs() < 1e-9,
        "{total} of {costs:?}"
    );
    world.schema.remove().await;
}

#[tokio::test]
async fn a_refund_is_paid_once_through_a_double_click_and_an_outage() {
    let primary = Script::new([
        hand_over(),
        refund("A-1", 12_000),
        Say::fail(Reason::Unavailable),
    ]);
    let backup = Script::new([Say::text("Paid."), Say::text("It is on its way.")]);
    let Some(world) = World::new(&primary, &backup).await else {
        return;
    };
    let replicas = join_all((0..2).map(|_| world.start_replica())).await;

    assert_eq!(replicas[0].say("T-1", None).await["status"], "paused");
    assert_eq!(world.payments().await, []);

    let path = replicas[1].approval_path().await;
    let approval = json!({"decision": "approve", "by": "supervisor-1"});
    let clicks = replicas
        .iter()
        .map(|replica| replica.post(&path, approval.clone()));
    let mut clicks = join_all(clicks).await;
    clicks.sort_by_key(|(status, _)| *status);
    assert_eq!(
        [clicks[0].0, clicks[1].0],
        [StatusCode::OK, StatusCode::CONFLICT]
    );

    let (result, deltas) = clicks[0].1.split_last().unwrap();
    assert_eq!(*result, completed("It is on its way."));
    let shown: String = deltas
        .iter()
        .filter_map(|delta| delta["text"].as_str())
        .collect();
    assert_eq!(shown, result["text"]);
    assert_eq!(world.payments().await, [("A-1".to_owned(), 12_000)]);
    assert_eq!(
        backup.requests()[0].results,
        ["Refunded 12000 cents on order A-1."]
    );
    assert_eq!(replicas[0].get("/kettles/approvals").await, json!([]));
    world.schema.remove().await;
}

#[tokio::test]
async fn only_a_small_refund_on_ones_own_order_needs_nobody() {
    let primary = Script::new([
        hand_over(),
        refund("B-1", 100),
        refund("A-2", 901),
        refund("A-1", 5_000),
        refund("A-1", 4_999),
        Say::text("Done."),
    ]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;

    assert_eq!(replica.say("T-1", None).await, completed("Done."));
    let audit = replica.get("/kettles/turns/T-1").await;
    let log = audit["billing"].as_array().unwrap();
    let causes: Value = log.iter().map(|action| action["cause"].clone()).collect();
    assert_eq!(
        causes,
        json!(["out-of-scope", "out-of-scope", null, "out-of-scope"])
    );
    assert_eq!(world.payments().await, [("A-1".to_owned(), 5_000)]);
    world.schema.remove().await;
}
