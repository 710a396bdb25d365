//! The soak on tierline's own workers, and their throughput.

use std::env;
use std::time::Duration;

use tierline::agent::{Orphan, Turn};
use tierline::{Agent, Decision, Outcome};
use tierline_fleet::{
    Desk, Failure, Scheduler, Setback, Soak, assignment, postgres_setting, throughput,
};
use tokio::process::Command;

#[tokio::main]
async fn main() -> Result<(), Failure> {
    if let Some(desk) = assignment()? {
        return work(&desk).await;
    }
    match env::args().nth(1).as_deref() {
        Some("soak") => {
            let soak = Soak::new(2000, env::args().nth(2).as_deref()).await?;
            soak.run(&ThroughTheStore(soak.agent())).await
        }
        Some("throughput") => throughput().await,
        _ => Err("usage: tierline-fleet soak [SEED] | throughput".into()),
    }
}

async fn work(desk: &Desk) -> Result<(), Failure> {
    let agent = desk.open().await?;
    let worker = agent
        .worker(async |orphan: Orphan| Ok(orphan.resume(())))
        .concurrency(Desk::CONCURRENCY);
    if desk.stops_when_idle {
        worker.run_until_idle().await?;
    } else {
        worker.run().await?;
    }
    Ok(())
}

struct ThroughTheStore<'a>(&'a Agent);

impl Scheduler for ThroughTheStore<'_> {
    async fn start(&self, turn: Turn) -> Result<(), Setback> {
        Ok(turn.enqueue().await.map(drop)?)
    }

    async fn decide(&self, turn: &str, call: &str, decision: Decision) -> Result<(), Setback> {
        let decide = self.0.decide((), turn, call, decision);
        Ok(decide.enqueue().await.map(drop)?)
    }

    async fn wait(&self, turn: &str) -> Result<Outcome, Setback> {
        loop {
            if let Some(outcome) = self.0.outcome(turn).await? {
                return Ok(outcome);
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn restart_server(&self, outage: Duration) -> Result<(), Failure> {
        let script = postgres_setting("TIERLINE_TEST_POSTGRES_RESTART")?;
        let seconds = outage.as_secs().to_string();
        let mut restart = Command::new("bash");
        restart.args(["-c", &script, "restart", &seconds]);
        if !restart.status().await?.success() {
            return Err("Postgres did not restart".into());
        }
        Ok(())
    }
}
