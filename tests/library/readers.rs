//! Readers of a stream that stall, on a paused clock.

use futures_util::FutureExt as _;
use tierline::chain::BreakerState;
use tierline::providers::Reason;
use tierline::record::CallOutcome;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Effect, ErrorKind, Event, Events, Tier, Tool, store};
use tokio::time::sleep;

use crate::support::*;

async fn read_to_the_first_text<T>(events: &mut Events<T>) {
    while !matches!(events.next().await.unwrap(), Event::Text { .. }) {}
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_gives_up_its_slot_and_the_probe_and_is_told_why() {
    for stalls_while_waiting in [false, true] {
        let script = Script::new([
            Say::fail(Reason::Quota),
            Say::text("One").then_stall(),
            Say::text("a"),
        ]);
        let tier = Tier::new("a", script.forced("a")).max_concurrency(1);
        let chain = Chain::new("c", tier).reader_timeout(secs(100));
        let health = || (chain.tiers()[0].breaker, chain.tiers()[0].free_slots);
        chain.call("Hi").await.unwrap_err();
        sleep(secs(30)).await;

        let mut events = chain.call("Hi").stream();
        read_to_the_first_text(&mut events).await;
        if stalls_while_waiting {
            assert_eq!(events.next().now_or_never(), None);
        }
        sleep(secs(99)).await;
        assert_eq!(health(), (BreakerState::Probing, Some(0)));
        sleep(secs(12)).await;
        assert_eq!(health(), (BreakerState::HalfOpen, Some(1)));

        assert_eq!(shown(&mut events).await, "|");
        let error = events.finish().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert_eq!(
            attempts(error.record().unwrap()),
            [("a", Some(Reason::Cancelled))]
        );
        assert_mentions(error, &["reader_timeout of 100s"]);
        assert_eq!(script.requests().len(), 2, "nothing went on unattended");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_waits_or_reads_slowly_has_not_stalled() {
    let late = Say::call("lookup", r#"{"id": "1"}"#).after(secs(60));
    let long = Say::text("word ".repeat(20)).then_stall();
    let chain = pair(&Script::new([late, long]), &says("b")).reader_timeout(secs(10));
    let agent = Agent::builder("x", chain).tool(lookup());
    let mut events = agent
        .turn_timeout(secs(10_000))
        .build()
        .unwrap()
        .turn((), "Hi")
        .stream();
    while events.next().await.is_some() {
        sleep(secs(9)).await;
    }
    assert_eq!(events.finish().await.unwrap().record().tier(), Some("b"));
}

#[tokio::test(start_paused = true)]
async fn work_that_has_ended_waits_for_its_reader_however_long() {
    let mut events = pair(&says("One two"), &says("b")).call("Hi").stream();
    read_to_the_first_text(&mut events).await;
    sleep(secs(3600)).await;
    assert_eq!(events.finish().await.unwrap().reply.text(), "One two");
}

#[tokio::test(start_paused = true)]
async fn a_write_outlives_a_stalled_reader_and_the_turn_can_be_resumed() {
    let script = Script::new([Say::call("ship", r#"{"id": "1"}"#), Say::text("Shipped.")]);
    let ship = async |_: Context, order: Order| {
        sleep(secs(20)).await;
        Ok(order.id)
    };
    let agent = Agent::builder("x", pair(&script, &says("b")).reader_timeout(secs(5)))
        .tool(Tool::new("ship", "Ship an order.", Effect::Write, ship))
        .store(store::memory())
        .build()
        .unwrap();
    let mut events = agent.turn((), "Hi").id("t").stream();
    while !matches!(events.next().await.unwrap(), Event::Running { .. }) {}
    sleep(secs(10)).await;

    let error = events.finish().await.unwrap_err();
    assert_eq!(outcomes(error.record().unwrap()), [CallOutcome::Ran]);
    assert_eq!(
        (error.kind(), script.requests().len()),
        (ErrorKind::Limit, 1)
    );

    sleep(secs(1)).await;
    let done = agent.resume((), "t").await.unwrap().completed().unwrap();
    assert_eq!(done.output, "Shipped.");
    assert_eq!(outcomes(&done.record), [CallOutcome::Ran]);
}

#[tokio::test]
async fn a_reader_timeout_of_zero_is_refused() {
    let chain = pair(&says("a"), &says("b")).reader_timeout(secs(0));
    let error = chain.call("Hi").stream().finish().await.unwrap_err();
    assert_mentions(error, &["reader_timeout must be above zero"]);
}
