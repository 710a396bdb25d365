//! What tierline costs as turns get longer, more numerous or less lucky.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{LocalBoxFuture, join_all};
use tierline::{Chain, Event, Tier};

use crate::clients::tierline::{Agent, model};
use crate::clients::{Client, Contender};
use crate::measure::{self, Player, Schedule};
use crate::stub::{Route, Stub};
use crate::workload::{Script, USER_MESSAGE, Workload};

const HELD_STREAMS: usize = 5000;

/// Prints a Markdown table.
pub async fn report(stub: &Stub, schedule: Schedule) -> Result<()> {
    println!("| measure | result |\n|---|---|");
    // First, while the allocator has no freed memory to hide the growth in.
    println!(
        "| memory for each of {HELD_STREAMS} streaming turns | {:.1} KB |",
        held_bytes(stub).await? / 1000.0
    );
    for workload in [Workload::SHORT, Workload::SHORT_STREAMED] {
        println!(
            "| connections for 100 {} turns | {} |",
            workload.name,
            connections(stub, workload).await?
        );
    }
    println!(
        "| a step beyond bare reqwest | {} |",
        long_turns(stub, schedule).await?
    );
    println!(
        "| a 503, then the next tier | {} |",
        fallback(stub, schedule).await?
    );
    Ok(())
}

async fn held_bytes(stub: &Stub) -> Result<f64> {
    let script = Script {
        tool_calls: 0,
        words: 8,
    };
    let client = Agent::new(
        &stub.base_url(Route::Hold {
            words: script.words,
        }),
        Workload::STREAM,
    )?;
    let before = resident_bytes()?;
    let mut turns = Vec::new();
    for _ in 0..HELD_STREAMS {
        let mut events = client.agent.turn((), USER_MESSAGE).stream();
        while !matches!(
            events.next().await.context("a turn ended early")?,
            Event::Text { .. }
        ) {}
        turns.push(events);
    }
    ensure!(
        stub.held().await? == HELD_STREAMS,
        "not every stream is open"
    );
    let grown = resident_bytes()? - before;
    stub.release().await?;
    for outcome in join_all(turns.into_iter().map(|events| events.finish())).await {
        ensure!(
            outcome?.completed()?.output == script.answer(),
            "wrong answer"
        );
    }
    Ok(grown / HELD_STREAMS as f64)
}

fn resident_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status").context("this measure needs Linux")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

async fn connections(stub: &Stub, workload: Workload) -> Result<usize> {
    let player = Player::new(stub, Contender::Tierline, workload)?;
    let before = stub.connections().await?;
    for _ in 0..100 {
        player.checked_turn().await?;
    }
    Ok(stub.connections().await? - before)
}

/// Bare reqwest sends as many bytes, so the difference is what tierline adds.
async fn long_turns(stub: &Stub, schedule: Schedule) -> Result<String> {
    let mut results = Vec::new();
    for workload in [Workload::STEPS_40, Workload::STEPS_400] {
        let times = measure::cpu_per_call(
            stub,
            &[Contender::Reqwest, Contender::Tierline],
            workload,
            schedule,
        )
        .await?;
        let (bare, ours) = (micros(times[0]), micros(times[1]));
        results.push(format!(
            "{:.0} µs at {} steps ({ours:.0} less {bare:.0})",
            ours - bare,
            workload.script.tool_calls
        ));
    }
    Ok(results.join(", "))
}

async fn fallback(stub: &Stub, schedule: Schedule) -> Result<String> {
    let workload = Workload {
        script: Script {
            tool_calls: 0,
            words: 8,
        },
        ..Workload::SHORT
    };
    let down = || Tier::new("down", model(&stub.base_url(Route::Unavailable), workload));
    let up = || {
        Tier::new(
            "up",
            model(&stub.base_url(Route::Turn(workload.script)), workload),
        )
    };
    // An open breaker would skip the very request that is being measured.
    let agent = |chain: Chain<_>| Agent::on(chain.retries(0).breaker_failures(u32::MAX), workload);
    let (both, failing, answering) = (
        agent(Chain::new("both", down()).fallback(up()))?,
        agent(Chain::new("down", down()))?,
        agent(Chain::new("up", up()))?,
    );

    let together =
        || -> LocalBoxFuture<'_, Result<()>> { Box::pin(async { both.turn().await.map(drop) }) };
    let apart = || -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            ensure!(failing.turn().await.is_err(), "the failing tier answered");
            answering.turn().await.map(drop)
        })
    };
    let times = measure::interleave(&[Box::new(together), Box::new(apart)], schedule).await?;
    let (together, apart) = (micros(times[0]), micros(times[1]));
    Ok(format!(
        "{together:.0} µs, against {apart:.0} µs for the two by themselves ({:.2}×)",
        together / apart
    ))
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
