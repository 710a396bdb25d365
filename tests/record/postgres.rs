//! Postgres as teams run it: narrow roles, other clients' locks, a pooler and a shared pool.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::Url;
use serde_json::json;
use sqlx::migrate::Migrate as _;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Connection as _, Executor as _, PgConnection, query_scalar};
use tierline::store::Condition::{Actor, Words};
use tierline::store::{self, Lease, Store, StoreError};
use tierline::testing::{Say, Script};
use tokio::time::sleep;

use crate::desk::{Desk, HOUR, Office, assert_says, builder, calls, note, refund};
use crate::erasing::forget_actor;
use crate::first_release::{assert_conversation_is_found, write_conversation};
use crate::place::Place;
use crate::place::postgres::server;
use crate::searching::{begin, found};
use crate::stores::{append, create, entries};

on_stores!([postgres]:
    a_role_that_cannot_create_needs_a_current_store_and_nothing_more,
    a_client_that_cannot_write_finds_even_turns_that_are_not_indexed,
    the_applications_migration_lock_is_in_nobodys_way,
    an_owner_that_freezes_in_an_append_holds_no_lock,
    the_applications_pool_is_left_as_it_was,
    a_pooler_in_transaction_mode_needs_no_setting,
);

/// Each test's role has the name of its schema.
fn name(place: &Place) -> &str {
    let Place::Postgres(schema) = place else {
        unreachable!()
    };
    &schema.name
}

async fn open_with(
    place: &Place,
    setting: &str,
    value: &str,
) -> Result<Arc<dyn Store>, StoreError> {
    store::postgres(&format!("{}&options[{setting}]={value}", place.location())).await
}

async fn create_role(place: &Place) {
    let role = name(place);
    let create = format!("CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role}");
    place.execute(&create).await;
}

async fn grant(place: &Place, rights: &str) {
    let role = name(place);
    let grant = format!("GRANT {rights} ON ALL TABLES IN SCHEMA {role} TO {role}");
    place.execute(&grant).await;
}

async fn drop_role(place: &Place) {
    let role = name(place);
    place
        .execute(&format!("DROP OWNED BY {role}; DROP ROLE {role}"))
        .await;
}

async fn a_role_that_cannot_create_needs_a_current_store_and_nothing_more(place: &Place) {
    create_role(place).await;
    let refusal = open_with(place, "role", name(place)).await.unwrap_err();
    assert!(matches!(refusal, StoreError::Unsupported(_)));
    assert_says(refusal, "tierline migrate");

    place.open().await.unwrap();
    grant(place, "SELECT, INSERT, UPDATE, DELETE").await;
    let store = open_with(place, "role", name(place)).await.unwrap();
    let office = Office::on(store.clone(), [refund()], [calls(["refund A"])]);
    office
        .approve(&office.run().await.pending()[0])
        .await
        .unwrap();
    office.ask("next", "And?").after("ticket").await.unwrap();
    assert_eq!(forget_actor(&store, "customer").await.turns, 1);
    assert_eq!(store.prune(Duration::ZERO).await, Ok(1));
    drop_role(place).await;
}

async fn a_client_that_cannot_write_finds_even_turns_that_are_not_indexed(place: &Place) {
    let writer = place.open().await.unwrap();
    write_conversation(place).await;
    create_role(place).await;
    grant(place, "SELECT").await;
    for (setting, value) in [
        ("role", name(place)),
        ("default_transaction_read_only", "on"),
    ] {
        let reader = open_with(place, setting, value).await.unwrap();
        assert_conversation_is_found(&*reader).await;
        reader.prune(Duration::ZERO).await.unwrap_err();
    }
    assert_eq!(writer.reindex().await, Ok(4));
    drop_role(place).await;
}

async fn the_applications_migration_lock_is_in_nobodys_way(place: &Place) {
    let mut application = PgConnection::connect(&place.location()).await.unwrap();
    application.lock().await.unwrap();
    // One that creates the tables, and one that finds them.
    create(&*place.open().await.unwrap(), "t", HOUR).await;
    assert_eq!(found(&*place.open().await.unwrap(), &[]).await, "t");
}

