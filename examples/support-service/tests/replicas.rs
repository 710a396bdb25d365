//! The service as real processes on one Postgres, with simulated providers.
#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

#[path = "../../../tests/support/postgres.rs"]
mod postgres;

use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::{Client, StatusCode};
use serde_json::{Value, json};
use sqlx::PgPool;
use tierline::providers::Reason;
use tierline::testing::{Say, Script, Server};
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::process::{Child, Command};

use crate::postgres::Schema;

/// What the replicas share.
struct World {
    schema: Schema,
    shop: PgPool,
    providers: [Server; 2],
}

struct Replica {
    process: Child,
    url: String,
    client: Client,
}

impl World {
    async fn new(primary: &Script, backup: &Script) -> Option<Self> {
        let schema = Schema::create().await?;
        let providers = [
            primary.serve().await.unwrap(),
            backup.serve().await.unwrap(),
        ];
        Some(Self {
            shop: PgPool::connect(&schema.url).await.unwrap(),
            schema,
            providers,
        })
    }

    async fn start_replica(&self) -> Replica {
        let mut command = Command::new(env!("CARGO_BIN_EXE_support-service"));
        command
            .env("DATABASE_URL", &self.schema.url)
            .env("ADDRESS", "127.0.0.1:0");
        command
            .env("PRIMARY_URL", self.providers[0].url())
            .env("BACKUP_URL", self.providers[1].url());
        let mut process = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        Replica {
            process,
            url,
            client: Client::builder().no_proxy().build().unwrap(),
        }
    }

    async fn payments(&self) -> Vec<(String, i64)> {
        sqlx::query_as("SELECT order_id, cents FROM payments")
            .fetch_all(&self.shop)
            .await
            .unwrap()
    }

