//! Turns that no caller waits for, and following their events from elsewhere.

use std::sync::Arc;
use std::time::Duration;

use tierline::hook::{AfterCall, Hook, TurnContext};
use tierline::record::{Entry, Status};
use tierline::store::Store;
use tierline::{Effect, ErrorKind, ToolError, follow};

use crate::desk::{Desk, Office, ask, builder, calls, refund, script, slow};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    another_replica_follows_a_detached_turn_from_any_event,
    entries_are_read_from_any_number,
);

async fn followed(store: &Arc<dyn Store>, seq: u64) -> Vec<Entry> {
    let mut following = follow(store, "ticket", seq).await.unwrap();
    let mut entries = Vec::new();
    while let Some(entry) = following.next().await.unwrap() {
        entries.push(entry);
    }
    entries
}

async fn office(place: &Place) -> Office {
    let tools = [
        slow("note", Effect::Write, Duration::from_millis(60)),
        refund(),
    ];
    let replies = [calls(["note A"]), calls(["refund A", "note B"])];
    Office::on(place.open().await.unwrap(), tools, replies)
}

async fn another_replica_follows_a_detached_turn_from_any_event(place: &Place) {
    let office = office(place).await;
    let elsewhere = place.open().await.unwrap();
    assert_eq!(&*office.turn().detach().await.unwrap(), "ticket");
    let (all, later) = tokio::join!(followed(&elsewhere, 0), followed(&elsewhere, 7));
    let paused = office.stored().await;
    assert_eq!(paused.status(), Status::Paused);
    assert_eq!((&*all, &*later), (paused.entries(), &paused.entries()[7..]));

    let held = paused.pending().remove(0);
    office.approve(&held).detach().await.unwrap();
    let rest = followed(&elsewhere, all.len() as u64).await;
    let done = office.stored().await;
    assert_eq!(
        (done.status(), [all, rest].concat()),
        (Status::Completed, done.entries().to_vec())
    );

    let again = office.approve(&held).detach().await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(&*office.turn().detach().await.unwrap(), "ticket");
}

async fn entries_are_read_from_any_number(place: &Place) {
    let office = office(place).await;
    let paused = office.run().await;
    for seq in 0..paused.entries().len() + 2 {
        let read = office
            .store
            .entries_from("ticket", seq as u64)
            .await
            .unwrap();
        assert_eq!(
            read.unwrap(),
            paused.entries().get(seq..).unwrap_or_default()
        );
    }
    assert_eq!(office.store.entries_from("other", 0).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_follower_waits_for_an_approved_write() {
    let slow_refund = slow("refund", Effect::Consequential, Duration::from_secs(1));
    let office = Office::new([slow_refund], [calls(["refund A"])]);
    let held = office.run().await.pending().remove(0);
    office.approve(&held).enqueue().await.unwrap();
    let resume = office.resume().into_future();
    let (entries, done) = tokio::join!(biased; followed(&office.store, 0), resume);
    assert_eq!(entries, done.unwrap().record().entries());
}

#[tokio::test(start_paused = true)]
async fn a_supplied_result_is_stored_when_detach_returns() {
    struct Slow;
    impl Hook<Desk> for Slow {
        async fn after_call(
            &self,
            _: &TurnContext<Desk>,
            _: &mut AfterCall,
        ) -> Result<(), ToolError> {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(())
        }
    }
    let office = Office::new([ask()], [calls(["ask A"])]);
    let asked = office.run().await.pending().remove(0);
    let agent = builder(&office.model, [ask()]).hook("slow", Slow);
    let agent = agent.store(office.store.clone()).build().unwrap();
    let supply = agent.supply(Desk::default(), "ticket", asked.call(), Ok("Blue.".into()));
    supply.detach().await.unwrap();
    assert_eq!(office.stored().await.actions()[0].result(), Some("Blue."));
}

#[tokio::test]
async fn a_turn_cannot_be_detached_without_a_store() {
    let agent = builder(&script([]), []).build().unwrap();
    let error = agent
        .turn(Desk::default(), "Help.")
        .detach()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
}
