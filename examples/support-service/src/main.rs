//! A support service whose agent can refund money. Any number of replicas can share one Postgres.

mod routes;
mod tools;

use std::env;
use std::error::Error;

use sqlx::PgPool;
use tierline::providers::Provider;
use tierline::providers::catalog::{ClaudeSonnet55, Gpt6Luna};
use tierline::providers::host::{Anthropic, OpenAi};
use tierline::{Agent, Chain, Tier, store};
use tokio::net::TcpListener;

use crate::routes::Service;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let database = env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a postgres:// URL")?;
    let store = store::postgres(&database).await?;
    let shop = PgPool::connect(&database).await?;
    sqlx::raw_sql(include_str!("schema.sql"))
        .execute(&shop)
        .await?;

    let openai = env::var("PRIMARY_URL")
        .into_iter()
        .fold(Provider::new(OpenAi), Provider::base_url);
    let anthropic = env::var("BACKUP_URL")
        .into_iter()
        .fold(Provider::new(Anthropic), Provider::base_url);
    let chain = Chain::new(
        "support-chain",
        Tier::new("primary", openai.model(Gpt6Luna)),
    )
    .fallback(Tier::new("backup", anthropic.model(ClaudeSonnet55)))
    // A customer is waiting, so the next tier is better than a second try.
    .retries(0);
    let agent = Agent::builder("support", chain)
        .prompt("Help the customer with their orders. Look an order up before you refund it.")
        .tool(tools::lookup_order())
        .tool(tools::refund())
        .store(store.clone())
        .build()?;

    let listener =
        TcpListener::bind(env::var("ADDRESS").as_deref().unwrap_or("127.0.0.1:3000")).await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(
        listener,
        routes::router(Service {
            agent: agent.clone(),
            store,
            shop,
        }),
    )
    .with_graceful_shutdown(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
    .await?;
    agent.drain().await;
    Ok(())
}