    /// Waits until a query finds a row.
    async fn until(&self, query: &'static str) {
        for _ in 0..6000 {
            if sqlx::query(query)
                .fetch_optional(&self.shop)
                .await
                .unwrap()
                .is_some()
            {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        unreachable!("nothing came of {query}");
    }
}

impl Replica {
    /// The status, and the events that were streamed.
    async fn post(&self, path: &str, body: Value) -> (StatusCode, Vec<Value>) {
        let request = self
            .client
            .post(format!("{}{path}", self.url))
            .header("content-type", "application/json");
        let response = request.body(body.to_string()).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
        (
            status,
            data.map(|data| serde_json::from_str(data).unwrap())
                .collect(),
        )
    }

    async fn get(&self, path: &str) -> Value {
        let response = self
            .client
            .get(format!("{}{path}", self.url))
            .send()
            .await
            .unwrap();
        serde_json::from_str(&response.text().await.unwrap()).unwrap()
    }

    async fn ask(&self) -> Vec<Value> {
        self.post(
            "/tickets/T-1",
            json!({"customer": "customer-1", "text": "I want my money back."}),
        )
        .await
        .1
    }
}

fn refund(order: &str, cents: u32) -> Say {
    Say::call("refund", json!({"order_id": order, "cents": cents}))
}

fn completed(text: &str) -> Value {
    json!({"type": "result", "status": "completed", "text": text})
}

#[tokio::test]
async fn a_refund_is_paid_once_through_a_kill_a_double_click_and_an_outage() {
    let lookup = Say::call("lookup_order", json!({"order_id": "A-1"}));
    let primary = Script::new([
        lookup,
        refund("A-1", 12_000),
        Say::fail(Reason::Unavailable),
    ]);
    let backup = Script::new([Say::text("Your refund is on its way.")]);
    let Some(world) = World::new(&primary, &backup).await else {
        return;
    };
    let mut replicas = join_all((0..3).map(|_| world.start_replica())).await;

    assert_eq!(replicas[0].ask().await.last().unwrap()["status"], "paused");
    assert_eq!(world.payments().await, []);
    replicas[0].process.kill().await.unwrap();
    replicas[0] = world.start_replica().await;

    let waiting = replicas[2].get("/approvals").await;
    let call = waiting[0]["calls"][0]["call"].as_str().unwrap();
    let path = format!("/tickets/T-1/calls/{call}");
    let approval = json!({"decision": "approve", "supervisor": "supervisor-1"});
    let mut clicks = join_all(
        replicas[..2]
            .iter()
            .map(|replica| replica.post(&path, approval.clone())),
    )
    .await;
    clicks.sort_by_key(|(status, _)| *status);
    assert_eq!(
        [clicks[0].0, clicks[1].0],
        [StatusCode::OK, StatusCode::CONFLICT]
    );

    let (result, deltas) = clicks[0].1.split_last().unwrap();
    assert_eq!(*result, completed("Your refund is on its way."));
    assert_eq!(
        String::from_iter(deltas.iter().filter_map(|delta| delta["text"].as_str())),
        result["text"]
    );
    assert_eq!(
        replicas[2].ask().await,
        [completed("Your refund is on its way.")],
        "asking again runs nothing"
    );

    assert_eq!(world.payments().await, [("A-1".to_owned(), 12_000)]);
    assert_eq!((primary.requests().len(), backup.requests().len()), (3, 1));
    assert_eq!(
        backup.requests()[0].results[1],
        "Refunded 12000 cents on order A-1."
    );
    assert_eq!(replicas[2].get("/approvals").await, json!([]));
    let expected = json!([{
        "actor": "customer-1",
        "tier": "primary",
        "decision": {"approved": true, "by": "supervisor-1", "reason": null},
        "call": call,
        "tool": "refund",
        "effect": "consequential",
        "arguments": {"order_id": "A-1", "cents": 12_000},
        "outcome": "ran",
        "expires_at": waiting[0]["calls"][0]["expires_at"],
    }]);
    assert_eq!(replicas[2].get("/tickets/T-1").await, expected);
    world.schema.remove().await;
}

#[tokio::test]
async fn a_replica_that_is_killed_as_it_pays_is_carried_on_by_another() {
    let primary = Script::new([refund("A-2", 900), Say::text("Refunded.")]);
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let (mut doomed, successor) = tokio::join!(world.start_replica(), world.start_replica());

    // The payment waits for this row until its replica is dead, and then goes through.
    let mut gate = world.shop.begin().await.unwrap();
    sqlx::query("SELECT 1 FROM orders FOR UPDATE")
        .execute(&mut *gate)
        .await
        .unwrap();
    tokio::select! {
        events = doomed.ask() => unreachable!("the payment did not wait: {events:?}"),
        () = world.until("SELECT 1 FROM pg_locks WHERE relation = 'orders'::regclass AND locktype = 'tuple'") => {}
    }
    doomed.process.kill().await.unwrap();
    gate.commit().await.unwrap();
    world.until("SELECT 1 FROM payments").await;
    assert_eq!(successor.get("/tickets/T-1").await[0]["outcome"], "unknown");

    world
        .schema
        .execute("UPDATE tierline_turns SET lease_until = 0")
        .await;
    assert_eq!(successor.ask().await.pop(), Some(completed("Refunded.")));
    assert_eq!(successor.get("/tickets/T-1").await[0]["outcome"], "ran");
    assert_eq!(world.payments().await, [("A-2".to_owned(), 900)]);
    world.schema.remove().await;
}

#[tokio::test]
async fn only_a_small_refund_on_ones_own_order_needs_nobody() {
    let refunds = [
        refund("B-1", 100),
        refund("A-2", 901),
        refund("A-1", 5_000),
        refund("A-1", 4_999),
    ];
    let primary = Script::new(refunds.into_iter().chain([Say::text("Done.")]));
    let Some(world) = World::new(&primary, &primary).await else {
        return;
    };
    let replica = world.start_replica().await;

    assert_eq!(replica.ask().await.pop(), Some(completed("Done.")));
    let log = replica.get("/tickets/T-1").await;
    let causes: Value = log
        .as_array()
        .unwrap()
        .iter()
        .map(|action| action["cause"].clone())
        .collect();
    assert_eq!(
        causes,
        json!(["out-of-scope", "out-of-scope", null, "out-of-scope"])
    );
    assert_eq!(world.payments().await, [("A-1".to_owned(), 5_000)]);
    world.schema.remove().await;
}
