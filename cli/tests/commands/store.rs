//! Finding and erasing turns, and upgrading the stores that the first release's command made.

use serde_json::{Value, json};
use tierline::testing::{Say, Script};

use crate::desk::{Desk, REFUND, Ran, note_taker};
use crate::place::Place;

/// The ids that `turns` prints with these flags.
async fn listed(desk: &Desk, flags: &[&str]) -> String {
    let turns = desk
        .run(&[&["turns", "--json"], flags].concat())
        .await
        .json();
    let ids = turns.as_array().unwrap().iter();
    Vec::from_iter(ids.map(|turn| turn["turn"].as_str().unwrap())).join(" ")
}

/// Ann's turn, Bob's after it, and a paused one of Ann's.
async fn three_turns() -> Desk {
    let hello = || Say::text("Hello.");
    let script = Script::new([hello(), hello(), Say::call("refund", "{}")]);
    let desk = Desk::new(&[&script], REFUND).await;
    for run in [
        &["My kettle", "--id", "a1", "--actor", "ann"][..],
        &[
            "A toaster",
            "--id",
            "b1",
            "--actor",
            "bob",
            "--continue",
            "a1",
        ],
        &["Refund the kettle", "--id", "a2", "--actor", "ann"],
    ] {
        desk.run(&[&["run"], run].concat()).await;
    }
    desk
}

#[tokio::test]
async fn the_flags_of_turns_combine() {
    let desk = three_turns().await;
    for (flags, expected) in [
        (&["--actor", "ann"][..], "a2 a1"),
        (&["--actor", "ann", "--pending"], "a2"),
        (&["--agent", "assistant", "--since", "1h"], "a2 b1 a1"),
        (&["--agent", "other"], ""),
        (&["--since", "0s"], ""),
        (&["--search", "KETTLE my"], "a1"),
        (&["--search", "a", "--before", "a2"], "b1 a1"),
        (&["--conversation", "b1"], "b1 a1"),
        (&["--unknown"], ""),
        (&["--orphaned"], ""),
    ] {
        assert_eq!(listed(&desk, flags).await, expected, "{flags:?}");
    }
}

#[tokio::test]
async fn forget_names_the_turn_that_still_holds_what_it_erased() {
    let desk = three_turns().await;
    assert_eq!(desk.run(&["forget"]).await.code, 2);
    let mistyped = ["forget", "--actor", "ann", "--store", "mistyped.db"];
    assert_eq!(desk.run(&mistyped).await.code, 2);
    let ann = desk.run(&["forget", "--actor", "ann", "--json"]).await;
    let expected = json!({"erased": 2, "still_held_by": ["b1"], "unreadable": []});
    assert_eq!((ann.code, ann.json()), (0, expected));
    assert!(ann.stderr.contains("turn `b1` is kept"), "{}", ann.stderr);

    let conversation = ["forget", "--conversation", "b1"];
    assert_eq!(desk.run(&conversation).await.stdout, "erased 1 turn\n");
    assert_eq!(desk.run(&conversation).await.code, 2);
    assert_eq!(listed(&desk, &[]).await, "");
}

#[tokio::test]
async fn turns_names_the_one_that_it_cannot_read() {
    let place = Place::sqlite().await.unwrap();
    let desk = Desk::new(&[&Script::new([Say::text("Hello.")])], "").await;
    let store = ["--store", &place.location()];
    for id in ["good", "spoilt"] {
        desk.run(&[&["run", "Hi", "--id", id][..], &store].concat())
            .await;
    }
    place
        .execute("UPDATE tierline_turns SET format = 999 WHERE id = 'spoilt'")
        .await;
    let turns = desk.run(&[&["turns"][..], &store].concat()).await;
    assert_eq!((turns.code, turns.stdout.lines().count()), (0, 1));
    assert!(turns.stderr.contains("turn `spoilt`"), "{}", turns.stderr);
}

#[tokio::test]
async fn all_goes_on_in_a_sqlite_store_of_the_first_release() {
    let dump = include_str!("../fixtures/first-release/sqlite.sql");
    all_goes_on(Place::sqlite().await.unwrap(), dump).await;
}

#[tokio::test]
async fn all_goes_on_in_a_postgres_store_of_the_first_release() {
    if let Some(place) = Place::postgres().await {
        all_goes_on(
            place,
            include_str!("../fixtures/first-release/postgres.sql"),
        )
        .await;
    }
}

/// The first release's command made the store, and the dump is never made again. It holds three
/// turns of Ann's conversation, and the batch `nightly`, which was killed during a write.
async fn all_goes_on(place: Place, dump: &str) {
    place.execute(dump).await;
    // Whatever this machine's clock says, the dead owner's lease has run out.
    place
        .execute("UPDATE tierline_turns SET lease_until = 0")
        .await;
    let model = note_taker();
    let desk = Desk::new(
        &[&model],
        include_str!("../fixtures/first-release/tools.toml"),
    )
    .await;
    let location = place.location();
    let command = async |arguments: &[&str], input: &str| {
        let mut command = desk.command(arguments);
        Ran::of(command.env("TIERLINE_STORE", &location), input.as_bytes()).await
    };
    let json =
        async |arguments: &[&str]| command(&[arguments, &["--json"]].concat(), "").await.json();

    let before = json(&["turns"]).await;
    let [last, first] = [4, 6].map(|at| before[at]["turn"].as_str().unwrap());
    assert_eq!(before[4]["conversation"], first);
    assert_eq!(json(&["migrate"]).await, json!({"indexed": 7}));
    assert_eq!(json(&["migrate"]).await, json!({"indexed": 0}));
    assert_eq!(json(&["turns"]).await, before);
    assert_eq!(
        json(&["turns", "--orphaned", "--unknown"]).await,
        json!([before[0]])
    );
    assert_eq!(
        json(&["turns", "--search", "gift"]).await,
        json!([before[5]])
    );

    let next = json(&["run", "Well?", "--continue", last]).await;
    assert_eq!(
        [&next["status"], &next["conversation"]],
        ["completed", first]
    );
    assert_eq!(model.requests()[0].user[0], "My kettle is broken.");
    desk.write("ran", "");

    let held = before[2]["actions"][0]["call"].as_str().unwrap();
    assert_eq!(
        json(&["approve", "nightly/held", held]).await["status"],
        "completed"
    );
    let jobs = [
        ("done", "Note A"),
        ("held", "Refund B"),
        ("failed", "Fail."),
        ("crashed", "Note C"),
        ("new", "Note D"),
    ];
    let jobs = jobs.map(|(id, prompt)| format!("{}\n", json!({"id": id, "prompt": prompt})));
    let batch = command(
        &["batch", "--name", "nightly", "--concurrency", "1"],
        &jobs.concat(),
    )
    .await;
    let outcome = |line: &Value| json!([line["id"], line["status"], line["actions"][0]["outcome"]]);
    assert_eq!(
        Value::from_iter(batch.lines().iter().map(outcome)),
        json!([
            ["done", "completed", "ran"],
            ["held", "completed", "ran"],
            ["failed", "completed", "ran"],
            ["crashed", "completed", "unknown"],
            ["new", "completed", "ran"],
        ])
    );
    let ran = desk.read("ran").replace('\n', "");
    assert_eq!(ran, r#"{"order":"B"}{"text":"Fail."}{"text":"Note D"}"#);
    place.remove().await;
}
