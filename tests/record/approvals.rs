//! Turns that pause for a person.

use std::time::Duration;

use futures_util::future::join_all;
use tierline::record::CallOutcome::{Denied, Held, Queued, Ran};
use tierline::record::{Cause, Status};
use tierline::store::{Filter, Query};
use tierline::testing::Say;
use tierline::{Agent, Chain, Decision, ErrorKind, Outcome, Record, store};
use tokio::time::advance;

use crate::desk::{
    Desk, HOUR, Office, assert_says, builder, calls, lookup, note, outcomes, record, refund, script,
};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: of_many_approvals_at_once_one_counts);

async fn waiting(office: &Office) -> usize {
    office
        .store
        .list(&Query::new(Filter::Waiting, 10))
        .await
        .unwrap()
        .len()
}

#[tokio::test]
async fn calls_before_a_held_one_run_and_later_ones_wait() {
    let replies = [calls(["lookup A", "note A", "refund A", "note B"])];
    let office = Office::new([lookup(), note(), refund()], replies);
    let Outcome::Paused(paused) = office.turn().await.unwrap() else {
        panic!("it did not pause")
    };
    assert_eq!(outcomes(&paused.record), [Ran, Ran, Held, Queued]);
    assert_eq!(
        (office.model.requests().len(), waiting(&office).await),
        (1, 1)
    );

    let done = office
        .approve(&paused.pending[0])
        .await
        .unwrap()
        .completed()
        .unwrap();
    assert_eq!(
        office.desk.ran(),
        ["lookup A", "note A", "refund A", "note B"]
    );
    assert_eq!(
        office.told(),
        ["did lookup A", "did note A", "did refund A", "did note B"]
    );
    assert_eq!(
        (office.stored().await, waiting(&office).await),
        (done.record, 0)
    );
}

#[tokio::test]
async fn a_rule_holds_only_the_calls_that_it_picks() {
    for (tool, name) in [(refund(), "refund"), (note(), "note")] {
        let tool = tool.needs_approval_if(|_, arguments| arguments.order == "large");
        let office = Office::new(
            [tool],
            [calls([&format!("{name} small"), &format!("{name} large")])],
        );
        assert_eq!(outcomes(&office.run().await), [Ran, Held]);
    }
}

#[tokio::test]
async fn a_denial_tells_the_model_why() {
    let office = Office::new([refund()], [calls(["refund A"])]);
    let held = office.run().await.pending().remove(0);
    let done = record(
        office
            .decide(
                held.call(),
                Decision::deny("supervisor", "it was delivered"),
            )
            .await,
    );
    assert_eq!(
        (done.status(), outcomes(&done)),
        (Status::Completed, vec![Denied])
    );
    assert_says(&office.told()[0], "it was delivered");
    assert!(office.desk.ran().is_empty());
}

#[tokio::test]
async fn calls_decided_out_of_order_run_in_order() {
    let office = Office::new([refund()], [calls(["refund A", "refund B", "refund C"])]);
    let held = office.run().await.pending();
    assert_eq!(
        outcomes(&record(office.approve(&held[2]).await)),
        [Held, Held, Queued]
    );
    assert!(office.desk.ran().is_empty());
    assert_eq!(
        outcomes(&record(office.approve(&held[0]).await)),
        [Ran, Held, Queued]
    );
    assert_eq!(office.model.requests().len(), 1);

    let done = record(
        office
            .decide(held[1].call(), Decision::deny("supervisor", "no"))
            .await,
    );
    assert_eq!(
        (done.status(), outcomes(&done)),
        (Status::Completed, vec![Ran, Denied, Ran])
    );
    assert_eq!(office.desk.ran(), ["refund A", "refund C"]);
}

#[tokio::test]
async fn an_approval_covers_one_call() {
    let office = Office::new([refund()], [calls(["refund A"]), calls(["refund B"])]);
    let held = office.run().await.pending().remove(0);
    assert_eq!(outcomes(&record(office.approve(&held).await)), [Ran, Held]);
}

