//! What budgets are charged, by report and by estimate, and what requests reserve from them.

use futures_util::future::join_all;
use tierline::providers::{Capability, Dynamic, Price, Usage};
use tierline::testing::{Say, Script, ScriptedModel};
use tierline::{Agent, Budget, Chain, Decision, Effect, ErrorKind, Record, Tier};
use tokio::time::{Instant, timeout};

use crate::support::*;

/// A dollar for each token of input, and two for each of output.
fn priced(script: &Script, name: &str) -> ScriptedModel<Dynamic> {
    script.dynamic(spec(name, Capability::TextOnly).with_price(Price::new(1e6, 2e6)))
}

/// A hundred tokens by estimate.
fn page() -> Say {
    Say::text("the ".repeat(100))
}

#[tokio::test]
async fn failed_attempts_are_costed_and_a_missing_price_is_not_zero() {
    let empty = Script::new([Say::text("").usage(3, 1)]);
    let whole = Script::new([Say::text("Hi").usage(3, 2)]);
    let budget = Budget::new().max_cost(12.0);
    let chain = Chain::new("c", priced(&empty, "a"))
        .fallback(priced(&whole, "b"))
        .retries(0);
    let record = chain.call("Hi").budget(&budget).await.unwrap().record;
    assert_eq!(record.usage().total_tokens(), Some(9));
    assert_eq!((record.cost(), budget.spent_cost()), (Some(12.0), 12.0));
    let refused = chain.call("Hi").budget(&budget).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Limit);

    let half_priced = Chain::new("c", priced(&empty, "a"))
        .fallback(whole.text_only("b"))
        .retries(0);
    assert_eq!(half_priced.call("Hi").await.unwrap().record.cost(), None);
    assert_mentions(
        half_priced.call("Hi").budget(&budget).await.unwrap_err(),
        &["`b` has no price"],
    );
}

#[tokio::test(start_paused = true)]
async fn output_that_is_cut_or_stalls_is_charged_and_silence_is_not() {
    let arguments = Say::call("lookup", "x".repeat(400));
    let reasoning = Say::text("").thinking("x".repeat(400));
    for (say, tokens, cost) in [
        (page().then_cut(), 101, 201.0),
        (page().then_stall(), 101, 201.0),
        (arguments.then_cut(), 101, 201.0),
        (reasoning.then_cut(), 101, 201.0),
        (Say::text("").then_cut(), 0, 0.0),
    ] {
        let budget = Budget::new();
        let chain = Chain::new("c", priced(&Script::new([say]), "a")).retries(0);
        let error = chain.call("Hi").budget(&budget).await.unwrap_err();
        assert_eq!((budget.spent_tokens(), budget.spent_cost()), (tokens, cost));
        assert_eq!(error.record().unwrap().usage(), Usage::default());
    }
}

#[tokio::test]
async fn cut_streams_use_up_a_budget_on_every_protocol() {
    for host in PROTOCOLS {
        let script = Script::new([page().usage(7, 90).then_cut()]);
        let server = script.serve().await.unwrap();
        let chain = Chain::new("c", hosted(host, &server.url())).backoff(secs(0));
        let budget = Budget::new().max_tokens(200);
        let error = chain.call("Hi").budget(&budget).await.unwrap_err();

        assert_eq!(
            (error.kind(), script.requests().len()),
            (ErrorKind::Limit, 2)
        );
        let input = if host == "anthropic" { 7 } else { 1 };
        for attempt in error.record().unwrap().attempts() {
            let estimate = attempt.estimate.unwrap().usage;
            assert_eq!(estimate, Usage::new(input, 100), "{host}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_estimate_survives_a_pause() {
    // The limit is passed only by the estimate and the reported tokens together.
    let refund = Say::call("refund", r#"{"id": "1"}"#).usage(90, 10);
    let script = Script::new([page().then_cut(), refund, Say::text("Done.")]);
    let agent = Agent::builder("x", Chain::new("c", script.forced("a")))
        .tool(Runs::default().tool("refund", Effect::Consequential))
        .max_tokens(200)
        .build()
        .unwrap();
    let paused = agent.turn((), "Hi").await.unwrap();
    let kept: Record = serde_json::from_value(serde_json::json!(paused.record())).unwrap();
    let call = kept.pending().remove(0);
    assert_eq!(kept.usage().total_tokens(), Some(100));

    let resumed = agent.decide((), kept, call.call(), Decision::approve("owner"));
    assert_mentions(resumed.await.unwrap_err(), &["max_tokens is 200"]);
    assert_eq!(script.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn requests_in_flight_overdraw_by_at_most_one() {
    let script = Script::new([Say::text("Hi").usage(3, 1000).after(secs(1))]);
    let chain = Chain::new("c", priced(&script, "a"));
    for budget in [
        Budget::new().max_tokens(10_000),
        Budget::new().max_cost(20_000.0),
    ] {
        let calls = (0..256).map(|_| chain.call("Hi").budget(&budget).into_future());
        let answered = join_all(calls).await.into_iter().flatten().count();
        assert_eq!((answered, budget.spent_tokens()), (10, 10_030));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_wait_for_reservations_in_order_and_hold_no_slot_meanwhile() {
    let script = Script::new([Say::text("Hi").usage(1, 1).after(secs(1))]);
    let chain = Chain::new("c", Tier::from(priced(&script, "a")).max_concurrency(2));
    let (small, large) = (Budget::new().max_tokens(100), Budget::new());
    let began = Instant::now();
    let ended_at = async |budget| {
        chain.call("Hi").budget(budget).await.unwrap();
        began.elapsed().as_secs()
    };
    let times = join_all([&small, &small, &small, &large].map(ended_at)).await;
    assert_eq!(times, [1, 2, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn budgets_that_are_given_in_either_order_do_not_deadlock() {
    let script = Script::new([Say::text("Hi").usage(1, 1).after(secs(1))]);
    let chain = Chain::new("c", priced(&script, "a"));
    let [a, b] = [(); 2].map(|()| Budget::new().max_tokens(100));
    let orders = [(&a, &b), (&b, &a)].repeat(5);
    let calls = orders
        .iter()
        .map(|(first, second)| chain.call("Hi").budget(first).budget(second).into_future());
    let ended = timeout(secs(60), join_all(calls)).await.unwrap();
    assert!(ended.iter().all(Result::is_ok));
}
