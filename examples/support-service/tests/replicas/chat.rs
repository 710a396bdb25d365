//! What a customer can do, and what a stranger cannot.

use reqwest::StatusCode;
use serde_json::json;
use tierline::testing::{Say, Script};

use crate::world::{CUSTOMER, World, completed, hand_over, refund};

/// The same name, at another tenant.
const STRANGER: &str = "/bikes/customers/customer-1";

#[tokio::test]
async fn a_conversation_goes_on_across_replicas_and_only_for_its_owner() {
    let primary = Script::new([
        Say::call("ask_customer", json!({"question": "Which order?"})),
        Say::call("receipt", json!({"order_id": "A-2"})),
        Say::text("I see the receipt."),
        Say::text("Goodbye."),
    ]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let (one, other) = tokio::join!(world.start_replica(), world.start_replica());

    let asked = &one.say("T-1", None).await["questions"][0];
    assert_eq!(asked["question"], "Which order?");
    assert_eq!(one.get("/kettles/approvals").await, json!([]));
    let answer = json!({"call": asked["call"], "text": "A-2"});
    let (status, _) = other
        .post(&format!("{STRANGER}/turns/T-1/answer"), answer.clone())
        .await;
    assert_eq!(status, StatusCode::NOT_FOUND);
    let (_, mut events) = other
        .post(&format!("{CUSTOMER}/turns/T-1/answer"), answer)
        .await;
    assert_eq!(events.pop(), Some(completed("I see the receipt.")));

    let follow = json!({"text": "What did I order?", "after": "T-1"});
    let (status, _) = one.post(&format!("{STRANGER}/turns/T-2"), follow).await;
    assert_eq!(status, StatusCode::BAD_REQUEST);
    assert_eq!(one.say("T-2", Some("T-1")).await, completed("Goodbye."));

    let requests = primary.requests();
    assert_eq!(requests.len(), 4);
    assert_eq!(requests[3].results[0], "A-2");
    let body = requests[3].body.to_string();
    assert!(body.contains("data:image/png;base64,iVBOR"), "{body}");
    world.schema.remove().await;
}

#[tokio::test]
async fn a_cancelled_refund_cannot_be_approved() {
    let primary = Script::new([
        hand_over(),
        refund("A-1", 12_000),
        Say::text("Anything else?"),
    ]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;
    replica.say("T-1", None).await;
    let path = replica.approval_path().await;

    let cancel = async |who| {
        replica
            .post(&format!("{who}/turns/T-1/cancel"), json!({}))
            .await
            .0
    };
    assert_eq!(cancel(STRANGER).await, StatusCode::NOT_FOUND);
    assert_eq!(cancel(CUSTOMER).await, StatusCode::NO_CONTENT);

    let (status, _) = replica
        .post(&path, json!({"decision": "approve", "by": "supervisor-1"}))
        .await;
    assert!(status.is_client_error(), "{status}");
    assert_eq!(replica.get("/kettles/approvals").await, json!([]));
    assert_eq!(
        replica.say("T-2", Some("T-1")).await,
        completed("Anything else?")
    );
    assert_eq!(world.payments().await, []);
    world.schema.remove().await;
}

#[tokio::test]
async fn erasing_a_customer_takes_billings_turn_too_and_nobody_elses() {
    let primary = Script::new([hand_over(), refund("A-1", 12_000), Say::text("Hello.")]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;
    replica.say("T-1", None).await;
    replica
        .post(&format!("{STRANGER}/turns/T-2"), json!({"text": "Hi"}))
        .await;
    let parent = world.record("T-1").await.unwrap();

    let erased = replica.delete(CUSTOMER).await;
    assert_eq!(
        erased,
        json!({"erased": 2, "still_held_by": [], "unreadable": 0})
    );
    assert!(world.record("T-1").await.is_none());
    assert!(
        world
            .record(parent.actions()[0].child().unwrap())
            .await
            .is_none()
    );
    assert!(world.record("T-2").await.is_some());
    world.schema.remove().await;
}
