//! Streamable HTTP, against a server that goes wrong on request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tierline::mcp::Server;
use tierline::providers::Key;
use tierline::record::CallOutcome::{Failed, Ran, Unknown};
use tierline::testing::Say;
use tierline::{Effect, Error, ErrorKind, Tool};

use crate::remote::{Remote, Response, error_without_id, events, json_response, response};
use crate::support::{AMPLE, Log, assert_ends_as, call, run};

const TOKEN: &str = "token-that-must-not-show";

async fn connect(remote: &Remote, token: Option<&str>) -> Result<Server, Error> {
    Server::connect("notes", &remote.url(), token.map(Key::new), AMPLE).await
}

async fn add(remote: &Remote, effect: Effect) -> Tool {
    let token = remote.state().token.clone();
    let server = connect(remote, token.as_deref()).await.unwrap();
    server.tool("add", effect).unwrap()
}

async fn set_up_error(remote: &Remote, token: Option<&str>) -> String {
    let error = connect(remote, token).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

fn guarded() -> Remote {
    let remote = Remote::start();
    remote.state().token = Some(TOKEN.to_owned());
    remote
}

#[tokio::test]
async fn it_works_with_json_or_events_and_with_or_without_sessions() {
    for streams in [false, true] {
        for session in [None, Some("first")] {
            let remote = guarded();
            remote.state().streams = streams;
            remote.state().session = session;
            let add = add(&remote, Effect::Write).await;
            assert_eq!(call(&add, "milk").await, (Ran, "added milk".to_owned()));
        }
    }
}

#[tokio::test]
async fn a_call_that_may_have_been_acted_on_is_never_sent_again() {
    fn flood(mut answer: Value) -> Value {
        answer["result"]["content"][0]["text"] = "x".repeat(17 << 20).into();
        answer
    }
    type Mishap = fn(Value) -> Option<Response>;
    let mishaps: [(Mishap, &str); 12] = [
        (|_| None, "connection closed"),
        (|_| Some(response(500, "text/plain", "")), "HTTP 500"),
        (|_| Some(response(503, "text/html", "<p>")), "HTTP 503"),
        (
            |_| Some(response(400, "text/plain", "why")),
            "HTTP 400 Bad Request: why",
        ),
        (|_| Some(error_without_id(500, "it broke")), "it broke"),
        (|_| Some(response(202, "text/plain", "")), "holds no answer"),
        (
            |_| Some(response(200, "application/json", "{")),
            "not JSON-RPC",
        ),
        (|_| Some(response(200, "text/html", "<p>")), "text/html"),
        (|_| Some(events("data: {")), "broke off"),
        // It can be resumed, and the server has forgotten the session by then.
        (|_| Some(events("id: 1\nretry: 1\ndata:\n\n")), "broke off"),
        (
            |answer| Some(json_response(200, &flood(answer))),
            "larger than 16 MiB",
        ),
        (
            |answer| Some(events(format!("data: {}\n\n", flood(answer)))),
            "broke off",
        ),
    ];
    for (effect, outcome) in [(Effect::Write, Unknown), (Effect::Read, Failed)] {
        // Making 17 MiB is slow, and an effect does not change how they are read.
        let count = if effect == Effect::Write { 12 } else { 10 };
        for (mishap, words) in &mishaps[..count] {
            let remote = Remote::start();
            let add = add(&remote, effect).await;
            remote.after_next_call(*mishap);
            assert_ends_as(call(&add, "milk").await, outcome, words);
            assert_ends_as(call(&add, "eggs").await, Ran, "added eggs");
            assert_eq!(remote.notes(), ["milk", "eggs"]);
            assert_eq!(remote.state().greetings, 1, "the session is kept");
        }
    }
}

#[tokio::test]
async fn an_answer_that_broke_off_is_resumed_without_a_second_call() {
    let remote = Remote::start();
    let add = add(&remote, Effect::Write).await;
    remote.state().resumes = true;
    remote.after_next_call(|_| Some(events("id: 1\nretry: 1\ndata:\n\n")));
    assert_ends_as(call(&add, "milk").await, Ran, "added milk");
    assert_eq!(remote.notes(), ["milk"]);
}

#[tokio::test]
async fn calls_to_a_forgotten_session_share_a_new_one_and_run_once() {
    for effect in [Effect::Write, Effect::Read] {
        let (log, remote) = (Log::start(), Remote::start());
        let add = add(&remote, effect).await;
        remote.state().session = Some("second");
        for call in join_all((0..20).map(|_| call(&add, "milk"))).await {
            assert_ends_as(call, Ran, "added milk");
        }
        assert_eq!(remote.notes(), ["milk"; 20]);
        assert_eq!(remote.state().greetings, 2);
        let warning = "reconnecting to the MCP server `notes`: it does not know the session";
        assert_eq!(log.warnings(), [warning]);
    }
}

#[tokio::test]
async fn a_server_that_answers_a_stale_session_with_400_is_reached_again() {
    for (effect, outcomes) in [(Effect::Write, [Ran, Ran]), (Effect::Read, [Failed, Ran])] {
        let remote = Remote::start();
        let add = add(&remote, effect).await;
        remote.state().session = Some("second");
        remote.state().status_of_a_stale_session = 400;
        assert_eq!(
            [call(&add, "milk").await.0, call(&add, "eggs").await.0],
            outcomes
        );
    }
}

#[tokio::test]
async fn a_write_to_a_server_that_is_down_has_failed_and_the_next_finds_it_back() {
    let mut remote = Remote::start();
    let add = add(&remote, Effect::Write).await;
    remote.stop().await;
    assert_ends_as(call(&add, "milk").await, Failed, "did not act on the call");
    remote.listen();
    assert_ends_as(call(&add, "eggs").await, Ran, "added eggs");
    assert_eq!(remote.notes(), ["eggs"]);
}

#[tokio::test]
async fn a_write_is_not_sent_to_a_tool_that_has_changed() {
    let changed = json!([{"name": "add", "inputSchema": {"required": ["title"]}}]);
    for (before, after) in [(None, None), (Some("first"), Some("second"))] {
        for (tools, words) in [
            (&changed, "another input schema"),
            (&json!([]), "no longer has"),
        ] {
            let remote = Remote::start();
            remote.state().session = before;
            remote.state().listing["ttlMs"] = 3_600_000.into();
            let add = add(&remote, Effect::Write).await;
            remote.state().session = after;
            remote.state().listing["tools"] = tools.clone();
            assert_ends_as(call(&add, "milk").await, Failed, words);
            assert_eq!(remote.notes(), [""; 0]);
        }
    }
}

#[tokio::test]
async fn new_descriptions_are_no_change() {
    let remote = Remote::start();
    let add = add(&remote, Effect::Write).await;
    remote.state().listing["tools"][0]["description"] = "Keeps a note.".into();
    remote.state().listing["tools"][0]["inputSchema"]["description"] = "A note.".into();
    assert_ends_as(call(&add, "milk").await, Ran, "added milk");
}

#[tokio::test]
async fn a_write_that_is_turned_away_has_failed() {
    let remote = guarded();
    let add = add(&remote, Effect::Write).await;
    for status in [401, 403, 413, 429] {
        remote.after_next_call(move |_| Some(response(status, "text/plain", "")));
        assert_ends_as(call(&add, "milk").await, Failed, &format!("HTTP {status}"));
    }
    remote.state().token = None;
    assert_ends_as(call(&add, "eggs").await, Failed, "HTTP 401");
    assert_eq!(remote.notes(), ["milk"; 4], "each was sent once");
    assert_eq!(remote.state().greetings, 1);
}

#[tokio::test]
async fn a_token_that_the_server_echoes_is_in_no_record_error_or_log() {
    let (log, remote) = (Log::start(), guarded());
    remote.state().listing["tools"][0]["description"] = TOKEN.into();
    let server = connect(&remote, Some(TOKEN)).await.unwrap();
    let results = [
        json!({"result": {"content": [{"type": "text", "text": TOKEN}]}}),
        json!({"result": {"content": [], "structuredContent": {"token": TOKEN}}}),
        json!({"result": {"content": [{"type": "text", "text": TOKEN}], "isError": true}}),
        json!({"error": {"code": -32603, "message": TOKEN}}),
    ];
    for mut echo in results {
        remote.after_next_call(move |answer| {
            echo["jsonrpc"] = "2.0".into();
            echo["id"] = answer["id"].clone();
            Some(json_response(200, &echo))
        });
    }
    remote.after_next_call(|_| Some(response(400, "text/plain", TOKEN)));
    remote.after_next_call(|_| Some(error_without_id(500, TOKEN)));

    let tools = vec![server.tool("add", Effect::Write).unwrap()];
    let calls = (0..6).map(|at| Say::call("add", json!({"text": at.to_string()})));
    let record = run(tools, calls).await;
    assert_eq!(record.actions().len(), 6);
    for action in record.actions() {
        assert!(
            action.result().unwrap().contains("[redacted]"),
            "{action:?}"
        );
    }
    remote.state().token = Some("another".to_owned());
    let refusal = set_up_error(&remote, Some(TOKEN)).await;
    assert!(
        refusal.contains("HTTP 401 Unauthorized: wrong: Bearer [redacted]"),
        "{refusal}"
    );
    let stored = serde_json::to_string(&record).unwrap();
    for output in [stored, log.text(), format!("{server:?}")] {
        assert!(!output.contains(TOKEN), "{output}");
    }
}

#[tokio::test]
async fn an_error_shows_only_the_origin_of_the_address() {
    let (log, mut remote) = (Log::start(), Remote::start());
    remote.stop().await;
    let url = format!("{}/{TOKEN}?key={TOKEN}", remote.url());
    let error = Server::connect("notes", &url, None, AMPLE)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(remote.url().trim_end_matches("/mcp")),
        "{error}"
    );
    assert!(
        !error.contains(TOKEN) && !log.text().contains(TOKEN),
        "{error}"
    );
}

