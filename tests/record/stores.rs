//! What every store must do.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use tierline::record::{Entry, Index, Status};
use tierline::store::{Filter, Lease, Query, Renewal, Store, StoreError};

use crate::desk::HOUR;
use crate::place::Place;

on_stores!([memory, sqlite, postgres]:
    appends_are_read_back_in_order,
    an_unknown_turn_is_none,
    entries_must_follow_on,
    a_live_lease_keeps_others_out,
    an_ended_lease_frees_the_turn_and_cannot_return,
    force_fences_the_old_owner_out,
    a_lease_runs_out,
    a_request_to_cancel_reaches_every_later_owner,
    renewing_extends_a_lease,
    one_of_many_creators_and_one_of_many_claimants_wins,
    many_can_open_a_new_store_at_once,
    filters_follow_the_latest_index,
    pages_are_newest_first_and_do_not_shift,
    pruning_keeps_what_is_recent_owned_or_waiting,
    any_text_and_any_legal_id_survive,
    an_id_with_nul_finds_nothing,
);

const INSTANT: Duration = Duration::from_millis(1);

fn entry(seq: u64, text: &str) -> Entry {
    let entry = json!({"seq": seq, "at": 1, "type": "recovery", "round": 1, "notice": text});
    serde_json::from_value(entry).unwrap()
}

pub(crate) fn entries(numbers: Range<u64>) -> Vec<Entry> {
    numbers.map(|seq| entry(seq, "text")).collect()
}

fn index(change: impl FnOnce(&mut Index)) -> Index {
    let mut index = Index::default();
    change(&mut index);
    index
}

pub(crate) async fn append(
    store: &dyn Store,
    lease: &Lease,
    numbers: Range<u64>,
) -> Result<(), StoreError> {
    store
        .append(lease, &entries(numbers), Index::default())
        .await
}

/// Creates a turn of one entry, and gives its owner's lease.
pub(crate) async fn create(store: &dyn Store, turn: &str, length: Duration) -> Lease {
    let lease = Lease::new(turn, length);
    append(store, &lease, 0..1).await.unwrap();
    lease
}

async fn ids(store: &dyn Store, query: Query) -> Vec<String> {
    store
        .list(&query)
        .await
        .unwrap()
        .iter()
        .map(|record| record.turn().to_owned())
        .collect()
}

/// Waits on the store's own clock, which a test cannot pause.
async fn claim_when_free(store: &dyn Store, lease: &Lease) {
    for _ in 0..10_000 {
        if !is_conflict(&store.claim(lease, false).await) {
            return;
        }
        tokio::time::sleep(INSTANT).await;
    }
    unreachable!("the lease never ran out");
}

fn is_conflict<T>(result: &Result<T, StoreError>) -> bool {
    matches!(result, Err(StoreError::Conflict(_)))
}

async fn appends_are_read_back_in_order(place: &Place) {
    let store = place.open().await.unwrap();
    let lease = create(&*store, "t", HOUR).await;
    for numbers in [1..4, 4..4, 4..10, 10..12] {
        append(&*store, &lease, numbers).await.unwrap();
    }
    let record = place
        .open()
        .await
        .unwrap()
        .load("t")
        .await
        .unwrap()
        .unwrap();
    assert_eq!((record.turn(), record.entries()), ("t", &*entries(0..12)));
}

async fn an_unknown_turn_is_none(place: &Place) {
    let (store, lease) = (place.open().await.unwrap(), Lease::new("t", HOUR));
    assert_eq!(store.claim(&lease, true).await, Ok(None));
    assert_eq!(store.renew(&lease).await, Ok(()));
    assert!(is_conflict(&append(&*store, &lease, 1..2).await));
    assert_eq!(store.load("t").await, Ok(None));
}

async fn entries_must_follow_on(place: &Place) {
    let store = place.open().await.unwrap();
    let lease = create(&*store, "t", HOUR).await;
    append(&*store, &lease, 1..3).await.unwrap();
    for wrong in [0..1, 1..3, 2..5, 4..5] {
        assert!(
            is_conflict(&append(&*store, &lease, wrong.clone()).await),
            "{wrong:?}"
        );
    }
    assert_eq!(
        store.load("t").await.unwrap().unwrap().entries(),
        entries(0..3)
    );
}

async fn a_live_lease_keeps_others_out(place: &Place) {
    let store = place.open().await.unwrap();
    let (owner, other) = (
        create(&*store, "t", Duration::MAX).await,
        Lease::new("t", HOUR),
    );
    store.renew(&other.ended()).await.unwrap();
    assert!(is_conflict(&store.claim(&other, false).await));
    assert!(is_conflict(&append(&*store, &other, 1..2).await));
    assert_eq!(append(&*store, &owner, 1..2).await, Ok(()));
}

