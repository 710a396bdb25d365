//! The turn routes.

use std::fs;

use serde_json::{Value, json};
use tierline::testing::{Say, Script};

use crate::site::*;

const TOOLS: &str = "
[[tool]]
id = 'refund'
effect = 'consequential'
grant = 'refunds'
command = ['sh', '-c', 'cat >> ran; env >> environment']
[[tool]]
id = 'ask_user'
effect = 'read'
supplied = true
";

fn office(grants: &str) -> String {
    let clients = [
        client(DESK, grants),
        client(OTHER, ""),
        client(BOSS, "may_decide = true"),
    ];
    format!("{TOOLS}{}", clients.concat())
}

/// A model that calls the tool which the user names, and then repeats its result.
async fn site() -> (Site, Script) {
    let script = Script::from_fn(|seen| match seen.results.last() {
        None => Say::text("One moment.").and_call(&seen.user[0], json!({"cents": 700})),
        Some(result) => Say::text(format!("Got: {result}")),
    });
    (
        Site::new(&[&script], &office("grants = ['refunds']")).await,
        script,
    )
}

/// Starts the turn `t`, which pauses on a call to `tool`, and gives that call's path.
async fn hold(site: &Site, tool: &str) -> String {
    let body = json!({"input": tool, "id": "t"});
    let paused = site.post("/v1/turns", &body).by(DESK).value().await;
    assert_eq!(paused["status"], "paused");
    format!(
        "/v1/turns/t/calls/{}",
        paused["actions"][0]["call"].as_str().unwrap()
    )
}

fn file(site: &Site, name: &str) -> String {
    fs::read_to_string(site.folder.path().join(name)).unwrap_or_default()
}

#[tokio::test]
async fn a_turn_takes_parts_and_carries_on_a_conversation() {
    let script = says("Hello.");
    let site = Site::new(&[&script], "[agent]\nprompt = 'Help.'").await;
    let input = json!([{"type": "text", "text": "Look."}, {"type": "image", "media_type": "image/png", "data": "UE5H"}]);
    let first = json!({"input": input, "id": "a/b c", "actor": "ann", "instructions": "Be brief."});
    for _ in 0..2 {
        assert_eq!(site.post("/v1/turns", &first).value().await["actor"], "ann");
    }
    assert_eq!(
        site.get("/v1/turns/a%2Fb%20c").value().await["text"],
        "Hello."
    );
    let next = site.post("/v1/turns", &json!({"input": "And?", "after": "a/b c"}));
    assert_eq!(next.value().await["parent"], "a/b c");

    let [first, second] = &*script.requests() else {
        unreachable!()
    };
    assert_eq!(first.system, "Help.\n\nBe brief.");
    assert_mentions(&second.body, &["UE5H", "Hello.", "And?"]);
}