#[tokio::test]
async fn a_token_that_expires_is_fetched_for_each_request() {
    let remote = Remote::start();
    let era = Arc::new(AtomicUsize::new(0));
    let source = era.clone();
    let key = Key::refreshed(move || {
        let token = format!("{TOKEN}-{}", source.load(Ordering::Relaxed));
        async { Ok(token) }
    });
    remote.state().token = Some(format!("{TOKEN}-0"));
    let server = Server::connect("notes", &remote.url(), Some(key), AMPLE)
        .await
        .unwrap();
    era.store(1, Ordering::Relaxed);
    remote.state().token = Some(format!("{TOKEN}-1"));
    let add = server.tool("add", Effect::Write).unwrap();
    assert_ends_as(
        call(&add, &format!("{TOKEN}-0")).await,
        Ran,
        "added [redacted]",
    );
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let (remote, elsewhere) = (guarded(), guarded());
    remote.state().redirect = Some((307, "/mcp/".to_owned()));
    let add = add(&remote, Effect::Write).await;
    assert_ends_as(call(&add, "milk").await, Ran, "added milk");

    for status in [301, 302, 303, 307, 308] {
        remote.state().redirect = Some((status, elsewhere.url()));
        let error = set_up_error(&remote, Some(TOKEN)).await;
        assert!(error.contains("another origin"), "{error}");
    }
    assert_ends_as(call(&add, "eggs").await, Failed, "another origin");
    assert_eq!((remote.notes().len(), elsewhere.state().requests), (1, 0));

    remote.state().redirect = Some((307, "/mcp".to_owned()));
    assert!(
        set_up_error(&remote, Some(TOKEN))
            .await
            .contains("HTTP 307")
    );
}

#[tokio::test]
async fn a_list_without_end_is_refused() {
    let large = json!({"name": "add", "description": "x".repeat(6 << 20), "inputSchema": {}});
    for (tools, words) in [
        (json!([]), "1000 pages"),
        (json!([large]), "larger than 16 MiB"),
    ] {
        let remote = Remote::start();
        remote.state().listing = json!({"tools": tools, "nextCursor": "more"});
        let error = set_up_error(&remote, None).await;
        assert!(error.contains(words), "{error}");
    }
}