async fn an_ended_lease_frees_the_turn_and_cannot_return(place: &Place) {
    let store = place.open().await.unwrap();
    let first = create(&*store, "t", HOUR).await;
    append(&*store, &first.ended(), 1..2).await.unwrap();
    // A heartbeat may still be on its way.
    store.renew(&first).await.unwrap();
    assert!(is_conflict(&append(&*store, &first, 2..3).await));

    let second = Lease::new("t", HOUR);
    assert_eq!(
        store
            .claim(&second, false)
            .await
            .unwrap()
            .unwrap()
            .entries(),
        entries(0..2)
    );
    store.renew(&second.ended()).await.unwrap();
    assert!(
        store
            .claim(&Lease::new("t", HOUR), false)
            .await
            .unwrap()
            .is_some()
    );
}

async fn force_fences_the_old_owner_out(place: &Place) {
    let store = place.open().await.unwrap();
    let (old, new) = (create(&*store, "t", HOUR).await, Lease::new("t", HOUR));
    assert!(store.claim(&new, true).await.unwrap().is_some());
    store.renew(&old).await.unwrap();
    assert!(is_conflict(&append(&*store, &old, 1..2).await));
    assert_eq!(append(&*store, &new, 1..2).await, Ok(()));
}

async fn a_request_to_cancel_reaches_every_later_owner(place: &Place) {
    let store = place.open().await.unwrap();
    let other = create(&*store, "other", HOUR).await;
    let old = create(&*store, "t", HOUR).await;
    assert_eq!(store.request_cancel("absent").await, Ok(false));
    assert_eq!(store.request_cancel("t").await, Ok(true));
    assert_eq!(store.heartbeat(&old).await, Ok(Renewal::CancelRequested));

    let new = Lease::new("t", HOUR);
    store.claim(&new, true).await.unwrap();
    assert_eq!(store.heartbeat(&new).await, Ok(Renewal::CancelRequested));
    assert_eq!(store.heartbeat(&old).await, Ok(Renewal::Lost));
    assert_eq!(store.heartbeat(&other).await, Ok(Renewal::Kept));
}

async fn a_lease_runs_out(place: &Place) {
    let store = place.open().await.unwrap();
    let (old, new) = (create(&*store, "t", INSTANT).await, Lease::new("t", HOUR));
    claim_when_free(&*store, &new).await;
    assert!(is_conflict(&append(&*store, &old, 1..2).await));
    assert_eq!(append(&*store, &new, 1..2).await, Ok(()));
}

async fn renewing_extends_a_lease(place: &Place) {
    let store = place.open().await.unwrap();
    let mut lease = create(&*store, "t", INSTANT).await;
    lease.length = HOUR;
    store.renew(&lease).await.unwrap();
    // Once a later lease of the same length has run out, so would the first have.
    create(&*store, "clock", INSTANT).await;
    claim_when_free(&*store, &Lease::new("clock", HOUR)).await;
    assert!(is_conflict(
        &store.claim(&Lease::new("t", HOUR), false).await
    ));
}

async fn one_of_many_creators_and_one_of_many_claimants_wins(place: &Place) {
    let stores = try_join_all((0..8).map(|_| place.open())).await.unwrap();
    let created = stores
        .iter()
        .map(async |store| append(&**store, &Lease::new("t", HOUR).ended(), 0..1).await);
    let created = join_all(created).await;
    let claimed = stores
        .iter()
        .map(async |store| store.claim(&Lease::new("t", HOUR), false).await.map(drop));
    for results in [created, join_all(claimed).await] {
        let (lost, won): (Vec<_>, Vec<_>) = results.into_iter().partition(is_conflict);
        assert_eq!((lost.len(), won), (7, vec![Ok(())]));
    }
}

async fn many_can_open_a_new_store_at_once(place: &Place) {
    let open_and_write =
        async |at: usize| create(&*place.open().await.unwrap(), &at.to_string(), HOUR).await;
    join_all((0..16).map(open_and_write)).await;
    assert_eq!(
        ids(&*place.open().await.unwrap(), Query::new(Filter::All, 100))
            .await
            .len(),
        16
    );
}

