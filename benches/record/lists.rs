//! Whether a list or a search slows down as a store grows, and what erasing from a large one costs.

use std::hint::black_box;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use tierline::record::Outline;
use tierline::store::Condition::{Actor, Agent, Conversation, Orphaned, Since, Words};
use tierline::store::{self, Condition, Filter, Search, Store, Subject};

use crate::place::Place;
use crate::turns::{agent, run};
use crate::{medians, places};

pub(crate) const STORE_TO_SEARCH: &str = "TIERLINE_BENCH_SEARCH";

const PAGE: u32 = 100;
const SAMPLES: usize = 31;
/// The newest turn began at this many seconds after the Unix epoch, and each other a second
/// earlier.
const NEWEST: u64 = 1_700_000_000;

/// A search, which finds as many turns in a store of either size.
struct Case {
    name: &'static str,
    conditions: Vec<Condition>,
}

fn cases() -> Vec<Case> {
    let case = |name, conditions: &[Condition]| Case {
        name,
        conditions: conditions.to_vec(),
    };
    let words = |words: &str| Words(words.to_owned());
    let since = |seconds| Since(SystemTime::UNIX_EPOCH + Duration::from_secs(NEWEST - seconds));
    vec![
        case("the newest", &[]),
        case("failed: 1 in 100", &[Filter::Failed.into()]),
        case("orphaned: none", &[Orphaned]),
        case("an actor: 1 in 1,000", &[Actor("actor-7".into())]),
        case("an agent: 1 in 3", &[Agent("agent-1".into())]),
        case("a conversation of 10", &[Conversation("copy-505-".into())]),
        case("the last minute", &[since(60)]),
        case(
            "failed in the last hour",
            &[Filter::Failed.into(), since(3600)],
        ),
        case(
            "failed in the last year",
            &[Filter::Failed.into(), since(31_536_000)],
        ),
        case("a word of 1 in 10", &[words("ten7")]),
        case("a word of 1 in 100", &[words("hundred7")]),
        case("a word of 1 in 1,000", &[words("thousand7")]),
        case(
            "a word of one turn, and one of all",
            &[words("only507 order")],
        ),
        case("a word of none", &[words("absent")]),
        case("the start of an id", &[words("copy-507-")]),
        case(
            "an actor and a word",
            &[Actor("actor-7".into()), words("order")],
        ),
        case(
            "two words of 1 in 10 that never meet",
            &[words("ten7 ten8")],
        ),
    ]
}

pub(crate) async fn report(sizes: [u64; 2]) {
    println!(
        "| store | turns found by | {} turns | {} turns | ratio |",
        sizes[0], sizes[1]
    );
    println!("|---|---|--:|--:|--:|");
    for ((name, small), (_, large)) in places().await.into_iter().zip(places().await) {
        if let Place::Memory(_) = small {
            continue;
        }
        let stores = [seed(&small, sizes[0]).await, seed(&large, sizes[1]).await];
        let row = |case: &str, [few, many]: [f64; 2]| {
            println!(
                "| {name} | {case} | {few:.2} ms | {many:.2} ms | {:.2} |",
                many / few
            );
        };
        for Case { name, conditions } in cases() {
            let times = medians(SAMPLES, async |at| list(&*stores[at], &conditions).await);
            row(name, times.await);
        }
        let times = medians(SAMPLES, async |at| {
            let turn = format!("copy-{}-", fastrand::u64(1..sizes[at]));
            black_box(stores[at].load(&turn).await.unwrap().unwrap());
        });
        row("its id, loaded whole", times.await);
        let [few, many] = [&small, &large].map(peak_megabytes);
        println!("| {name} | all these: peak memory | {few:.1} MB | {many:.1} MB | |");

        let times = medians(1, async |at| {
            let subject = Subject::Conversation("copy-505-".into());
            assert_eq!(
                tierline::forget(&stores[at], &subject).await.unwrap().turns,
                10
            );
        });
        row("forgetting a conversation", times.await);
        small.remove().await;
        large.remove().await;
    }
}

async fn list(store: &dyn Store, conditions: &[Condition]) {
    let mut search = Search::newest(PAGE);
    search.conditions = conditions.to_vec();
    let page = store.search(&search).await.unwrap();
    assert!(page.unreadable.is_empty());
    black_box(Vec::from_iter(page.turns.iter().map(Outline::summary)));
}

/// Fills a new store with one real turn and copies of its rows, each under other names and words.
async fn seed(place: &Place, turns: u64) -> Arc<dyn Store> {
    let store = place.open().await.unwrap();
    run(&agent(Some(store.clone()), &[])).await;
    let same = "format, fell_back, undelivered, pending, next_seq, indexed_seq, owner, lease_until, updated_at";
    let copy = format!(
        "WITH RECURSIVE n(i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {turns})
        INSERT INTO tierline_turns (id, status, began_at, agent, actor, conversation, {same})
        SELECT 'copy-' || i || '-', CASE WHEN i % 100 = 3 THEN 'failed' ELSE status END,
            ({NEWEST} - {turns} + i) * 1000, 'agent-' || (i % 3), 'actor-' || (i % 1000),
            'copy-' || (i - i % 10) || '-', {same}
        FROM n, tierline_turns;
        INSERT INTO tierline_events SELECT position, seq, entries FROM tierline_turns, tierline_events
        WHERE position > 1 AND turn = 1 ORDER BY position, seq;
        INSERT INTO tierline_uses SELECT position, piece FROM tierline_turns, tierline_uses
        WHERE position > 1 AND turn = 1;
        INSERT INTO tierline_inputs
        SELECT position, ' where is order ten' || (position % 10) || ' hundred' || (position % 100)
            || ' thousand' || (position % 1000) || ' only' || position || ' '
        FROM tierline_turns WHERE position > 1;"
    );
    place.execute(&copy).await;
    if let Place::Postgres(_) = place {
        // Autovacuum would have done this as the store grew.
        let tables = "tierline_turns, tierline_events, tierline_uses, tierline_inputs";
        place.execute(&format!("VACUUM ANALYZE {tables}")).await;
    }
    store
}

/// Of a new process that makes every search, since this one keeps what it took to fill the stores.
fn peak_megabytes(place: &Place) -> f64 {
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.env(STORE_TO_SEARCH, place.location()).output();
    let kilobytes = String::from_utf8(output.unwrap().stdout).unwrap();
    kilobytes.trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// What that process does.
pub(crate) async fn search_and_print_peak(location: &str) {
    let store = if location.contains("://") {
        store::postgres(location).await.unwrap()
    } else {
        store::sqlite(location).await.unwrap()
    };
    for case in cases() {
        list(&*store, &case.conditions).await;
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    println!("{}", peak.unwrap().trim_end_matches("kB"));
}
