//! Reloading, stopping, and clients that leave.

use std::time::Duration;

use serde_json::json;
use tierline::ErrorKind;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::site::*;

fn stalling() -> Script {
    Script::new([Say::text("Hello").then_stall(), Say::text("Done.")])
}

#[tokio::test]
async fn a_reload_keeps_health_and_a_bad_one_changes_nothing() {
    let broken = Script::new([Say::fail(Reason::Auth)]);
    let site = Site::new(&[&broken, &says("Hello.")], "[[route]]\nmodel = 'old'").await;
    site.ask(CHAT, "old").text().await;

    site.reload("[[route]]\nmodel = 'new'").await.unwrap();
    site.reload(&client(("keyless", "NOT_SET_ANYWHERE"), ""))
        .await
        .unwrap_err();
    let response = site.ask(CHAT, "new").response().await;
    assert_eq!(
        header(&response, "x-tierline-fallbacks"),
        Some("t0=circuit-open")
    );
    assert_eq!(site.ask(CHAT, "old").status().await, 404);
}

#[tokio::test]
async fn a_client_that_leaves_closes_its_upstream_request() {
    let mut site = Site::new(&[&stalling()], "").await;
    let mut response = site
        .post(CHAT, &question(CHAT, "any", true))
        .response()
        .await;
    let id = header(&response, "x-tierline-turn").unwrap().to_owned();
    read_until(&mut response, "Hello").await;
    drop(response);

    until(async || site.providers[0].open_connections() == 0).await;
    site.stop().await;
    let record = site.store.load(&id).await.unwrap().unwrap();
    assert_eq!(record.failure().unwrap().0, ErrorKind::Cancelled);
}

#[tokio::test]
async fn stopping_lets_requests_and_awaited_turns_finish() {
    let script = Script::new([Say::text("Hello.").after(Duration::from_millis(200))]);
    let mut site = Site::new(&[&script], "").await;
    let requests = [
        site.ask(CHAT, "any"),
        site.post("/v1/turns", &json!({"input": "Hi"})),
    ];
    let replies = requests.map(|request| tokio::spawn(request.text()));
    until(async || script.requests().len() == 2).await;

    site.stop().await;
    for reply in replies {
        assert_mentions(reply.await.unwrap(), &["Hello."]);
    }
    assert!(site.get("/healthz").send().await.is_err());
}

#[tokio::test]
async fn a_turn_that_nobody_awaits_outlasts_a_reload_and_is_left_to_the_next_server() {
    let script = stalling();
    let mut site = Site::new(&[&script], "").await;
    let started = site.post(
        "/v1/turns",
        &json!({"input": "Hi", "id": "t", "wait": false}),
    );
    assert_eq!(started.status().await, 202);
    let mut events = site.get("/v1/turns/t/events").response().await;
    read_until(&mut events, "\"text\":\"Hello\",\"type\":\"text\"").await;
    site.reload("").await.unwrap();

    site.stop().await;
    assert!(!events.text().await.unwrap().contains("\"type\":\"result\""));
    let next = site.replica("").await;
    until(async || next.get("/v1/turns/t").value().await["text"] == "Done.").await;
    assert_eq!(script.requests().len(), 2);
}
