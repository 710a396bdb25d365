//! The file's `[[mcp]]` table.

use std::env;
use std::time::Duration;

use serde_json::{Value, json};
use tierline::record::CallOutcome;
use tierline::testing::Say;
use tierline::tool::Approval;
use tierline::{Decision, Effect, ErrorKind, Tool};

use crate::remote::Remote;
use crate::support::{Folder, SERVER, agent, assert_ends_as, call, run};

/// Cargo sets it for every test, and no test may set one of its own.
const TOKEN_VARIABLE: &str = "CARGO_PKG_NAME";

#[tokio::test]
async fn in_the_file_a_tools_keys_override_its_servers() {
    let keys = "only = ['notes.add', 'notes.read', 'crash']\nprefix = 'my_'\n\
        grant = 'notes'\napproval = 'draft'\ntimeout = '5s'\nidempotent = true\n\
        [mcp.tool.'notes.read']\neffect = 'read'\n\
        [mcp.tool.crash]\ngrant = 'admin'\napproval = 'pause'\nidempotent = false";
    let folder = Folder::new();
    let tools = folder.config(keys).unwrap().tools().await.unwrap();
    let gates = tools.iter().map(Tool::info).map(|info| {
        assert_eq!(info.timeout, Duration::from_secs(5));
        (
            info.spec.name(),
            info.effect,
            info.grant.as_deref().unwrap(),
            info.approval,
            info.idempotent,
        )
    });
    let expected = [
        (
            "my_notes_add",
            Effect::Consequential,
            "notes",
            Approval::Draft,
            true,
        ),
        (
            "my_notes_read",
            Effect::Read,
            "notes",
            Approval::Draft,
            true,
        ),
        (
            "my_crash",
            Effect::Consequential,
            "admin",
            Approval::Pause,
            false,
        ),
    ];
    assert_eq!(gates.collect::<Vec<_>>(), expected);
}

#[cfg(unix)]
#[tokio::test]
async fn a_files_server_gets_the_idempotency_key_and_the_actor_and_no_tiers_key() {
    let folder = Folder::new();
    let tools = folder
        .config("effect = 'read'")
        .unwrap()
        .tools()
        .await
        .unwrap();
    let record = run(tools, [Say::call("inspect", "{}")]).await;
    let action = record.actions().remove(0);
    let seen: Value = serde_json::from_str(action.result().unwrap()).unwrap();
    assert_eq!(
        seen["meta"]["tierline/idempotency-key"],
        format!("{}:{}", record.turn(), action.call())
    );
    assert_eq!(
        (&seen["meta"]["tierline/actor"], &seen["home"]),
        (&json!("clerk"), &Value::Null)
    );
}

#[tokio::test]
async fn a_mistake_in_the_file_is_an_error_with_its_line() {
    let second = |id: &str| format!("[[mcp]]\nid = '{id}'\ncommand = ['{SERVER}']");
    let mut folders = Vec::new();
    for (keys, line, expected) in [
        (
            "[mcp.tool.notes_add]\ngrant = 'notes'",
            11,
            r#"has no tool "notes_add": it has ["notes.add""#,
        ),
        ("only = ['absent', 'lost']", 11, r#"has no tool "absent""#),
        ("only = ['absent', 'lost']", 11, r#"has no tool "lost""#),
        (
            "only = ['count']\n[mcp.tool.crash]",
            15,
            "`only` leaves it out",
        ),
        ("efect = 'read'", 14, "efect"),
        ("[mcp.tool.crash]\nidempotent = 'yes'", 15, "idempotent"),
        (&second("notes"), 14, "two servers have this id"),
        (
            &second("twin"),
            14,
            "mcp `twin`: two tools have the name `notes_add`",
        ),
    ] {
        let folder = Folder::new();
        let error = async { folder.config(keys)?.tools().await }
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(&format!("tierline.toml:{line}: ")) && error.contains(expected),
            "{error}"
        );
        folders.push(folder);
    }
    for folder in folders {
        folder.assert_server_ends();
    }
}

#[test]
fn a_mistake_in_where_the_server_is_needs_no_request() {
    for (keys, expected) in [
        ("", "`mcp[0].command`: this key is missing"),
        (
            "command = ['a']\nurl = 'http://127.0.0.1'",
            "both `command` and `url`",
        ),
        (
            "command = ['a']\napi_key_env = 'HOME'",
            "`api_key_env` needs a `url`",
        ),
        (
            "url = 'localhost:9000/secret'",
            "does not start with http://",
        ),
        (
            "url = 'http://ann:secret@127.0.0.1'",
            "has a user or a password",
        ),
        (
            "url = 'http://127.0.0.1'\napi_key_env = 'UNSET_TOKEN'",
            "`UNSET_TOKEN` is not set",
        ),
    ] {
        let error = Folder::new().config_of(keys).unwrap_err().to_string();
        assert!(
            error.contains("tierline.toml:11: ") && error.contains(expected),
            "{error}"
        );
        assert!(!error.contains("secret"), "{error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_token_goes_to_its_server_and_not_to_a_tools_environment() {
    let token = env::var(TOKEN_VARIABLE).unwrap();
    let remote = Remote::start();
    remote.state().token = Some(token.clone());
    let keys = format!(
        "url = '{}'\napi_key_env = '{TOKEN_VARIABLE}'\neffect = 'write'\n\
         [[tool]]\nid = 'env'\neffect = 'read'\ncommand = ['env']",
        remote.url()
    );
    let folder = Folder::new();
    let tools = folder.config_of(&keys).unwrap().tools().await.unwrap();
    let (_, environment) = call(&tools[0], "").await;
    assert!(environment.contains("CARGO_PKG_VERSION=") && !environment.contains(TOKEN_VARIABLE));
    assert_ends_as(
        call(&tools[1], "milk").await,
        CallOutcome::Ran,
        "added milk",
    );
}

#[tokio::test]
async fn a_held_call_is_tied_to_its_servers_address() {
    let (first, other) = (Remote::start(), Remote::start());
    let tools_of = async |remote: &Remote| {
        let config = Folder::new().config_of(&format!("url = '{}'", remote.url()));
        config.unwrap().tools().await.unwrap()
    };
    let paused = run(
        tools_of(&first).await,
        [Say::call("add", json!({"text": "milk"}))],
    )
    .await;
    let held = paused.pending().remove(0);
    let approve_at = async |remote: &Remote| {
        let approval = Decision::approve("supervisor");
        agent(tools_of(remote).await, [])
            .decide((), paused.clone(), held.call(), approval)
            .await
    };

    assert_eq!(
        approve_at(&other).await.unwrap_err().kind(),
        ErrorKind::Config
    );
    approve_at(&first).await.unwrap();
    assert_eq!(
        (first.notes(), other.notes()),
        (vec!["milk".to_owned()], vec![])
    );
}
