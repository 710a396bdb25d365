//! Keys, routes, rates and budgets.

use serde_json::json;
use tierline::testing::{Say, Script};

use crate::site::*;

const ROUTES: &str = "[[route]]\nmodel = 'fast'\n[[route]]\nmodel = 'private'\n";

#[tokio::test]
async fn only_the_health_check_needs_no_key() {
    let site = Site::new(&[&says("Hello.")], &client(DESK, "")).await;
    let posts = PATHS.into_iter().chain([
        "/v1/messages/count_tokens",
        "/v1/turns",
        "/v1/turns/t/cancel",
        "/v1/turns/t/calls/c",
    ]);
    let gets = [
        "/v1/models",
        "/v1/models/any",
        "/metrics",
        "/openapi.json",
        "/v1/turns/t",
        "/v1/turns/t/events",
        "/nowhere",
    ];
    let requests = posts
        .map(|path| site.ask(path, "any"))
        .chain(gets.map(|path| site.get(path)));
    for request in requests {
        let wrong = request.try_clone().unwrap().bearer_auth(key(DESK) + "x");
        assert_eq!([request.status().await, wrong.status().await], [401; 2]);
    }
    assert_eq!(site.get("/healthz").status().await, 200);

    let both = site
        .ask(CHAT, "any")
        .bearer_auth("placeholder")
        .header("x-api-key", key(DESK));
    assert_eq!(both.status().await, 200);
}

#[tokio::test]
async fn a_client_keeps_to_its_routes() {
    let file = format!("{ROUTES}{}", client(DESK, "routes = ['fast']"));
    let site = Site::new(&[&says("Hello.")], &file).await;
    for (model, status) in [("fast", 200), ("private", 403), ("unknown", 404)] {
        assert_eq!(site.ask(CHAT, model).by(DESK).status().await, status);
        let described = site.get(&format!("/v1/models/{model}")).by(DESK);
        assert_eq!(described.status().await, status);
    }
    let models = site.get("/v1/models").by(DESK).value().await;
    assert_eq!(
        (&models["first_id"], &models["last_id"]),
        (&json!("fast"), &json!("fast"))
    );
}

#[tokio::test]
async fn without_clients_a_web_page_is_not_served_and_neither_is_the_network() {
    let site = Site::new(&[&says("Hello.")], "").await;
    for (name, value, status) in [
        ("host", "localhost:80", 200),
        ("host", "[::1]", 200),
        ("host", "localhost.pages.example", 403),
        ("origin", "http://localhost:3000", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(
            site.ask(CHAT, "any").header(name, value).status().await,
            status,
            "{value}"
        );
    }
    let error = site
        .server
        .listen(([0, 0, 0, 0], 0).into())
        .await
        .unwrap_err();
    assert_mentions(error, &["[[client]]"]);
}

#[tokio::test]
async fn a_rate_is_its_clients_own_and_outlasts_a_reload() {
    let file = client(DESK, "requests_per_minute = 1") + &client(OTHER, "");
    let site = Site::new(&[&says("Hello.")], &file).await;
    assert_eq!(site.ask(CHAT, "any").by(DESK).status().await, 200);
    site.reload(&file).await.unwrap();

    let refused = site.ask(CHAT, "any").by(DESK).response().await;
    assert_eq!(
        (
            refused.status().as_u16(),
            header(&refused, "retry-after").is_some()
        ),
        (429, true)
    );
    let turn = site.post("/v1/turns", &json!({"input": "Hi"})).by(DESK);
    assert_eq!(turn.value().await["error"]["kind"], "rate-limited");
    assert_eq!(site.ask(CHAT, "any").by(OTHER).status().await, 200);
}

#[tokio::test]
async fn a_budget_holds_for_every_replica_and_for_turns() {
    let script = Script::new([Say::text("Hello.").usage(90, 10)]);
    let budget = "[[budget]]\nid = 'acme'\nmax_tokens = 100\nperiod = 'month'\n";
    let file = format!("{budget}{}", client(DESK, "budget = 'acme'"));
    let site = Site::new(&[&script], &file).await;
    assert_eq!(site.ask(CHAT, "any").by(DESK).status().await, 200);

    let replica = site.replica(&file).await;
    let refused = replica.ask(CHAT, "any").by(DESK).response().await;
    assert_eq!(
        (
            refused.status().as_u16(),
            header(&refused, "retry-after").is_some()
        ),
        (429, true)
    );
    let turn = replica.post("/v1/turns", &json!({"input": "Hi"})).by(DESK);
    assert_eq!(turn.value().await["error"]["kind"], "limit");
    assert_eq!(script.requests().len(), 1);
}
