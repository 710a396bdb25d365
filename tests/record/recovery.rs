//! Workers, and which turns they take.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tierline::agent::{Orphan, Recovered, Worker};
use tierline::providers::Reason;
use tierline::record::CallOutcome::{Denied, Ran};
use tierline::record::{Index, Status};
use tierline::store::{self, Lease, Store};
use tierline::testing::{Say, Script};
use tierline::{Agent, Budget, Effect, ErrorKind, Record, cancel};
use tokio::time::{Instant, sleep, timeout};

use crate::desk::{
    Desk, HOUR, Office, assert_says, builder, calls, lookup, note, outcomes, record, refund,
    script, slow,
};
use crate::faulty::{Fault, Faulty};
use crate::first_release::write_conversation;
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    only_a_turn_that_nobody_chose_to_stop_is_taken,
    many_workers_run_each_write_once,
    a_turn_that_keeps_killing_its_owner_is_failed,
    a_turn_that_cannot_be_resumed_here_is_left_for_a_worker_that_can,
    a_named_turn_is_run_only_if_recovery_would_take_it,
);
on_stores!([sqlite, postgres]: what_the_first_release_left_is_not_taken);

const SECOND: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(1);

/// Notes its input, and then ends the turn.
fn note_taker() -> Script {
    Script::from_fn(|seen| match seen.results.len() {
        0 => calls([&format!("note {}", seen.user[0])]),
        _ => Say::text("Done."),
    })
}

fn replica(store: &Arc<dyn Store>, model: &Script) -> Agent<Desk> {
    builder(model, [note(), refund()])
        .store(store.clone())
        .build()
        .unwrap()
}

pub(crate) fn worker(agent: &Agent<Desk>, desk: &Desk) -> Worker<Desk> {
    let desk = desk.clone();
    agent.worker(move |orphan: Orphan<Desk>| {
        let turn = orphan.resume(desk.clone());
        async { Ok(turn) }
    })
}

async fn recover(store: &Arc<dyn Store>, desk: &Desk) -> Recovered {
    let agent = replica(store, &note_taker());
    worker(&agent, desk).run_until_idle().await.unwrap()
}

/// Stores `record` as an owner would that then died.
async fn store_as_crashed(store: &Arc<dyn Store>, record: &Record) {
    let lease = Lease::new(record.turn(), MOMENT);
    store
        .append(&lease, record.entries(), Index::of(record))
        .await
        .unwrap();
    sleep(5 * MOMENT).await;
}

async fn crash_at_start(store: &Arc<dyn Store>, id: &str) {
    let agent = builder(&script([]), [note(), refund()]).build().unwrap();
    let whole = record(agent.turn(Desk::default(), id).id(id).await);
    store_as_crashed(
        store,
        &Record::from_entries(id, whole.entries()[..1].to_vec()),
    )
    .await;
}

/// Has the oldest turn claimed this many times by a worker that then dies.
async fn kill_recoveries(store: &Arc<dyn Store>, times: u32) {
    for _ in 0..times {
        let dying = Faulty::new(store, Fault::DiesAfterClaiming);
        let doomed = builder(&note_taker(), [])
            .store(dying.clone())
            .lease(MOMENT);
        let doomed = worker(&doomed.build().unwrap(), &Desk::default());
        tokio::select! {
            _ = doomed.run_until_idle() => unreachable!("the turn was not claimed"),
            () = dying.crashed.notified() => sleep(5 * MOMENT).await,
        }
    }
}

async fn status(store: &Arc<dyn Store>, turn: &str) -> Status {
    store.load(turn).await.unwrap().unwrap().status()
}

