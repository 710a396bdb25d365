//! Answering held calls: with a pasted command, and with `--decide`.

use std::fs;
use std::process::Command;

use reqwest::{Method, StatusCode};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::desk::Desk;
use super::tab::Tab;
use crate::studio::Studio;

const DECIDE: &[&str] = &["--decide", "--actor", "lead"];
const JSON: (&str, &str) = ("content-type", "application/json");

async fn post(studio: &Studio, headers: &[(&str, &str)], answer: &Value) -> StatusCode {
    let mut request = studio.request(Method::POST, "/api/decide");
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let response = request.body(answer.to_string()).send().await;
    response.unwrap().status()
}

fn origin(studio: &Studio) -> String {
    studio.url.origin().ascii_serialization()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_approve_command_works_from_another_folder_on_another_store() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    let store = ["--store", "the other.db"];
    let run = [
        "run",
        r#"Call refund {"order": "A-1"}"#,
        "--id=-it's $(odd)",
    ];
    desk.json(&[&run[..], &store].concat());
    let studio = desk.studio(&store);
    tab.open(&studio.page("approvals", &[]));
    assert!(tab.texts(".decide").is_empty());

    let pasted = format!(
        r#"tierline() {{ "$0" "$@"; }}; {}"#,
        tab.texts(".command pre")[0]
    );
    let elsewhere = tempfile::tempdir().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-c", &pasted, env!("CARGO_BIN_EXE_tierline")]);
    let output = shell.current_dir(&elsewhere).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(desk.refunds(), json!([{"order": "A-1"}]));
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_are_approved_and_denied_in_the_page() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.ask_for_refund("A-1");
    desk.ask_for_refund("A-2");
    let studio = desk.studio(DECIDE);
    tab.open(&studio.page("approvals", &[]));

    tab.click("[data-key$='A-1'] button", "Approve");
    tab.wait_for(".standing", "approved by lead. Result: Refunded.");
    tab.click("[data-key$='A-2'] button", "Deny…");
    tab.fill("textarea", "It was delivered.");
    tab.click("form button", "Deny");
    tab.wait_for(".standing", "denied by lead: It was delivered.");
    assert!(tab.texts(".decide button:enabled").is_empty());
    assert_eq!(desk.refunds(), json!([{"order": "A-1"}]));

    tab.open(&studio.page("turns", &[]));
    tab.wait_until("all('.badge.good').length === 2");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_must_fit_the_schema_and_is_shown_beside_the_proposal() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.ask_for_refund("A-1");
    let studio = desk.studio(DECIDE);
    tab.open(&studio.page("approvals", &[]));

    tab.click("button", "Edit…");
    tab.fill("textarea", r#"{"order": 7}"#);
    tab.click("form button", "Approve with these");
    tab.wait_for(".decide .failure", "order");
    assert_eq!(desk.refunds(), json!([]));

    // JavaScript would round this number.
    let edit = json!({"order": "B-2", "account": 9_007_199_254_740_993_u64});
    tab.fill("textarea", &edit.to_string());
    desk.ask_for_refund("A-3");
    tab.wait_for(".update", "Show 1 new");
    tab.click("form button", "Approve with these");
    tab.wait_for(
        ".standing",
        "edited and approved by lead. Result: Refunded.",
    );
    assert_eq!(desk.refunds(), json!([edit]));

    tab.click(".approval a", "Call refund");
    tab.wait_for(".proposed", "A-1");
    assert!(tab.text(".arguments").contains("9007199254740993"));
    assert!(tab.text(".action").contains("edited"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_or_an_error_is_supplied_in_the_page() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    let studio = desk.studio(DECIDE);

    for (opens, sends, outcome) in [
        ("Supply a result", "Supply", "supplied"),
        ("Report an error", "Report", "failed"),
    ] {
        desk.run(outcome, "Call ask {}");
        tab.open(&studio.page("approvals", &[]));
        let command = tab.text(".command pre");
        assert!(command.starts_with("tierline supply") && command.ends_with("--result "));
        tab.click("button", opens);
        tab.fill("textarea", "They hung up.");
        tab.click("form button", sends);
        tab.wait_for(".approval .badge", outcome);

        tab.open(&studio.page("turn", &[("turn", outcome)]));
        tab.wait_for(".exchange .prose", "They hung up.");
        assert!(tab.text(".action .badge").starts_with(outcome));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_studios_own_page_can_decide() {
    let desk = Desk::new().await;
    let call = desk.ask_for_refund("A-1");
    let answer = json!({"turn": "A-1", "call": call, "verdict": "approve"});
    let studio = desk.studio(DECIDE);
    let own = origin(&studio);

    let lookalike = format!("{own}.site.example");
    for other in [
        "http://site.example",
        "http://127.0.0.1:1",
        "null",
        &lookalike,
    ] {
        let status = post(&studio, &[JSON, ("origin", other)], &answer).await;
        assert_eq!(status, StatusCode::FORBIDDEN, "{other}");
    }
    let rebound = [
        JSON,
        ("origin", "http://site.example"),
        ("host", "site.example"),
    ];
    assert_eq!(
        post(&studio, &rebound, &answer).await,
        StatusCode::FORBIDDEN
    );
    assert_eq!(post(&studio, &[JSON], &answer).await, StatusCode::FORBIDDEN);
    let as_a_form = [("content-type", "text/plain"), ("origin", &own)];
    let status = post(&studio, &as_a_form, &answer).await;
    assert_eq!(status, StatusCode::UNSUPPORTED_MEDIA_TYPE);

    let reader = desk.studio(&[]);
    let status = post(&reader, &[JSON, ("origin", &origin(&reader))], &answer).await;
    assert_eq!(status, StatusCode::FORBIDDEN);

    let from_own = [JSON, ("origin", &own)];
    let mut misspelt = answer.clone();
    misspelt["arguments"] = "{}".into();
    let status = post(&studio, &from_own, &misspelt).await;
    assert_eq!(status, StatusCode::UNPROCESSABLE_ENTITY);
    assert_eq!(desk.json(&["show", "A-1"])["status"], "paused");

    assert_eq!(post(&studio, &from_own, &answer).await, StatusCode::OK);
    let denial = json!({"turn": "A-1", "call": call, "verdict": {"deny": "No."}});
    assert_eq!(
        post(&studio, &from_own, &denial).await,
        StatusCode::CONFLICT
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_studio_lets_an_approved_write_finish_and_leaves_the_rest_to_a_worker() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.edit_file(r#"effect = "write""#, r#"effect = "consequential""#);
    desk.run("t", "Call slow_write {}");
    let mut studio = desk.studio(DECIDE);
    tab.open(&studio.page("approvals", &[]));
    tab.click("button", "Approve");
    tab.wait_for(".approval .badge", "running");

    kill_process(Pid::from_child(&studio.process), Signal::INT).unwrap();
    tab.wait_for("#pulse", "offline");
    fs::remove_file(desk.path("busy")).unwrap();
    assert_eq!(studio.process.wait().unwrap().code(), Some(130));
    assert_eq!(desk.json(&["show", "t"])["actions"][0]["outcome"], "ran");
    assert!(
        desk.command(&["worker", "--once"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(desk.json(&["show", "t"])["status"], "completed");
}

#[tokio::test(flavor = "multi_thread")]
async fn deciding_needs_the_file_and_loopback() {
    let desk = Desk::new().await;
    for (flags, missing) in [
        (["--host", "0.0.0.0"], "loopback"),
        (["--config", "absent.toml"], "absent.toml"),
    ] {
        let mut command = desk.command(&["studio", "--decide", "--port", "0"]);
        let output = command.args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(missing));
    }
}
