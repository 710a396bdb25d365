//! A replay's report, its scores, and what it leaves untouched.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tierline::chain::BreakerState;
use tierline::measure::{Comparison, Latency};
use tierline::providers::{Capability, Dynamic, ModelSpec, Price, Reason};
use tierline::store::{self, Search};
use tierline::testing::{Say, Script, ScriptedModel};
use tierline::{Agent, Budget, Chain, Period, Tier};
use tokio::time::Instant;

use super::trial::{Trial, replay_on};
use crate::desk::{Desk, Office, calls, lookup, record, script};

/// A model that looks an order up and then answers. Each request costs `dollars` and takes `millis`.
fn priced(id: &str, dollars: f64, millis: u64) -> ScriptedModel<Dynamic> {
    let script = Script::from_fn(move |seen| {
        let say = if seen.results.is_empty() {
            calls(["lookup A"])
        } else {
            Say::text("Done.")
        };
        say.usage(1_000_000, 0).after(Duration::from_millis(millis))
    });
    let spec = ModelSpec::new(id.to_owned(), 10_000_000, 100);
    let spec = spec.with_capability(Capability::ForcedTools);
    script.dynamic(spec.with_price(Price::new(dollars, 0.0)))
}

fn median_ms(latency: &Latency) -> u128 {
    latency.percentile(50.0).unwrap().as_millis()
}

/// An office with the turns `t0`, `t1` and so on, each of which says its id.
async fn office_with_turns(turns: usize) -> Office {
    let office = Office::new([], []);
    for number in 0..turns {
        let id = format!("t{number}");
        record(office.ask(&id, &id).await);
    }
    office
}

#[tokio::test(start_paused = true)]
async fn time_and_cost_stand_beside_the_records_and_no_budget_is_charged() {
    let store = store::memory();
    let budget = Budget::named("acme", Period::Month, &store).unwrap();
    let budget = budget.max_cost(1000.0);
    let chain = Chain::new("chain", priced("dear", 2.0, 300)).fallback(priced("cheap", 0.5, 100));
    let agent = Agent::builder("support", chain).dynamic_tools([lookup().erase()]);
    let agent = agent.known_budgets([budget.clone()]).store(store.clone());
    let agent = agent.build().unwrap();
    for _ in 0..3 {
        record(agent.turn(Desk::default(), "Hi.").budget(&budget).await);
    }
    agent.drain().await;

    let trial = Trial::with(&agent, &store).await;
    let traffic = trial.traffic();
    assert_eq!(
        (traffic.cost, median_ms(&traffic.turn_time)),
        (Some(12.0), 600)
    );
    assert_eq!(median_ms(&trial.agreement(1).turn_time), 200);
    assert_eq!(trial.report.tiers[1].cost, Some(3.0));
    agent.drain().await;
    budget.refresh().await.unwrap();
    assert_eq!(budget.spent_cost(), 12.0);
}

#[tokio::test]
async fn a_tier_that_is_down_is_asked_once_for_each_turn_and_keeps_its_health() {
    let office = office_with_turns(8).await;
    let down = Script::new([Say::fail(Reason::Auth)]);
    let chain = Chain::new("chain", down.forced("down")).fallback(script([]).forced("up"));
    let agent = Agent::<()>::builder("support", chain).build().unwrap();

    let trial = Trial::with(&agent, &office.store).await;
    let figures = |tier: usize| {
        let all = json!(trial.report)["tiers"][tier]["replay"].take();
        json!([
            all["turns"],
            all["same_calls"],
            all["same_deliverable"],
            all["failed"]
        ])
    };
    assert_eq!(
        (figures(0), figures(1)),
        (json!([8, 0, 0, 8]), json!([8, 8, 8, 0]))
    );
    assert_eq!(down.requests().len(), 8);
    assert_eq!(agent.chain().tiers()[0].breaker, BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn turns_run_side_by_side_and_are_still_listed_newest_first() {
    let office = office_with_turns(4).await;
    // The newest turn takes the longest.
    let candidate = Script::from_fn(|seen| {
        let seconds = seen.user[0][1..].parse::<u64>().unwrap() + 1;
        Say::fail(Reason::Unavailable).after(Duration::from_secs(seconds))
    });
    let progress = Arc::new(Mutex::new(Vec::new()));
    let seen = progress.clone();
    let replay = replay_on(&candidate, &office.store, Search::newest(9))
        .concurrency(4)
        .on_progress(move |it| seen.lock().unwrap().push((it.done, it.total)));

    let began = Instant::now();
    let trial = tokio::spawn(Trial::of(replay)).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 4);
    assert_eq!(
        json!(trial.agreement(0).diverged),
        json!(["t3", "t2", "t1", "t0"])
    );
    assert_eq!(progress.lock().unwrap().last(), Some(&(4, 4)));
}

#[tokio::test(start_paused = true)]
async fn a_tiers_rate_paces_its_replays_and_is_not_in_their_times() {
    let office = office_with_turns(4).await;
    let paced = Tier::new("paced", script([]).forced("model")).requests_per_minute(1);
    let agent = Agent::<()>::builder("support", Chain::new("chain", paced));

    let began = Instant::now();
    let trial = Trial::with(&agent.build().unwrap(), &office.store).await;
    assert!(began.elapsed() >= Duration::from_mins(2));
    let agreement = trial.agreement(0);
    assert_eq!(
        (agreement.same_calls, median_ms(&agreement.turn_time)),
        (4, 0)
    );
}

#[tokio::test]
async fn a_scorer_judges_each_answer_and_its_errors_are_counted() {
    let office = office_with_turns(4).await;
    let candidate = Script::from_fn(|seen| Say::text(format!("About {}.", seen.user[0])));
    let score = async |comparison: Comparison| {
        assert_eq!(comparison.recorded().reply().unwrap().text(), "Done.");
        match &*comparison.replayed().reply().unwrap().text() {
            "About t3." => Err("the judge is down".into()),
            "About t2." => Ok(f64::NAN),
            "About t1." => Ok(1.0),
            _ => Ok(0.5),
        }
    };
    let replay = replay_on(&candidate, &office.store, Search::newest(9)).score(score);

    let trial = Trial::of(replay).await;
    assert_eq!(
        json!(trial.agreement(0).scores),
        json!({"count": 2, "mean": 0.75, "errors": 2, "first_error": "the judge is down"})
    );
}