async fn only_a_turn_that_nobody_chose_to_stop_is_taken(place: &Place) {
    let store = place.open().await.unwrap();
    let stalling = Script::new([Say::text("").then_stall()]);
    let under_way = async |id: &str| {
        let (agent, asked) = (replica(&store, &stalling), stalling.requests().len());
        let owner = tokio::spawn(agent.turn(Desk::default(), id).id(id).into_future());
        while stalling.requests().len() == asked {
            sleep(MOMENT).await;
        }
        (agent, owner)
    };
    let (_, live) = under_way("live").await;
    let (agent, dropped) = under_way("dropped").await;
    dropped.abort();
    agent.drain().await;
    let (agent, stopped) = under_way("shut-down").await;
    agent.shut_down();
    assert_says(stopped.await.unwrap().unwrap_err(), "shutting down");
    for (id, say) in [
        ("failed", Say::fail(Reason::BadRequest)),
        ("paused", calls(["refund A"])),
    ] {
        let _ = replica(&store, &script([say]))
            .turn(Desk::default(), id)
            .id(id)
            .await;
    }
    crash_at_start(&store, "crashed").await;
    crash_at_start(&store, "cancelled").await;
    cancel(&store, "cancelled").await.unwrap();

    let desk = Desk::default();
    let other = Agent::builder("other", agent.chain().clone()).store(store.clone());
    let others = worker(&other.build().unwrap(), &desk)
        .run_until_idle()
        .await;
    assert_eq!(others.unwrap(), Recovered::default());

    assert_eq!(recover(&store, &desk).await.turns, 2);
    let mut ran = desk.ran();
    ran.sort();
    assert_eq!(ran, ["note crashed", "note shut-down"]);
    assert_eq!(status(&store, "dropped").await, Status::Running);
    assert!(!live.is_finished());
    live.abort();
}

async fn many_workers_run_each_write_once(place: &Place) {
    let store = place.open().await.unwrap();
    for number in 0..24 {
        crash_at_start(&store, &format!("{number:02}")).await;
    }
    let desk = Desk::default();
    let work = async || recover(&place.open().await.unwrap(), &desk).await.turns;
    assert_eq!(
        join_all([work(), work(), work()]).await.iter().sum::<u64>(),
        24
    );
    let mut ran = desk.ran();
    ran.sort();
    assert_eq!(
        ran,
        Vec::from_iter((0..24).map(|number| format!("note {number:02}")))
    );
}

async fn a_turn_that_keeps_killing_its_owner_is_failed(place: &Place) {
    let store = place.open().await.unwrap();
    crash_at_start(&store, "poison").await;
    kill_recoveries(&store, 5).await;
    let desk = Desk::default();
    assert_eq!(
        (recover(&store, &desk).await.given_up, desk.ran()),
        (1, vec![])
    );
    let failed = store.load("poison").await.unwrap().unwrap();
    assert_eq!(failed.failure().unwrap().0, ErrorKind::Limit);
    assert_eq!(recover(&store, &desk).await, Recovered::default());

    replica(&store, &note_taker())
        .resume(desk.clone(), "poison")
        .await
        .unwrap();
    assert_eq!(desk.ran(), ["note poison"]);
}

async fn a_turn_that_cannot_be_resumed_here_is_left_for_a_worker_that_can(place: &Place) {
    let store = place.open().await.unwrap();
    let plain = builder(&script([]), [note()]).build().unwrap();
    let whole = record(plain.turn(Desk::default(), "A").tool(lookup()).await);
    store_as_crashed(
        &store,
        &Record::from_entries(whole.turn(), whole.entries()[..1].to_vec()),
    )
    .await;
    crash_at_start(&store, "B").await;

    let desk = Desk::default();
    let agent = replica(&store, &note_taker());
    let unwilling = agent.worker(async |_| Err("the tenant is not known".into()));
    assert_eq!(unwilling.run_until_idle().await.unwrap().left, 2);
    for _ in 0..6 {
        assert_eq!(recover(&store, &desk).await.left, 1);
    }
    let able = agent
        .worker(async |orphan: Orphan<Desk>| Ok(orphan.resume(Desk::default()).tool(lookup())));
    assert_eq!(able.run_until_idle().await.unwrap().turns, 1);
}

