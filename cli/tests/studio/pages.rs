//! What a browser makes of Studio.

use std::fs;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions as _, Executor as _};
use tierline::relay::Relay;

use crate::browser::{Browser, assert_markup_is_inert, between};
use crate::studio::Studio;
use crate::turns::{self, AWKWARD_ID, LOOKUP_RESULT};

#[tokio::test]
async fn the_model_panel_of_a_turn_that_fell_back_has_its_tools_and_the_replayed_result() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let studio = Studio::start();
    turns::fell_back(&studio.create_store().await, AWKWARD_ID).await;

    let list = browser.document(&studio.page("turns", &[("filter", "fell-back")]));
    let link = between(&list, r##"<td class="main"><a href="#"##, "\"");
    let page = browser.document(&format!("{}#{link}", studio.url));

    let panel = between(&page, "<h2>Model</h2>", "</main>");
    let section =
        |name: &str| between(panel, &format!(r#"<section class="{name}">"#), "</section>");
    assert!(panel.contains("<dt>Tier</dt><dd>backup</dd>"), "{panel}");
    assert!(section("system").contains("Help with orders."));
    assert!(section("offered").contains("lookup_order") && section("offered").contains("refund"));
    assert!(section("replayed").contains(LOOKUP_RESULT));
    assert_markup_is_inert(&page);
}

#[tokio::test]
async fn a_model_request_shows_what_was_stored_of_it_and_says_what_was_not() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let studio = Studio::start();
    let store = studio.create_store().await;
    let page_of = |id: &str| browser.document(&studio.page("turn", &[("turn", id)]));

    let bare = page_of(&turns::relayed(&store, |relay| relay).await);
    for words in [
        "model request",
        "fast, over chat",
        "billing",
        "Not stored.",
        "were not stored",
    ] {
        assert!(bare.contains(words), "{words}: {bare}");
    }
    assert!(!bare.contains("No tool was called") && !bare.contains("was empty"));

    let full = page_of(&turns::relayed(&store, Relay::record_content).await);
    assert!(between(&full, "<h2>Input</h2>", "<h2>Reply</h2>").contains(LOOKUP_RESULT));
    assert!(between(&full, "<h2>Actions</h2>", "<h2>Waterfall</h2>").contains(">sent<"));
    let reply = between(&full, "<h2>Reply</h2>", "<h2>Actions</h2>");
    assert!(reply.contains("Refunding.") && !reply.contains("It is done."));
    assert!(!full.contains("Not stored."));
}

#[tokio::test]
async fn the_charts_the_log_and_the_approvals_are_drawn() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let studio = Studio::start();
    let store = studio.create_store().await;
    turns::undelivered(&store, "undelivered").await;
    turns::paused(&store, "held").await;

    let tiers = browser.document(&studio.page("tiers", &[]));
    assert!(
        tiers.contains("primary: 1 × undelivered") && tiers.contains("0% of 1"),
        "{tiers}"
    );
    assert_markup_is_inert(&browser.document(&studio.page("decisions", &[])));
    let approvals = browser.document(&studio.page("approvals", &[]));
    assert!(approvals.contains("tierline approve held "), "{approvals}");
    assert_markup_is_inert(&approvals);
}

#[tokio::test]
async fn a_missing_a_broken_and_an_empty_store_each_get_a_helpful_page() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let studio = Studio::start();
    let assert_says = |words: [&str; 2]| {
        let page = browser.document(studio.url.as_str());
        assert!(words.iter().all(|words| page.contains(words)), "{page}");
    };
    assert_says(["does not exist yet", "tierline demo"]);

    fs::create_dir(studio.store_folder()).unwrap();
    fs::write(
        studio.store_folder().join("record.db"),
        "These are words, and no database.",
    )
    .unwrap();
    assert_says(["The store cannot be read", "not a database"]);

    fs::remove_dir_all(studio.store_folder()).unwrap();
    studio.create_store().await;
    assert_says(["The store is empty", "tierline demo"]);
}

#[tokio::test]
async fn a_turn_with_a_thousand_events_has_every_step_and_folds_its_old_results() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let studio = Studio::start();
    turns::long(&studio.create_store().await, "long").await;

    let page = browser.document(&studio.page("turn", &[("turn", "long")]));
    assert_eq!(page.matches(r#"class="step is-tool "#).count(), 1000);
    assert_eq!(page.matches(r#"class="step is-attempt "#).count(), 11);
    assert!(page.contains("Results replayed (1000)"));
    assert_eq!(page.matches(LOOKUP_RESULT).count(), 8);
}

#[tokio::test]
async fn a_turn_that_cannot_be_read_is_named_and_the_others_are_drawn() {
    let studio = Studio::start();
    let store = studio.create_store().await;
    turns::fell_back(&store, "good").await;
    turns::paused(&store, "spoilt").await;
    let file = SqliteConnectOptions::new().filename(studio.store_folder().join("record.db"));
    let spoil = "UPDATE tierline_turns SET format = 999 WHERE id = 'spoilt'";
    file.connect().await.unwrap().execute(spoil).await.unwrap();

    for view in ["turns", "tiers", "decisions", "approvals"] {
        let unreadable = studio.api(view, &[]).await["unreadable"].to_string();
        assert!(unreadable.contains("turn `spoilt`"), "{view}: {unreadable}");
    }
    let Some(browser) = Browser::find() else {
        return;
    };
    let list = browser.document(&studio.page("turns", &[]));
    assert!(
        list.contains("turn=good") && list.contains("turn `spoilt`"),
        "{list}"
    );
}
