//! Latency with and without hedging, over loopback HTTP, when one in twenty of the primary's
//! replies is slow.

use std::error::Error;
use std::time::{Duration, Instant};

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use tierline::Chain;
use tierline::providers::host::OpenAiChat;
use tierline::providers::{Capability, ModelSpec, Provider};
use tierline::testing::{Say, Script, Server};

const CALLS: usize = 2000;
const USUAL: Duration = Duration::from_millis(50);
const SLOW: Duration = Duration::from_secs(2);
const HEDGE_AFTER: Duration = Duration::from_millis(150);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("| hedging | p50 | p99 | requests for each call |\n|---|--:|--:|--:|");
    for hedge_after in [None, Some(HEDGE_AFTER)] {
        let mut dice = fastrand::Rng::with_seed(7);
        let primary = Script::from_fn(move |_| {
            Say::text("Hi").after(if dice.u8(..20) == 0 { SLOW } else { USUAL })
        });
        let primary = primary.serve().await?;
        let backup = Script::new([Say::text("Hi").after(USUAL)]).serve().await?;
        let model = |name: &'static str, server: &Server| {
            let spec = ModelSpec::new(name, 1000, 100).with_capability(Capability::TextOnly);
            Provider::new(OpenAiChat).base_url(server.url()).model(spec)
        };
        let mut chain =
            Chain::new("bench", model("primary", &primary)).fallback(model("backup", &backup));
        if let Some(wait) = hedge_after {
            chain = chain.hedge_after(wait);
        }

        let timed = async |_| {
            let started = Instant::now();
            chain
                .call("Hi")
                .await
                .map(|answer| (started.elapsed(), answer.record.attempts().count()))
        };
        let mut calls: Vec<_> = stream::iter(0..CALLS)
            .map(timed)
            .buffer_unordered(32)
            .try_collect()
            .await?;
        calls.sort_unstable();
        let requests =
            calls.iter().map(|(_, attempts)| attempts).sum::<usize>() as f64 / CALLS as f64;
        let [p50, p99] = [50, 99].map(|percent| calls[CALLS * percent / 100].0.as_millis());
        let hedging = hedge_after.map_or("off".to_owned(), |wait| format!("after {wait:?}"));
        println!("| {hedging} | {p50} ms | {p99} ms | {requests:.2} |");
    }
    Ok(())
}
