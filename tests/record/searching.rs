//! Finding turns, and what a list gives.

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tierline::providers::{Content, Reason};
use tierline::record::{Entry, Index, Outline};
use tierline::store::Condition::{
    Actor, Agent, ChangedSince, Conversation, Orphaned, Since, UnknownWrite, Words,
};
use tierline::store::{self, Condition, Filter, Lease, Search, Store, StoreError, Subject};
use tierline::testing::Say;
use tierline::{Effect, Record};

use crate::desk::{
    Desk, DeskTool, HOUR, Office, assert_says, builder_for_files, calls, email, record, refund,
    script,
};
use crate::faulty::{Fault, Faulty};
use crate::place::Place;
use crate::reopening::crashed_during_approved;

on_stores!([memory, sqlite, postgres]:
    conditions_combine_and_pages_follow_on,
    a_turn_has_changed_since_the_time_of_its_last_event,
    words_are_whole_literal_and_in_any_case,
    any_name_finds_only_itself,
    an_outline_has_the_summary_and_nothing_large,
    a_crashed_draft_is_unknown_and_then_orphaned,
);
on_stores!([sqlite, postgres]:
    matches_are_found_however_far_back_they_are,
    an_unreadable_turn_costs_only_its_row,
    a_list_reads_no_history_and_no_large_result,
);

/// The event that starts a turn of the agent `desk`, with `changes` to its fields.
pub(crate) fn start(turn: &str, input: &str, changes: &Value) -> Entry {
    let mut entry = json!({
        "seq": 0, "at": 1000, "type": "started", "turn": turn, "agent": "desk", "chain": "chain",
        "grants": [], "system": "", "tools": [], "open_drafts": [], "history": [],
        "input": {"role": "user", "content": [{"text": input}]},
    });
    for (name, value) in changes.as_object().unwrap() {
        entry[name] = value.clone();
    }
    serde_json::from_value(entry).unwrap()
}

/// Stores a turn that has only begun, and has no owner.
pub(crate) async fn begin(store: &dyn Store, turn: &str, input: &str, changes: Value) {
    let lease = Lease::new(turn, Duration::ZERO);
    let entries = [start(turn, input, &changes)];
    store
        .append(&lease, &entries, Index::default())
        .await
        .unwrap();
}

/// The ids of all turns that meet the conditions, read two at a time.
pub(crate) async fn found(store: &dyn Store, conditions: &[Condition]) -> String {
    let mut search = Search::newest(2);
    search.conditions = conditions.to_vec();
    let mut ids = Vec::new();
    loop {
        let page = store.search(&search).await.unwrap();
        ids.extend(page.turns.iter().map(|outline| outline.turn().to_owned()));
        match page.next {
            Some(last) => search = search.before(&*last),
            None => return ids.join(" "),
        }
    }
}

/// The store, and the same behind one that has only the first release's methods.
async fn with_and_without_search(place: &Place) -> [Arc<dyn Store>; 2] {
    let store = place.open().await.unwrap();
    [store.clone(), Faulty::new(&store, Fault::None)]
}

