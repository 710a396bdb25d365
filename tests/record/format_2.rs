//! Records in format 2, in a store with its second migration. These files are never made again:
//! every release must read them.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tierline::hook::{BeforeRequest, Hook, TurnContext};
use tierline::providers::{Capability, Content, ModelSpec, ToolSpec};
use tierline::record::{Entry, Status};
use tierline::store::{Condition, Filter, Query, Search, Store};
use tierline::testing::Script;
use tierline::{Agent, Chain, Context, Decision, Effect, Record, Tool, ToolError};

use crate::desk::{assert_says, record, script, types};
use crate::fixtures::{folder_of, keeps, open};

const FIXTURE: &str = "format-2";

struct Greeter;

impl Hook for Greeter {
    async fn before_request(
        &self,
        turn: &TurnContext,
        request: &mut BeforeRequest,
    ) -> Result<(), ToolError> {
        if turn.turn() == "first" && request.is_first() {
            request.add_note("The shop closes at five.");
        }
        Ok(())
    }
}

/// The agent as it was when the fixture was made. Its schemas are written out, so that no change in
/// a library changes them.
fn agent(model: &Script, store: &Arc<dyn Store>) -> Agent {
    let sighted = ModelSpec::new("model", 100_000, 1000).with_images(true);
    let sighted = sighted.with_capability(Capability::ForcedTools);
    let chain = Chain::new("chain", model.dynamic(sighted));
    let spec = |name: &str| ToolSpec::new(name, "Acts on an order.", json!({"type": "object"}));
    let pay = async |_, arguments: Value| Ok(json!({"refunded": arguments["order"]}));
    let refund = Tool::from_spec(spec("refund"), Effect::Consequential, pay);
    let scan = async |_, _| Ok(Content::image("image/png", b"a scan"));

    let billing = Agent::builder("billing", chain.clone()).dynamic_tools([refund.clone()]);
    let billing = billing.build().unwrap();
    let hand_over = move |_: Context, ()| billing.turn((), "Refund it.");
    let tools = [
        refund,
        Tool::from_spec(spec("scan"), Effect::Read, scan),
        Tool::supplied_from_spec(spec("ask"), Effect::Read),
        Tool::agent("billing", "", Effect::Write, hand_over).erase(),
    ];
    let builder = Agent::builder("support", chain)
        .dynamic_tools(tools)
        .hook("greeter", Greeter);
    builder
        .compact_at_tokens(8000)
        .store(store.clone())
        .build()
        .unwrap()
}

fn long_input() -> String {
    "It is a long story. ".repeat(1000)
}

#[tokio::test]
async fn the_store_and_the_json_are_read_whole_and_agree() {
    let (_folder, store) = open(FIXTURE).await;
    let written = fs::read_to_string(folder_of(FIXTURE).join("turns.json")).unwrap();
    let stored = store.list(&Query::new(Filter::All, 100)).await.unwrap();
    assert_eq!(
        stored,
        serde_json::from_str::<Vec<Record>>(&written).unwrap()
    );
    assert!(keeps(&json!(stored), &written.parse().unwrap()));

    let kinds: HashSet<Value> = stored.iter().flat_map(types).collect();
    for new in ["compacted", "repeated", "hooked", "delegated", "reported"] {
        assert!(kinds.contains(&json!(new)), "no turn has a `{new}` event");
    }
    let search = Search::newest(10).only(Condition::Words("kettle".into()));
    assert_eq!(
        store.search(&search).await.unwrap().turns[0].turn(),
        "first"
    );
}

#[tokio::test]
async fn the_paused_turn_and_its_child_go_on() {
    let (_folder, store) = open(FIXTURE).await;
    let agent = agent(&script([]), &store);
    let held = store.load("paused").await.unwrap().unwrap().pending();
    agent
        .supply((), "paused", held[1].call(), Ok("yes".into()))
        .await
        .unwrap();
    let done = record(
        agent
            .decide((), "paused", held[0].call(), Decision::approve("ann"))
            .await,
    );
    assert_eq!(done.status(), Status::Completed);
    let child = store
        .load(done.actions()[0].child().unwrap())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(child.actions()[0].result(), Some(r#"{"refunded":"C"}"#));
}

#[tokio::test]
async fn the_next_summary_keeps_the_stored_ledger() {
    let (_folder, store) = open(FIXTURE).await;
    let model = script([]);
    let next = agent(&model, &store).turn((), long_input()).after("third");
    assert!(record(next.await).compactions().count() > 0);
    let sent = model.requests().pop().unwrap().user.remove(0);
    assert_says(
        sent,
        r#"{"tool":"refund","arguments":{"order":"B"},"outcome":"ran""#,
    );
}

#[tokio::test]
async fn what_the_server_stored_keeps_its_client_and_its_protocol() {
    let (_folder, store) = open(FIXTURE).await;
    let newest = store.list(&Query::new(Filter::All, 3)).await.unwrap();
    let senders = newest.iter().map(|record| {
        let start = record.start().unwrap();
        (start.client.as_deref(), start.api.as_deref())
    });
    let (request, turn) = ((Some("shop"), Some("chat")), (Some("shop"), None));
    assert_eq!(Vec::from_iter(senders), [request, request, turn]);
}

/// No turn in the store has these fields. A release that dropped one would run a turn without it.
#[test]
fn what_a_turn_never_goes_on_without_is_read_whole() {
    let written = json!({
        "seq": 0, "at": 1, "type": "started", "turn": "t", "agent": "support", "chain": "chain",
        "system": "", "tools": [], "grants": [], "open_drafts": [], "history": [],
        "input": {"role": "user", "content": [{"text": "Help."}]},
        "own_keys": ["primary"], "own_tools": ["scan"], "hooks": ["mask"], "budgets": ["tenant"],
        "had_unnamed_budget": true,
    });
    let entry: Entry = serde_json::from_value(written.clone()).unwrap();
    assert!(keeps(&json!(entry), &written));
}

/// The fixture holds the checksum of SQLite's. A store refuses a migration that has changed.
#[test]
fn the_migration_for_postgres_is_as_it_was_released() {
    let migration = include_bytes!("../../migrations/postgres/0002_conversations.sql");
    let digest = Sha256::digest(migration);
    assert_eq!(digest[..8], 0x637a_d064_70fc_cc09_u64.to_be_bytes());
}