async fn an_owner_that_freezes_in_an_append_holds_no_lock(place: &Place) {
    let frozen = place.open().await.unwrap();
    let lease = create(&*frozen, "t", HOUR).await;
    let mut obstacle = PgConnection::connect(&place.location()).await.unwrap();
    let lock = "BEGIN; LOCK TABLE tierline_events IN SHARE MODE";
    obstacle.execute(lock).await.unwrap();

    // The append is polled until the database is half way through it, and then no more.
    let mut half_way = pin!(append(&*frozen, &lease, 1..2));
    let waiting = "SELECT count(*) FROM pg_locks \
        WHERE NOT granted AND relation = CAST('tierline_events' AS regclass)";
    tokio::select! {
        _ = &mut half_way => unreachable!("the table is locked"),
        () = async {
            while place.number(waiting).await == 0 {
                sleep(Duration::from_millis(5)).await;
            }
        } => {}
    }
    obstacle.execute("COMMIT").await.unwrap();

    let (store, heir) = (place.open().await.unwrap(), Lease::new("t", HOUR));
    let record = store.claim(&heir, true).await.unwrap().unwrap();
    assert_eq!(record.entries(), entries(0..2));
    append(&*store, &heir, 2..3).await.unwrap();
    half_way.await.unwrap();
    let thawed = append(&*frozen, &lease, 3..4).await;
    assert!(matches!(thawed, Err(StoreError::Conflict(_))));
}

async fn the_applications_pool_is_left_as_it_was(place: &Place) {
    let one_connection = PgPoolOptions::new().max_connections(1);
    let pool = one_connection.connect(&place.location()).await.unwrap();
    let store = store::postgres_on(pool.clone()).await.unwrap();
    let habits = "SET search_path = pg_catalog; SET standard_conforming_strings = off; \
        SET backslash_quote = off; SET default_transaction_isolation = serializable";
    pool.execute(habits).await.unwrap();
    let settings = async || -> String {
        let all = "SELECT string_agg(setting, ' ' ORDER BY name) FROM pg_settings";
        query_scalar(all).fetch_one(&pool).await.unwrap()
    };
    let before = settings().await;

    let text = r"it's \' \\' $1 E'\x27";
    begin(&*store, text, text, json!({"actor": text})).await;
    let conditions = [Actor(text.into()), Words(text.into())];
    assert_eq!(found(&*store, &conditions).await, text);
    store.close().await.unwrap();
    assert_eq!(settings().await, before);
    assert_eq!(
        found(&*place.open().await.unwrap(), &conditions).await,
        text
    );
}

async fn a_pooler_in_transaction_mode_needs_no_setting(place: &Place) {
    let Some(pooler) = server("TIERLINE_TEST_PGBOUNCER") else {
        return;
    };
    // A database of its own, since a stock PgBouncer refuses a search path in the URL.
    let database = name(place);
    place.execute(&format!("CREATE DATABASE {database}")).await;
    let mut url = Url::parse(&pooler).unwrap();
    url.set_path(database);

    let stores = try_join_all((0..3).map(|_| store::postgres(url.as_str())));
    let stores = stores.await.unwrap();
    let model = Script::from_fn(|seen| match seen.results.len() {
        0 => calls(["note A"]),
        _ => Say::text("Done."),
    });
    let desk = Desk::default();
    let turns = stores.iter().cycle().take(60).map(|store| {
        let agent = builder(&model, [note()]).store(store.clone()).build();
        agent
            .unwrap()
            .turn(desk.clone(), "Help.")
            .actor("ann")
            .into_future()
    });
    try_join_all(turns).await.unwrap();
    assert_eq!(desk.ran().len(), 60);
    assert_eq!(forget_actor(&stores[0], "ann").await.turns, 60);
    place
        .execute(&format!("DROP DATABASE {database} WITH (FORCE)"))
        .await;
}
