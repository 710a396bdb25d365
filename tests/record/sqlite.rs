//! What is in SQLite's files.

use std::fs;
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use sqlx::Executor as _;
use tempfile::TempDir;
use tierline::store::{self, Lease, StoreError};
use tokio::runtime::Handle;

use crate::desk::{HOUR, Office, calls, note};
use crate::erasing::forget_actor;
use crate::place::Place;
use crate::searching::{begin, found};
use crate::stores::{append, create};

on_stores!([sqlite]:
    erased_text_is_in_no_file_and_its_space_is_given_back,
    the_main_file_is_whole_once_closed_though_another_process_has_it_open,
    a_current_store_opens_and_lists_while_another_process_writes,
);

/// The bytes of the store's file, its log and all else beside it.
fn all_files(place: &Place) -> Vec<u8> {
    let location = place.location();
    let files = fs::read_dir(Path::new(&location).parent().unwrap()).unwrap();
    files
        .flat_map(|file| fs::read(file.unwrap().path()).unwrap())
        .collect()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).to_lowercase().contains(text)
}

async fn erased_text_is_in_no_file_and_its_space_is_given_back(place: &Place) {
    let other_process = place.open().await.unwrap();
    create(&*other_process, "kept", HOUR).await;
    for is_pruned in [false, true] {
        let store = place.open().await.unwrap();
        let office = Office::on(store.clone(), [note()], [calls(["note zqargument"])]);
        let input = format!("Zqinput {}", "word ".repeat(80_000));
        office.ask("first", input).actor("zqactor").await.unwrap();
        office
            .ask("second", "Zqlater")
            .actor("zqactor")
            .after("first")
            .await
            .unwrap();
        let before = all_files(place);
        assert!(holds(&before, "zqinput") && holds(&before, "zqargument"));

        if is_pruned {
            assert_eq!(store.prune(Duration::ZERO).await, Ok(2));
        } else {
            assert_eq!(forget_actor(&store, "zqactor").await.turns, 2);
        }
        let after = all_files(place);
        // The text index may store a word without its first letters.
        for text in ["qinput", "qargument", "qlater", "qactor"] {
            assert!(!holds(&after, text), "{text}");
        }
        assert!(after.len() < 300_000 && before.len() > 800_000);
        assert_eq!(found(&*other_process, &[]).await, "kept");
    }
}

async fn the_main_file_is_whole_once_closed_though_another_process_has_it_open(place: &Place) {
    let other_process = place.open().await.unwrap();
    let store = place.open().await.unwrap();
    begin(&*store, "last", "Hi", json!({})).await;
    store.close().await.unwrap();

    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("copy.db");
    fs::copy(place.location(), &copy).unwrap();
    assert_eq!(
        found(&*store::sqlite(copy).await.unwrap(), &[]).await,
        "last"
    );
    assert_eq!(found(&*other_process, &[]).await, "last");
    let late = append(&*store, &Lease::new("late", HOUR), 0..1).await;
    assert!(matches!(late, Err(StoreError::Unavailable(_))));
}

async fn a_current_store_opens_and_lists_while_another_process_writes(place: &Place) {
    begin(&*place.open().await.unwrap(), "t", "Hi", json!({})).await;
    let mut writer = place.connect_to_file().await;
    writer.execute("BEGIN IMMEDIATE").await.unwrap();
    let store = place.open().await.unwrap();
    assert_eq!(
        found(&*store, &[store::Condition::Words("hi".into())]).await,
        "t"
    );
    store.close().await.unwrap();
}

/// How many transactions the write-ahead log holds. The second field of a frame's header is zero
/// unless that frame ends one.
fn commits(place: &Place) -> usize {
    const LOG_HEADER: usize = 32;
    const FRAME: usize = 24 + 4096;
    let log = fs::read(place.location() + "-wal").unwrap();
    let frames = log[LOG_HEADER..].chunks(FRAME);
    frames.filter(|frame| frame[4..8] != [0; 4]).count()
}

#[tokio::test]
async fn concurrent_appends_share_a_commit_and_one_that_fails_spoils_no_other() {
    let place = Place::sqlite().await.unwrap();
    let store = place.open().await.unwrap();
    let leases = Vec::from_iter((0..50).map(|turn| Lease::new(turn.to_string(), HOUR)));
    // On one thread, all of these are queued before the first is written.
    let append_to_all = async |seq: u64| {
        let store = &*store;
        let appends = leases
            .iter()
            .map(|lease| append(store, lease, seq..seq + 1));
        join_all(appends).await
    };
    let before = commits(&place);
    assert!(append_to_all(0).await.iter().all(Result::is_ok));
    assert!(matches!(commits(&place) - before, 1..=2));

    let obstacle = "INSERT INTO tierline_events \
        SELECT position, 1, '[]' FROM tierline_turns WHERE id = '7'";
    place.execute(obstacle).await;
    for (turn, appended) in append_to_all(1).await.into_iter().enumerate() {
        let stored = store.load(&turn.to_string()).await.unwrap().unwrap();
        let expected = if turn == 7 { (false, 1) } else { (true, 2) };
        assert_eq!((appended.is_ok(), stored.entries().len()), expected);
    }
}

#[tokio::test]
async fn steady_appends_leave_no_tasks_waiting() {
    let place = Place::sqlite().await.unwrap();
    let store = place.open().await.unwrap();
    let append_in_turn = async |turn: usize| {
        let lease = Lease::new(turn.to_string(), HOUR);
        for seq in 0..20 {
            append(&*store, &lease, seq..seq + 1).await.unwrap();
        }
        Handle::current().metrics().num_alive_tasks()
    };
    let tasks = join_all((0..50).map(append_in_turn)).await;
    assert!(tasks.iter().all(|alive| *alive < 50), "{tasks:?}");
}