async fn filters_follow_the_latest_index(place: &Place) {
    let store = place.open().await.unwrap();
    for (turn, index) in [
        ("running", Index::default()),
        ("done", index(|index| index.status = Status::Completed)),
        (
            "failed",
            index(|index| (index.status, index.fell_back) = (Status::Failed, true)),
        ),
        (
            "undelivered",
            index(|index| (index.status, index.undelivered) = (Status::Failed, true)),
        ),
        (
            "paused",
            index(|index| (index.status, index.pending) = (Status::Paused, 2)),
        ),
        (
            "drafted",
            index(|index| (index.status, index.pending) = (Status::Completed, 1)),
        ),
    ] {
        store
            .append(&create(&*store, turn, HOUR).await, &entries(1..2), index)
            .await
            .unwrap();
    }
    for (filter, expected) in [
        (
            Filter::All,
            "drafted paused undelivered failed done running",
        ),
        (Filter::Running, "running"),
        (Filter::Failed, "undelivered failed"),
        (Filter::FellBack, "failed"),
        (Filter::Undelivered, "undelivered"),
        (Filter::Waiting, "drafted paused"),
    ] {
        assert_eq!(
            ids(&*store, Query::new(filter, u32::MAX)).await.join(" "),
            expected,
            "{filter:?}"
        );
    }
}

async fn pages_are_newest_first_and_do_not_shift(place: &Place) {
    let store = place.open().await.unwrap();
    let oldest = create(&*store, "e", HOUR).await;
    for turn in ["a", "d", "b", "c"] {
        append(&*store, &create(&*store, turn, HOUR).await, 1..3)
            .await
            .unwrap();
    }
    let page = || Query::new(Filter::All, 2);
    assert_eq!(ids(&*store, page()).await, ["c", "b"]);
    assert_eq!(
        store.list(&page()).await.unwrap()[1].entries(),
        entries(0..3)
    );

    create(&*store, "newcomer", HOUR).await;
    append(&*store, &oldest, 1..2).await.unwrap();
    assert_eq!(ids(&*store, page().before("b")).await, ["d", "a"]);
    assert_eq!(ids(&*store, page().before("a")).await, ["e"]);
    for empty in [
        page().before("e"),
        page().before("absent"),
        Query::new(Filter::All, 0),
    ] {
        assert_eq!(store.list(&empty).await, Ok(Vec::new()), "{empty:?}");
    }
}

async fn pruning_keeps_what_is_recent_owned_or_waiting(place: &Place) {
    let store = place.open().await.unwrap();
    create(&*store, "owned", HOUR).await;
    let waiting = Lease::new("waiting", Duration::ZERO);
    store
        .append(&waiting, &entries(0..1), index(|index| index.pending = 1))
        .await
        .unwrap();
    append(&*store, &create(&*store, "old", HOUR).await.ended(), 1..3)
        .await
        .unwrap();

    assert_eq!(
        (store.prune(HOUR).await, store.prune(Duration::MAX).await),
        (Ok(0), Ok(0))
    );
    assert_eq!(store.prune(Duration::ZERO).await, Ok(1));
    assert_eq!(
        ids(&*store, Query::new(Filter::All, 10)).await,
        ["waiting", "owned"]
    );

    create(&*store, "old", HOUR).await;
    assert_eq!(
        store.load("old").await.unwrap().unwrap().entries(),
        entries(0..1),
        "its events went with it"
    );
}

async fn any_text_and_any_legal_id_survive(place: &Place) {
    let store = place.open().await.unwrap();
    let written = [
        entry(0, "nul \0, \\u0000, '\"\r\n, שלום 🦀 \u{fffe}"),
        entry(1, &"long ".repeat(400_000)),
    ];
    let longest = "🦀".repeat(128);
    for id in [
        "café",
        "cafe\u{301}",
        "CAFÉ",
        "café ",
        "'; --",
        "%_",
        "007",
        "7",
        "{now}",
        &longest,
    ] {
        store
            .append(&Lease::new(id, HOUR), &written[..1], Index::default())
            .await
            .unwrap();
        let record = store.load(id).await.unwrap().unwrap();
        assert_eq!((record.turn(), record.entries()), (id, &written[..1]));
    }
    store
        .append(&Lease::new("large", HOUR), &written, Index::default())
        .await
        .unwrap();
    assert!(store.load("large").await.unwrap().unwrap().entries() == written);
}

async fn an_id_with_nul_finds_nothing(place: &Place) {
    let store = place.open().await.unwrap();
    create(&*store, "older", HOUR).await;
    create(&*store, "t", HOUR).await;
    assert_eq!(store.load("t\0").await, Ok(None));
    assert_eq!(store.claim(&Lease::new("t\0", HOUR), true).await, Ok(None));
    assert_eq!(
        store.list(&Query::new(Filter::All, 10).before("t\0")).await,
        Ok(Vec::new())
    );
}
