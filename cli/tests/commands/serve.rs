//! `serve` and `demo --serve` as processes. The routes are tested in `tierline-server`.

use reqwest::Client;
use rustix::process::Signal;
use serde_json::{Value, json};
use tierline::testing::{Say, Script};
use tokio::io::{AsyncBufReadExt as _, AsyncRead, BufReader};
use tokio::process::Child;

use crate::desk::{Desk, Ran, send, soon};

/// Starts a server, and gives its address.
pub(crate) async fn start(desk: &Desk, arguments: &[&str]) -> (Child, String) {
    let mut child = desk.command(arguments).spawn().unwrap();
    let url = line_with("", child.stdout.as_mut().unwrap()).await;
    (child, url)
}

async fn line_with(words: &str, output: impl AsyncRead + Unpin) -> String {
    let mut lines = BufReader::new(output).lines();
    loop {
        let line = soon(lines.next_line()).await.unwrap().unwrap();
        if line.contains(words) {
            return line;
        }
    }
}

async fn ask(url: &str, more: &Value) -> reqwest::Response {
    let mut body = more.clone();
    body["messages"] = json!([{"role": "user", "content": "Hi"}]);
    let http = Client::builder().no_proxy().build().unwrap();
    let request = http.post(format!("{url}/v1/chat/completions"));
    request.body(body.to_string()).send().await.unwrap()
}

#[tokio::test]
async fn sighup_reads_the_file_again_and_sigterm_stores_the_records() {
    let desk = Desk::new(
        &[&Script::new([Say::text("Hello.")])],
        "[[route]]\nmodel = 'old'",
    )
    .await;
    let (mut child, url) = start(&desk, &["serve", "--port", "0"]).await;
    let file = desk.read("tierline.toml").replace("'old'", "'new'");
    for (file, words) in [
        (file.clone(), "read again"),
        (file + "\ntiers = ['gone']", "no tier `gone`"),
    ] {
        desk.write("tierline.toml", file);
        send(Signal::HUP, &child);
        line_with(words, child.stderr.as_mut().unwrap()).await;
    }
    let response = ask(&url, &json!({"model": "new"})).await;
    let id = response.headers()["x-tierline-turn"].to_str().unwrap();

    send(Signal::TERM, &child);
    assert_eq!(Ran::to_the_end(child).await.code, 0);
    assert_eq!(
        desk.run(&["show", id, "--json"]).await.json()["status"],
        "completed"
    );
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_client_whose_key_is_set() {
    for rest in ["", "[[client]]\nid = 'app'\nkey_env = 'APP_KEY'"] {
        let desk = Desk::new(&[&Script::obedient()], rest).await;
        let ran = desk
            .run(&["serve", "--host", "0.0.0.0", "--port", "0"])
            .await;
        assert_eq!((ran.code, &*ran.stdout), (2, ""));
        assert!(ran.stderr.contains("client"), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn the_demo_gets_a_valid_call_past_two_tiers_with_no_key() {
    let desk = Desk::empty();
    let (_child, url) = start(&desk, &["demo", "--serve", "--port", "0"]).await;
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let tool = json!({"type": "function", "function": {"name": "count", "parameters": schema}});
    let response = ask(
        &url,
        &json!({"model": "any", "tools": [tool], "tool_choice": "required"}),
    )
    .await;

    let fallbacks = "small=no-tool-support, sloppy=undelivered";
    assert_eq!(response.headers()["x-tierline-fallbacks"], fallbacks);
    assert!(response.text().await.unwrap().contains(r#"{\"n\":1}"#));
}
