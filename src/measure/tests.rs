use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{Bench, Conduct, Report, TierReport};
use crate::chain::BreakerState;
use crate::providers::{Capability, ModelSpec, Price, Reason, ToolSpec};
use crate::store::{self, Filter, Query};
use crate::testing::{Say, Script};
use crate::tool::Approval;
use crate::{Agent, Chain, Deliverable, Effect, ErrorKind, Tier, Tool};

fn after_ms(millis: u64) -> Say {
    Say::text("Hello.").after(Duration::from_millis(millis))
}

async fn measured(requests: usize, replies: impl IntoIterator<Item = Say>) -> TierReport {
    let chain = Chain::new("chain", Script::new(replies).forced("tier"));
    let chain = chain.first_output_timeout(Duration::from_mins(1));
    Bench::new()
        .requests(requests)
        .run(&chain)
        .await
        .unwrap()
        .tiers
        .remove(0)
}

fn spec(name: &str) -> ToolSpec {
    let schema =
        json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}});
    ToolSpec::new(name, "A tool.", schema)
}

fn call(tool: &str) -> Say {
    Say::call(tool, json!({"n": 1}))
}

fn counting(name: &str, effect: Effect, runs: &Arc<AtomicU32>) -> Tool {
    let runs = runs.clone();
    Tool::from_spec(spec(name), effect, move |_, _| {
        runs.fetch_add(1, Ordering::SeqCst);
        async { Ok("real") }
    })
}