async fn a_named_turn_is_run_only_if_recovery_would_take_it(place: &Place) {
    let store = place.open().await.unwrap();
    crash_at_start(&store, "poison").await;
    kill_recoveries(&store, 5).await;
    for id in ["older", "named", "owned"] {
        crash_at_start(&store, id).await;
    }
    let owner = Lease::new("owned", HOUR);
    store.claim(&owner, false).await.unwrap();
    let desk = Desk::default();
    let agent = replica(&store, &note_taker());
    let named = worker(&agent, &desk);

    for _ in 0..2 {
        let done = named.run_turn("named").await.unwrap();
        assert_eq!(done.status(), Status::Completed);
        let given_up = named.run_turn("poison").await.unwrap();
        assert_eq!(given_up.failure().unwrap().0, ErrorKind::Limit);
    }
    let owned = named.run_turn("owned").await.unwrap_err();
    assert_eq!(owned.kind(), ErrorKind::Conflict);
    assert_says(named.run_turn("none").await.unwrap_err(), "no turn");
    let other = Agent::builder("other", agent.chain().clone()).store(store.clone());
    let other = worker(&other.build().unwrap(), &desk);
    assert_says(other.run_turn("older").await.unwrap_err(), "not belong");
    agent.shut_down();
    let stopped = named.run_turn("older").await.unwrap_err();
    assert_eq!(stopped.kind(), ErrorKind::Conflict);
    assert_eq!(desk.ran(), ["note named"]);
}

