//! Turns that are dropped, taken over, or cut short while they wait for the store.

use std::time::Duration;

use tierline::record::CallOutcome::{Queued, Ran, Unknown};
use tierline::record::Status;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Effect, ErrorKind, Event, store};
use tokio::time::{sleep, timeout};

use crate::desk::{
    Desk, HOUR, Office, builder, calls, note, outcomes, record, refund, script, slow,
};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: a_turn_dropped_after_any_event_can_be_resumed_at_once);

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn a_dropped_turns_write_finishes_and_is_recorded() {
    let office = Office::new(
        [slow("note", Effect::Write, 10 * SECOND)],
        [calls(["note A", "note B"])],
    );
    timeout(SECOND, office.turn()).await.unwrap_err();
    assert_eq!(
        office.resume().await.unwrap_err().kind(),
        ErrorKind::Conflict,
        "the write still owns it"
    );

    office.agent.drain().await;
    assert_eq!(outcomes(&office.stored().await), [Ran, Queued]);
    assert_eq!(outcomes(&record(office.resume().await)), [Ran, Ran]);
    assert_eq!(office.desk.ran(), ["note A", "note B"]);
}

async fn a_turn_dropped_after_any_event_can_be_resumed_at_once(place: &Place) {
    let store = place.open().await.unwrap();
    let model = Script::from_fn(|seen| {
        if seen.results.is_empty() {
            calls(["note A"])
        } else {
            Say::text("Done.")
        }
    });
    let agent = builder(&model, [note()]).store(store).build().unwrap();
    for seen in 1.. {
        let (desk, id) = (Desk::default(), format!("dropped-{seen}"));
        let (mut events, mut last) = (agent.turn(desk.clone(), "Help.").id(&*id).stream(), None);
        for _ in 0..seen {
            last = events.next().await;
        }
        drop(events);
        agent.drain().await;
        let done = record(agent.resume(desk.clone(), id).await);
        assert_eq!(
            (outcomes(&done), desk.ran().len()),
            (vec![Ran], 1),
            "dropped after {last:?}"
        );
        if matches!(last, Some(Event::Completed { .. })) {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_dropped_during_an_append_loses_no_event() {
    let slow_store = Faulty::new(&store::memory(), Fault::Slow(2 * SECOND));
    let office = Office::on(slow_store, [], []);
    timeout(SECOND, office.turn()).await.unwrap_err();
    office.agent.drain().await;
    assert_eq!(
        office.stored().await.attempts().count(),
        1,
        "the cancelled attempt is listed"
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_dropped_as_it_claims_the_turn_can_be_sent_again_at_once() {
    let slow_store = Faulty::new(&store::memory(), Fault::Slow(2 * SECOND));
    let office = Office::on(slow_store, [refund()], [calls(["refund A"])]);
    let held = office.run().await.pending().remove(0);
    timeout(SECOND, office.approve(&held)).await.unwrap_err();
    office.agent.drain().await;
    assert_eq!(outcomes(&record(office.approve(&held).await)), [Ran]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_passes_during_an_append_is_recorded_as_a_limit() {
    let store = store::memory();
    let agent = builder(&script([]), []).store(Faulty::new(&store, Fault::Slow(2 * SECOND)));
    let agent = agent.turn_timeout(SECOND).build().unwrap();
    assert_eq!(
        agent
            .turn(Desk::default(), "Help.")
            .id("t")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Limit
    );
    assert_eq!(
        store.load("t").await.unwrap().unwrap().status(),
        Status::Failed
    );
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_loses_during_its_append_does_not_fail_the_turn() {
    // The hedge starts at 3 seconds and is stored at 5. The primary is asked at 2 and answers at 4.
    let (primary, backup) = (script([Say::text("First.").after(2 * SECOND)]), script([]));
    let chain = Chain::new("chain", primary.forced("primary")).fallback(backup.forced("backup"));
    let store = Faulty::new(&store::memory(), Fault::Slow(2 * SECOND));
    let agent = Agent::builder("support", chain.hedge_after(3 * SECOND))
        .store(store)
        .build()
        .unwrap();
    assert_eq!(
        agent
            .turn((), "Help.")
            .await
            .unwrap()
            .completed()
            .unwrap()
            .output,
        "First."
    );
}

#[tokio::test(start_paused = true)]
async fn an_owner_keeps_its_lease_through_a_long_write_and_stops_when_forced_out() {
    let tools = [
        slow("export", Effect::Write, HOUR / 2).timeout(HOUR),
        note(),
    ];
    let office = Office::new(tools, [calls(["export A", "note A"])]);
    let first_owner = tokio::spawn(office.turn().into_future());
    sleep(HOUR / 4).await;
    assert_eq!(
        office.resume().await.unwrap_err().kind(),
        ErrorKind::Conflict
    );

    let done = record(office.resume().force().await);
    assert_eq!(
        first_owner.await.unwrap().unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!(outcomes(&done), [Unknown, Ran]);
    assert_eq!(office.desk.ran(), ["export A", "note A"]);
    assert_eq!(office.stored().await, done);
}
