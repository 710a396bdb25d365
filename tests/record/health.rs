//! Breakers, hints and rates that replicas share through a store.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tierline::chain::BreakerState;
use tierline::providers::{ForcedTools, Reason};
use tierline::store::{self, Store};
use tierline::testing::{Say, Script};
use tierline::{Chain, Tier};
use tokio::time::{Instant, sleep};

use crate::desk::{HOUR, assert_says};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    what_one_process_learns_spares_the_next,
    failures_in_a_row_add_up_over_processes,
    a_probe_that_succeeds_closes_the_breaker_for_all,
    a_rate_that_one_process_used_up_holds_for_the_next,
);
on_stores!([sqlite, postgres]: a_chain_goes_on_while_its_store_is_down_and_tells_it_later);

const SECOND: Duration = Duration::from_secs(1);

type Replica = Chain<ForcedTools>;

fn hello() -> Script {
    Script::new([Say::text("Hello.")])
}

fn chain(id: &str, primary: Tier<ForcedTools>) -> Replica {
    let chain = Chain::new(id, primary).fallback(hello().forced("backup"));
    chain.retries(0).breaker_cooldown(HOUR)
}

fn on(primary: &Script) -> Replica {
    chain("chain", primary.forced("primary").into())
}

async fn start(chain: Replica, place: &Place) -> Replica {
    chain.share(&place.open().await.unwrap()).await.unwrap()
}

/// A process that makes one call and exits. It gives why the primary was moved past, if it was.
async fn one_call(chain: Replica, place: &Place) -> Option<Reason> {
    let chain = start(chain, place).await;
    let record = chain.call("Hi").await.unwrap().record;
    chain.flush_health().await;
    record.fallbacks_taken().next().map(|past| past.reason)
}

async fn what_one_process_learns_spares_the_next(place: &Place) {
    let limited = Say::fail(Reason::RateLimited).retry_after(HOUR);
    for (id, say, skipped_as) in [
        ("open", Say::fail(Reason::Auth), Reason::CircuitOpen),
        ("limited", limited, Reason::RateLimited),
    ] {
        let primary = Script::new([say, Say::text("Back.")]);
        let replica = || chain(id, primary.forced("primary").into());
        one_call(replica(), place).await.unwrap();
        assert_eq!(one_call(replica(), place).await, Some(skipped_as));
        assert_eq!(primary.requests().len(), 1);

        let operator = start(replica(), place).await;
        assert!(operator.tiers()[0].retry_after.unwrap() > HOUR / 2);
        assert_eq!(one_call(on(&hello()), place).await, None, "another chain");
        operator.reset_health();
        operator.flush_health().await;
        assert_eq!(one_call(replica(), place).await, None);
    }
}

async fn failures_in_a_row_add_up_over_processes(place: &Place) {
    let fail = || Say::fail(Reason::Unavailable);
    let primary = Script::new([fail(), fail(), Say::text("Back."), fail()]);
    for _ in 0..10 {
        one_call(on(&primary).breaker_failures(3), place).await;
    }
    assert_eq!(primary.requests().len(), 6);
}

async fn a_probe_that_succeeds_closes_the_breaker_for_all(place: &Place) {
    let primary = Script::new([Say::fail(Reason::Auth), Say::text("Back.")]);
    let state = async || start(on(&primary), place).await.tiers()[0].breaker;
    one_call(on(&primary).breaker_cooldown(Duration::ZERO), place).await;
    assert_eq!(state().await, BreakerState::HalfOpen);
    assert_eq!(one_call(on(&primary), place).await, None);
    assert_eq!(state().await, BreakerState::Closed);
}

async fn a_rate_that_one_process_used_up_holds_for_the_next(place: &Place) {
    let model = Script::new([Say::text("Hello.").usage(1, 5000)]);
    let tier = || Tier::from(model.forced("primary")).max_queue_wait(Duration::ZERO);
    for (id, limit) in [
        ("requests", Tier::requests_per_minute as fn(_, u64) -> _),
        ("tokens", Tier::tokens_per_minute),
    ] {
        let replica = || chain(id, limit(tier(), 1));
        assert_eq!(one_call(replica(), place).await, None);
        assert_eq!(one_call(replica(), place).await, Some(Reason::Saturated));
    }
    let corrected = chain("tokens", tier().tokens_per_minute(1_000_000));
    assert_eq!(one_call(corrected, place).await, None);
}

