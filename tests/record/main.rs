//! The gates, approvals, the stores and the record, through the public API.
#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

/// Makes a test of `async fn(&Place)` for each of the stores.
macro_rules! on_stores {
    ($stores:tt: $($test:ident),+ $(,)?) => {$(
        on_stores!(@test $test $stores);
    )+};
    (@test $test:ident [$($store:ident),+]) => {
        mod $test {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $store() {
                if let Some(place) = crate::place::Place::$store().await {
                    super::$test(&place).await;
                    place.remove().await;
                }
            }
        )+}
    };
}

mod approvals;
mod bad_input;
mod budgets;
mod cancelling;
mod child_crashes;
mod children;
mod conversations;
mod crashes;
mod desk;
mod drafts;
mod edits;
mod enqueuing;
mod erasing;
mod faulty;
mod filtered;
mod first_release;
mod fixtures;
mod following;
mod format_1;
mod format_2;
mod gates;
mod health;
mod hooks;
mod ids;
mod interruptions;
#[path = "../support/place.rs"]
mod place;
mod postgres;
mod recovery;
mod reopening;
mod repeats;
mod replay;
mod room;
mod searching;
mod sharing;
mod sql;
mod sqlite;
mod stores;
mod supplied;
mod views;