fn at(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

async fn conditions_combine_and_pages_follow_on(place: &Place) {
    let stores = with_and_without_search(place).await;
    for (turn, input, changes) in [
        ("a1", "My kettle", json!({"actor": "ann"})),
        // A clock may be ahead of those of later turns.
        ("b1", "A kettle", json!({"actor": "bob", "at": 9000})),
        (
            "a2",
            "Hello?",
            json!({"actor": "ann", "parent": "a1", "at": 2000}),
        ),
        (
            "a3",
            "Kettle!",
            json!({"actor": "ann", "parent": "a2", "at": 3000, "agent": "shop"}),
        ),
    ] {
        begin(&*stores[0], turn, input, changes).await;
    }
    let office = Office::on(stores[0].clone(), [], [Say::fail(Reason::BadRequest)]);
    office.ask("a4", "Well?").actor("ann").await.unwrap_err();

    let ann = || Actor("ann".into());
    for store in stores {
        for (conditions, expected) in [
            (vec![], "a4 a3 a2 b1 a1"),
            (vec![ann()], "a4 a3 a2 a1"),
            (vec![Actor("an".into())], ""),
            (vec![ann(), Actor("bob".into())], ""),
            (vec![Agent("desk".into())], "a2 b1 a1"),
            (vec![ann(), Filter::Failed.into()], "a4"),
            (vec![Filter::Running.into(), Filter::Failed.into()], ""),
            (vec![Since(at(3000))], "a4 a3 b1"),
            (vec![Since(at(3001))], "a4 b1"),
            (vec![Since(SystemTime::now() + HOUR)], ""),
            (vec![Conversation("a1".into())], "a3 a2 a1"),
            (vec![Conversation("a3".into())], "a3 a2 a1"),
            (vec![Conversation("absent".into())], ""),
            (vec![Words("kettle".into()), ann(), Since(at(2000))], "a3"),
        ] {
            assert_eq!(
                found(&*store, &conditions).await,
                expected,
                "{conditions:?}"
            );
        }
        let a3 = store.search(&Search::newest(1).before("a4")).await.unwrap();
        assert_eq!(a3.turns[0].summary()["conversation"], "a1");
        for empty in [Search::newest(0), Search::newest(9).before("absent")] {
            assert_eq!(store.search(&empty).await, Ok(store::Page::default()));
        }
    }
}

async fn a_turn_has_changed_since_the_time_of_its_last_event(place: &Place) {
    let stores = with_and_without_search(place).await;
    let now = SystemTime::now();
    let millis = now.duration_since(at(0)).unwrap().as_millis() as u64;
    let paused = json!({"seq": 1, "at": millis, "type": "paused"});
    let entries = [
        start("old", "Hi", &json!({})),
        serde_json::from_value(paused).unwrap(),
    ];
    let lease = Lease::new("old", Duration::ZERO);
    let appended = stores[0].append(&lease, &entries, Index::default());
    appended.await.unwrap();

    for store in stores {
        assert_eq!(found(&*store, &[Since(now - HOUR)]).await, "");
        assert_eq!(found(&*store, &[ChangedSince(now - HOUR)]).await, "old");
        assert_eq!(found(&*store, &[ChangedSince(now + HOUR)]).await, "");
    }
}

async fn words_are_whole_literal_and_in_any_case(place: &Place) {
    let stores = with_and_without_search(place).await;
    let long_word = "x".repeat(5000);
    for (turn, input) in [
        ("plain", "Please refund my blue Kettle."),
        ("order", "Where is A-1? Not 1-A2, OR \"near\" it*"),
        ("german", "Die STRASSE ist ÜBERALL"),
        ("chinese", "我的水壶坏了"),
        ("odd", "100% it's a_b \\ \0 🦀"),
        ("long", &long_word),
    ] {
        begin(&*stores[0], turn, input, json!({})).await;
    }
    for is_far_back in [false, true] {
        // Only there does a database use its text index.
        if is_far_back {
            add_filler(place, "new", 600).await;
        }
        let stores = &stores[..if is_far_back { 1 } else { 2 }];
        for (words, expected) in [
            ("KETTLE  refund", "plain"),
            ("kettle toaster", ""),
            ("kett", ""),
            ("kett*", ""),
            ("a-1", "order"),
            ("1-a", ""),
            ("it's%", ""),
            ("%it", ""),
            ("kettle OR near", ""),
            ("NOT \"near\"", "order"),
            ("straße überall", "german"),
            ("水壶", "chinese"),
            ("壶水", ""),
            ("%", "odd"),
            ("it's a_b \\ 🦀", "odd"),
            ("'; --", ""),
            ("o", "odd order"),
            ("pl_", ""),
            (&long_word, "long"),
        ] {
            for store in stores {
                assert_eq!(
                    found(&**store, &[Words(words.into())]).await,
                    expected,
                    "{words}"
                );
            }
        }
    }
}

async fn any_name_finds_only_itself(place: &Place) {
    let store = place.open().await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (0..9000).map(|_| random.alphanumeric()).collect();
    let names = ["ann", "Ann", "ann ", "", "a\0b", "a\0c", "'\\", "%", &long];
    for (turn, name) in names.iter().enumerate() {
        let changes = json!({"actor": name, "agent": name});
        begin(&*store, &turn.to_string(), "Hi", changes).await;
    }
    for (turn, name) in names.into_iter().enumerate() {
        for condition in [Actor(name.into()), Agent(name.into())] {
            assert_eq!(found(&*store, &[condition]).await, turn.to_string());
        }
    }
}

/// Two turns, the second of which has every large part. Each of those holds `LARGE`.
async fn large_turns(store: Arc<dyn Store>) -> Record {
    let large = || "LARGE ".repeat(2000);
    let page = DeskTool::new("page", large(), Effect::Read, move |_, _| {
        ready(Ok(large()))
    });
    let model = script([
        Say::text("Hello."),
        calls(["page A"]).thinking(large()),
        calls(["refund A"]),
    ]);
    let agent = builder_for_files(&model, [page, refund()]).store(store);
    let agent = agent.build().unwrap();

    let first = agent.turn(Desk::default(), format!("{:.<300} {}", "Hi", large()));
    first.id("first").await.unwrap();
    let input = [
        Content::text("See\nthis"),
        Content::image("image/png", large()),
    ];
    let second = agent.turn(Desk::default(), input).id("second");
    record(second.after("first").instructions(large()).await)
}

async fn an_outline_has_the_summary_and_nothing_large(place: &Place) {
    let stores = with_and_without_search(place).await;
    let whole = large_turns(stores[0].clone()).await;
    for store in stores {
        let outline = store
            .search(&Search::newest(1))
            .await
            .unwrap()
            .turns
            .remove(0);
        assert_eq!(outline, Outline::of(&whole));
        assert_eq!(outline.summary(), whole.summary());
        assert_eq!(outline.title(), "See this [file]");
        assert_eq!(outline.abridged().pending(), whole.pending());
        let json = json!(outline.abridged()).to_string();
        assert!(!json.contains("LARGE") && json.len() < 5000, "{json}");
    }
}

async fn a_list_reads_no_history_and_no_large_result(place: &Place) {
    let store = place.open().await.unwrap();
    large_turns(store.clone()).await;
    let listed = store.search(&Search::newest(9)).await.unwrap();
    let spoil = "UPDATE tierline_pieces SET body = '{';
        UPDATE tierline_events SET entries = '{' WHERE entries LIKE '%LARGE%'";
    place.execute(spoil).await;
    store.load("second").await.unwrap_err();
    assert_eq!(listed.turns.len(), 2);
    assert_eq!(store.search(&Search::newest(9)).await, Ok(listed));
}

async fn a_crashed_draft_is_unknown_and_then_orphaned(place: &Place) {
    let store = place.open().await.unwrap();
    let office = Office::on(store.clone(), [refund()], [calls(["refund A"])]);
    office.ask("paused", "Refund it.").await.unwrap();
    let office = crashed_during_approved(store.clone(), email(), "email A").await;

    let owner = Lease::new("ticket", HOUR);
    store.claim(&owner, true).await.unwrap();
    assert_eq!(found(&*store, &[UnknownWrite]).await, "ticket");
    assert_eq!(found(&*store, &[Orphaned]).await, "");
    store.renew(&owner.ended()).await.unwrap();
    assert_eq!(found(&*store, &[Orphaned]).await, "ticket");

    office.redeploy([email()]).resume().await.unwrap();
    assert_eq!(found(&*store, &[Orphaned]).await, "");
    assert_eq!(found(&*store, &[UnknownWrite]).await, "ticket");
}

/// Adds turns that began long ago, and that no search finds.
async fn add_filler(place: &Place, name: &str, count: u32) {
    if let Place::Memory(_) = place {
        return;
    }
    let filler = format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) \
        INSERT INTO tierline_turns (id, format, status, fell_back, undelivered, pending, \
            next_seq, owner, lease_until, updated_at, began_at, agent) \
        SELECT '#{name}' || i, 1, 'completed', FALSE, FALSE, 0, 0, '', 0, 0, 1, 'desk' FROM n"
    );
    place.execute(&filler).await;
}

