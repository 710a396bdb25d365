//! The clouds' usual credentials, which only a process of its own can be given.
//!
//! All of them are dummies, and each search is given a dead end, so that none asks a metadata
//! address.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use aws_lc_rs::encoding::AsDer as _;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script, Seen, Server};
use tokio::net::TcpListener;

use crate::desk::*;

const DEAD_ENDS: [(&str, &str); 4] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_CONFIG_FILE", "aws-config"),
    ("AWS_SHARED_CREDENTIALS_FILE", "aws-credentials"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "google.json"),
];
const AWS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "DUMMY-access-key-id"),
    ("AWS_SECRET_ACCESS_KEY", "DUMMY-secret-access-key"),
    ("AWS_SESSION_TOKEN", "DUMMY-session/token+=="),
];
const BEDROCK: &str = "provider = 'bedrock'\nmodel = 'claude-haiku-4-5'\nregion = 'eu-west-1'\n";
const VERTEX: &str = "provider = 'vertex'\nmodel = 'gemini-4-neon'\nregion = 'eu'\nproject = 'p'\n";

/// A file with one tier at `server`, which has these keys.
fn desk(server: &Server, keys: &[&str]) -> Desk {
    let (desk, url, keys) = (Desk::empty(), server.url(), keys.concat());
    let file = format!("[chain]\nretries = 0\n[[tier]]\nid = 't'\nbase_url = '{url}'\n{keys}");
    desk.write("tierline.toml", file);
    desk
}

async fn run(desk: &Desk, variables: &[(&str, &str)]) -> Ran {
    let mut command = desk.command(&["run", "--json", "Hi"]);
    command.envs(DEAD_ENDS).envs(variables.iter().copied());
    Ran::of(&mut command, b"").await
}

fn authorizations(script: &Script) -> Vec<String> {
    let header = |mut seen: Seen| seen.headers.remove("authorization").unwrap_or_default();
    script.requests().into_iter().map(header).collect()
}

async fn unused_server() -> Server {
    let script = Script::new([Say::fail(Reason::Unavailable)]);
    script.serve().await.unwrap()
}

#[tokio::test]
async fn a_tier_that_signs_keeps_its_credentials_from_tools_and_from_all_output() {
    let script = Script::from_fn(|seen| match seen.results[..] {
        [] => Say::call("note", "{}"),
        _ => Say::raw(
            403,
            json!({"message": json!(seen.headers).to_string()}).to_string(),
        ),
    });
    let server = script.serve().await.unwrap();
    let tool = note_tool("env > seen; cat copy");
    let desk = desk(&server, &[BEDROCK, "auth = 'aws'\n", &tool]);
    desk.write("copy", format!("{AWS:?}"));
    let ran = run(&desk, &AWS).await;

    let seen = script.requests().remove(1);
    assert!(seen.headers["authorization"].contains("Credential=DUMMY-access-key-id/"));
    assert!(seen.headers["authorization"].contains("/eu-west-1/bedrock/aws4_request"));
    assert_eq!(seen.headers["x-amz-security-token"], AWS[2].1);
    assert!(ran.stdout.contains("x-amz-security-token"));
    assert!(desk.read("seen").contains("PATH="));
    for text in [
        &ran.stdout,
        &ran.stderr,
        &desk.read("seen"),
        &seen.results[0],
    ] {
        assert!(!text.contains("DUMMY"), "{text}");
    }
}

#[tokio::test]
async fn a_base_url_gets_no_credentials_unasked_and_tools_then_keep_them() {
    for host in [BEDROCK, VERTEX] {
        let script = note_taker();
        let server = script.serve().await.unwrap();
        let desk = desk(&server, &[host, &note_tool("env > seen")]);
        let variables = [AWS[0], AWS[1], ("AWS_BEARER_TOKEN_BEDROCK", "DUMMY-key")];
        assert_eq!(run(&desk, &variables).await.code, 0);
        assert_eq!(authorizations(&script), ["", ""]);
        assert!(desk.read("seen").contains("AWS_SECRET_ACCESS_KEY="));
        assert!(
            desk.read("seen")
                .contains("GOOGLE_APPLICATION_CREDENTIALS=")
        );
    }
}

