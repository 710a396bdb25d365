//! What the record costs: for a turn, for a long conversation, and for a list of a large store.
//!
//! `cargo bench --bench record`, with `-- turns`, `-- conversations` or `-- lists` for one part.
//! Postgres is included when `TIERLINE_TEST_POSTGRES` is set. It reads `/proc`, so it needs Linux.
#![expect(clippy::unwrap_used, reason = "a benchmark that fails should stop")]

mod conversations;
mod lists;
#[path = "../../tests/support/place.rs"]
mod place;
mod turns;

use std::env;
use std::time::Instant;

use crate::place::Place;

#[tokio::main]
async fn main() {
    if let Ok(location) = env::var(lists::STORE_TO_SEARCH) {
        return lists::search_and_print_peak(&location).await;
    }
    let (flags, parts): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|it| it.starts_with('-'));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    // `cargo test --benches` runs this too, and only needs to see that it works.
    let is_full = flags.iter().any(|flag| flag == "--bench");
    if wants("turns") {
        turns::report(if is_full { 300 } else { 5 }).await;
    }
    if wants("conversations") {
        conversations::report(if is_full { [100, 1000] } else { [10, 20] }).await;
    }
    if wants("lists") {
        lists::report(if is_full {
            [100_000, 1_000_000]
        } else {
            [1000, 2000]
        })
        .await;
    }
}

/// A new place for each store that there is, with its name.
async fn places() -> Vec<(&'static str, Place)> {
    let places = [
        ("memory", Place::memory().await),
        ("SQLite", Place::sqlite().await),
        ("Postgres", Place::postgres().await),
    ];
    let available = places
        .into_iter()
        .filter_map(|(name, place)| Some((name, place?)));
    available.collect()
}

/// Times `N` variants of some work in turn, so that the machine's noise falls on all of them alike.
/// Gives their medians in milliseconds.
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