async fn matches_are_found_however_far_back_they_are(place: &Place) {
    let store = place.open().await.unwrap();
    // These put a match on each side of the first stretch's end, and one two stretches on.
    for (turn, gap) in [("t1", 9000), ("t2", 0), ("t3", 0), ("t4", 498)] {
        begin(&*store, turn, "My kettle", json!({})).await;
        if gap > 0 {
            add_filler(place, turn, gap).await;
        }
    }
    begin(&*store, "t5", "My kettle", json!({})).await;
    let kettle = || Words("kettle".into());
    for conditions in [
        vec![kettle()],
        vec![Words("t".into())],
        vec![Since(at(1000))],
        vec![kettle(), Since(at(1000)), Agent("desk".into())],
        vec![kettle(), Filter::Running.into()],
    ] {
        assert_eq!(found(&*store, &conditions).await, "t5 t4 t3 t2 t1");
        let mut at_once = Search::newest(9);
        at_once.conditions = conditions;
        assert_eq!(store.search(&at_once).await.unwrap().turns.len(), 5);
    }
}

async fn an_unreadable_turn_costs_only_its_row(place: &Place) {
    let store = place.open().await.unwrap();
    for turn in ["first", "damaged", "newer", "last"] {
        begin(&*store, turn, "Hi", json!({})).await;
    }
    let spoil = "UPDATE tierline_turns SET format = 999 WHERE id = 'newer';
        UPDATE tierline_events SET entries = '[{' WHERE entries LIKE '%damaged%'";
    place.execute(spoil).await;

    assert_eq!(found(&*store, &[]).await, "last first");
    let page = store.search(&Search::newest(3)).await.unwrap();
    assert_eq!(page.next.as_deref(), Some("damaged"));
    assert_says(
        &page.unreadable[0].message,
        "turn `newer` is in record format 999",
    );
    assert_says(&page.unreadable[1].message, "turn `damaged` is damaged");
}

#[tokio::test]
async fn a_store_of_the_first_release_refuses_what_it_cannot_answer() {
    let store: Arc<dyn Store> = Faulty::new(&store::memory(), Fault::None);
    Office::on(store.clone(), [], []).run().await;

    let orphaned = store.search(&Search::newest(9).only(Orphaned)).await;
    assert!(matches!(orphaned, Err(StoreError::Unsupported(_))));
    let forgotten = tierline::forget(&store, &Subject::Actor("customer".into())).await;
    assert_says(forgotten.unwrap_err(), "this store cannot erase turns");
    assert_eq!(found(&*store, &[]).await, "ticket");
}
