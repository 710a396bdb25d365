//! Turn ids that the caller chooses.

use futures_util::future::join_all;
use tierline::providers::Reason;
use tierline::record::Status;
use tierline::testing::Say;
use tierline::{Advice, ErrorKind};

use crate::desk::{Office, assert_says, calls, note, refund};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: one_id_sent_many_times_at_once_runs_once);

#[tokio::test]
async fn the_same_id_gives_the_stored_result_paused_or_done() {
    let office = Office::new([note(), refund()], [calls(["note A", "refund A"])]);
    let paused = office.run().await;
    assert_eq!(office.run().await, paused);
    let done = office.approve(&paused.pending()[0]).await.unwrap();
    assert_eq!(office.run().await, *done.record());
    assert_eq!(
        (office.desk.ran().len(), office.model.requests().len()),
        (2, 2)
    );
}

#[tokio::test]
async fn the_same_id_carries_a_failed_turn_on() {
    let office = Office::new([note()], [calls(["note A"]), Say::fail(Reason::BadRequest)]);
    assert_eq!(
        office.turn().await.unwrap_err().kind(),
        ErrorKind::Exhausted
    );
    assert_eq!(office.run().await.status(), Status::Completed);
    assert_eq!(office.desk.ran(), ["note A"]);
}

#[tokio::test]
async fn the_same_id_with_other_input_or_another_actor_is_a_conflict_that_reveals_nothing() {
    let office = Office::new([], []);
    office.run().await;
    let other_input = office
        .agent
        .turn(office.desk.clone(), "Other.")
        .id("ticket")
        .actor("customer");
    for turn in [other_input, office.turn().actor("stranger")] {
        let error = turn.await.unwrap_err();
        assert_eq!((error.kind(), error.record()), (ErrorKind::Conflict, None));
    }
}

#[tokio::test]
async fn an_unusable_id_is_bad_input() {
    let office = Office::new([], []);
    for id in ["", "nul\0", "two\nlines", &"x".repeat(513)] {
        let error = office.turn().id(id).await.unwrap_err();
        assert_eq!(error.advice(), Advice::FixInput);
        assert_says(error, "1 to 512 bytes");
    }
    assert!(office.model.requests().is_empty());
}

async fn one_id_sent_many_times_at_once_runs_once(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [note()], [calls(["note A"])]);
    for ended in join_all((0..8).map(|_| tokio::spawn(office.turn().into_future()))).await {
        assert!(
            ended
                .unwrap()
                .err()
                .is_none_or(|error| error.kind() == ErrorKind::Conflict)
        );
    }
    assert_eq!(office.stored().await.status(), Status::Completed);
    assert_eq!(
        (office.desk.ran().len(), office.model.requests().len()),
        (1, 2)
    );
}
