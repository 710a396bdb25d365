//! Timeouts, discards, hedging and slow readers, on a paused clock.

use std::time::Duration;

use tierline::chain::BreakerState;
use tierline::providers::{Adapter, Exchange, Failure, ModelSpec, Reason, Reply, TextOnly};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, ErrorKind, Event, Tier};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Gives output once a second, `self.0` times: reasoning, and then text.
struct Trickle(u32);

impl Adapter for Trickle {
    type Level = TextOnly<Self>;

    fn spec(&self) -> ModelSpec {
        ModelSpec::new("trickle", 1000, 1000)
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        for second in 0..self.0 {
            sleep(secs(1)).await;
            if second < self.0 / 2 {
                exchange.report_output()
            } else {
                exchange.report_text(".")
            }
        }
        Ok(Reply::new().with_text("done"))
    }
}

fn trickling(seconds: u32) -> Chain<TextOnly<Trickle>> {
    Chain::new("c", Trickle(seconds))
        .first_output_timeout(secs(3))
        .idle_timeout(secs(2))
        .attempt_timeout(secs(20))
}

#[tokio::test(start_paused = true)]
async fn each_limit_ends_its_own_kind_of_silence() {
    for (text, limit, seconds) in [("", "first_output_timeout", 7), ("One", "idle_timeout", 3)] {
        let chain = pair(&Script::new([Say::text(text).then_stall()]), &says("b"));
        let started = Instant::now();
        let answer = chain
            .first_output_timeout(secs(7))
            .idle_timeout(secs(3))
            .call("Hi")
            .await
            .unwrap();
        assert_eq!(
            (fallbacks(&answer.record), started.elapsed()),
            (vec![("a", Reason::Timeout)], secs(seconds))
        );
        assert_mentions(
            &answer.record.fallbacks_taken().next().unwrap().message,
            &[limit],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn steady_output_is_left_alone_until_the_attempt_limit() {
    let answer = trickling(15).call("Hi").await.unwrap();
    assert_eq!(
        answer.record.attempts().next().unwrap().first_output_ms,
        Some(1000.0)
    );
    assert_mentions(
        trickling(25).call("Hi").await.unwrap_err(),
        &["attempt_timeout"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_not_the_tiers_fault() {
    let mut events = trickling(6).call("Hi").stream();
    while events.next().await.is_some() {
        sleep(secs(60)).await;
    }
    assert_eq!(events.finish().await.unwrap().reply.text(), "done");
}

#[tokio::test(start_paused = true)]
async fn limits_of_any_length_are_safe() {
    let long = Duration::MAX;
    let limited = Script::new([Say::fail(Reason::RateLimited).retry_after(long)]);
    let chain = pair(&limited, &says("b"))
        .backoff(long)
        .first_output_timeout(long)
        .idle_timeout(long);
    let chain = chain
        .attempt_timeout(long)
        .reader_timeout(long)
        .breaker_cooldown(long)
        .hedge_after(long)
        .retries(u32::MAX);
    let agent = Agent::builder("x", chain)
        .turn_timeout(long)
        .build()
        .unwrap();
    assert_eq!(
        agent
            .turn((), "Hi")
            .await
            .unwrap()
            .completed()
            .unwrap()
            .output,
        "b"
    );
}

#[tokio::test]
async fn text_from_a_dead_attempt_is_discarded_or_never_shown() {
    let cut = Script::new([Say::text("Approved, and").then_cut()]);
    let agent = Agent::builder("x", pair(&cut, &says("It is declined.")))
        .build()
        .unwrap();
    assert_eq!(
        shown(&mut agent.turn((), "Hi").stream()).await,
        "Approved, and|It is declined."
    );
    assert_eq!(
        shown(&mut agent.turn((), "Hi").buffered().stream()).await,
        "It is declined."
    );
}

#[tokio::test]
async fn the_stream_is_the_record_plus_deltas() {
    let script = Script::new([look_up("1"), Say::text("It is 700.")]);
    let agent = Agent::builder("x", pair(&fails(Reason::Quota), &script))
        .tool(lookup())
        .build()
        .unwrap();
    let mut events = agent.turn((), "Hi").stream();
    let mut stored = Vec::new();
    while let Some(event) = events.next().await {
        if !matches!(event, Event::Text { .. } | Event::Arguments { .. }) {
            stored.push(event);
        }
    }
    let outcome = events.finish().await.unwrap();
    assert_eq!(
        stored,
        outcome
            .record()
            .entries()
            .iter()
            .map(|entry| entry.event.clone())
            .collect::<Vec<_>>()
    );
}

#[tokio::test(start_paused = true)]
async fn the_turn_limit_ends_the_attempt_in_flight_and_records_it() {
    let chain = pair(&Script::new([Say::text("One").then_stall()]), &says("b"));
    let error = Agent::builder("x", chain)
        .turn_timeout(secs(5))
        .build()
        .unwrap()
        .turn((), "Hi")
        .await
        .unwrap_err();
    let record = error.record().unwrap();
    assert_eq!(
        (error.kind(), attempts(record)),
        (ErrorKind::Limit, vec![("a", Some(Reason::Cancelled))])
    );
    assert!(record.attempts().all(|attempt| attempt.estimate.is_some()));
}

#[tokio::test(start_paused = true)]
async fn the_first_to_show_output_wins_a_hedge_and_the_other_is_not_blamed() {
    for (a_takes, winner, loser) in [(10, "b", "a"), (3, "a", "b")] {
        let slow = |name: &str, takes| Script::new([Say::text(name).after(secs(takes))]);
        let chain = pair(&slow("a", a_takes), &slow("b", 2))
            .hedge_after(secs(2))
            .breaker_failures(1);
        let mut events = chain.call("Hi").stream();
        assert_eq!(shown(&mut events).await, winner);
        assert_eq!(
            attempts(&events.finish().await.unwrap().record),
            [(winner, None), (loser, Some(Reason::Cancelled))]
        );
        assert!(
            chain
                .tiers()
                .iter()
                .all(|tier| tier.breaker == BreakerState::Closed)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_hedge_that_wins_is_a_fallback_and_needs_the_second_format() {
    let race = async |a: Say| {
        let b = Script::new([Say::text("b").after(secs(2))]);
        let chain = pair(&Script::new([a]), &b).retries(2).backoff(secs(9));
        chain.hedge_after(secs(2)).call("Hi").await.unwrap().record
    };
    let kept = race(Say::text("a").after(secs(3))).await;
    assert_eq!((fallbacks(&kept), kept.format()), (vec![], 1));

    for a in [Say::text("").then_stall(), Say::fail(Reason::Unavailable)] {
        let lost = race(a).await;
        assert_eq!(fallbacks(&lost), [("a", Reason::Outrun)]);
        assert_eq!((skips(&lost), lost.format()), (vec![], 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tier_that_is_outrun_in_its_queue_was_skipped() {
    let busy = Script::new([Say::text("One").then_stall()]);
    let chain = Chain::new("c", Tier::new("a", busy.forced("a")).max_concurrency(1))
        .fallback(says("b").forced("b"))
        .hedge_after(secs(1));
    let mut holder = chain.call("Hi").stream();
    holder.next().await;

    let record = chain.call("Hi").await.unwrap().record;
    assert_eq!(fallbacks(&record), [("a", Reason::Outrun)]);
    assert_eq!(skips(&record), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn time_that_the_reader_is_away_starts_no_hedge() {
    let spare = says("b");
    let chain = trickling(4).fallback(spare.forced("b"));
    let mut events = chain.hedge_after(secs(2)).call("Hi").stream();
    events.next().await;
    sleep(secs(60)).await;
    assert_eq!(events.finish().await.unwrap().reply.text(), "done");
    assert!(spare.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_fails_does_not_take_the_turn_with_it() {
    for hedge in [
        Say::fail(Reason::Quota),
        Say::fail(Reason::ContentFilter),
        Say::text("One").then_stall(),
    ] {
        let slow = Script::new([Say::text("a").after(secs(10))]);
        let answer = pair(&slow, &Script::new([hedge]))
            .hedge_after(secs(1))
            .call("Hi")
            .await
            .unwrap();
        assert_eq!(answer.reply.text(), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tier_that_is_answering_or_recovering_is_not_hedged() {
    let spare = says("b");
    trickling(10)
        .fallback(spare.forced("b"))
        .hedge_after(secs(2))
        .call("Hi")
        .await
        .unwrap();
    let recovering = Script::new([Say::text("Done."), submit(7).after(secs(10))]);
    let agent =
        Agent::builder("x", pair(&recovering, &spare).hedge_after(secs(2))).deliverable(total());
    agent.build().unwrap().turn((), "Hi").await.unwrap();
    assert!(spare.requests().is_empty());
}
