//! A tier's limits on requests and tokens a minute, in one process.

use std::time::Duration;

use futures_util::future::join_all;
use tierline::providers::{ForcedTools, Reason};
use tierline::testing::{Say, Script};
use tierline::{Chain, Record, Tier};
use tokio::time::{Instant, sleep};

use crate::support::*;

fn before_backup(tier: Tier<ForcedTools>) -> Chain<ForcedTools> {
    let chain = Chain::new("c", tier).fallback(says("Hi").forced("b"));
    chain.retries(0)
}

/// Makes calls at once, and gives the milliseconds after which each ended.
async fn at_once(chain: &Chain<ForcedTools>, calls: usize) -> (Vec<u128>, Vec<Record>) {
    let began = Instant::now();
    let call = async |_| {
        let record = chain.call("Hi").await.unwrap().record;
        (began.elapsed().as_millis(), record)
    };
    join_all((0..calls).map(call)).await.into_iter().unzip()
}

#[tokio::test(start_paused = true)]
async fn requests_are_paced_in_order_after_a_burst_of_one_second() {
    let chain = before_backup(Tier::from(says("Hi").forced("a")).requests_per_minute(240));
    for _ in 0..2 {
        assert_eq!(at_once(&chain, 7).await.0, [0, 0, 0, 0, 250, 500, 750]);
        sleep(secs(3600)).await;
    }
    let slow = before_backup(Tier::from(says("Hi").forced("a")).requests_per_minute(2));
    assert_eq!(at_once(&slow, 3).await.0, [0, 30_000, 60_000]);
}

#[tokio::test(start_paused = true)]
async fn tokens_count_as_they_were_really_used() {
    let script = Script::new([
        Say::text("Hi").usage(100, 400),
        Say::text("Hi").usage(u64::MAX, 1),
    ]);
    let chain = before_backup(Tier::from(script.forced("a")).tokens_per_minute(6000));
    assert_eq!(at_once(&chain, 1).await.0, [0]);
    // Five seconds of debt, less the burst, and this prompt's one token.
    assert_eq!(at_once(&chain, 1).await.0, [4010]);
    assert!(at_once(&chain, 1).await.0[0] <= 3_601_000);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_would_wait_too_long_moves_on_and_uses_nothing() {
    for (wait, served) in [(Duration::ZERO, 1), (Duration::from_millis(2500), 3)] {
        let script = says("Hi");
        let tier = Tier::from(script.forced("a")).requests_per_minute(60);
        let chain = before_backup(tier.max_queue_wait(wait));
        let (_, records) = at_once(&chain, 10).await;
        assert_eq!(script.requests().len(), served);
        assert_eq!(fallbacks(&records[served]), [("a", Reason::Saturated)]);
        sleep(secs(1)).await;
        assert_eq!(attempts(&at_once(&chain, 1).await.1[0]), [("a", None)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_empties_at_once_when_its_tier_fails() {
    let script = Script::new([Say::fail(Reason::Auth).after(Duration::from_millis(500))]);
    let chain = before_backup(Tier::from(script.forced("a")).requests_per_minute(60));
    let (times, _) = at_once(&chain, 100).await;
    assert_eq!(
        (times.into_iter().max(), script.requests().len()),
        (Some(1000), 1)
    );
}

#[tokio::test]
async fn a_rate_of_zero_is_refused() {
    let tier = || Tier::from(says("Hi").forced("a"));
    for tier in [tier().requests_per_minute(0), tier().tokens_per_minute(0)] {
        let error = before_backup(tier).call("Hi").await.unwrap_err();
        assert_mentions(error, &["_per_minute must be above zero"]);
    }
}
