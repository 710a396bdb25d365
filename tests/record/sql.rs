//! What can go wrong with a database.

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tierline::record::Index;
use tierline::store::{self, Filter, Lease, Query, StoreError};
use tierline::{Advice, ErrorKind};
use tokio::net::TcpListener;

use crate::desk::{HOUR, Office, assert_says, calls, note, refund};
use crate::place::Place;
use crate::stores::{append, create, entries};

on_stores!([sqlite, postgres]:
    an_append_that_fails_half_way_leaves_nothing,
    a_start_that_is_fenced_out_adds_no_words,
    a_turn_in_a_newer_format_is_refused_and_left_alone,
    a_newer_schema_is_refused,
    a_newer_schema_that_only_adds_is_used,
    a_damaged_turn_is_named,
    pruning_goes_on_past_one_round,
    a_reader_that_stands_still_holds_up_no_other_turn,
);
on_stores!([postgres]: a_password_is_in_no_output);

async fn an_append_that_fails_half_way_leaves_nothing(place: &Place) {
    let store = place.open().await.unwrap();
    let lease = create(&*store, "t", HOUR).await;
    place
        .execute("INSERT INTO tierline_events SELECT position, 1, '[]' FROM tierline_turns")
        .await;
    assert!(matches!(
        append(&*store, &lease, 1..3).await,
        Err(StoreError::Unavailable(_))
    ));

    place
        .execute("DELETE FROM tierline_events WHERE seq = 1")
        .await;
    append(&*store, &lease, 1..3).await.unwrap();
    assert_eq!(
        store.load("t").await.unwrap().unwrap().entries(),
        entries(0..3)
    );
}

async fn a_start_that_is_fenced_out_adds_no_words(place: &Place) {
    let store = place.open().await.unwrap();
    create(&*store, "taken", HOUR).await;
    let start = async |turn: &str| {
        let entry = json!({
            "seq": 0, "at": 1, "type": "started", "turn": turn, "agent": "a", "chain": "c",
            "system": "", "tools": [], "grants": [], "open_drafts": [], "history": [],
            "input": {"role": "user", "content": [{"text": "Where is my order?"}]},
        });
        let entries = [serde_json::from_value(entry).unwrap()];
        let lease = Lease::new(turn, HOUR);
        store.append(&lease, &entries, Index::default()).await
    };
    let inputs = "SELECT COUNT(*) FROM tierline_inputs";

    let refused = start("taken").await;
    assert!(matches!(refused, Err(StoreError::Conflict(_))));
    assert_eq!(place.number(inputs).await, 0);

    start("free").await.unwrap();
    assert_eq!(place.number(inputs).await, 1);
}

async fn a_turn_in_a_newer_format_is_refused_and_left_alone(place: &Place) {
    let office = Office::on(
        place.open().await.unwrap(),
        [refund()],
        [calls(["refund A"])],
    );
    let paused = office.run().await;
    place
        .execute("UPDATE tierline_turns SET format = format + 100")
        .await;

    let error = office.approve(&paused.pending()[0]).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.advice()),
        (ErrorKind::Store, Advice::FixSetup)
    );
    assert_says(error, "upgrade tierline");
    assert_says(
        office
            .store
            .claim(&Lease::new("ticket", HOUR), true)
            .await
            .unwrap_err(),
        "upgrade tierline",
    );
    assert_says(
        office
            .store
            .list(&Query::new(Filter::All, 1))
            .await
            .unwrap_err(),
        "upgrade tierline",
    );
    assert!(office.desk.ran().is_empty());

    place
        .execute("UPDATE tierline_turns SET format = format - 100")
        .await;
    office.approve(&paused.pending()[0]).await.unwrap();
    assert_eq!(office.desk.ran(), ["refund A"]);
}

async fn a_newer_schema_is_refused(place: &Place) {
    place.open().await.unwrap();
    let migrate = "INSERT INTO tierline_migrations (version, description, success, checksum, \
        execution_time) \
        SELECT 999, description, success, checksum, 0 FROM tierline_migrations WHERE version = 1";
    place.execute(migrate).await;
    let error = place.open().await.unwrap_err();
    assert!(matches!(error, StoreError::Unreadable(_)));
    assert_says(error, "schema 999, from a newer release");
}

