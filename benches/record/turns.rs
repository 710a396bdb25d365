//! What each store adds to a turn, and how many turns it takes at once.

use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt as _, stream};
use serde_json::{Value, json};
use tierline::providers::ToolSpec;
use tierline::store::Store;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Effect, Tool, ToolError};

use crate::{medians, places};

const AT_ONCE: usize = 64;
const CALLS: &[&str] = &["lookup", "note"];

pub(crate) async fn report(samples: usize) {
    println!(
        "| store | adds to one reply | adds to a read, a write and three replies | such turns a second, {AT_ONCE} at once |"
    );
    println!("|---|--:|--:|--:|");
    let [bare_short, bare_long] = milliseconds(None, samples).await;
    for (name, place) in places().await {
        let store = place.open().await.unwrap();
        let [short, long] = milliseconds(Some(store.clone()), samples).await;
        println!(
            "| {name} | {:.2} ms | {:.2} ms | {:.0} |",
            short - bare_short,
            long - bare_long,
            turns_a_second(store, 10 * samples).await,
        );
        place.remove().await;
    }
    println!();
}

async fn milliseconds(store: Option<Arc<dyn Store>>, samples: usize) -> [f64; 2] {
    let agents = [agent(store.clone(), &[]), agent(store, CALLS)];
    medians(samples, async |at| run(&agents[at]).await).await
}

async fn turns_a_second(store: Arc<dyn Store>, turns: usize) -> f64 {
    let agent = agent(Some(store), CALLS);
    let started = Instant::now();
    let all = stream::iter(0..turns).for_each_concurrent(AT_ONCE, |_| run(&agent));
    all.await;
    turns as f64 / started.elapsed().as_secs_f64()
}

/// An agent whose model makes these calls, one to a reply, and then answers.
pub(crate) fn agent(store: Option<Arc<dyn Store>>, calls: &'static [&str]) -> Agent {
    let model = Script::from_fn(|seen| match calls.get(seen.results.len()) {
        Some(tool) => Say::call(*tool, json!({"order": "A-1"})),
        None => Say::text("Your order has shipped, and I have added a note to it."),
    });
    let tool = |name, effect| {
        let spec = ToolSpec::new(name, "Acts on an order.", json!({"type": "object"}));
        Tool::from_spec(spec, effect, async |_, arguments: Value| {
            Ok::<_, ToolError>(arguments)
        })
    };
    let builder = Agent::builder("support", Chain::new("chain", model.forced("model")))
        .prompt("Help the customer.")
        .tool(tool("lookup", Effect::Read))
        .tool(tool("note", Effect::Write));
    store
        .into_iter()
        .fold(builder, |builder, store| builder.store(store))
        .build()
        .unwrap()
}

/// Runs a turn on a worker thread, as a service would.
pub(crate) async fn run(agent: &Agent) {
    tokio::spawn(agent.turn((), "Where is order A-1?").into_future())
        .await
        .unwrap()
        .unwrap();
}
