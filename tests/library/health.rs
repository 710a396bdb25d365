//! What turns share: breakers, rate limits, retries, concurrency and endpoints.

use futures_util::future::join_all;
use tierline::chain::BreakerState;
use tierline::providers::{Adapter, Exchange, Failure, ForcedTools, ModelSpec, Reason, Reply};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Tier};
use tierline_providers::internal;
use tokio::time::{Instant, advance, timeout};

use crate::support::*;

async fn texts(chain: &Chain<ForcedTools>, at_once: usize) -> Vec<String> {
    let answers = join_all((0..at_once).map(|_| chain.call("Hi").into_future())).await;
    answers
        .into_iter()
        .map(|answer| answer.unwrap().reply.text())
        .collect()
}

fn before_b(tier: Tier<ForcedTools>) -> Chain<ForcedTools> {
    Chain::new("c", tier)
        .fallback(says("b").forced("b"))
        .retries(0)
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_lets_one_probe_through_and_closes() {
    let down = Say::fail(Reason::Unavailable);
    let script = Script::new([down.clone(), down, Say::text("a").after(secs(1))]);
    let chain = pair(&script, &says("b")).breaker_failures(2);
    assert_eq!(texts(&chain, 2).await, ["b", "b"]);
    assert_eq!(
        fallbacks(&chain.call("Hi").await.unwrap().record),
        [("a", Reason::CircuitOpen)]
    );
    advance(secs(30)).await;
    assert_eq!(texts(&chain, 3).await, ["a", "b", "b"]);
    assert_eq!(texts(&chain, 2).await, ["a", "a"]);
}

#[tokio::test(start_paused = true)]
async fn when_every_tier_is_open_the_error_says_when_and_health_can_be_reset() {
    let chain = pair(&fails(Reason::Auth), &fails(Reason::Quota));
    chain.call("Hi").await.unwrap_err();
    advance(secs(10)).await;
    let error = chain.call("Hi").await.unwrap_err();
    assert_eq!(
        (error.retry_after(), chain.tiers()[0].breaker),
        (Some(secs(20)), BreakerState::Open)
    );
    assert_mentions(error, &["try again in 20.0s"]);
    chain.reset_health();
    assert_eq!(
        chain
            .call("Hi")
            .await
            .unwrap_err()
            .record()
            .unwrap()
            .attempts()
            .count(),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn cancellations_and_callers_faults_never_count() {
    let script = Script::new([
        Say::fail(Reason::BadRequest),
        Say::text("").then_stall(),
        Say::text("a"),
    ]);
    let chain = pair(&script, &says("b")).breaker_failures(1);
    chain.call("Hi").await.unwrap();
    timeout(secs(1), chain.call("Hi")).await.unwrap_err();
    assert_eq!(texts(&chain, 1).await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_says_nothing_of_the_endpoint_never_counts() {
    struct Blameless(Reason);
    impl Adapter for Blameless {
        type Level = ForcedTools;

        fn spec(&self) -> ModelSpec {
            ModelSpec::new("a", 1000, 1000)
        }

        async fn send(&self, _: &Exchange<'_>) -> Result<Reply, Failure> {
            Err(internal::blameless(Failure::new(
                self.0,
                "too many open files",
            )))
        }
    }
    for reason in [Reason::Unavailable, Reason::Auth] {
        let chain = before_b(Blameless(reason).into()).breaker_failures(1);
        assert_eq!(texts(&chain, 2).await, ["b", "b"]);
        assert_eq!(chain.tiers()[0].breaker, BreakerState::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_hint_is_waited_out_and_a_long_one_is_shared() {
    let limited = |wait| {
        Script::new([
            Say::fail(Reason::RateLimited).retry_after(secs(wait)),
            Say::text("a"),
        ])
    };
    let started = Instant::now();
    assert_eq!(
        texts(&pair(&limited(4), &says("b")).retries(1), 1).await,
        ["a"]
    );
    assert_eq!(started.elapsed(), secs(4));

    let script = limited(60);
    let chain = pair(&script, &says("b")).retries(1);
    assert_eq!(
        (texts(&chain, 3).await, script.requests().len()),
        (vec!["b".to_owned(); 3], 1)
    );
    advance(secs(60)).await;
    assert_eq!(texts(&chain, 1).await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_patient_tier_waits_out_rate_limits_and_breakers_but_not_for_ever() {
    let limited = Say::fail(Reason::RateLimited).retry_after(secs(50));
    let patient =
        |script: &Script| before_b(Tier::new("a", script.forced("a")).max_wait(secs(120)));
    assert_eq!(
        texts(
            &patient(&Script::new([
                limited.clone(),
                limited.clone(),
                Say::text("a")
            ])),
            1
        )
        .await,
        ["a"]
    );
    assert_eq!(texts(&patient(&Script::new([limited])), 1).await, ["b"]);
    assert_eq!(
        texts(
            &patient(&Script::new([Say::fail(Reason::Quota), Say::text("a")])),
            3
        )
        .await,
        ["b", "a", "a"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_does_not_multiply_traffic() {
    let down = fails(Reason::Unavailable);
    texts(
        &pair(&down, &says("b"))
            .retries(3)
            .breaker_failures(u32::MAX),
        100,
    )
    .await;
    assert_eq!(down.requests().len(), 100 + 20);
}

#[tokio::test(start_paused = true)]
async fn a_full_tier_queues_or_moves_on() {
    let tier = || {
        Tier::new(
            "a",
            Script::new([Say::text("a").after(secs(10))]).forced("a"),
        )
        .max_concurrency(2)
    };
    let started = Instant::now();
    assert_eq!(
        (texts(&before_b(tier()), 5).await, started.elapsed()),
        (vec!["a".to_owned(); 5], secs(30))
    );
    assert_eq!(
        texts(&before_b(tier().max_queue_wait(secs(0))), 3).await,
        ["a", "a", "b"]
    );
    assert_eq!(
        texts(&before_b(tier().max_queue_wait(secs(15))), 5).await,
        ["a", "a", "a", "a", "b"]
    );
}

#[tokio::test]
async fn endpoints_share_by_weight_and_cover_for_each_other() {
    let heavy = says("heavy");
    let light = says("light");
    texts(
        &before_b(Tier::weighted("a", 3, heavy.forced("m")).endpoint(1, light.forced("m"))),
        8,
    )
    .await;
    assert_eq!((heavy.requests().len(), light.requests().len()), (6, 2));

    let revoked = fails(Reason::Auth);
    let chain = before_b(Tier::new("a", revoked.forced("m")).endpoint(1, light.forced("m")));
    assert_eq!(
        (texts(&chain, 4).await, revoked.requests().len()),
        (vec!["light".to_owned(); 4], 1)
    );
}

#[tokio::test]
async fn a_turn_stays_on_its_endpoint() {
    let scripts = [(); 2].map(|()| Script::new([look_up("1"), look_up("2"), Say::text("done")]));
    let chain = Chain::new(
        "c",
        Tier::new("a", scripts[0].forced("m")).endpoint(1, scripts[1].forced("m")),
    );
    Agent::builder("x", chain)
        .tool(lookup())
        .build()
        .unwrap()
        .turn((), "Hi")
        .await
        .unwrap();
    assert_eq!(scripts.map(|script| script.requests().len()), [3, 0]);
}
