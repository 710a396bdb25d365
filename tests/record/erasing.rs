//! Forgetting and pruning.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use serde_json::json;
use tierline::record::Index;
use tierline::store::Condition::Conversation;
use tierline::store::{self, Erased, Lease, Store, Subject};
use tierline::{Effect, ErrorKind, forget};
use tokio::time::{Instant, sleep};

use crate::desk::{HOUR, Office, calls, email, note, record, refund, slow};
use crate::place::Place;
use crate::reopening::crashed_during_approved;
use crate::searching::{begin, found, start};
use crate::sharing::copies;

on_stores!([memory, sqlite, postgres]:
    only_the_subjects_turns_go_and_those_that_hold_their_text_are_named,
    a_holder_is_named_past_a_turn_that_was_pruned,
    an_id_that_is_used_again_begins_another_conversation,
    more_than_a_page_of_turns_is_forgotten,
    pruning_keeps_an_approved_call_that_has_not_run,
    pruning_keeps_an_approved_draft_that_crashed,
    a_turn_stays_whole_when_what_it_shares_is_pruned_meanwhile,
);
on_stores!([sqlite, postgres]:
    text_goes_with_the_last_turn_that_holds_it,
    an_unreadable_turn_is_erased_if_it_is_known_whose_it_is,
);

pub(crate) async fn forget_actor(store: &Arc<dyn Store>, actor: &str) -> Erased {
    forget(store, &Subject::Actor(actor.into())).await.unwrap()
}

fn holders(erased: &Erased) -> String {
    let mut holders = erased.still_held_by.clone();
    holders.sort();
    holders.join(" ")
}

async fn only_the_subjects_turns_go_and_those_that_hold_their_text_are_named(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    let store = &office.store;
    let bob = |id: &str| office.ask(id, format!("Bob in {id}.")).actor("bob");
    bob("before").await.unwrap();
    let ann = record(
        office
            .ask("ann", "I am Ann.")
            .actor("ann")
            .after("before")
            .await,
    );
    bob("beside").after("before").await.unwrap();
    bob("child").after("ann").await.unwrap();
    let grandchild = record(bob("grandchild").after("child").await);
    bob("given").history(ann.history()).await.unwrap();
    bob("given-later")
        .history(grandchild.history())
        .await
        .unwrap();
    bob("given-child").after("given").await.unwrap();

    let erased = forget_actor(store, "ann").await;
    assert_eq!(erased.turns, 1);
    assert_eq!(
        holders(&erased),
        "child given given-child given-later grandchild"
    );
    assert_eq!(store.load("ann").await, Ok(None));
    assert_eq!(store.load("grandchild").await, Ok(Some(grandchild)));
    assert_eq!(forget_actor(store, "ann").await, Erased::default());

    let erased = forget(store, &Subject::Conversation("grandchild".into()))
        .await
        .unwrap();
    assert_eq!(erased.turns, 4);
    assert_eq!(found(&**store, &[]).await, "given-child given-later given");
}

async fn a_holder_is_named_past_a_turn_that_was_pruned(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    office.ask("ann", "I am Ann.").actor("ann").await.unwrap();
    office.ask("middle", "And?").after("ann").await.unwrap();
    office.ask("last", "And?").after("middle").await.unwrap();
    office.store.erase(&["middle".into()]).await.unwrap();
    assert_eq!(holders(&forget_actor(&office.store, "ann").await), "last");
}

async fn an_id_that_is_used_again_begins_another_conversation(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    let store = &office.store;
    office.ask("ticket", "I am Ann.").await.unwrap();
    office.ask("ann", "And?").after("ticket").await.unwrap();
    store.erase(&["ticket".into()]).await.unwrap();
    assert_eq!(
        found(&**store, &[Conversation("ticket".into())]).await,
        "ann"
    );

    office.ask("ticket", "I am Bob.").await.unwrap();
    let bob = record(office.ask("bob", "And?").after("ticket").await);
    assert_eq!(bob.conversation(), Some("ticket"));
    forget(store, &Subject::Conversation("bob".into()))
        .await
        .unwrap();
    assert_eq!(found(&**store, &[]).await, "ann");
}