#[tokio::test]
async fn an_unused_backups_credentials_are_masked_and_only_a_key_command_gets_them() {
    let script = note_taker();
    let server = script.serve().await.unwrap();
    let backup = unused_server().await;
    let first = "api_key_command = ['printenv', 'AWS_ACCESS_KEY_ID']\n";
    let second = format!(
        "[[tier]]\nid = 'backup'\nbase_url = '{}'\nauth = 'aws'\n{BEDROCK}",
        backup.url()
    );
    let desk = desk(&server, &[VERTEX, first, &second, &note_tool("cat copy")]);
    desk.write("copy", AWS[1].1);
    assert_eq!(run(&desk, &AWS).await.code, 0);
    assert_eq!(authorizations(&script)[0], "Bearer DUMMY-access-key-id");
    assert_eq!(script.requests()[1].results, ["[redacted]"]);
    assert_eq!(backup.connections(), 0);
}

#[tokio::test]
async fn a_profiles_credentials_are_fetched_again_when_they_are_refused() {
    let script = Script::new([Say::fail(Reason::Auth), Say::text("It was DUMMY-access-x.")]);
    let server = script.serve().await.unwrap();
    let desk = desk(&server, &[BEDROCK, "auth = 'aws'"]);
    desk.write("aws-config", "[default]\ncredential_process = sh print.sh");
    desk.write(
        "print.sh",
        r#"printf x >> runs; id=DUMMY-access-$(cat runs)
        echo '{"Version": 1, "AccessKeyId": "'$id'", "SecretAccessKey": "DUMMY-secret"}'"#,
    );
    let ran = run(&desk, &[]).await;
    assert_eq!((ran.code, &*desk.read("runs")), (0, "xx"), "{}", ran.stderr);
    assert!(authorizations(&script)[1].contains("Credential=DUMMY-access-xx/"));
    assert!(!ran.stdout.contains("DUMMY"), "{}", ran.stdout);
}

#[tokio::test]
async fn credentials_that_cannot_be_found_are_an_outage_that_says_so() {
    let server = unused_server().await;
    for (host, auth, told) in [
        (BEDROCK, "auth = 'aws'", "AWS credentials"),
        (VERTEX, "auth = 'google'", "Google credentials"),
    ] {
        let result = run(&desk(&server, &[host, auth]), &[]).await.json();
        let attempt = &result["attempts"][0];
        assert_eq!(attempt["reason"], "unavailable");
        assert!(attempt["message"].to_string().contains(told), "{attempt}");
    }
    assert_eq!(server.connections(), 0);
}

/// The address of a server that gives a new token for each request.
async fn token_server() -> String {
    let issued = Arc::new(AtomicU32::new(0));
    let issue = move || {
        let token = format!("DUMMY-token-{}", issued.fetch_add(1, Ordering::SeqCst));
        async move { Json(json!({"access_token": token, "expires_in": 3600})) }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    let router = Router::new().route("/token", post(issue));
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

fn service_account(token_uri: &str) -> String {
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let key = BASE64.encode(key.as_der().unwrap().as_ref());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\n");
    json!({"client_email": "a@example.com", "private_key": pem, "token_uri": token_uri}).to_string()
}

#[tokio::test]
async fn a_service_accounts_token_is_kept_until_it_is_refused() {
    let done = Say::text("It was DUMMY-token-1.");
    let script = Script::new([Say::call("note", "{}"), Say::fail(Reason::Auth), done]);
    let server = script.serve().await.unwrap();
    let tool = note_tool("env > seen");
    let desk = desk(&server, &[VERTEX, "auth = 'google'\n", &tool]);
    desk.write("google.json", service_account(&token_server().await));
    let ran = run(&desk, &[]).await;
    assert_eq!(ran.json()["text"], "It was [redacted].", "{}", ran.stderr);
    let expected = [0, 0, 1].map(|number| format!("Bearer DUMMY-token-{number}"));
    assert_eq!(authorizations(&script), expected);
    assert!(!desk.read("seen").contains("GOOGLE_APPLICATION_CREDENTIALS"));
}
