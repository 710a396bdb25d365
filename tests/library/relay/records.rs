//! The record of a model request.

use futures_util::StreamExt as _;
use serde_json::json;
use tierline::providers::Reason;
use tierline::record::{CallOutcome, Index, Status};
use tierline::relay::{Api, Relay};
use tierline::store::{self, Lease};
use tierline::testing::{Say, Script};
use tierline::{ErrorKind, Record};
use tokio::sync::oneshot;

use super::client::*;
use crate::support::{assert_mentions, attempts, look_up, outcomes, secs};

fn recorded(relay: Relay) -> (Relay, oneshot::Receiver<Record>) {
    let (keep, kept) = oneshot::channel();
    (relay.on_end(|record| drop(keep.send(record))), kept)
}

/// A request in the middle of a tool loop. The first tier quotes it in an error, and the second
/// needs a recovery round.
async fn eventful(prepare: fn(Relay) -> Relay) -> Record {
    let quoting = json!({"error": {"message": "bad: secret-question"}}).to_string();
    let second = [
        look_up("A-1"),
        Say::call("lookup", json!({"secret-key": 1})),
        look_up("secret-order"),
    ];
    let gateway = Gateway::on("openai", &Script::new([Say::raw(400, quoting)])).await;
    let gateway = gateway.then("anthropic", &Script::new(second)).await;
    let more = json!({"system": "secret-prompt", "messages": [{"role": "user", "content": "secret-question"}]});
    let request = with(demanding(Api::Messages), more);
    let first = gateway.send(Api::Messages, &request).await.unwrap();

    let relay = gateway.relay(Api::Messages, &answered(Api::Messages, request, &first));
    let (relay, kept) = recorded(prepare(relay.client("billing")));
    relay.whole().await.unwrap();
    kept.await.unwrap()
}

#[tokio::test]
async fn by_default_it_has_the_attempts_and_nothing_that_was_said() {
    let record = eventful(|relay| relay).await;
    assert_eq!(
        attempts(&record),
        [("t0", Some(Reason::BadRequest)), ("t1", None), ("t1", None)]
    );
    assert_eq!(
        (record.status(), record.tier()),
        (Status::Completed, Some("t1"))
    );
    let start = record.start().unwrap();
    assert_eq!(
        (&*start.agent, start.client.as_deref(), start.api.as_deref()),
        ("route:route", Some("billing"), Some("messages"))
    );
    let stored = json!(record).to_string();
    assert!(
        !stored.contains("secret") && !stored.contains("Oslo"),
        "{stored}"
    );
}

#[tokio::test]
async fn with_content_it_has_the_prompt_and_every_reply() {
    let record = eventful(Relay::record_content).await;
    assert_mentions(
        json!(record),
        &[
            "secret-prompt",
            "secret-question",
            "Oslo",
            "secret-key",
            "secret-order",
        ],
    );
    assert_eq!(
        outcomes(&record),
        [CallOutcome::Refused, CallOutcome::Queued]
    );
}

#[tokio::test]
async fn a_store_gives_either_kind_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let store = store::sqlite(folder.path().join("record.db"))
        .await
        .unwrap();
    for record in [
        eventful(|relay| relay).await,
        eventful(Relay::record_content).await,
    ] {
        let lease = Lease::new(record.turn(), secs(0));
        store
            .append(&lease, record.entries(), Index::of(&record))
            .await
            .unwrap();
        assert_eq!(store.load(record.turn()).await.unwrap(), Some(record));
    }
}

#[tokio::test]
async fn a_request_whose_client_left_has_one_too() {
    let gateway = Gateway::on(
        "openai-chat",
        &Script::new([Say::text("Hello").then_stall()]),
    )
    .await;
    let (relay, kept) = recorded(gateway.relay(Api::Chat, &streamed(ask(Api::Chat, json!({})))));
    relay.stream().next().await.unwrap().unwrap();

    let record = kept.await.unwrap();
    assert_eq!(record.failure().unwrap().0, ErrorKind::Cancelled);
    assert_eq!(attempts(&record), [("t0", Some(Reason::Cancelled))]);
    assert!(record.attempts().all(|attempt| attempt.estimate.is_some()));
}
