//! Ending a turn for good.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use tierline::providers::Reason;
use tierline::record::CallOutcome::{Denied, Ran, Refused, Unknown};
use tierline::record::{Cause, Index, Status};
use tierline::store::{self, Store};
use tierline::testing::Say;
use tierline::{Effect, ErrorKind, Record, cancel};
use tokio::time::{Instant, sleep, timeout};

use crate::desk::{
    Desk, HOUR, Office, assert_says, builder, calls, email, note, outcomes, record, refund, script,
    slow,
};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    a_paused_turns_calls_are_denied_and_nothing_revives_it,
    an_owner_in_another_process_is_reached,
);

const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn assert_cancelled(record: &Record) {
    assert_eq!(
        record.failure().map(|(kind, _)| kind),
        Some(ErrorKind::Cancelled)
    );
    let index = Index::of(record);
    assert_eq!((index.pending, index.approved, index.work_at), (0, 0, None));
}

async fn a_paused_turns_calls_are_denied_and_nothing_revives_it(place: &Place) {
    let replies = [
        calls(["email A"]),
        calls(["refund A", "note A", "refund B"]),
    ];
    let office = Office::on(
        place.open().await.unwrap(),
        [email(), refund(), note()],
        replies,
    );
    let held = office.run().await.pending();
    office.approve(&held[2]).await.unwrap();

    let cancelled = cancel(&office.store, "ticket").await.unwrap();
    assert_cancelled(&cancelled);
    assert_eq!(outcomes(&cancelled), [Denied, Denied, Refused, Denied]);
    assert!(
        cancelled
            .actions()
            .iter()
            .all(|action| action.cause() == Some(Cause::Cancelled))
    );
    assert_eq!(cancel(&office.store, "ticket").await.unwrap(), cancelled);

    let revivals = [
        office.resume().force().await,
        office.approve(&held[0]).await,
        office.turn().await,
    ];
    for revival in revivals {
        assert_eq!(revival.unwrap_err().kind(), ErrorKind::Conflict);
    }
    office
        .agent
        .turn(Desk::default(), "Never mind.")
        .after("ticket")
        .await
        .unwrap();
    assert_says(&office.told()[1], "cancelled");
    assert_eq!(
        (office.stored().await, office.desk.ran()),
        (cancelled, vec![])
    );
}

async fn an_owner_in_another_process_is_reached(place: &Place) {
    let model = script([Say::text("").then_stall()]);
    let agent = builder(&model, [])
        .store(place.open().await.unwrap())
        .lease(SECOND);
    let turn = agent
        .build()
        .unwrap()
        .turn(Desk::default(), "Help.")
        .id("ticket");
    let owner = tokio::spawn(turn.into_future());
    while model.requests().is_empty() {
        sleep(Duration::from_millis(5)).await;
    }
    let cancelled = cancel(&place.open().await.unwrap(), "ticket")
        .await
        .unwrap();
    assert_cancelled(&cancelled);
    assert_eq!(
        cancelled.attempts().next().unwrap().reason,
        Some(Reason::Cancelled)
    );
    assert!(owner.await.unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn the_owner_stops_within_a_renewal_and_blames_no_tier() {
    let office = Office::new([], [Say::text("").then_stall()]);
    let began = Instant::now();
    let owner = tokio::spawn(office.turn().into_future());
    sleep(SECOND).await;
    let cancelled = cancel(&office.store, "ticket").await.unwrap();
    assert!(began.elapsed() < 11 * SECOND);

    let error = owner.await.unwrap().unwrap_err();
    assert_eq!(
        (error.kind(), error.record()),
        (ErrorKind::Cancelled, Some(&cancelled))
    );
    assert_eq!(cancelled.fallbacks_taken().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_has_started_finishes_and_no_other_starts() {
    let export = slow("export", Effect::Write, HOUR / 2).timeout(HOUR);
    let office = Office::new([export, note()], [calls(["export A", "note A"])]);
    let owner = tokio::spawn(office.turn().into_future());
    sleep(SECOND).await;
    assert_eq!(
        outcomes(&cancel(&office.store, "ticket").await.unwrap()),
        [Ran, Refused]
    );
    assert_eq!(
        owner.await.unwrap().unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(office.desk.ran(), ["export A"]);
}

/// An office whose process died during an idempotent write, which would run again on resuming.
async fn crashed() -> Office {
    let store = store::memory();
    let dying = Faulty::new(&store, Fault::CrashesAt(5));
    let office = Office::on(dying.clone(), [note().idempotent()], [calls(["note A"])]);
    tokio::select! {
        _ = office.turn() => unreachable!("it did not crash"),
        () = dying.crashed.notified() => {}
    }
    Office { store, ..office }.redeploy([note().idempotent()])
}

#[tokio::test(start_paused = true)]
async fn a_request_to_cancel_outlives_the_one_who_made_it() {
    let office = crashed().await;
    timeout(SECOND, cancel(&office.store, "ticket"))
        .await
        .unwrap_err();

    let error = office.resume().force().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(outcomes(&office.stored().await), [Unknown]);
    assert_eq!(office.desk.ran(), ["note A"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_completes_first_stays_completed_and_its_draft_still_runs() {
    let office = Office::new(
        [email()],
        [calls(["email A"]), Say::text("Sent.").after(2 * SECOND)],
    );
    let owner = tokio::spawn(office.turn().into_future());
    sleep(SECOND).await;
    assert_says(
        cancel(&office.store, "ticket").await.unwrap_err(),
        "has completed",
    );

    let done = record(owner.await.unwrap());
    let approved = record(office.approve(&done.pending()[0]).await);
    assert_eq!(
        (approved.status(), outcomes(&approved)),
        (Status::Completed, vec![Ran])
    );
}

#[tokio::test]
async fn a_failed_turn_can_be_cancelled_and_an_unknown_one_cannot() {
    let office = Office::new([], [Say::fail(Reason::BadRequest)]);
    office.turn().await.unwrap_err();
    assert_cancelled(&cancel(&office.store, "ticket").await.unwrap());
    assert_eq!(
        cancel(&office.store, "other").await.unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_reach_an_owner_says_so_and_still_cancels_a_paused_turn() {
    let plain: Arc<dyn Store> = Faulty::new(&store::memory(), Fault::Slow(Duration::ZERO));
    let office = Office::on(plain, [refund()], [calls(["refund A"]).after(5 * SECOND)]);
    let owner = tokio::spawn(office.turn().into_future());
    sleep(SECOND).await;
    assert_says(cancel(&office.store, "ticket").await.unwrap_err(), "cancel");
    owner.await.unwrap().unwrap();
    assert_cancelled(&cancel(&office.store, "ticket").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_signal_cancels_at_once_and_needs_no_store() {
    let model = script([calls(["note A"]), Say::text("One").then_stall()]);
    let agent = builder(&model, [note()]).build().unwrap();
    let turn = || agent.turn(Desk::default(), "Help.");
    let began = Instant::now();
    let error = turn()
        .cancel_when(sleep(SECOND))
        .cancel_when(pending::<()>())
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), began.elapsed()),
        (ErrorKind::Cancelled, SECOND)
    );
    assert_eq!(outcomes(error.record().unwrap()), [Ran]);

    assert_cancelled(
        turn()
            .cancel_when(ready(()))
            .await
            .unwrap_err()
            .record()
            .unwrap(),
    );
    assert_eq!(model.requests().len(), 2);
}
