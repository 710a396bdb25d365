//! Each tenant has its own terms, and they hold for billing too.

use reqwest::StatusCode;
use serde_json::{Value, json};
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::world::{CUSTOMER, World, completed, hand_over, refund};

fn failed(kind: &str) -> Value {
    json!({"type": "result", "status": "failed", "kind": kind})
}

#[tokio::test]
async fn a_tenants_key_and_instructions_go_with_every_request_and_the_backup_gets_none() {
    let primary = Script::new([
        hand_over(),
        refund("A-1", 12_000),
        Say::text("Paid."),
        Say::fail(Reason::Auth),
    ]);
    let backup = Script::new([Say::text("This one is on us.")]);
    let Some(world) = World::new(&primary, &backup).await else {
        return;
    };
    let replica = world.start_replica().await;
    world
        .schema
        .execute("UPDATE tenants SET provider_key = 'dummy-key-of-' || id")
        .await;

    replica.say("T-1", None).await;
    let path = replica.approval_path().await;
    let approval = json!({"decision": "approve", "by": "supervisor-1"});
    assert_eq!(replica.get("/bikes/approvals").await, json!([]));
    let (status, _) = replica
        .post(&path.replace("kettles", "bikes"), approval.clone())
        .await;
    assert_eq!(status, StatusCode::NOT_FOUND);
    assert_eq!(
        replica.post(&path, approval).await.1.pop(),
        Some(failed("exhausted"))
    );

    assert_eq!((primary.requests().len(), backup.requests().len()), (4, 0));
    for request in primary.requests() {
        assert!(request.system.contains("kettle shop"));
        assert_eq!(
            request.headers["authorization"],
            "Bearer dummy-key-of-kettles"
        );
    }
    world.schema.remove().await;
}

#[tokio::test]
async fn what_billing_spends_after_a_pause_comes_out_of_that_tenants_budget_alone() {
    let dear = Say::text("Paid.").usage(1_000_000_000, 1);
    let primary = Script::new([
        hand_over(),
        refund("A-1", 12_000),
        dear,
        Say::text("Hello."),
    ]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;

    replica.say("T-1", None).await;
    let path = replica.approval_path().await;
    let (_, mut events) = replica
        .post(&path, json!({"decision": "approve", "by": "supervisor-1"}))
        .await;
    assert_eq!(events.pop(), Some(failed("limit")));
    assert_eq!(replica.say("T-2", None).await, failed("limit"));

    let (_, mut events) = replica
        .post(
            "/bikes/customers/customer-1/turns/T-3",
            json!({"text": "Hi"}),
        )
        .await;
    assert_eq!(events.pop(), Some(completed("Hello.")));
    world.schema.remove().await;
}

#[tokio::test]
async fn the_guardrail_applies_each_tenants_own_rules() {
    let primary = Script::new([Say::text("We guarantee it.")]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;
    let say = async |path: &str| replica.post(path, json!({"text": "Hi"})).await.1;

    assert_eq!(
        say(&format!("{CUSTOMER}/turns/T-1")).await,
        [failed("refused")]
    );
    let allowed = say("/bikes/customers/customer-1/turns/T-2").await.pop();
    assert_eq!(allowed, Some(completed("We guarantee it.")));

    world
        .schema
        .execute("UPDATE tenants SET is_suspended = true")
        .await;
    assert_eq!(
        say("/bikes/customers/customer-1/turns/T-3").await,
        [failed("refused")]
    );
    assert_eq!(primary.requests().len(), 2);
    world.schema.remove().await;
}

#[tokio::test]
async fn a_tenant_that_is_suspended_while_a_refund_waits_pays_nothing() {
    let primary = Script::new([hand_over(), refund("A-1", 12_000)]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;
    replica.say("T-1", None).await;
    let path = replica.approval_path().await;

    world
        .schema
        .execute("UPDATE tenants SET is_suspended = true")
        .await;
    let approval = json!({"decision": "approve", "by": "supervisor-1"});
    assert_eq!(replica.post(&path, approval).await.1, [failed("refused")]);
    assert_eq!(world.payments().await, []);
    world.schema.remove().await;
}
