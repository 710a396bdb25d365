//! What the record adds to a turn on each store, and whether reading slows down as a store grows.
//!
//! `cargo bench --bench record`. Postgres is included when `TIERLINE_TEST_POSTGRES` is set.
#![expect(clippy::unwrap_used, reason = "a benchmark that fails should stop")]

#[path = "../tests/support/place.rs"]
mod place;

use std::env;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use tierline::providers::ToolSpec;
use tierline::store::{Filter, Query, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Effect, Record, Tool, ToolError};

use crate::place::Place;

const PAGE: u32 = 100;

struct Scale {
    samples: usize,
    /// The numbers of stored turns to compare.
    sizes: [usize; 2],
}

#[tokio::main]
async fn main() {
    // `cargo test --benches` runs this too, and only needs to see that it works.
    let scale = if env::args().any(|word| word == "--bench") {
        Scale {
            samples: 300,
            sizes: [10_000, 100_000],
        }
    } else {
        Scale {
            samples: 5,
            sizes: [100, 1000],
        }
    };
    println!(
        "Medians of {} samples, in milliseconds. The model is in process and instant.\n",
        scale.samples
    );
    cost_of_a_turn(&scale).await;
    println!();
    cost_of_reading(&scale).await;
}

async fn cost_of_a_turn(scale: &Scale) {
    println!("| Store | One reply | Added | A read, a write and three replies | Added |");
    println!("|---|--:|--:|--:|--:|");
    let measure = async |store: Option<Arc<dyn Store>>| {
        let mut times = [0.0; 2];
        for (time, calls) in times.iter_mut().zip([&[][..], &["lookup", "note"]]) {
            let agent = agent(store.clone(), calls);
            [*time] = medians(scale.samples, async |_| run(&agent).await).await;
        }
        times
    };
    let bare = measure(None).await;
    println!("| none | {:.3} | | {:.3} | |", bare[0], bare[1]);
    let places = [
        ("memory", Place::memory().await),
        ("SQLite", Place::sqlite().await),
        ("Postgres", Place::postgres().await),
    ];
    for (name, place) in places {
        let Some(place) = place else { continue };
        let [short, long] = measure(Some(place.open().await.unwrap())).await;
        println!(
            "| {name} | {short:.3} | {:.3} | {long:.3} | {:.3} |",
            short - bare[0],
            long - bare[1]
        );
        place.remove().await;
    }
}

async fn cost_of_reading(Scale { samples, sizes }: &Scale) {
    println!(
        "| Store | Command | {} turns | {} turns | Ratio |",
        sizes[0], sizes[1]
    );
    println!("|---|---|--:|--:|--:|");
    let places = [
        ("SQLite", Place::sqlite().await.zip(Place::sqlite().await)),
        (
            "Postgres",
            Place::postgres().await.zip(Place::postgres().await),
        ),
    ];
    for (name, pair) in places {
        let Some((small, large)) = pair else { continue };
        let stores = [seed(&small, sizes[0]).await, seed(&large, sizes[1]).await];
        let turns = medians(*samples, async |at| {
            let page = stores[at]
                .list(&Query::new(Filter::All, PAGE))
                .await
                .unwrap();
            assert_eq!(
                black_box(Vec::from_iter(page.iter().map(Record::summary))).len(),
                PAGE as usize
            );
        });
        let turns = turns.await;
        let show = medians(*samples, async |at| {
            let record = stores[at]
                .load(&format!("copy-{}", fastrand::usize(1..sizes[at])))
                .await;
            black_box(
                record
                    .unwrap()
                    .map(|record| (record.summary(), json!(record.entries())))
                    .unwrap(),
            );
        });
        for (command, [few, many]) in [("turns", turns), ("show", show.await)] {
            println!(
                "| {name} | `{command}` | {few:.3} | {many:.3} | {:.2} |",
                many / few
            );
        }
        small.remove().await;
        large.remove().await;
    }
}

/// An agent whose model makes these calls, one to a reply, and then answers.
fn agent(store: Option<Arc<dyn Store>>, calls: &'static [&str]) -> Agent {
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
async fn run(agent: &Agent) {
    tokio::spawn(agent.turn((), "Where is order A-1?").into_future())
        .await
        .unwrap()
        .unwrap();
}

/// Fills a new store with one real turn and copies of its rows.
async fn seed(place: &Place, turns: usize) -> Arc<dyn Store> {
    let store = place.open().await.unwrap();
    run(&agent(Some(store.clone()), &["lookup", "note"])).await;
    let columns =
        "format, status, fell_back, undelivered, pending, next_seq, owner, lease_until, updated_at";
    let copy = format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {turns})
        INSERT INTO tierline_turns (id, {columns}) SELECT 'copy-' || i, {columns} FROM n, tierline_turns;
        INSERT INTO tierline_events SELECT position, seq, entries FROM tierline_turns, tierline_events
        WHERE position > 1 AND turn = 1 ORDER BY position, seq;"
    );
    place.execute(&copy).await;
    if let Place::Postgres(_) = place {
        // Autovacuum would have done this as the store grew.
        place
            .execute("ANALYZE tierline_turns, tierline_events")
            .await;
    }
    store
}

/// Times `N` variants of some work in turn, so that the machine's noise falls on all of them alike.
async fn medians<const N: usize>(samples: usize, work: impl AsyncFn(usize)) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..samples {
        for (variant, times) in times.iter_mut().enumerate() {
            let started = Instant::now();
            work(variant).await;
            times.push(started.elapsed());
        }
    }
    times.map(|mut times| times.select_nth_unstable(samples / 2).1.as_secs_f64() * 1000.0)
}
