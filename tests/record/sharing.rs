//! Text that many turns hold is stored once, and each of them still loads whole.

use serde_json::json;
use tierline::providers::{Content, Message};
use tierline::record::{Entry, Index};
use tierline::store::Lease;
use tierline::testing::Say;

use crate::desk::{Desk, DeskTool, HOUR, Office, assert_says, builder_for_files, record, script};
use crate::place::Place;
use crate::searching::{begin, start};

on_stores!([memory, sqlite, postgres]: any_histories_load_whole_whatever_else_is_erased);
on_stores!([sqlite, postgres]:
    a_conversation_stores_nothing_again,
    a_history_that_was_compacted_or_passed_by_hand_is_shared_too,
    a_turn_has_the_oldest_format_that_holds_it,
    a_missing_piece_is_damage,
);

/// How many rows of events and pieces hold `text`. SQLite ignores its letter case.
pub(crate) async fn copies(place: &Place, text: &str) -> i64 {
    let count = format!(
        "SELECT (SELECT count(*) FROM tierline_events WHERE entries LIKE '%{text}%') \
        + (SELECT count(*) FROM tierline_pieces WHERE body LIKE '%{text}%')"
    );
    place.number(&count).await
}

/// A long text that ends in `mark`.
fn long(mark: &str) -> String {
    format!("{} {mark}", "word ".repeat(200))
}

async fn a_conversation_stores_nothing_again(place: &Place) {
    let store = place.open().await.unwrap();
    let tool = DeskTool::new(
        "page",
        long("SCHEMA"),
        tierline::Effect::Read,
        async |_, _| Ok(()),
    );
    let model = script([Say::text(long("ANSWER")), Say::text("SHORT")]);
    let agent = builder_for_files(&model, [tool]).prompt(long("PROMPT"));
    let agent = agent.store(store.clone()).build().unwrap();

    let input = [
        Content::text(long("QUESTION")),
        Content::pdf("FIL".repeat(400)),
    ];
    let mut last = record(agent.turn(Desk::default(), input).await);
    for _ in 0..12 {
        let turn = agent.turn(Desk::default(), "And?").after(last.turn());
        last = record(turn.instructions(long("TENANT")).await);
    }
    assert_eq!(store.load(last.turn()).await, Ok(Some(last)));
    for (text, expected) in [
        ("SCHEMA", 1),
        ("QUESTION", 1),
        // The file, in base64.
        ("RklMRklM", 1),
        // The prompt alone and with the instructions, and those alone.
        ("PROMPT", 2),
        ("TENANT", 2),
        // In the events of its own turn, and in the history of all later ones.
        ("ANSWER", 2),
        ("SHORT", 2),
    ] {
        assert_eq!(copies(place, text).await, expected, "{text}");
    }
}

async fn a_history_that_was_compacted_or_passed_by_hand_is_shared_too(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    let mut history = vec![
        Message::user("SHORT"),
        Message::user("Hi"),
        Message::assistant(long("KEPT")),
    ];
    let mut go_on = async |id: &str, change: fn(&mut Vec<Message>)| {
        change(&mut history);
        let done = record(office.ask(id, "And?").history(history.clone()).await);
        history = done.history();
        assert_eq!(office.store.load(id).await, Ok(Some(done)));
    };
    go_on("first", |_| {}).await;
    go_on("extended", |_| {}).await;
    go_on("again", |history| history.truncate(3)).await;
    go_on("far", |history| {
        history.extend(vec![Message::user("More."); 600])
    })
    .await;
    assert_eq!(copies(place, "SHORT").await, 1);

    // As when room is made by clearing old results, each time a little further on.
    go_on("cleared", |history| {
        history[1] = Message::user("EARLY");
        history[100] = Message::user("Cleared.");
    })
    .await;
    go_on("cleared-more", |history| {
        history[200] = Message::user("Cleared.")
    })
    .await;
    assert_eq!(copies(place, "EARLY").await, 1);

    go_on("compacted", |history| history[0] = Message::user("SUMMARY")).await;
    go_on("later", |_| {}).await;
    assert_eq!(copies(place, "KEPT").await, 1);
    assert_eq!(copies(place, "SUMMARY").await, 1);
}

/// Text of every awkward kind, some of it like the store's own references, and often long.
fn awkward(random: &mut fastrand::Rng) -> String {
    const PARTS: [&str; 9] = [
        "\"",
        "\\",
        "/",
        "\"\\/",
        "\0",
        "'",
        "é🦀",
        "$now",
        "0123456789abcdef",
    ];
    let count = [1, 3, 90, 300][random.usize(..4)];
    (0..count)
        .map(|_| PARTS[random.usize(..PARTS.len())])
        .collect()
}

async fn any_histories_load_whole_whatever_else_is_erased(place: &Place) {
    let store = place.open().await.unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let texts: Vec<String> = (0..12).map(|_| awkward(&mut random)).collect();
    let mut histories = vec![Vec::new()];
    let mut kept: Vec<(String, Entry)> = Vec::new();
    for turn in (0..80).map(|turn| turn.to_string()) {
        let mut history: Vec<Message> = random.choice(&histories).unwrap().clone();
        if random.u8(..3) == 0 && !history.is_empty() {
            history.remove(random.usize(..history.len()));
        }
        let added = random.usize(..4);
        let mut text = || random.choice(&texts).unwrap().clone();
        history.extend((0..added).map(|_| Message::user(text())));
        let changes = json!({"history": history, "system": text(), "instructions": text()});
        let entries = [start(&turn, &text(), &changes)];
        let lease = Lease::new(&*turn, HOUR);
        store
            .append(&lease, &entries, Index::default())
            .await
            .unwrap();
        histories.push(history);
        kept.push((turn, entries[0].clone()));

        if random.u8(..4) == 0 {
            let (erased, _) = kept.remove(random.usize(..kept.len()));
            assert_eq!(store.erase(&[erased.into()]).await.unwrap().turns, 1);
        }
    }
    for (turn, entry) in kept {
        assert_eq!(store.load(&turn).await.unwrap().unwrap().entries(), [entry]);
    }
}

async fn a_turn_has_the_oldest_format_that_holds_it(place: &Place) {
    let office = Office::on(place.open().await.unwrap(), [], []);
    office.ask("plain", "Hi").await.unwrap();
    office.ask("shares", "And?").after("plain").await.unwrap();
    begin(&*office.store, "cancelled", "Hi", json!({})).await;
    let format = async |turn: &str| {
        let query = format!("SELECT format FROM tierline_turns WHERE id = '{turn}'");
        place.number(&query).await
    };
    assert_eq!(format("cancelled").await, 1);
    tierline::cancel(&office.store, "cancelled").await.unwrap();
    for (turn, expected) in [("plain", 1), ("shares", 2), ("cancelled", 2)] {
        assert_eq!(format(turn).await, expected, "{turn}");
    }
}

async fn a_missing_piece_is_damage(place: &Place) {
    let store = place.open().await.unwrap();
    begin(&*store, "t", "Hi", json!({"system": long("PROMPT")})).await;
    for (damage, expected) in [
        (
            r#"UPDATE tierline_pieces SET body = '"\/' || hash || '"'"#,
            "refers to itself",
        ),
        ("DELETE FROM tierline_uses", "is missing"),
    ] {
        place.execute(damage).await;
        assert_says(store.load("t").await.unwrap_err(), expected);
    }
}