#[tokio::test]
async fn a_body_that_cannot_be_honoured_changes_nothing() {
    let (site, script) = site().await;
    let call = hold(&site, "refund").await;
    for (path, body, cause) in [
        ("/v1/turns", json!({}), "input"),
        ("/v1/turns", json!({"input": " "}), "empty"),
        (
            "/v1/turns",
            json!({"input": "Hi", "grants": ["refunds"]}),
            "grants",
        ),
        (
            "/v1/turns",
            json!({"input": [{"type": "pdf", "data": "?"}]}),
            "base64",
        ),
        (
            "/v1/turns",
            json!({"input": [{"text": "Hi"}]}),
            "list of parts",
        ),
        (&call, json!({}), "exactly one"),
        (
            &call,
            json!({"approve": true, "result": "Yes"}),
            "exactly one",
        ),
        (
            &call,
            json!({"approve": false, "arguments": {}}),
            "only with an approval",
        ),
    ] {
        let error = &site.post(path, &body).by(BOSS).value().await["error"];
        assert_eq!(error["kind"], "config");
        assert_mentions(error, &[cause]);
    }
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn another_client_learns_nothing_of_a_turn() {
    let (site, _) = site().await;
    let call = hold(&site, "ask_user").await;
    for request in [
        site.get("/v1/turns/t"),
        site.get("/v1/turns/t/events"),
        site.post("/v1/turns/t/cancel", &json!({})),
        site.post(&call, &json!({"result": "Mine."})),
        site.post("/v1/turns", &json!({"input": "Go on.", "after": "t"})),
    ] {
        assert_eq!(request.by(OTHER).status().await, 404);
    }
    let same_again = site.post("/v1/turns", &json!({"input": "ask_user", "id": "t"}));
    assert_eq!(same_again.by(OTHER).status().await, 409);
    assert_eq!(
        site.get("/v1/turns/t").by(BOSS).value().await["status"],
        "paused"
    );
}

#[tokio::test]
async fn only_a_decider_approves_and_only_once() {
    let (site, _) = site().await;
    let call = hold(&site, "refund").await;
    let approve = || site.post(&call, &json!({"approve": true, "arguments": {"cents": 5}}));
    assert_eq!(approve().by(DESK).status().await, 403);
    assert_eq!(
        site.post(&call, &json!({"result": "Done."}))
            .by(DESK)
            .status()
            .await,
        400
    );
    assert_eq!(approve().by(BOSS).value().await["status"], "completed");
    assert_eq!(approve().by(BOSS).status().await, 409);

    assert_eq!(file(&site, "ran").trim(), r#"{"cents":5}"#);
    assert!(!file(&site, "environment").contains(&format!("{}=", DESK.1)));
    let record = site.store.load("t").await.unwrap().unwrap();
    assert_eq!(record.actions()[0].decision().unwrap().by, "boss");
}

#[tokio::test]
async fn a_grant_that_the_client_has_lost_is_not_used() {
    let (site, _) = site().await;
    let call = hold(&site, "refund").await;
    site.reload(&office("")).await.unwrap();
    let done = site
        .post(&call, &json!({"approve": true}))
        .by(BOSS)
        .value()
        .await;
    assert_eq!(
        (&done["actions"][0]["outcome"], file(&site, "ran")),
        (&json!("refused"), String::new())
    );
}

#[tokio::test]
async fn a_denial_and_a_supplied_answer_reach_the_model() {
    for (tool, sender, body) in [
        (
            "refund",
            BOSS,
            json!({"approve": false, "reason": "the blue one"}),
        ),
        ("ask_user", DESK, json!({"result": "the blue one"})),
        ("ask_user", DESK, json!({"error": "the blue one"})),
    ] {
        let (site, _) = site().await;
        let done = site
            .post(&hold(&site, tool).await, &body)
            .by(sender)
            .value()
            .await;
        assert_mentions(&done["text"], &["Got: ", "the blue one"]);
    }
}

fn frames(stream: &str) -> Vec<(Option<u64>, Value)> {
    let frame = |text: &str| {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        Some((
            field("id: ").map(|id| id.parse().unwrap()),
            field("data: ")?.parse().unwrap(),
        ))
    };
    stream.split("\n\n").filter_map(frame).collect()
}

#[tokio::test]
async fn events_have_the_owners_deltas_and_go_on_from_an_id_on_any_replica() {
    let site = Site::new(&[&Script::new([Say::text("Hello there").then_stall()])], "").await;
    let started = site.post(
        "/v1/turns",
        &json!({"input": "Hi", "id": "t", "wait": false}),
    );
    assert_eq!(started.value().await, json!({"turn": "t"}));
    let mut events = site.get("/v1/turns/t/events").response().await;
    let seen = frames(&read_until(&mut events, "there\",\"type\":\"text\"}\n\n").await);
    let kinds = Vec::from_iter(
        seen.iter()
            .map(|(id, event)| (*id, event["type"].as_str().unwrap())),
    );
    assert_eq!(
        kinds,
        [
            (Some(0), "started"),
            (Some(1), "requested"),
            (None, "text"),
            (None, "text")
        ]
    );

    let replica = site.replica("").await;
    let rest = replica
        .get("/v1/turns/t/events")
        .header("last-event-id", "1")
        .response()
        .await;
    let cancelled = site.post("/v1/turns/t/cancel", &json!({})).value().await;
    assert_eq!(cancelled["error"]["kind"], "cancelled");
    let rest = frames(&rest.text().await.unwrap());
    assert_eq!(
        Vec::from_iter(rest.iter().map(|(id, _)| *id)),
        [Some(2), Some(3), None]
    );
    assert_eq!(
        (&rest[2].1["type"], &rest[2].1["error"]),
        (&json!("result"), &cancelled["error"])
    );
}

#[tokio::test]
async fn the_description_fits_what_is_sent_and_answered() {
    let (site, _) = site().await;
    let document = site.get("/openapi.json").by(DESK).value().await;
    let fits = |name: &str, value: &Value| {
        let schema = json!({"$ref": format!("#/components/schemas/{name}"), "components": document["components"]});
        jsonschema::validate(&schema, value).map_err(|error| error.to_string())
    };
    let call = hold(&site, "refund").await;
    let (start, approval) = (
        json!({"input": [{"type": "text", "text": "Hi"}]}),
        json!({"approve": true, "arguments": {}}),
    );
    let paused = site.get("/v1/turns/t").by(DESK).value().await;
    assert_eq!(fits("NewTurn", &start), Ok(()));
    assert_eq!(fits("Answer", &approval), Ok(()));
    assert_eq!(fits("Result", &paused), Ok(()));
    assert_eq!(
        fits("Error", &site.get("/v1/turns/t").value().await),
        Ok(())
    );
    assert_eq!(
        fits(
            "Result",
            &site.post(&call, &approval).by(BOSS).value().await
        ),
        Ok(())
    );
    assert!(fits("NewTurn", &approval).is_err());
    let list = site.get("/v1/turns").by(DESK).value().await;
    assert_eq!(
        (fits("Error", &list), &list["error"]["kind"]),
        (Ok(()), &json!("wrong-method"))
    );

    let names = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(
        names(&paused),
        names(&document["components"]["schemas"]["Result"]["properties"])
    );
}
