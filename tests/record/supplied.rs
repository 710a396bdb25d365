//! Tools whose results the caller supplies.

use tierline::providers::Content;
use tierline::record::CallOutcome::{Denied, Failed, Held, Queued, Ran};
use tierline::record::{Action, Status};
use tierline::tool::Approval;
use tierline::{Decision, Error, ErrorKind, Record, cancel};

use crate::desk::{
    Desk, HOUR, Office, ask, assert_says, builder, calls, note, outcomes, record, refund, script,
};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: calls_are_answered_in_any_order_and_once);

async fn supply(office: &Office, held: &Action, text: &str) -> Result<Record, Error> {
    let turn = office
        .agent
        .supply(office.desk.clone(), "ticket", held.call(), Ok(text.into()));
    Ok(turn.await?.record().clone())
}

async fn calls_are_answered_in_any_order_and_once(place: &Place) {
    let store = place.open().await.unwrap();
    let office = Office::on(
        store,
        [ask(), note()],
        [calls(["ask A", "note A", "ask B"])],
    );
    let paused = office.run().await;
    let held = paused.pending();
    assert_eq!(
        (outcomes(&paused), paused.format()),
        (vec![Held, Queued, Held], 2)
    );
    assert!(held.iter().all(Action::is_supplied));

    let half = supply(&office, &held[1], "second").await.unwrap();
    assert_eq!((half.status(), office.desk.ran()), (Status::Paused, vec![]));
    let again = supply(&office, &held[1], "other").await.unwrap_err();
    assert_eq!(again.kind(), ErrorKind::Conflict);

    let error = Err("the window was closed".into());
    let done = office
        .agent
        .supply(Desk::default(), "ticket", held[0].call(), error);
    assert_eq!(outcomes(&record(done.await)), [Failed, Ran, Ran]);
    assert_eq!(
        office.told(),
        ["Failed: the window was closed", "did note A", "second"]
    );
}

#[tokio::test]
async fn a_result_and_a_decision_do_not_stand_in_for_each_other() {
    let office = Office::new([ask(), refund()], [calls(["ask A", "refund A"])]);
    let paused = office.run().await;
    let held = paused.pending();
    let huge = "x".repeat(17 << 20);
    let errors = [
        office.approve(&held[0]).await.unwrap_err(),
        office
            .decide(held[0].call(), Decision::deny("ann", "no"))
            .await
            .unwrap_err(),
        supply(&office, &held[1], "paid").await.unwrap_err(),
        supply(&office, &held[0], &huge).await.unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Config));
    assert_eq!(office.stored().await, paused);

    let cancelled = cancel(&office.store, "ticket").await.unwrap();
    assert_eq!(outcomes(&cancelled), [Denied, Denied]);
}

#[tokio::test]
async fn a_result_can_be_a_file_and_needs_no_store() {
    let agent = builder(&script([calls(["ask A"])]), [ask()])
        .build()
        .unwrap();
    let paused = record(agent.turn(Desk::default(), "Help.").await);
    let call = paused.pending()[0].call().to_owned();
    let photo = Content::image("image/png", [1]);
    let ended = agent.supply(Desk::default(), paused, call, Ok([photo.clone()].into()));
    // The model is blind, and that is not passed over.
    let error = ended.await.unwrap_err();
    assert_says(&error, "no-image-support");
    assert_eq!(error.record().unwrap().actions()[0].files(), [photo]);
}

#[test]
fn settings_that_a_supplied_tool_cannot_honour_are_errors() {
    let tools = [
        ask().approval(Approval::Pause),
        ask().needs_approval_if(|_, _| true),
        ask().approval_expires_after(HOUR),
        ask().idempotent(),
    ];
    for tool in tools {
        assert_says(
            builder(&script([]), [tool]).build().unwrap_err(),
            "supplied",
        );
    }
}
