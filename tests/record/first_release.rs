//! Sharing a store with replicas of the first release, whose statements are repeated here.

use std::time::Duration;

use serde_json::{Value, json};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, Connection as _, PgConnection, SqlSafeStr as _};
use tierline::Record;
use tierline::record::Index;
use tierline::store::Condition::{Actor, Conversation, Orphaned, Words};
use tierline::store::Search;

use crate::desk::{Office, calls, record, refund};
use crate::erasing::forget_actor;
use crate::place::Place;
use crate::searching::{found, start};

on_stores!([sqlite, postgres]:
    its_replicas_start_on_a_store_that_this_release_made,
    what_it_writes_after_the_upgrade_is_found,
    what_it_adds_to_an_indexed_turn_is_seen_by_pruning,
    what_it_prunes_leaves_nothing_after_the_next_prune,
);

/// Opens the store as the first release does.
async fn start_replica(place: &Place) {
    let script = match place {
        Place::Postgres(_) => include_str!("../../migrations/postgres/0001_record.sql"),
        _ => include_str!("../../migrations/sqlite/0001_record.sql"),
    };
    let script = AssertSqlSafe(script.replace('\r', "")).into_sql_str();
    let first = Migration::new(1, "tierline".into(), MigrationType::Simple, script, false);
    let mut migrator = Migrator::with_migrations(vec![first]);
    migrator.dangerous_set_table_name("tierline_migrations");
    let migrated = match place {
        Place::Postgres(schema) => {
            let mut connection = PgConnection::connect(&schema.url).await.unwrap();
            migrator.run(&mut connection).await
        }
        _ => migrator.run(&mut place.connect_to_file().await).await,
    };
    migrated.unwrap();
}

/// Stores a record's entries from `from` on, and sets only the columns that the first release has.
async fn write(place: &Place, record: &Record, from: usize) {
    let Index {
        status, pending, ..
    } = Index::of(record);
    let (turn, count) = (record.turn(), record.entries().len());
    let entries = json!(record.entries()[from..])
        .to_string()
        .replace('\'', "''");
    let statements = format!(
        "INSERT INTO tierline_turns (id, owner, lease_until, next_seq, format, status, fell_back, \
            undelivered, pending, updated_at) \
        VALUES ('{turn}', '', 0, {count}, 1, '{status}', FALSE, FALSE, {pending}, 0) \
        ON CONFLICT (id) DO UPDATE \
        SET next_seq = {count}, status = '{status}', pending = {pending}, updated_at = 0;
        INSERT INTO tierline_events (turn, seq, entries) \
        SELECT position, {from}, '{entries}' FROM tierline_turns WHERE id = '{turn}'"
    );
    place.execute(&statements).await;
}

fn followed_by(record: &Record, mut event: Value) -> Record {
    event["seq"] = json!(record.entries().len());
    event["at"] = json!(1000);
    let mut entries = record.entries().to_vec();
    entries.push(serde_json::from_value(event).unwrap());
    Record::from_entries(record.turn(), entries)
}

/// Writes Ann's completed turns `a1` to `a3`, each after the last, and Bob's crashed one.
pub(crate) async fn write_conversation(place: &Place) {
    for (turn, parent) in [("a1", None), ("a2", Some("a1")), ("a3", Some("a2"))] {
        let first = start(
            turn,
            "My kettle",
            &json!({"actor": "ann", "parent": parent}),
        );
        let begun = Record::from_entries(turn, vec![first]);
        write(place, &followed_by(&begun, json!({"type": "completed"})), 0).await;
    }
    let first = start("b1", "My toaster", &json!({"actor": "bob"}));
    write(place, &Record::from_entries("b1", vec![first]), 0).await;
}

/// Checks that `write_conversation`'s turns are found, and know their conversation.
pub(crate) async fn assert_conversation_is_found(store: &dyn tierline::store::Store) {
    let loaded = store.load("a3").await.unwrap().unwrap();
    assert_eq!(loaded.conversation(), Some("a1"));
    assert_eq!(loaded.redacted(str::to_owned).conversation(), Some("a1"));
    let listed = store.search(&Search::newest(1).before("b1")).await.unwrap();
    assert_eq!(listed.turns[0].summary(), loaded.summary());
    for (condition, expected) in [
        (Actor("ann".into()), "a3 a2 a1"),
        (Conversation("a2".into()), "a3 a2 a1"),
        (Words("toaster".into()), "b1"),
        (Orphaned, "b1"),
    ] {
        assert_eq!(found(store, &[condition]).await, expected);
    }
}

async fn its_replicas_start_on_a_store_that_this_release_made(place: &Place) {
    place.open().await.unwrap();
    start_replica(place).await;
}

async fn what_it_writes_after_the_upgrade_is_found(place: &Place) {
    start_replica(place).await;
    let office = Office::on(place.open().await.unwrap(), [], []);
    let store = &office.store;
    start_replica(place).await;
    write_conversation(place).await;
    let follower = record(office.ask("c1", "And?").after("a3").await);
    assert_eq!(follower.conversation(), Some("a1"));
    store.load("c1").await.unwrap().unwrap();
    assert_eq!(
        found(&**store, &[Conversation("c1".into())]).await,
        "c1 a3 a2 a1"
    );
    assert_eq!(store.reindex().await, Ok(0), "the search has indexed them");

    let erased = forget_actor(store, "ann").await;
    assert_eq!((erased.turns, erased.still_held_by), (3, vec!["c1".into()]));
    store.erase(&["b1".into(), "c1".into()]).await.unwrap();
    write_conversation(place).await;
    // Before they are indexed, and after.
    assert_conversation_is_found(&**store).await;
    assert_conversation_is_found(&**store).await;
}

async fn what_it_adds_to_an_indexed_turn_is_seen_by_pruning(place: &Place) {
    let store = place.open().await.unwrap();
    let held = Office::new([refund()], [calls(["refund A"])]).run().await;
    write(place, &held, 0).await;
    assert_eq!(store.reindex().await, Ok(1));

    let approval = json!({
        "type": "decided", "call": held.pending()[0].call(),
        "decision": {"approved": true, "by": "supervisor"},
    });
    write(place, &followed_by(&held, approval), held.entries().len()).await;
    assert_eq!(store.prune(Duration::ZERO).await, Ok(0));
    assert_eq!(found(&*store, &[Orphaned]).await, "ticket");
}

async fn what_it_prunes_leaves_nothing_after_the_next_prune(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    office.ask("t", "word ".repeat(200)).await.unwrap();
    place.execute("DELETE FROM tierline_turns").await;
    assert_eq!(office.store.prune(Duration::ZERO).await, Ok(0));
    assert_eq!(
        place.number("SELECT count(*) FROM tierline_pieces").await,
        0
    );
}
