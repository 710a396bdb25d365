//! The soak of `benches/fleet`, through Temporal. Its one argument is the seed.

#[path = "../tests/support/server.rs"]
mod server;

use std::env;
use std::future::pending;
use std::time::Duration;

use tierline::agent::Turn;
use tierline::{Decision, Outcome};
use tierline_fleet::{Desk, Failure, Scheduler, Setback, Soak, assignment};
use tierline_temporal::{Client, Error, Worker};
use tokio::sync::Mutex;

use self::server::{Server, queue};

#[tokio::main]
async fn main() -> Result<(), Failure> {
    if let Some(desk) = assignment()? {
        return work(&desk).await;
    }
    let server = Server::start().await?;
    let soak = Soak::new(200, env::args().nth(1).as_deref()).await?;
    let soak = soak.scheduled_at(server.address());
    let scheduler = ThroughTemporal {
        client: Client::new(soak.agent().clone(), queue(&server.address()).await?),
        server: Mutex::new(server),
    };
    soak.run(&scheduler).await
}

async fn work(desk: &Desk) -> Result<(), Failure> {
    let address = desk
        .scheduler
        .as_deref()
        .ok_or("the desk names no server")?;
    // It may have been started while the server is down.
    let queue = loop {
        match queue(address).await {
            Ok(queue) => break queue,
            Err(_) => tokio::time::sleep(Duration::from_millis(500)).await,
        }
    };
    let worker = Worker::new(desk.open().await?, async |_| Ok(())).concurrency(Desk::CONCURRENCY);
    Ok(worker.run_until(&queue, pending::<()>()).await?)
}

struct ThroughTemporal {
    client: Client,
    server: Mutex<Server>,
}

impl Scheduler for ThroughTemporal {
    async fn start(&self, turn: Turn) -> Result<(), Setback> {
        self.client.start(turn).await.map(drop).map_err(setback)
    }

    async fn decide(&self, turn: &str, call: &str, decision: Decision) -> Result<(), Setback> {
        let decided = self.client.decide((), turn, call, decision).await;
        decided.map_err(setback)
    }

    async fn wait(&self, turn: &str) -> Result<Outcome, Setback> {
        self.client.wait(turn).await.map_err(setback)
    }

    async fn restart_server(&self, outage: Duration) -> Result<(), Failure> {
        self.server.lock().await.restart(outage).await
    }
}

fn setback(error: Error) -> Setback {
    match error {
        Error::Turn(error) => Setback::Turn(error),
        _ => Setback::Unreachable,
    }
}
