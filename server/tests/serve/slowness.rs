//! Silent tiers and slow clients, on the paused clock.

use std::time::Duration;

use axum::body::Body;
use axum::http::Request;
use futures_util::StreamExt as _;
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use tierline::testing::{Say, Script};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use tokio::time::{Instant, pause, resume};

use crate::site::*;

#[tokio::test]
async fn a_long_silence_gets_a_status_line_and_pings_and_then_names_its_tier() {
    for path in PATHS {
        let script = Script::new([Say::text("Hello.").after(Duration::from_secs(60))]);
        let site = Site::new(&[&script], "").await;
        let request = Request::post(path).header("host", "localhost");
        let request = request.body(Body::from(question(path, "any", true).to_string()));
        let router = TowerToHyperService::new(site.server.router());
        let response = tokio::spawn(router.call(request.unwrap()));
        until(async || script.requests().len() == 1).await;

        pause();
        let started = Instant::now();
        let response = response.await.unwrap().unwrap();
        assert!(started.elapsed() <= Duration::from_millis(10_001));
        assert_eq!(response.headers().get("x-tierline-tier"), None);
        let mut body = response.into_body().into_data_stream();
        while started.elapsed() < Duration::from_secs(50) {
            let waiting = Instant::now();
            let chunk = body.next().await.unwrap().unwrap();
            assert_mentions(chunk.escape_ascii(), &["ping"]);
            assert!(waiting.elapsed() <= Duration::from_secs(5));
        }
        // The reply needs real I/O, which a paused clock would not wait for.
        tokio::time::advance(Duration::from_secs(11)).await;
        resume();
        let rest: String = body
            .map(|chunk| chunk.unwrap().escape_ascii().to_string())
            .collect()
            .await;
        assert_mentions(rest, &[": x-tierline-tier: t0", "Hello."]);
    }
}

#[tokio::test]
async fn a_connection_that_never_finishes_its_head_is_closed() {
    let site = Site::new(&[&says("Hello.")], "").await;
    let mut connection = TcpStream::connect(site.address).await.unwrap();
    connection
        .write_all(b"POST /v1/messages HTTP/1.1\r\nhost: loc")
        .await
        .unwrap();
    assert_eq!(site.get("/healthz").status().await, 200);

    pause();
    tokio::time::advance(Duration::from_secs(76)).await;
    resume();
    let mut answer = String::new();
    let closed = tokio::time::timeout(
        Duration::from_mins(1),
        connection.read_to_string(&mut answer),
    );
    assert_eq!(closed.await.unwrap().unwrap(), 0);
}