async fn more_than_a_page_of_turns_is_forgotten(place: &Place) {
    let store = place.open().await.unwrap();
    let completed = json!({"seq": 1, "at": 1, "type": "completed"});
    let turns = (0..520).map(async |turn: u32| {
        let turn = turn.to_string();
        let entries = [
            start(&turn, "Hi", &json!({"actor": "ann"})),
            serde_json::from_value(completed.clone()).unwrap(),
        ];
        store
            .append(&Lease::new(turn, HOUR), &entries, Index::default())
            .await
    });
    futures_util::future::try_join_all(turns).await.unwrap();
    assert_eq!(forget_actor(&store, "ann").await.turns, 520);
    assert_eq!(found(&*store, &[]).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_running_turn_is_cancelled_first_and_its_write_finishes() {
    let tools = [
        slow("refund", Effect::Write, Duration::from_secs(25)),
        note(),
    ];
    let office = Office::on(store::memory(), tools, [calls(["refund A", "note A"])]);
    let started = Instant::now();
    let owner = tokio::spawn(office.turn().into_future());
    sleep(Duration::from_secs(1)).await;

    assert_eq!(forget_actor(&office.store, "customer").await.turns, 1);
    assert_eq!(started.elapsed().as_secs(), 25);
    assert_eq!(
        owner.await.unwrap().unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(office.desk.ran(), ["refund A"]);
    assert_eq!(office.store.load("ticket").await, Ok(None));
}

async fn pruning_keeps_an_approved_call_that_has_not_run(place: &Place) {
    let store = place.open().await.unwrap();
    let held = Office::on(store.clone(), [refund()], [calls(["refund A"])])
        .run()
        .await;
    // The process that stored the approval died before anything else.
    let mut entries = held.entries().to_vec();
    let approval = json!({
        "seq": entries.len(), "at": 1, "type": "decided", "call": held.pending()[0].call(),
        "decision": {"approved": true, "by": "supervisor"},
    });
    entries.push(serde_json::from_value(approval).unwrap());
    let approved = tierline::Record::from_entries("ticket", entries);
    let lease = Lease::new("ticket", HOUR);
    store.claim(&lease, false).await.unwrap();
    let added = &approved.entries()[held.entries().len()..];
    store
        .append(&lease.ended(), added, Index::of(&approved))
        .await
        .unwrap();
    begin(&*store, "crashed", "Hi", json!({})).await;

    assert_eq!(store.prune(Duration::ZERO).await, Ok(1));
    let office = Office::on(store.clone(), [refund()], []);
    office.resume().await.unwrap();
    assert_eq!(office.desk.ran(), ["refund A"]);
    assert_eq!(store.prune(Duration::ZERO).await, Ok(1));
}

async fn pruning_keeps_an_approved_draft_that_crashed(place: &Place) {
    let store = place.open().await.unwrap();
    let office = crashed_during_approved(store.clone(), email(), "email A").await;
    store
        .claim(&Lease::new("ticket", Duration::ZERO), true)
        .await
        .unwrap();
    assert_eq!(store.prune(Duration::ZERO).await, Ok(0));
    office.redeploy([email()]).resume().await.unwrap();
    assert_eq!(store.prune(Duration::ZERO).await, Ok(1));
}

async fn a_turn_stays_whole_when_what_it_shares_is_pruned_meanwhile(place: &Place) {
    let store = place.open().await.unwrap();
    let pruner = place.open().await.unwrap();
    let long = "word ".repeat(200);
    let shared = json!({"system": long, "history": [tierline::providers::Message::user(&long)]});
    for round in 0..25 {
        begin(&*store, &format!("old-{round}"), &long, shared.clone()).await;
        let lease = Lease::new(format!("new-{round}"), HOUR);
        let entries = [start(&lease.turn, &long, &shared)];
        let append = async {
            sleep(Duration::from_micros(round * 300)).await;
            store.append(&lease, &entries, Index::default()).await
        };
        let (pruned, appended) = join(pruner.prune(Duration::ZERO), append).await;
        pruned.unwrap();
        appended.unwrap();
        assert_eq!(
            store.load(&lease.turn).await.unwrap().unwrap().entries(),
            entries
        );
        store.renew(&lease.ended()).await.unwrap();
    }
}

async fn text_goes_with_the_last_turn_that_holds_it(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    let secret = "SECRET ".repeat(200);
    office.ask("ann", &secret).actor("ann").await.unwrap();
    office
        .ask("bob", "And?")
        .actor("bob")
        .after("ann")
        .await
        .unwrap();
    forget_actor(&office.store, "ann").await;
    assert_eq!(copies(place, "SECRET").await, 1);

    forget_actor(&office.store, "bob").await;
    for table in ["events", "briefs", "pieces", "uses", "parts", "inputs"] {
        let rows = format!("SELECT count(*) FROM tierline_{table}");
        assert_eq!(place.number(&rows).await, 0, "{table}");
    }
}

async fn an_unreadable_turn_is_erased_if_it_is_known_whose_it_is(place: &Place) {
    let store = place.open().await.unwrap();
    for turn in ["indexed", "unindexed"] {
        begin(&*store, turn, "Hi", json!({"actor": "ann"})).await;
    }
    let spoil = "UPDATE tierline_events SET entries = '[{';
        UPDATE tierline_turns SET indexed_seq = 0, actor = NULL, conversation = NULL
        WHERE id = 'unindexed'";
    place.execute(spoil).await;

    let erased = forget_actor(&store, "ann").await;
    assert_eq!((erased.turns, erased.unreadable.len()), (1, 1));
    assert_eq!(&*erased.unreadable[0].turn, "unindexed");
    assert_eq!(store.prune(Duration::ZERO).await, Ok(0));
    let by_name = forget(&store, &Subject::Conversation("unindexed".into())).await;
    assert_eq!(by_name.unwrap().turns, 1);
}