async fn a_newer_schema_that_only_adds_is_used(place: &Place) {
    place.open().await.unwrap();
    let migrate = "INSERT INTO tierline_schema VALUES (999, 'checksum', 2);
        ALTER TABLE tierline_turns ADD COLUMN later BIGINT";
    place.execute(migrate).await;
    create(&*place.open().await.unwrap(), "t", HOUR).await;

    place
        .execute("UPDATE tierline_schema SET needs = version")
        .await;
    assert_says(
        place.open().await.unwrap_err(),
        "schema 999, from a newer release",
    );
}

async fn a_damaged_turn_is_named(place: &Place) {
    let store = place.open().await.unwrap();
    let lease = create(&*store, "t", HOUR).await;
    for seq in 1..3 {
        append(&*store, &lease, seq..seq + 1).await.unwrap();
    }
    // Without its middle, a turn could run a write again.
    for damage in [
        "DELETE FROM tierline_events WHERE seq = 1",
        "UPDATE tierline_events SET entries = '[{'",
    ] {
        place.execute(damage).await;
        assert_says(
            store.load("t").await.unwrap_err(),
            "the record of turn `t` is damaged",
        );
    }
}

async fn pruning_goes_on_past_one_round(place: &Place) {
    let store = place.open().await.unwrap();
    let seed = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500) \
        INSERT INTO tierline_turns \
            (id, format, status, fell_back, undelivered, pending, next_seq, owner, lease_until, \
                updated_at) \
        SELECT 'old-' || i, 1, 'completed', FALSE, FALSE, 0, 0, '', 0, 0 FROM n";
    place.execute(seed).await;
    create(&*store, "recent", Duration::ZERO).await;
    assert_eq!(store.prune(HOUR).await, Ok(2500));
}

async fn a_reader_that_stands_still_holds_up_no_other_turn(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [note()], []);
    // Each is handed its first event while its first append is under way. There are more of them
    // than connections.
    let mut idle = Vec::new();
    for _ in 0..12 {
        let mut events = office.agent.turn(office.desk.clone(), "Help.").stream();
        events.next().await.unwrap();
        idle.push(events);
    }
    assert_eq!(
        office.turn().await.unwrap().completed().unwrap().output,
        "Done."
    );
    for events in idle {
        events.finish().await.unwrap();
    }
}

async fn a_password_is_in_no_output(place: &Place) {
    let Place::Postgres(schema) = place else {
        unreachable!()
    };
    let mut url = reqwest::Url::parse(&schema.url).unwrap();
    if let Some(password) = url.password() {
        assert!(!format!("{:?}", place.open().await.unwrap()).contains(password));
    }
    url.set_username("nobody_by_this_name").unwrap();
    url.set_password(Some("hunter2")).unwrap();
    let error = store::postgres(url.as_str()).await.unwrap_err().to_string();
    assert!(
        error.contains("nobody_by_this_name") && !error.contains("hunter2"),
        "{error}"
    );
}

#[tokio::test]
async fn a_postgres_that_hangs_up_is_named_without_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let error = store::postgres(&format!("postgres://user:hunter2@{address}/db"))
        .await
        .unwrap_err();
    assert_says(&error, &format!("Postgres at {address}"));

    let malformed = [
        format!("postgres://user:hunter2/x@{address}"),
        format!("postgres://user:hunter2@{address}x"),
    ];
    assert!(!format!("{error:?}").contains("hunter2"));
    for url in malformed {
        assert!(!format!("{:?}", store::postgres(&url).await.unwrap_err()).contains("hunter2"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_postgres_that_never_answers_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://user@{}/db", listener.local_addr().unwrap());
    assert_says(store::postgres(&url).await.unwrap_err(), "no answer");
}

#[tokio::test]
async fn a_file_that_is_no_database_is_named_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let (file, letter) = (
        folder.path().join("letter.txt"),
        "Dear reader, ".repeat(100),
    );
    std::fs::write(&file, &letter).unwrap();
    for path in [
        file.clone(),
        file.join("record.db"),
        folder.path().to_owned(),
    ] {
        assert_says(
            store::sqlite(&path).await.unwrap_err(),
            &path.display().to_string(),
        );
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), letter);
}
