//! Real turns on scripted models, to fill a store.

use std::sync::Arc;

use serde_json::json;
use tierline::providers::{Reason, ToolSpec};
use tierline::record::Index;
use tierline::relay::{Api, ItemCache, ModelRequest, Relay, Route};
use tierline::store::{Lease, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Deliverable, Effect, Tool};

pub(crate) const AWKWARD_ID: &str = "batch/../naïve #7?a=b&c+d%2F 注文";
pub(crate) const LOOKUP_RESULT: &str = "Order A-1 came to 4200 cents.";
pub(crate) const MARKUP: &str =
    "</script><img src=x onerror=document.title=6*7><script>document.title=6*7</script>";

pub(crate) fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "A tool.", json!({"type": "object"}))
}

pub(crate) fn tool(name: &str, effect: Effect, result: impl Into<String>) -> Tool {
    let result: String = result.into();
    Tool::from_spec(spec(name), effect, move |_, _| {
        std::future::ready(Ok(result.clone()))
    })
}

/// An agent with a read and a consequential tool, whose backup answers in markup.
pub(crate) fn support(store: &Arc<dyn Store>, primary: impl IntoIterator<Item = Say>) -> Agent {
    let backup = Script::new([Say::text(MARKUP)]).unforced("backup");
    let chain = Chain::new("chain", Script::new(primary).forced("primary"))
        .fallback(backup)
        .retries(0);
    let agent = Agent::builder("support", chain)
        .prompt("Help with orders.")
        .store(store.clone());
    let agent = agent.tool(tool("lookup_order", Effect::Read, LOOKUP_RESULT));
    agent
        .tool(tool("refund", Effect::Consequential, "Refunded."))
        .build()
        .unwrap()
}

/// The primary looks an order up and fails, and the backup answers.
pub(crate) async fn fell_back(store: &Arc<dyn Store>, id: &str) {
    let agent = support(
        store,
        [
            Say::call("lookup_order", "{}"),
            Say::fail(Reason::Unavailable),
        ],
    );
    agent.turn((), "What did A-1 cost?").id(id).await.unwrap();
}

/// A refund waits for a person.
pub(crate) async fn paused(store: &Arc<dyn Store>, id: &str) -> Agent {
    let agent = support(
        store,
        [
            Say::call("refund", json!({"note": MARKUP})),
            Say::text("Refunded."),
        ],
    );
    agent
        .turn((), "Refund A-1.")
        .id(id)
        .actor("desk")
        .await
        .unwrap();
    agent
}

/// Both tiers only talk.
pub(crate) async fn undelivered(store: &Arc<dyn Store>, id: &str) {
    let turn = support(store, [Say::text("I sent it.")])
        .turn((), "Submit it.")
        .id(id);
    turn.deliverable(Deliverable::from_spec(spec("submit")).recovery_rounds(1))
        .await
        .unwrap_err();
}

/// A thousand lookups, each of which is an event.
pub(crate) async fn long(store: &Arc<dyn Store>, id: &str) {
    let mut hundred = Say::text("");
    for _ in 0..100 {
        hundred = hundred.and_call("lookup_order", "{}");
    }
    let replies = std::iter::repeat_n(hundred, 10).chain([Say::text("Done.")]);
    support(store, replies)
        .turn((), "Look everything up.")
        .id(id)
        .await
        .unwrap();
}

/// Stores a model request from the middle of a client's tool loop, and gives its id. Its first reply
/// does not pass the gate.
pub(crate) async fn relayed(store: &Arc<dyn Store>, prepare: fn(Relay) -> Relay) -> String {
    let call = json!({"id": "c", "function": {"name": "lookup_order", "arguments": "{}"}});
    let body = json!({
        "model": "fast",
        "tools": [{"type": "function", "function": {"name": "refund"}}],
        "tool_choice": "required",
        "messages": [
            {"role": "user", "content": "Refund it."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": LOOKUP_RESULT},
        ],
    });
    let request = ModelRequest::read(Api::Chat, body.to_string().as_bytes(), &ItemCache::new());
    let passed = Say::text("Refunding.").and_call("refund", "{}");
    let model = Script::new([Say::text("It is done."), passed]).forced("primary");
    let route = Route::new("fast", Chain::new("support", model)).unwrap();
    let (keep, kept) = tokio::sync::oneshot::channel();
    let relay = prepare(route.relay(request.unwrap()).client("billing"));
    relay
        .on_end(|record| drop(keep.send(record)))
        .whole()
        .await
        .unwrap();

    let record = kept.await.unwrap();
    let lease = Lease::new(record.turn(), std::time::Duration::ZERO);
    store
        .append(&lease, record.entries(), Index::of(&record))
        .await
        .unwrap();
    record.turn().to_owned()
}
