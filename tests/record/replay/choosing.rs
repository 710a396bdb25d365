//! Which turns are replayed, and what is said of the others.

use std::sync::Arc;

use tierline::measure::Replay;
use tierline::providers::Reason;
use tierline::record::Index;
use tierline::relay::{Api, ItemCache, ModelRequest, Route};
use tierline::store::{self, Condition, Lease, Search, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, ErrorKind};

use super::trial::{AGREES, OTHER_DELIVERABLE, Trial, replay_on};
use crate::desk::{HOUR, Office, assert_says, record, script};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

fn replayed(trial: &Trial) -> Vec<&str> {
    let comparisons = trial.comparisons.iter();
    comparisons.map(|each| each.recorded().turn()).collect()
}

fn agent_named(id: &str, store: &Arc<dyn Store>) -> Agent {
    let chain = Chain::new("chain", script([]).forced("model"));
    Agent::builder(id, chain)
        .store(store.clone())
        .build()
        .unwrap()
}

async fn error_of(replay: Replay) -> String {
    let error = replay.run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[tokio::test]
async fn the_limit_counts_the_agents_own_turns_over_many_pages() {
    for place in [
        Place::memory().await,
        Place::sqlite().await,
        Place::postgres().await,
    ] {
        let Some(place) = place else { continue };
        let store = place.open().await.unwrap();
        let (own, other) = (agent_named("support", &store), agent_named("sales", &store));
        for number in 0..75 {
            record(own.turn((), "Hi.").id(format!("t{number}")).await);
            record(other.turn((), "Hi.").await);
        }

        let newest = Trial::of(replay_on(&script([]), &store, Search::newest(70))).await;
        let expected: Vec<String> = (5..75).rev().map(|number| format!("t{number}")).collect();
        assert_eq!(replayed(&newest), expected);
        let older = Search::newest(70).before(newest.traffic().next.as_ref().unwrap());
        let older = Trial::of(replay_on(&script([]), &store, older)).await;
        assert_eq!((replayed(&older).len(), &older.traffic().next), (5, &None));
        place.remove().await;
    }
}

#[tokio::test]
async fn nothing_to_replay_is_an_error_before_any_request() {
    let (store, candidate) = (store::memory(), script([]));
    record(agent_named("sales", &store).turn((), "Hi.").await);
    let on = |search| replay_on(&candidate, &store, search);
    let of_sales = Search::newest(9).only(Condition::Agent("sales".to_owned()));
    for (replay, words) in [
        (
            on(Search::newest(9)),
            "no stored turn of the agent `support`",
        ),
        (on(of_sales), "not those of `sales`"),
        (on(Search::newest(0)), "limit"),
        (on(Search::newest(9)).concurrency(0), "concurrency"),
    ] {
        assert_says(error_of(replay).await, words);
    }
    assert!(candidate.requests().is_empty());
}

#[tokio::test]
async fn requests_that_were_no_agents_turns_are_never_replayed() {
    let store = store::memory();
    let (own, route) = (
        agent_named("support", &store),
        agent_named("route:fast", &store),
    );
    record(own.turn((), "Hi.").id("own").await);
    let body = br#"{"model": "fast", "input": "Hi."}"#;
    let request = ModelRequest::read(Api::Responses, body, &ItemCache::new()).unwrap();
    let (keep, relayed) = tokio::sync::oneshot::channel();
    let relay = Route::new("fast", own.chain().clone())
        .unwrap()
        .relay(request);
    let relay = relay.record_content().on_end(|it| drop(keep.send(it)));
    relay.whole().await.unwrap();
    let direct = own.chain().call("Hi.").await.unwrap().record;
    for record in [relayed.await.unwrap(), direct] {
        let lease = Lease::new(record.turn(), HOUR);
        let stored = store.append(&lease, record.entries(), Index::of(&record));
        stored.await.unwrap();
    }

    assert_eq!(replayed(&Trial::with(&own, &store).await), ["own"]);
    let error = error_of(Replay::new(&route, store, Search::newest(9))).await;
    assert_says(error, "is a request to a model");
}

#[tokio::test]
async fn a_turn_that_failed_is_replayed_and_one_that_has_not_ended_is_named() {
    let office = Office::new([], [Say::fail(Reason::BadRequest)]);
    office.ask("failed", "Hi.").await.unwrap_err();
    office.agent.chain().reset_health();
    record(office.ask("fine", "Hi.").await);
    office.ask("waiting", "Hi.").enqueue().await.unwrap();

    let trial = Trial::on(&script([]), &office.store).await;
    assert_eq!(replayed(&trial), ["fine", "failed"]);
    assert_eq!(trial.verdicts(), [AGREES, OTHER_DELIVERABLE]);
    assert_eq!((trial.traffic().turns, trial.traffic().failed), (2, 1));
    assert_says(&trial.traffic().left_out[0].message, "`waiting` is running");
}

#[tokio::test]
async fn an_unreadable_turn_is_named_and_costs_only_itself() {
    let place = Place::sqlite().await.unwrap();
    let store = place.open().await.unwrap();
    let agent = agent_named("support", &store);
    for id in ["fine", "newer", "damaged"] {
        record(agent.turn((), "Hi.").id(id).await);
    }
    let spoil = "UPDATE tierline_turns SET format = 999 WHERE id = 'newer';
        UPDATE tierline_events SET entries = '[{' WHERE entries LIKE '%damaged%'";
    place.execute(spoil).await;

    let trial = Trial::with(&agent, &store).await;
    let mut left_out: Vec<&str> = trial
        .traffic()
        .left_out
        .iter()
        .map(|it| &*it.turn)
        .collect();
    left_out.sort_unstable();
    assert_eq!(
        (replayed(&trial), left_out),
        (vec!["fine"], vec!["damaged", "newer"])
    );
}

#[tokio::test]
async fn turns_are_loaded_one_at_a_time_so_one_that_is_erased_meanwhile_is_not_sent() {
    let store = store::memory();
    let agent = agent_named("support", &store);
    for id in ["erased", "first"] {
        record(agent.turn((), id).id(id).await);
    }
    let candidate = Script::new([Say::text("Hello.")]);
    let eraser = store.clone();
    let replay = replay_on(&candidate, &store, Search::newest(9)).score(move |_| {
        let store = eraser.clone();
        async move { Ok(store.erase(&["erased".into()]).await.map(|_| 1.0)?) }
    });

    let trial = Trial::of(replay).await;
    assert_eq!(
        (replayed(&trial), candidate.requests().len()),
        (vec!["first"], 1)
    );
    assert_says(&trial.traffic().left_out[0].message, "has been deleted");
}

#[tokio::test]
async fn a_store_that_cannot_load_gives_no_report() {
    let store = store::memory();
    let agent = agent_named("support", &store);
    for _ in 0..2 {
        record(agent.turn((), "Hi.").await);
    }
    let faulty = Faulty::new(&store, Fault::RefusesLoads);
    let error = error_of(Replay::new(&agent, faulty, Search::newest(9))).await;
    assert_says(&error, "could not be loaded");
    assert_says(&error, "and 1 more");
}