async fn of_many_approvals_at_once_one_counts(place: &Place) {
    let office = Office::on(
        place.open().await.unwrap(),
        [refund()],
        [calls(["refund A"])],
    );
    let held = office.run().await.pending().remove(0);
    let ended = join_all((0..8).map(|_| tokio::spawn(office.approve(&held).into_future()))).await;
    let errors: Vec<_> = ended
        .into_iter()
        .filter_map(|ended| Some(ended.unwrap().err()?.kind()))
        .collect();
    assert_eq!(errors, [ErrorKind::Conflict; 7]);
    assert_eq!(office.desk.ran(), ["refund A"]);
}

#[tokio::test(start_paused = true)]
async fn an_approval_expires() {
    let office = Office::new(
        [refund().approval_expires_after(HOUR)],
        [calls(["refund A", "refund B"])],
    );
    let held = office.run().await.pending();
    advance(HOUR / 2).await;
    office.approve(&held[0]).await.unwrap();
    advance(HOUR).await;
    let late = office.approve(&held[1]).await.unwrap_err();
    assert_eq!(late.kind(), ErrorKind::Conflict);
    assert_says(late, "has expired");

    let done = record(office.resume().await);
    assert_eq!(
        (outcomes(&done), done.actions()[1].cause()),
        (vec![Ran, Denied], Some(Cause::Expired))
    );
    assert_says(&office.told()[1], "nobody approved this call in time");
    assert_eq!(
        (office.desk.ran(), waiting(&office).await),
        (vec!["refund A".to_owned()], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_deadline_counts_the_time_before_a_pause_and_not_the_pause() {
    let minutes = Duration::from_mins;
    for (last_reply, expected) in [(minutes(1), None), (minutes(3), Some(ErrorKind::Limit))] {
        let model = script([
            calls(["refund A"]).after(minutes(2)),
            Say::text("Done.").after(last_reply),
        ]);
        let chain = Chain::new("chain", model.forced("primary")).first_output_timeout(HOUR);
        let agent = Agent::builder("support", chain)
            .tool(refund())
            .turn_timeout(minutes(4));
        let agent = agent.store(store::memory()).build().unwrap();
        let paused = record(agent.turn(Desk::default(), "Help.").await);
        advance(24 * HOUR).await;
        let (call, approval) = (paused.pending().remove(0), Decision::approve("supervisor"));
        let ended = agent
            .decide(Desk::default(), paused.turn(), call.call(), approval)
            .await;
        assert_eq!(ended.err().map(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn without_a_store_a_paused_turn_is_a_value() {
    let (model, desk) = (script([calls(["note A", "refund A"])]), Desk::default());
    let agent = || builder(&model, [note(), refund()]).build().unwrap();
    let kept = serde_json::to_string(&record(agent().turn(desk.clone(), "Help.").await)).unwrap();

    let paused: Record = serde_json::from_str(&kept).unwrap();
    let call = paused.pending().remove(0);
    let by_id = agent()
        .decide(
            desk.clone(),
            paused.turn(),
            call.call(),
            Decision::approve("supervisor"),
        )
        .await;
    assert_says(by_id.unwrap_err(), "has no store");
    let done = record(
        agent()
            .decide(
                desk.clone(),
                paused,
                call.call(),
                Decision::approve("supervisor"),
            )
            .await,
    );
    assert_eq!(done.status(), Status::Completed);
    assert_eq!(desk.ran(), ["note A", "refund A"]);
}

#[tokio::test]
async fn with_a_store_a_stale_copy_of_the_turn_cannot_be_approved_again() {
    let office = Office::new([refund()], [calls(["refund A"])]);
    let paused = office.run().await;
    let call = paused.pending().remove(0);
    office.approve(&call).await.unwrap();
    let again = office
        .agent
        .decide(
            office.desk.clone(),
            paused,
            call.call(),
            Decision::approve("other"),
        )
        .await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(office.desk.ran(), ["refund A"]);
}
