//! A database, two simulated providers, and replicas that use them.

use std::process::Stdio;
use std::time::Duration;

use reqwest::{Client, StatusCode};
use serde_json::{Value, json};
use sqlx::PgPool;
use tierline::testing::{Say, Script, Server};
use tierline::{Record, store};
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::process::{Child, Command};

use crate::postgres::Schema;

/// The customer who has the orders.
pub(crate) const CUSTOMER: &str = "/kettles/customers/customer-1";

/// What the replicas share.
pub(crate) struct World {
    pub(crate) schema: Schema,
    pub(crate) shop: PgPool,
    providers: [Server; 2],
}

pub(crate) struct Replica {
    pub(crate) process: Child,
    url: String,
    client: Client,
}

impl World {
    pub(crate) async fn new(primary: &Script, backup: &Script) -> Option<Self> {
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

    pub(crate) async fn start_replica(&self) -> Replica {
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

    pub(crate) async fn payments(&self) -> Vec<(String, i64)> {
        sqlx::query_as("SELECT order_id, cents FROM payments")
            .fetch_all(&self.shop)
            .await
            .unwrap()
    }

    pub(crate) async fn record(&self, turn: &str) -> Option<Record> {
        let store = store::postgres(&self.schema.url).await.unwrap();
        store.load(turn).await.unwrap()
    }

    /// Waits until a query finds a row.
    pub(crate) async fn until(&self, query: &'static str) {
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
    pub(crate) async fn post(&self, path: &str, body: Value) -> (StatusCode, Vec<Value>) {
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

    pub(crate) async fn get(&self, path: &str) -> Value {
        let response = self
            .client
            .get(format!("{}{path}", self.url))
            .send()
            .await
            .unwrap();
        serde_json::from_str(&response.text().await.unwrap()).unwrap()
    }

    pub(crate) async fn delete(&self, path: &str) -> Value {
        let response = self
            .client
            .delete(format!("{}{path}", self.url))
            .send()
            .await
            .unwrap();
        serde_json::from_str(&response.text().await.unwrap()).unwrap()
    }

    /// Sends a message as [`CUSTOMER`], and gives the turn's result.
    pub(crate) async fn say(&self, turn: &str, after: Option<&str>) -> Value {
        let message = json!({"text": "I want my money back.", "after": after});
        let (status, mut events) = self
            .post(&format!("{CUSTOMER}/turns/{turn}"), message)
            .await;
        assert_eq!(status, StatusCode::OK);
        events.pop().unwrap()
    }

    /// Where to send the decision on the one call that waits.
    pub(crate) async fn approval_path(&self) -> String {
        let waiting = self.get("/kettles/approvals").await;
        assert_eq!(waiting.as_array().unwrap().len(), 1, "{waiting}");
        let turn = waiting[0]["turn"].as_str().unwrap();
        let call = waiting[0]["held"]["call"].as_str().unwrap();
        format!("/kettles/turns/{turn}/calls/{call}")
    }
}

pub(crate) fn hand_over() -> Say {
    Say::call("billing", json!({"task": "Refund the order."}))
}

pub(crate) fn refund(order: &str, cents: u32) -> Say {
    Say::call("refund", json!({"order_id": order, "cents": cents}))
}

pub(crate) fn completed(text: &str) -> Value {
    json!({"type": "result", "status": "completed", "text": text})
}
