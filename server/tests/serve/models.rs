//! What HTTP adds to a model request: headers, records, metrics and the lesser routes.

use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use crate::site::*;

fn down() -> Script {
    Script::new([Say::fail(Reason::Unavailable)])
}

#[tokio::test]
async fn the_headers_say_who_served_and_name_the_record() {
    let route = "[[route]]\nmodel = '*'\nmay_omit = ['seed']\nbreaker_failures = 99\n";
    let mut site = Site::new(&[&down(), &says("Hello.")], route).await;
    let mut ids = Vec::new();
    for (path, stream) in PATHS
        .into_iter()
        .flat_map(|path| [(path, false), (path, true)])
    {
        let mut body = question(path, "any", stream);
        body["seed"] = json!(7);
        let response = site.post(path, &body).response().await;
        assert_eq!(header(&response, "x-tierline-tier"), Some("t1"));
        assert_eq!(
            header(&response, "x-tierline-fallbacks"),
            Some("t0=unavailable")
        );
        assert_eq!(
            header(&response, "x-tierline-omitted"),
            (path != "/v1/messages").then_some("seed")
        );
        assert_eq!(
            header(&response, "content-type") == Some("text/event-stream"),
            stream
        );
        ids.push(header(&response, "x-tierline-turn").unwrap().to_owned());
        assert_mentions(response.text().await.unwrap(), &["Hello."]);
    }
    site.stop().await;
    for id in ids {
        assert_eq!(
            site.store.load(&id).await.unwrap().unwrap().tier(),
            Some("t1")
        );
    }
}

#[tokio::test]
async fn the_file_says_what_is_stored() {
    for (level, expected) in [
        ("off", None),
        ("attempts", Some(false)),
        ("full", Some(true)),
    ] {
        let mut site = Site::new(&[&says("Hello.")], &format!("[serve]\nrecord = '{level}'")).await;
        let response = site.ask(CHAT, "any").response().await;
        site.stop().await;
        let record = site
            .store
            .load(header(&response, "x-tierline-turn").unwrap())
            .await
            .unwrap();
        assert_eq!(
            record.map(|it| json!(it).to_string().contains("Hello.")),
            expected
        );
    }
}

#[tokio::test]
async fn a_failure_before_any_output_is_an_http_error_even_for_a_stream() {
    let site = Site::new(&[&down()], "").await;
    for path in PATHS {
        let response = site
            .post(path, &question(path, "any", true))
            .response()
            .await;
        assert_eq!(
            (
                response.status().as_u16(),
                header(&response, "x-should-retry")
            ),
            (503, Some("false"))
        );
        assert_mentions(response.text().await.unwrap(), &["\"error\"", "`t0`"]);
    }
}

#[tokio::test]
async fn the_trace_and_the_protocols_headers_reach_the_provider_and_no_others_do() {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let script = says("Hello.");
    let site = Site::new(&[&script], &client(DESK, "")).await;
    let requests = [
        (site.ask("/v1/messages", "any"), PARENT),
        (site.post(CHAT, &question(CHAT, "any", true)), PARENT),
        (site.post("/v1/turns", &json!({"input": "Hi"})), PARENT),
        (site.ask(CHAT, "any"), "00-short-b7ad6b7169203331-01"),
    ];
    for (request, parent) in requests {
        let request = request
            .header("traceparent", parent)
            .header("tracestate", "a=1");
        let request = request
            .header("anthropic-beta", "one")
            .header("anthropic-beta", "two");
        request.header("cookie", "c").by(DESK).text().await;
    }
    let seen = |name: &str| {
        Vec::from_iter(
            script
                .requests()
                .iter()
                .map(|it| it.headers.get(name).cloned().unwrap_or_default()),
        )
    };
    assert_eq!(seen("traceparent"), [PARENT, PARENT, PARENT, ""]);
    assert_eq!(seen("tracestate"), ["a=1", "a=1", "a=1", ""]);
    assert_eq!(seen("anthropic-beta"), ["one,two", "", "", ""]);
    assert_eq!(
        [seen("cookie"), seen("authorization")].concat().concat(),
        ""
    );
}

#[tokio::test]
async fn metrics_count_model_requests_and_turns() {
    let site = Site::new(
        &[&Script::new([Say::fail(Reason::Auth)]), &says("Hello.")],
        "",
    )
    .await;
    site.ask(CHAT, "a name of the client's").text().await;
    site.post(CHAT, &json!([])).text().await;
    site.post("/v1/turns", &json!({"input": "Hi"})).text().await;
    assert_mentions(
        site.get("/metrics").text().await,
        &[
            "tierline_requests_total{route=\"*\",api=\"chat\",outcome=\"completed\"} 1\n",
            "tierline_refusals_total{status=\"400\"} 1\n",
            "tierline_turns_total{outcome=\"completed\"} 1\n",
            "tierline_request_duration_seconds_count{route=\"*\"} 1\n",
            "tierline_fallbacks_total{tier=\"t0\",reason=\"auth\"} 1\n",
            "tierline_fallbacks_total{tier=\"t0\",reason=\"circuit-open\"} 1\n",
            "tierline_tokens_total{tier=\"t1\",kind=\"input\"} 20\n",
            "tierline_cost_dollars_total{tier=\"t1\"} 0.0000",
            "tierline_breaker_state{tier=\"t0\",state=\"open\"} 1\n",
        ],
    );
}

#[tokio::test]
async fn tokens_are_counted_without_a_request() {
    let script = down();
    let site = Site::new(&[&script], "").await;
    let body =
        json!({"model": "any", "messages": [{"role": "user", "content": "word".repeat(100)}]});
    assert_eq!(
        site.post("/v1/messages/count_tokens", &body).value().await,
        json!({"input_tokens": 104})
    );
    assert!(script.requests().is_empty());
}

#[tokio::test]
async fn a_wrong_path_or_a_huge_body_gets_an_error_that_says_so() {
    let site = Site::new(&[&says("Hello.")], "").await;
    assert_mentions(
        site.ask("/v1/v1/messages", "any").text().await,
        &["/v1/v1/messages is not served"],
    );
    assert_eq!(site.get(CHAT).status().await, 405);
    let huge = site.ask(CHAT, "any").body(vec![b' '; 33 << 20]);
    assert_mentions(huge.text().await, &["over 32 MiB"]);
}
