//! A support chat for many shops. Any number of replicas can share one Postgres.

mod agents;
mod chat;
mod desk;
mod failure;
mod guardrail;
mod orders;
mod orphans;
mod refund;
mod relay;
mod service;
mod supervisor;

use std::env;
use std::error::Error;

use sqlx::PgPool;
use tierline::store;
use tokio::net::TcpListener;

use crate::desk::Desks;
use crate::service::Service;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let database = env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a postgres:// URL")?;
    let store = store::postgres(&database).await?;
    let shop = PgPool::connect(&database).await?;
    let schema = sqlx::raw_sql(include_str!("schema.sql"));
    schema.execute(&shop).await?;

    let agent = agents::support(store.clone())?;
    let service = Service {
        agent: agent.clone(),
        desks: Desks::new(shop, store.clone()),
        store,
    };
    tokio::spawn(orphans::watch(service.clone()));

    let address = env::var("ADDRESS").unwrap_or_else(|_| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    let routes = chat::routes().merge(supervisor::routes());
    axum::serve(listener, routes.with_state(service))
        .with_graceful_shutdown(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
        .await?;
    agent.shut_down();
    agent.drain().await;
    Ok(())
}