fn reasons(tier: &TierReport) -> Vec<(Reason, u64)> {
    tier.failures
        .iter()
        .map(|failures| (failures.reason, failures.count))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn percentiles_and_timeouts_follow_the_times() {
    let tier = measured(100, (1..=100).map(|step| after_ms(step * 10))).await;
    let millis = [50.0, 95.0, 99.0].map(|at| tier.first_output.percentile(at).unwrap().as_millis());
    assert_eq!(millis, [500, 950, 990]);
    assert_eq!(
        json!(tier.suggested),
        json!({"first_output_timeout": "3s", "attempt_timeout": "3s"})
    );
    assert_eq!((tier.sample_too_small, tier.caveat), (false, None));
}

#[tokio::test(start_paused = true)]
async fn failures_are_counted_and_not_timed() {
    let tier = measured(
        3,
        [Say::fail(Reason::Unavailable), after_ms(500).usage(10, 100)],
    )
    .await;
    assert_eq!(
        (
            tier.requests,
            tier.errors,
            tier.skipped,
            tier.total.samples()
        ),
        (3, 1, 0, 2)
    );
    assert_eq!((tier.tokens_per_second, tier.cost), (Some(200.0), None));
    assert_eq!(reasons(&tier), [(Reason::Unavailable, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_small_sample_suggests_nothing_and_says_so() {
    let tier = measured(19, [after_ms(100)]).await;
    assert_eq!((tier.sample_too_small, tier.suggested), (true, None));
    assert!(tier.caveat.unwrap().contains("too small"));

    let silent = json!(measured(2, [Say::fail(Reason::Auth)]).await);
    assert_eq!(silent["total_ms"].get("p50"), Some(&json!(null)));
}

#[tokio::test(start_paused = true)]
async fn timeouts_are_not_suggested_from_a_tail_that_was_cut_off() {
    let tier = measured(30, [after_ms(90_000), after_ms(100)]).await;
    assert_eq!((tier.sample_too_small, tier.suggested), (false, None));
    assert!(tier.caveat.unwrap().contains("timed out"));
}

#[tokio::test(start_paused = true)]
async fn the_slowest_tier_that_answered_sets_the_chains_timeouts() {
    let chain = Chain::new("chain", Script::new([after_ms(100)]).forced("quick"))
        .fallback(Script::new([after_ms(2500)]).text_only("slow"))
        .fallback(Script::new([Say::fail(Reason::Quota)]).forced("down"));
    let report = Bench::new().run(&chain).await.unwrap();
    assert_eq!(
        report.suggested.unwrap().attempt_timeout,
        Duration::from_secs(8)
    );
}

#[tokio::test(start_paused = true)]
async fn every_request_is_sent_once_whatever_the_others_met() {
    let limited = Say::fail(Reason::RateLimited).retry_after(Duration::from_hours(1));
    let script = Script::new([limited, Say::fail(Reason::Auth), after_ms(100)]);
    let chain = Chain::new("chain", script.forced("tier"))
        .retries(3)
        .breaker_failures(1);
    let tier = Bench::new()
        .requests(8)
        .concurrency(3)
        .run(&chain)
        .await
        .unwrap()
        .tiers
        .remove(0);

    assert_eq!(
        (
            script.requests().len(),
            tier.requests,
            tier.errors,
            tier.skipped
        ),
        (8, 8, 2, 0)
    );
    assert_eq!(chain.tiers()[0].breaker, BreakerState::Closed);
    assert!(chain.call("Hi").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn requests_overlap_up_to_the_concurrency_and_report_progress() {
    let chain = Chain::new("chain", Script::new([after_ms(1000)]).forced("tier"));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let began = Instant::now();
    let log = seen.clone();
    let bench = Bench::new().requests(4).concurrency(2);
    let bench = bench
        .on_progress(move |progress| log.lock().unwrap().push((progress.done, progress.total)));
    tokio::spawn(async move { bench.run(&chain).await })
        .await
        .unwrap()
        .unwrap();

    assert_eq!(began.elapsed(), Duration::from_secs(2));
    assert_eq!(
        *seen.lock().unwrap(),
        [(0, 4), (1, 4), (2, 4), (3, 4), (4, 4)]
    );
}

#[tokio::test(start_paused = true)]
async fn endpoints_share_the_requests_and_cost_adds_up() {
    let east = Script::new([after_ms(1).usage(500_000, 0)]);
    let west = Script::new([after_ms(1).usage(0, 0)]);
    let model = ModelSpec::new("model", 1000, 100).with_capability(Capability::TextOnly);
    let model = model.with_price(Price::new(2.0, 0.0));
    let tier = Tier::new("tier", east.dynamic(model.clone())).endpoint(1, west.dynamic(model));
    let report = Bench::new()
        .requests(6)
        .run(&Chain::new("chain", tier))
        .await
        .unwrap();
    assert_eq!(
        (
            east.requests().len(),
            west.requests().len(),
            report.tiers[0].cost
        ),
        (3, 3, Some(3.0))
    );
}

#[tokio::test(start_paused = true)]
async fn a_replay_runs_reads_and_no_write_and_neither_pauses_nor_stores() {
    let reads = Arc::default();
    let writes = Arc::default();
    let store = store::memory();
    let mut calls = call("look");
    for tool in ["save", "refund", "mail"] {
        calls = calls.and_call(tool, r#"{"n":1}"#);
    }
    let script = Script::new([calls, Say::text("Done.")]);
    let agent = Agent::builder("agent", Chain::new("chain", script.forced("tier")))
        .tool(counting("look", Effect::Read, &reads))
        .tool(counting("save", Effect::Write, &writes).grant("saving"))
        .tool(counting("refund", Effect::Consequential, &writes).needs_approval_if(|(), _| true))
        .tool(counting("mail", Effect::Consequential, &writes).approval(Approval::Draft))
        .store(store.clone())
        .build()
        .unwrap();
    let replay = async move {
        Bench::new()
            .grants(["saving"])
            .replay(&agent, || (), ["Go.".to_owned()])
            .await
    };
    let report = tokio::spawn(replay).await.unwrap().unwrap();

    assert_eq!(
        (reads.load(Ordering::SeqCst), writes.load(Ordering::SeqCst)),
        (1, 0)
    );
    let stub = crate::facts::STUBBED;
    assert_eq!(script.requests()[1].results, ["real", stub, stub, stub]);
    assert_eq!(
        report.tiers[0].conduct,
        Some(Conduct {
            turns: 1,
            completed: 1,
            ..Conduct::default()
        })
    );
    assert!(
        store
            .list(&Query::new(Filter::All, 1))
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_replay_tells_a_tier_that_delivers_from_one_that_does_not() {
    let sloppy = [call("invented"), Say::call("submit", "{}"), call("submit")];
    let chain = Chain::new("chain", Script::new([call("submit")]).forced("good"))
        .fallback(Script::new(sloppy).forced("sloppy"))
        .fallback(Script::new([Say::text("I sent it.")]).forced("talker"));
    let agent = Agent::builder("agent", chain).deliverable(Deliverable::from_spec(spec("submit")));
    let report = Bench::new()
        .replay(&agent.build().unwrap(), || (), ["One.", "Two."])
        .await
        .unwrap();

    let good = Conduct {
        turns: 2,
        completed: 2,
        first_tries: 2,
        delivered_first_try: 2,
        ..Conduct::default()
    };
    let sloppy = Conduct {
        delivered_first_try: 1,
        recovery_rounds: 1,
        invalid_arguments: 1,
        unknown_tools: 1,
        ..good
    };
    let talker = Conduct {
        completed: 0,
        delivered_first_try: 0,
        recovery_rounds: 4,
        ..good
    };
    assert_eq!(
        Vec::from_iter(report.tiers.iter().filter_map(|tier| tier.conduct)),
        [good, sloppy, talker]
    );
    assert_eq!(reasons(&report.tiers[2]), [(Reason::Undelivered, 2)]);
}

#[tokio::test(start_paused = true)]
async fn records_tell_a_skip_from_a_failure() {
    let chain = Chain::new("chain", Script::new([after_ms(1)]).text_only("small"))
        .fallback(Script::new([Say::fail(Reason::Quota)]).forced("down"))
        .fallback(Script::new([call("submit")]).forced("up"));
    let turn = Agent::builder("agent", chain)
        .build()
        .unwrap()
        .turn((), "Go.");
    let outcome = turn
        .deliverable(Deliverable::from_spec(spec("submit")))
        .await
        .unwrap();

    let tiers = Report::from_records([outcome.record()]).tiers;
    let counts: Vec<_> = tiers
        .iter()
        .map(|tier| (&*tier.id, tier.requests, tier.errors, tier.skipped))
        .collect();
    assert_eq!(
        counts,
        [("small", 0, 0, 1), ("down", 1, 1, 0), ("up", 1, 0, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_outrun_tier_is_listed_and_is_neither_an_error_nor_a_skip() {
    let chain = Chain::new("chain", Script::new([after_ms(900)]).forced("slow"))
        .fallback(Script::new([after_ms(1)]).forced("quick"))
        .hedge_after(Duration::from_millis(100));
    let record = chain.call("Hi").await.unwrap().record;

    let slow = Report::from_records([&record]).tiers.remove(1);
    assert_eq!((slow.requests, slow.errors, slow.skipped), (1, 0, 0));
    assert_eq!(reasons(&slow), [(Reason::Outrun, 1)]);
}

#[tokio::test]
async fn nothing_to_measure_is_an_error() {
    let chain = Chain::new("chain", Script::new([]).forced("tier"));
    for bench in [Bench::new().requests(0), Bench::new().concurrency(0)] {
        assert_eq!(
            bench.run(&chain).await.unwrap_err().kind(),
            ErrorKind::Config
        );
    }
    let agent = Agent::builder("agent", chain).build().unwrap();
    assert!(Bench::new().replay(&agent, || (), [""; 0]).await.is_err());
}