async fn a_chain_goes_on_while_its_store_is_down_and_tells_it_later(place: &Place) {
    let primary = Script::new([Say::fail(Reason::Auth)]);
    let store = place.open().await.unwrap();
    place
        .execute("ALTER TABLE tierline_health RENAME TO away")
        .await;
    let alone = on(&primary).share(&store).await.unwrap();
    alone.call("Hi").await.unwrap();
    alone.flush_health().await;
    alone.call("Hi").await.unwrap();

    place
        .execute("ALTER TABLE away RENAME TO tierline_health")
        .await;
    alone.flush_health().await;
    assert_eq!(
        one_call(on(&primary), place).await,
        Some(Reason::CircuitOpen)
    );
    assert_eq!(primary.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn running_replicas_hear_of_each_other_within_two_seconds() {
    let store = store::memory();
    let primary = Script::new([Say::fail(Reason::Auth), Say::text("Back.")]);
    let one = on(&primary).share(&store).await.unwrap();
    let other = on(&primary).share(&store).await.unwrap();
    one.call("Hi").await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(other.tiers()[0].breaker, BreakerState::Open);

    sleep(HOUR).await;
    other.call("Hi").await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(one.tiers()[0].breaker, BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn old_news_does_not_hold_up_a_new_process() {
    let place = Place::memory().await.unwrap();
    one_call(on(&Script::new([Say::fail(Reason::Auth)])), &place).await;
    sleep(2 * HOUR).await;
    let later = start(on(&hello()), &place).await;
    assert_eq!(later.tiers()[0].breaker, BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn scattered_failures_in_a_busy_fleet_open_no_breaker() {
    let store = store::memory();
    let mut random = fastrand::Rng::with_seed(1);
    let primary = Script::from_fn(move |_| match random.u32(..20) {
        0 => Say::fail(Reason::Unavailable),
        _ => Say::text("Hello."),
    });
    let replica = async |_| {
        let chain = on(&primary).share(&store).await.unwrap();
        for _ in 0..100 {
            chain.call("Hi").await.unwrap();
            sleep(SECOND / 10).await;
        }
    };
    join_all((0..50).map(replica)).await;
    assert_eq!(primary.requests().len(), 5000);
}

#[tokio::test(start_paused = true)]
async fn replicas_keep_to_one_rate_and_none_is_starved() {
    for (replicas, per_second) in [(1, 10), (4, 10), (30, 10), (4, 200)] {
        let store = store::memory();
        let began = Instant::now();
        let sent = Arc::new(Mutex::new(Vec::new()));
        let replica = async |number: usize| {
            let sent = sent.clone();
            let model = Script::from_fn(move |_| {
                sent.lock().unwrap().push((began.elapsed(), number));
                Say::text("Hello.")
            });
            let tier = Tier::from(model.forced("primary")).requests_per_minute(60 * per_second);
            let chain = chain("chain", tier).share(&store).await.unwrap();
            while began.elapsed() < 20 * SECOND {
                chain.call("Hi").await.unwrap();
            }
        };
        join_all((0..replicas).map(replica)).await;

        let sent = sent.lock().unwrap();
        let per_second = per_second as usize;
        let by = |time: Duration| sent.iter().filter(|(at, _)| *at <= time).count();
        // The burst, and for each replica its slice and what it sends between two exchanges.
        let slack = per_second + replicas * (per_second * 15).div_ceil(100);
        for seconds in 1..=20 {
            let (count, due) = (by(seconds * SECOND), seconds as usize * per_second);
            assert!(
                (due..=due + slack).contains(&count),
                "{count} from {replicas} in {seconds} s"
            );
        }
        for number in 0..replicas {
            let own = sent.iter().filter(|(_, sender)| *sender == number).count();
            assert!(2 * own * replicas >= sent.len(), "{own} of {}", sent.len());
        }
    }
}

#[tokio::test]
async fn what_cannot_be_shared_is_refused() {
    let own: Arc<dyn Store> = Faulty::new(&store::memory(), Fault::None);
    assert_says(on(&hello()).share(&own).await.unwrap_err(), "cannot keep");
    let shared = on(&hello()).share(&store::memory()).await.unwrap();
    let longer = shared.fallback(hello().forced("late"));
    assert_says(longer.call("Hi").await.unwrap_err(), "added after `share`");
}
