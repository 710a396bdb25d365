//! Turns, decisions and results that are stored here and run by a worker.

use std::future::pending;

use serde_json::json;
use tierline::providers::Reason;
use tierline::record::Status;
use tierline::store::Lease;
use tierline::testing::Say;
use tierline::{Decision, ErrorKind, Outcome};

use crate::children::{child, office_on};
use crate::desk::{Desk, HOUR, Office, ask, assert_says, builder, calls, email, refund, script};
use crate::place::Place;
use crate::recovery::worker;

on_stores!([memory, sqlite, postgres]:
    nothing_runs_until_a_worker_takes_the_turn,
    an_answer_reaches_a_child_and_waits_there,
    work_that_was_stopped_on_purpose_can_be_enqueued_again,
);

/// Runs the turn, which must have work until then.
async fn work(office: &Office) -> Outcome {
    assert!(office.agent.outcome("ticket").await.unwrap().is_none());
    let worked = worker(&office.agent, &office.desk).run_until_idle().await;
    assert_eq!(worked.unwrap().turns, 1);
    office.agent.outcome("ticket").await.unwrap().unwrap()
}

async fn nothing_runs_until_a_worker_takes_the_turn(place: &Place) {
    let replies = [calls(["ask A"]), calls(["refund A"])];
    let office = Office::on(place.open().await.unwrap(), [ask(), refund()], replies);
    for _ in 0..2 {
        assert_eq!(&*office.turn().enqueue().await.unwrap(), "ticket");
    }
    assert!(office.model.requests().is_empty());

    let asked = work(&office).await.record().pending().remove(0);
    let supply = office
        .agent
        .supply(Desk::default(), "ticket", asked.call(), Ok("Blue.".into()));
    supply.enqueue().await.unwrap();
    assert_eq!(office.model.requests().len(), 1);

    let held = work(&office).await.record().pending().remove(0);
    assert_eq!(office.told(), ["Blue."]);
    let edit = Decision::approve_with("supervisor", json!({"order": "B"}));
    office.decide(held.call(), edit).enqueue().await.unwrap();
    let again = office.approve(&held).enqueue().await.unwrap_err();
    assert_eq!(
        (again.kind(), office.desk.ran()),
        (ErrorKind::Conflict, vec![])
    );

    assert_eq!(work(&office).await.completed().unwrap().output, "Done.");
    assert_eq!(office.desk.ran(), ["refund B"]);
}

async fn an_answer_reaches_a_child_and_waits_there(place: &Place) {
    let billing = child([refund()], [calls(["refund A"])]);
    let office = office_on(place.open().await.unwrap(), billing);
    let held = office.run().await.pending().remove(0);
    let unusable = Decision::approve_with("supervisor", json!({"order": 7}));
    let refused = office.decide(held.call(), unusable).enqueue().await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(office.stored().await.status(), Status::Paused);

    office.approve(&held).enqueue().await.unwrap();
    assert!(office.desk.ran().is_empty());
    work(&office).await.completed().unwrap();
    assert_eq!(office.desk.ran(), ["refund A"]);

    let actions = office.stored().await.actions();
    let of_child = office.agent.outcome(actions[0].child().unwrap()).await;
    assert_says(of_child.unwrap_err(), "is a child");
}

async fn work_that_was_stopped_on_purpose_can_be_enqueued_again(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [email()], [calls(["email A"])]);
    let draft = office.run().await.pending().remove(0);
    office.approve(&draft).enqueue().await.unwrap();
    let owner = Lease::new("ticket", HOUR);
    office.store.claim(&owner, false).await.unwrap();
    office.store.renew(&owner.ended()).await.unwrap();
    let idle = worker(&office.agent, &office.desk).run_until_idle().await;
    assert_eq!(idle.unwrap().turns, 0);

    office.resume().enqueue().await.unwrap();
    work(&office).await;
    assert_eq!(office.desk.ran(), ["email A"]);
}

#[tokio::test]
async fn a_failed_turn_stays_failed_until_it_is_enqueued_again() {
    let replies = [calls(["email A"]), Say::fail(Reason::BadRequest)];
    let office = Office::new([email()], replies);
    office.turn().await.unwrap_err();
    let failure = office.agent.outcome("ticket").await.unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::Exhausted);

    let draft = office.stored().await.pending().remove(0);
    let refused = office.approve(&draft).enqueue().await.unwrap_err();
    assert_says(refused, "no worker takes it");
    assert_eq!(office.stored().await.pending().len(), 1);

    office.resume().enqueue().await.unwrap();
    work(&office).await.completed().unwrap();
}

#[tokio::test]
async fn what_cannot_reach_a_worker_is_refused() {
    let office = Office::new([refund().grant("refunds")], [calls(["refund A"])]);
    let with_signal = office.turn().cancel_when(pending::<()>());
    assert_says(with_signal.enqueue().await.unwrap_err(), "cancel_when");

    let paused = office.turn().grants(["refunds"]).await.unwrap();
    let held = paused.record().pending().remove(0);
    let narrowed = office.approve(&held).still_granted(["other"]);
    assert_says(narrowed.enqueue().await.unwrap_err(), "still_granted");
    assert_eq!(&office.stored().await, paused.record());

    let storeless = builder(&script([]), []).build().unwrap();
    let lost = storeless.turn(Desk::default(), "Help.").enqueue().await;
    assert_says(lost.unwrap_err(), "no store");
}
