//! The stub's behaviours, including those that the standard comparison does not use.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use futures_util::future::try_join_all;
use reqwest::{Client, Response, StatusCode};
use tierline_peers::clients::Contender;
use tierline_peers::measure::Player;
use tierline_peers::stub::{Route, Stub};
use tierline_peers::workload::Workload;
use tokio::time::{sleep, timeout};

fn start() -> Result<(Stub, Client)> {
    let stub = Stub::spawn(Path::new(env!("CARGO_BIN_EXE_tierline-peers")))?;
    Ok((stub, Client::builder().no_proxy().build()?))
}

async fn call(stub: &Stub, http: &Client, route: Route) -> Result<Response> {
    Ok(http
        .post(stub.base_url(route) + "/chat/completions")
        .send()
        .await?)
}

async fn held_stream(stub: &Stub, http: &Client) -> Result<Response> {
    let mut response = call(stub, http, Route::Hold { words: 3 }).await?;
    assert!(
        response
            .chunk()
            .await?
            .is_some_and(|first| first.starts_with(b"data: "))
    );
    Ok(response)
}

#[tokio::test]
async fn every_client_finishes_every_workload() -> Result<()> {
    let (stub, _) = start()?;
    for &workload in Workload::value_variants() {
        for &contender in Contender::value_variants() {
            Player::new(&stub, contender, workload)?
                .checked_turn()
                .await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn refusals_share_one_counted_connection() -> Result<()> {
    let (stub, http) = start()?;
    assert_eq!(stub.connections().await?, 0);
    for _ in 0..3 {
        let response = call(&stub, &http, Route::Unavailable).await?;
        assert_eq!(response.status(), StatusCode::SERVICE_UNAVAILABLE);
        response.bytes().await?;
    }
    assert_eq!(stub.connections().await?, 1);
    Ok(())
}

#[tokio::test]
async fn thousands_of_streams_are_held_until_released() -> Result<()> {
    const STREAMS: usize = 5000;
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (stub, http) = start()?;
    let streams = try_join_all((0..STREAMS).map(|_| held_stream(&stub, &http))).await?;
    assert_eq!(stub.held().await?, STREAMS);
    assert_eq!(stub.release().await?, STREAMS);
    for stream in streams {
        assert!(stream.text().await?.ends_with("data: [DONE]\n\n"));
    }
    assert_eq!(stub.held().await?, 0);
    Ok(())
}

#[tokio::test]
async fn hanging_up_ends_a_held_stream() -> Result<()> {
    let (stub, http) = start()?;
    drop(held_stream(&stub, &http).await?);
    let let_go = async {
        while stub.held().await? > 0 {
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    };
    timeout(Duration::from_secs(5), let_go).await?
}