#[tokio::test(start_paused = true)]
async fn named_turns_share_the_workers_places_and_a_suspect_takes_them_all() {
    let store = store::memory();
    let turns = ["suspect", "A", "B", "C"];
    for id in turns {
        crash_at_start(&store, id).await;
    }
    kill_recoveries(&store, 3).await;
    let model = Script::new([Say::text("Done.").after(10 * SECOND)]);
    let named = worker(&replica(&store, &model), &Desk::default()).concurrency(2);
    let began = Instant::now();
    let seconds = turns.map(async |id| {
        named.run_turn(id).await.unwrap();
        began.elapsed().as_secs()
    });
    assert_eq!(join_all(seconds).await, [10, 20, 20, 30]);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_newer_turns_does_not_hold_up_an_older_one() {
    let (store, desk) = (store::memory(), Desk::default());
    crash_at_start(&store, "older").await;
    let dying_owner = Lease::new("older", 15 * SECOND);
    store.claim(&dying_owner, false).await.unwrap();
    let agent = replica(&store, &Script::new([Say::text("Done.").after(SECOND)]));
    for _ in 0..100 {
        agent.turn(desk.clone(), "Help.").enqueue().await.unwrap();
    }
    let work = worker(&agent, &desk).concurrency(1);
    timeout(25 * SECOND, work.run()).await.unwrap_err();
    assert_eq!(status(&store, "older").await, Status::Completed);
}

async fn what_the_first_release_left_is_not_taken(place: &Place) {
    let store = place.open().await.unwrap();
    write_conversation(place).await;
    crash_at_start(&store, "touched").await;
    place
        .execute("UPDATE tierline_turns SET indexed_seq = 0")
        .await;
    assert_eq!(
        recover(&store, &Desk::default()).await,
        Recovered::default()
    );
    store.reindex().await.unwrap();
    assert_eq!(
        recover(&store, &Desk::default()).await,
        Recovered::default()
    );
}

#[tokio::test]
async fn a_store_that_fails_just_after_a_claim_fails_a_single_run() {
    let store = store::memory();
    crash_at_start(&store, "A").await;
    let failing: Arc<dyn Store> = Faulty::new(&store, Fault::RefusesLoads);
    let once = worker(&replica(&failing, &note_taker()), &Desk::default()).run_until_idle();
    assert_eq!(once.await.unwrap_err().kind(), ErrorKind::Store);
}

#[tokio::test]
async fn a_worker_lifts_no_limit_that_a_turn_began_with() {
    let store = store::memory();
    let agent = replica(&store, &note_taker());
    for budget in [Budget::new(), Budget::new().max_tokens(1000)] {
        let turn = agent.turn(Desk::default(), "A").budget(&budget);
        turn.enqueue().await.unwrap();
    }
    let recovered = recover(&store, &Desk::default()).await;
    assert_eq!((recovered.turns, recovered.left), (1, 1));

    let able = agent.worker(async |orphan: Orphan<Desk>| {
        let budget = Budget::new().max_tokens(1000);
        Ok(orphan.resume(Desk::default()).budget(&budget))
    });
    assert_eq!(able.run_until_idle().await.unwrap().turns, 1);
}

#[tokio::test(start_paused = true)]
async fn a_running_worker_expires_approvals_and_leaves_work_that_is_too_old() {
    let office = Office::new(
        [refund().approval_expires_after(72 * HOUR)],
        [calls(["refund A"])],
    );
    office.run().await;
    crash_at_start(&office.store, "old").await;
    sleep(71 * HOUR).await;

    let running = tokio::spawn(worker(&office.agent, &office.desk).run());
    sleep(HOUR + 10 * SECOND).await;
    let expired = office.stored().await;
    assert_eq!(
        (expired.status(), outcomes(&expired)),
        (Status::Completed, vec![Denied])
    );
    assert_eq!(status(&office.store, "old").await, Status::Running);

    office.agent.shut_down();
    assert_eq!(running.await.unwrap().unwrap().turns, 1);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_a_write_finish_and_is_no_death() {
    let (store, desk) = (store::memory(), Desk::default());
    crash_at_start(&store, "long").await;
    let model = Script::from_fn(|seen| match seen.results.len() {
        8 => Say::text("Done."),
        done => calls([&format!("note {done}")]),
    });
    for _ in 0..9 {
        let slow_note = slow("note", Effect::Write, 5 * SECOND);
        let agent = builder(&model, [slow_note])
            .store(store.clone())
            .build()
            .unwrap();
        let running = tokio::spawn(worker(&agent, &desk).run());
        sleep(SECOND).await;
        agent.shut_down();
        agent.drain().await;
        running.await.unwrap().unwrap();
    }
    let done = store.load("long").await.unwrap().unwrap();
    assert_eq!(
        (done.status(), outcomes(&done)),
        (Status::Completed, vec![Ran; 8])
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_its_store_failed_is_recovered() {
    let store = store::memory();
    let office = Office::on(
        Faulty::new(&store, Fault::Refuses(1)),
        [note()],
        [calls(["note A"])],
    );
    assert_eq!(office.turn().await.unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(recover(&store, &office.desk).await.turns, 1);
}

#[tokio::test(start_paused = true)]
async fn a_worker_runs_no_more_turns_at_once_than_it_may() {
    let store = store::memory();
    for id in ["A", "B", "C", "D"] {
        crash_at_start(&store, id).await;
    }
    let model = Script::new([Say::text("Done.").after(10 * SECOND)]);
    let work = worker(&replica(&store, &model), &Desk::default()).concurrency(2);
    let mut work = Box::pin(work.run_until_idle());
    timeout(19 * SECOND, &mut work).await.unwrap_err();
    assert_eq!(timeout(2 * SECOND, work).await.unwrap().unwrap().turns, 4);
}

#[tokio::test]
async fn a_worker_with_no_room_for_a_turn_is_an_error() {
    let agent = replica(&store::memory(), &note_taker());
    let work = worker(&agent, &Desk::default()).concurrency(0);
    let named = work.run_turn("A").await.unwrap_err();
    for error in [named, work.run().await.unwrap_err()] {
        assert_eq!(error.to_string(), "concurrency must be above zero");
    }
}

#[tokio::test]
async fn a_worker_without_a_store_is_an_error() {
    let storeless = builder(&script([]), []).build().unwrap();
    assert_says(
        worker(&storeless, &Desk::default())
            .run()
            .await
            .unwrap_err(),
        "no store",
    );
}
