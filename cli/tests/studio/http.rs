//! What Studio serves, and to whom.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tierline::providers::host::LlamaCpp;
use tierline::providers::{Capability, ModelSpec, Provider};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Decision, Deliverable, Effect};

use crate::studio::{Studio, column, tierline};
use crate::turns::{self, AWKWARD_ID, LOOKUP_RESULT, MARKUP};

/// The Model panel of each attempt of a turn.
async fn model_panels(studio: &Studio, turn: &str) -> Value {
    let mut panels = Vec::new();
    let view = studio.api("turn", &[("turn", turn)]).await;
    for step in view["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["kind"] == "attempt")
    {
        let seq = step["seq"].to_string();
        panels.push(studio.api("step", &[("turn", turn), ("step", &seq)]).await["model"].take());
    }
    panels.into()
}

/// The rows of a list that has more than one page.
async fn all_pages(studio: &Studio, list: &str, params: &[(&str, &str)]) -> Value {
    let mut page = studio.api(list, params).await;
    let mut rows = page["rows"].as_array().unwrap().clone();
    assert!(page["next"].is_string());
    while let Some(next) = page["next"].as_str() {
        page = studio
            .api(list, &[params, &[("before", next)]].concat())
            .await;
        rows.extend_from_slice(page["rows"].as_array().unwrap());
    }
    rows.into()
}

#[tokio::test]
async fn it_listens_on_loopback_and_refuses_foreign_hosts() {
    let studio = Studio::start();
    assert_eq!(studio.url.host_str(), Some("127.0.0.1"));
    let local =
        ["localhost", "LOCALHOST:9", "127.0.0.1:1", "[::1]:80"].map(|host| (host, StatusCode::OK));
    let foreign = [
        "site.example",
        "localhost.example",
        "127.0.0.1.example:80",
        "localhost@site.example",
        "",
    ];
    for (host, status) in local
        .into_iter()
        .chain(foreign.map(|host| (host, StatusCode::FORBIDDEN)))
    {
        for path in ["/", "/api/store"] {
            let response = studio
                .request(Method::GET, path)
                .header("host", host)
                .send()
                .await
                .unwrap();
            assert_eq!(response.status(), status, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn it_only_reads_and_forbids_outside_and_inline_code() {
    let studio = Studio::start();
    for method in [Method::POST, Method::PUT, Method::DELETE] {
        let response = studio.request(method, "/api/turns").send().await.unwrap();
        assert_eq!(response.status(), StatusCode::METHOD_NOT_ALLOWED);
    }
    let page = studio.request(Method::GET, "/").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'") && !policy.contains("unsafe"),
        "{policy}"
    );

    let nonsense = studio
        .request(Method::GET, "/api/turns?filter=odd")
        .send()
        .await
        .unwrap();
    assert_eq!(nonsense.status(), StatusCode::BAD_REQUEST);
}

#[test]
fn a_port_in_use_is_bad_usage() {
    let first = Studio::start();
    let folder = tempfile::tempdir().unwrap();
    let port = first.url.port().unwrap().to_string();
    let second = tierline(folder.path())
        .args(["studio", "--port", &port])
        .output()
        .unwrap();
    assert_eq!(second.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&second.stderr).contains("--port 0"));
}

#[tokio::test]
async fn a_store_is_never_created_and_is_followed_as_it_comes_and_goes() {
    let studio = Studio::start();
    for id in ["first", "second"] {
        assert_eq!(studio.api("turns", &[]).await["problem"], "no-store");
        assert!(!studio.store_folder().exists());

        turns::fell_back(&studio.create_store().await, id).await;
        assert_eq!(
            column(&studio.api("turns", &[]).await["rows"], "turn"),
            json!([id])
        );
        if cfg!(windows) {
            // An open file cannot be deleted there.
            return;
        }
        fs::remove_dir_all(studio.store_folder()).unwrap();
    }
}

#[tokio::test]
async fn turns_are_filtered_and_paged() {
    let studio = Studio::start();
    let store = studio.create_store().await;
    turns::fell_back(&store, "fell").await;
    turns::paused(&store, "paused").await;
    turns::undelivered(&store, AWKWARD_ID).await;
    let agent = turns::support(&store, [Say::text("Hello.")]);
    for _ in 0..49 {
        agent.turn((), "Hi.").await.unwrap();
    }

    for (filter, ids) in [
        ("failed", json!([AWKWARD_ID])),
        ("undelivered", json!([AWKWARD_ID])),
        ("fell-back", json!([AWKWARD_ID, "fell"])),
        ("waiting", json!(["paused"])),
    ] {
        assert_eq!(
            column(
                &studio.api("turns", &[("filter", filter)]).await["rows"],
                "turn"
            ),
            ids,
            "{filter}"
        );
    }
    assert_eq!(studio.api("turns", &[]).await["next"], AWKWARD_ID);
    let last = studio.api("turns", &[("before", AWKWARD_ID)]).await;
    assert_eq!(
        (column(&last["rows"], "turn"), &last["next"]),
        (json!(["paused", "fell"]), &Value::Null)
    );
    assert_eq!(
        studio.api("turn", &[("turn", "absent")]).await["problem"],
        "not-found"
    );
}

#[tokio::test]
async fn a_search_gives_each_turn_of_an_actor_or_with_the_words_once() {
    let studio = Studio::start();
    let agent = turns::support(&studio.create_store().await, [Say::text("Hello.")]);
    let mut expected = Vec::new();
    for number in 0..80 {
        let actor = if number % 2 == 0 { "lisbon" } else { "porto" };
        let input = if number % 3 == 0 { "To Lisbon." } else { "Hi." };
        let id = format!("t{number:02}");
        agent.turn((), input).id(&*id).actor(actor).await.unwrap();
        if number % 2 == 0 || number % 3 == 0 {
            expected.push(id);
        }
    }

    let rows = all_pages(&studio, "turns", &[("search", "lisbon")]).await;
    let mut found: Vec<String> = serde_json::from_value(column(&rows, "turn")).unwrap();
    found.sort();
    assert_eq!(found, expected);
}

#[tokio::test]
async fn the_pages_of_the_log_have_each_call_once_with_the_latest_change_first() {
    let studio = Studio::start();
    let store = studio.create_store().await;
    let mut three = Say::text("");
    for order in 0..3 {
        three = three.and_call("refund", json!({"order": order}));
    }
    let agent = turns::support(&store, [three]);
    for number in 0..40 {
        agent
            .turn((), "Go.")
            .id(format!("t{number}"))
            .await
            .unwrap();
    }
    for turn in ["t20", "t0"] {
        let held = store.load(turn).await.unwrap().unwrap().pending();
        let denial = Decision::deny("lead", "No.");
        agent
            .decide((), turn, held[0].call(), denial)
            .await
            .unwrap();
    }

    let rows = all_pages(&studio, "decisions", &[]).await;
    let rows = rows.as_array().unwrap();
    let calls: HashSet<_> = rows
        .iter()
        .map(|row| (&row["turn"], &row["call"]))
        .collect();
    assert_eq!((rows.len(), calls.len()), (120, 120));
    assert!(rows.iter().rev().is_sorted_by_key(|row| row["at"].as_u64()));

    let oldest = studio.api("decisions", &[("before", "t1")]).await;
    assert_eq!(column(&oldest["rows"], "turn"), json!(["t0", "t0", "t0"]));
    let failed = studio.api("decisions", &[("filter", "failed")]).await;
    assert_eq!(failed["rows"], json!([]));
}

#[tokio::test]
async fn the_fields_of_the_first_release_are_still_served() {
    let studio = Studio::start();
    let store = studio.create_store().await;
    turns::fell_back(&store, "fell").await;
    turns::paused(&store, "paused").await;

    let fell = studio.api("turn", &[("turn", "fell")]).await;
    assert_eq!(fell["reply"], MARKUP);
    assert_eq!(fell["finish"], "stop");
    assert_eq!(fell["actions"][0]["outcome"], "ran");
    assert!(fell.get("deliverable").is_some() && fell["summary"].get("cost").is_some());
    let seq = fell["steps"][1]["seq"].to_string();
    let step = studio
        .api("step", &[("turn", "fell"), ("step", &seq)])
        .await;
    assert_eq!(step["action"]["result"], LOOKUP_RESULT);

    assert_eq!(studio.api("turns", &[]).await["rows"][0]["pending"], 1);
    let held = studio.api("approvals", &[]).await["rows"][0].take();
    assert_eq!(held["arguments"], format!("{:#}", json!({"note": MARKUP})));
    let tiers = studio.api("tiers", &[]).await["report"]["tiers"].take();
    assert_eq!(column(&tiers, "requests"), json!([3, 1]));
}

#[tokio::test]
async fn each_attempt_shows_what_it_was_sent_and_no_more() {
    let studio = Studio::start();
    turns::fell_back(&studio.create_store().await, AWKWARD_ID).await;

    let steps = studio.api("turn", &[("turn", AWKWARD_ID)]).await["steps"].take();
    assert_eq!(
        column(&steps, "kind"),
        json!(["attempt", "tool", "attempt", "fallback", "attempt"])
    );
    assert_eq!(
        column(&steps, "status"),
        json!(["answered", "ran", "unavailable", "unavailable", "answered"])
    );

    let panels = model_panels(&studio, AWKWARD_ID).await;
    assert_eq!(
        column(&panels, "tier"),
        json!(["primary", "primary", "backup"])
    );
    assert_eq!(column(&panels, "calls"), json!([1, null, 0]));
    assert_eq!(column(&panels[0]["sent"], "role"), json!(["user"]));
    assert_eq!(
        column(&panels[2]["sent"], "text"),
        json!(["What did A-1 cost?", "{}", LOOKUP_RESULT])
    );
}

#[tokio::test]
async fn the_tools_shown_are_those_that_llama_cpp_received() {
    let studio = Studio::start();
    let script = Script::new([Say::text("Sent."), Say::call("submit", "{}")]);
    let server = script.serve().await.unwrap();
    let model = ModelSpec::new("local", 8000, 100).with_capability(Capability::ForcedTools);
    let local = Provider::new(LlamaCpp).base_url(server.url()).model(model);
    let chain = Chain::new("chain", Script::new([]).text_only("small")).fallback(local);
    let agent = Agent::builder("agent", chain)
        .store(studio.create_store().await)
        .build()
        .unwrap();
    let turn = agent
        .turn((), "Go.")
        .id("forced")
        .tool(turns::tool("look", Effect::Read, ""));
    turn.deliverable(Deliverable::from_spec(turns::spec("submit")))
        .await
        .unwrap();

    let steps = studio.api("turn", &[("turn", "forced")]).await["steps"].take();
    assert_eq!(
        column(&steps, "kind"),
        json!(["skip", "attempt", "gate", "attempt", "submit"])
    );
    let panels = model_panels(&studio, "forced").await;
    assert_eq!(column(&panels, "forced"), json!([null, "submit"]));
    for (at, seen) in script.requests().iter().enumerate() {
        assert_eq!(
            (column(&panels[at]["tools"], "name"), &panels[at]["system"]),
            (json!(seen.tools), &json!(seen.system))
        );
    }
}

#[tokio::test]
async fn a_held_call_moves_from_the_approvals_to_the_log_and_its_wait_is_not_drawn() {
    let studio = Studio::start();
    let store = studio.create_store().await;
    turns::fell_back(&store, "only-reads").await;
    let agent = turns::paused(&store, "refund").await;
    let pending = studio.api("approvals", &[]).await["rows"].take();
    assert_eq!(column(&pending, "tool"), json!(["refund"]));

    let day = Duration::from_hours(24);
    tokio::time::pause();
    tokio::time::advance(day).await;
    tokio::time::resume();
    agent
        .decide(
            (),
            "refund",
            pending[0]["call"].as_str().unwrap(),
            Decision::approve("lead"),
        )
        .await
        .unwrap();

    assert_eq!(studio.api("approvals", &[]).await["rows"], json!([]));
    let log = studio.api("decisions", &[]).await["rows"].take();
    assert_eq!(
        (column(&log, "outcome"), column(&log, "actor")),
        (json!(["ran"]), json!(["desk"]))
    );
    assert_eq!(log[0]["decision"]["by"], "lead");
    let length = studio.api("turn", &[("turn", "refund")]).await["summary"]["length_ms"]
        .as_f64()
        .unwrap();
    assert!(length < day.as_secs_f64() * 1000.0 / 2.0);
}

#[tokio::test]
async fn a_huge_result_is_cut_between_characters() {
    let studio = Studio::start();
    let agent = turns::support(
        &studio.create_store().await,
        [Say::call("dump", "{}"), Say::text("Done.")],
    );
    agent
        .turn((), "Go.")
        .id("huge")
        .tool(turns::tool("dump", Effect::Read, "注".repeat(100_000)))
        .await
        .unwrap();

    let panels = model_panels(&studio, "huge").await;
    let result = panels[1]["sent"][2]["text"].as_str().unwrap();
    assert!(result.len() < 21_000 && result.contains("注\n… and 280002 more bytes"));
}
