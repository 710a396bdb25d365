//! What the tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tierline::providers::host::AnyHost;
use tierline::providers::{
    Capability, Dynamic, ForcedTools, HttpModel, ModelSpec, Provider, Reason, ToolSpec,
};
use tierline::record::CallOutcome;
use tierline::testing::{Say, Script};
use tierline::{Chain, Context, Deliverable, Effect, Event, Events, Record, Tool};

pub(crate) const PROTOCOLS: [&str; 5] = ["openai-chat", "openai", "anthropic", "gemini", "bedrock"];
/// The hosts that have one of those protocols at a cloud's address.
pub(crate) const RESELLERS: [&str; 3] = ["vertex", "vertex-anthropic", "azure-responses"];

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Order {
    pub(crate) id: String,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct Total {
    pub(crate) cents: u32,
}

/// The ids of the orders for which tools ran.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<Mutex<Vec<String>>>);

impl Runs {
    pub(crate) fn tool(&self, name: &str, effect: Effect) -> Tool<(), Order> {
        let runs = self.clone();
        Tool::new(
            name,
            "Work on an order.",
            effect,
            move |_: Context, order: Order| {
                runs.0.lock().unwrap().push(order.id.clone());
                async move { Ok(format!("order {} is 700 cents", order.id)) }
            },
        )
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

pub(crate) fn lookup() -> Tool<(), Order> {
    Runs::default().tool("lookup", Effect::Read)
}

pub(crate) fn lookup_spec() -> ToolSpec {
    lookup().info().spec.clone()
}

pub(crate) fn total() -> Deliverable<(), Total> {
    Deliverable::new("submit", "Submit the total.")
}

pub(crate) fn look_up(id: &str) -> Say {
    Say::call("lookup", json!({"id": id}))
}

pub(crate) fn submit(cents: i64) -> Say {
    Say::call("submit", json!({"cents": cents}))
}

pub(crate) fn says(text: &str) -> Script {
    Script::new([Say::text(text)])
}

pub(crate) fn fails(reason: Reason) -> Script {
    Script::new([Say::fail(reason)])
}

/// The tiers `a` and `b`, without retries.
pub(crate) fn pair(a: &Script, b: &Script) -> Chain<ForcedTools> {
    Chain::new("pair", a.forced("a"))
        .fallback(b.forced("b"))
        .retries(0)
}

pub(crate) fn spec(name: &str, capability: Capability) -> ModelSpec {
    ModelSpec::new(name.to_owned(), 1_000_000, 1000).with_capability(capability)
}

pub(crate) fn provider(host: &str, url: &str) -> Provider<AnyHost> {
    // With a base URL, no cloud's credentials are looked for.
    let provider = Provider::new(host.parse().unwrap()).base_url(url);
    if host.starts_with("vertex") {
        provider.project("p").region("global")
    } else {
        provider
    }
}

/// A fully capable model that is named after its host.
pub(crate) fn hosted(host: &str, url: &str) -> HttpModel<Dynamic, ModelSpec> {
    provider(host, url).model(
        spec(host, Capability::ForcedTools)
            .with_images(true)
            .with_pdfs(true),
    )
}

pub(crate) fn fallbacks(record: &Record) -> Vec<(&str, Reason)> {
    record
        .fallbacks_taken()
        .map(|fallback| (&*fallback.tier, fallback.reason))
        .collect()
}

/// The tiers that were passed over without a request.
pub(crate) fn skips(record: &Record) -> Vec<&str> {
    record
        .fallbacks_taken()
        .filter(|fallback| fallback.skipped)
        .map(|fallback| &*fallback.tier)
        .collect()
}

pub(crate) fn attempts(record: &Record) -> Vec<(&str, Option<Reason>)> {
    record
        .attempts()
        .map(|attempt| (&*attempt.tier, attempt.reason))
        .collect()
}

pub(crate) fn outcomes(record: &Record) -> Vec<CallOutcome> {
    record
        .actions()
        .iter()
        .map(|action| action.outcome())
        .collect()
}

/// The text that was shown, with `|` for each discard.
pub(crate) async fn shown<T>(events: &mut Events<T>) -> String {
    let mut shown = String::new();
    while let Some(event) = events.next().await {
        match event {
            Event::Text { text, .. } => shown.push_str(&text),
            Event::Discard => shown.push('|'),
            _ => {}
        }
    }
    shown
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl std::fmt::Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}
