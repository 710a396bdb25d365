//! Customers take turns through a fleet whose workers are killed and whose server is restarted.
//!
//! The seed fixes each turn's course, each worker's faults, the waits between kills and their
//! victims. Where a kill lands is up to the machine.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::future::{try_join, try_join_all};
use serde_json::json;
use tierline::agent::Turn;
use tierline::record::Status;
use tierline::store::{Condition, Search};
use tierline::{Advice, Agent, Decision, ErrorKind, Outcome, Record};
use tokio::time::{sleep, timeout};

use crate::audit::Audit;
use crate::crew::Crew;
use crate::desk::{NOTHING_MORE, REFUND, WAIVE};
use crate::{Desk, Failure, ledger};

const WORKERS: usize = 4;
const TURNS_PER_CUSTOMER: usize = 20;
const PAUSE: Duration = Duration::from_millis(250);
/// Longer than a lease, and than any client waits for a connection.
const OUTAGE: Duration = Duration::from_secs(15);
/// A turn that has not ended by then is taken never to.
const TURN_LIMIT: Duration = Duration::from_mins(5);

/// How turns get to the workers.
#[expect(async_fn_in_trait, reason = "the soak spawns none of these futures")]
pub trait Scheduler {
    /// Has the turn run.
    async fn start(&self, turn: Turn) -> Result<(), Setback>;

    /// Has a decision acted on.
    async fn decide(&self, turn: &str, call: &str, decision: Decision) -> Result<(), Setback>;

    /// Waits until the turn has paused or ended.
    async fn wait(&self, turn: &str) -> Result<Outcome, Setback>;

    /// Stops the server without warning, and starts it again after `outage`.
    async fn restart_server(&self, outage: Duration) -> Result<(), Failure>;
}

/// Why a scheduler did not do what it was asked.
#[derive(Debug)]
pub enum Setback {
    /// tierline's answer.
    Turn(tierline::Error),
    /// The scheduler's own server did not answer.
    Unreachable,
}

impl From<tierline::Error> for Setback {
    fn from(error: tierline::Error) -> Self {
        Self::Turn(error)
    }
}

/// One run.
#[derive(Debug)]
pub struct Soak {
    desk: Desk,
    turns: usize,
    agent: Agent,
    begun: Cell<usize>,
}

impl Soak {
    /// A soak of this many turns. The seed is 1 if none is given.
    pub async fn new(turns: usize, seed: Option<&str>) -> Result<Self, Failure> {
        let folder = tempfile::Builder::new().prefix("soak-").tempdir()?.keep();
        println!(
            "The ledger and the workers' log are in {}.",
            folder.display()
        );
        let desk = Desk {
            seed: seed.map_or(Ok(1), str::parse)?,
            faults: 0.05,
            reply_time: Duration::from_millis(50),
            write_time: Duration::from_millis(200),
            lease: Duration::from_secs(3),
            stops_when_idle: false,
            ..Desk::new(&folder)
        };
        Ok(Self {
            agent: desk.open().await?,
            desk,
            turns,
            begun: Cell::new(0),
        })
    }

    /// Tells the workers where the scheduler's server is.
    #[must_use]
    pub fn scheduled_at(mut self, address: String) -> Self {
        self.desk.scheduler = Some(address);
        self
    }

    /// The agent, for a scheduler to use.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Prints what happened, and fails if a promise was broken.
    pub async fn run(&self, scheduler: &impl Scheduler) -> Result<(), Failure> {
        let began = Instant::now();
        let mut random = fastrand::Rng::with_seed(self.desk.seed);
        let restart_after = random.usize(self.turns / 4..=self.turns / 2);
        let restart = async {
            while self.begun.get() < restart_after {
                sleep(PAUSE).await;
            }
            scheduler.restart_server(OUTAGE).await
        };
        let customers = self.turns.div_ceil(TURNS_PER_CUSTOMER);
        let customers = try_join_all((0..customers).map(|_| self.customer(scheduler)));
        let mut kills = 0;
        tokio::select! {
            served = try_join(customers, restart) => drop(served?),
            Err(failure) = self.kill_workers(random, &mut kills) => return Err(failure),
        }
        println!(
            "Seed {}: {} turns on {WORKERS} workers in {:.0?}, with {kills} kills and one restart.",
            self.desk.seed,
            self.turns,
            began.elapsed(),
        );
        self.report().await
    }

    async fn kill_workers(
        &self,
        mut random: fastrand::Rng,
        kills: &mut u32,
    ) -> Result<Infallible, Failure> {
        let mut crew = Crew::start(self.desk.clone(), WORKERS)?;
        loop {
            sleep(Duration::from_millis(random.u64(500..3500))).await;
            crew.replace(&mut random).await?;
            *kills += 1;
        }
    }

    fn id(&self, number: usize) -> String {
        format!("{}-{number:04}", self.desk.agent)
    }

    /// Takes one turn after another.
    async fn customer(&self, scheduler: &impl Scheduler) -> Result<(), Failure> {
        while self.begun.get() < self.turns {
            let number = self.begun.replace(self.begun.get() + 1);
            // The audit reports a turn that is still open.
            if let Ok(served) = timeout(TURN_LIMIT, self.serve(scheduler, number)).await {
                served.map_err(|error| format!("{}: {error}", self.id(number)))?;
            }
        }
        Ok(())
    }

    async fn serve(
        &self,
        scheduler: &impl Scheduler,
        number: usize,
    ) -> Result<(), tierline::Error> {
        let id = self.id(number);
        let mut random = fastrand::Rng::with_seed(self.desk.seed.rotate_left(32) ^ number as u64);
        let (input, decision) = match random.u8(..10) {
            0..3 => (NOTHING_MORE, None),
            3..7 => (REFUND, Some(Decision::approve("supervisor"))),
            7 => (
                REFUND,
                Some(Decision::approve_with("supervisor", json!({"cents": 40}))),
            ),
            8 => (
                REFUND,
                Some(Decision::deny("supervisor", "It is too late.")),
            ),
            _ => (WAIVE, None),
        };
        insist(async || scheduler.start(self.agent.turn((), input).id(&*id)).await).await?;
        loop {
            let pending = match insist(async || scheduler.wait(&id).await).await {
                Ok(Outcome::Paused(paused)) => paused.pending,
                Ok(Outcome::Completed(_)) => return Ok(()),
                Err(error) if has_failed(&error) => return Ok(()),
                Err(error) => return Err(error),
            };
            let (Some(held), Some(decision)) = (pending.first(), &decision) else {
                sleep(PAUSE).await;
                continue;
            };
            match insist(async || scheduler.decide(&id, held.call(), decision.clone()).await).await
            {
                // An earlier try was stored, and its answer lost.
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                decided => decided?,
            }
        }
    }

    async fn report(&self) -> Result<(), Failure> {
        let store = self.agent.store().ok_or("the agent has no store")?;
        let mut records = Vec::new();
        for id in (0..self.turns).map(|number| self.id(number)) {
            records.push(
                store
                    .load(&id)
                    .await?
                    .ok_or(format!("{id} is not stored"))?,
            );
        }
        let search = Search::newest(self.turns.try_into()?)
            .only(Condition::Agent(self.desk.agent.clone()))
            .only(Condition::UnknownWrite);
        let page = store.search(&search).await?;
        let listed: BTreeSet<_> = page.turns.iter().map(|it| it.turn().to_owned()).collect();
        let ledger = ledger::read(&self.desk.ledger)?;
        let audit = Audit::of(&records, &ledger, &listed);

        print_totals(&records);
        println!("The ledger has {} writes.", ledger.len());
        println!("{} writes are `unknown`:", audit.unknown.len());
        for write in &audit.unknown {
            println!("  {write}");
        }
        for fault in &audit.faults {
            println!("FAULT {fault}");
        }
        if !audit.faults.is_empty() {
            return Err("the soak found faults".into());
        }
        println!("Every turn ended, no write ran twice, and the store lists every `unknown`.");
        Ok(())
    }
}

/// Tries until the answer is not that of an outage.
async fn insist<T>(ask: impl AsyncFn() -> Result<T, Setback>) -> Result<T, tierline::Error> {
    loop {
        match ask().await {
            Ok(answer) => return Ok(answer),
            Err(Setback::Turn(error)) if has_failed(&error) => return Err(error),
            Err(Setback::Turn(error)) if error.advice() != Advice::TryLater => return Err(error),
            Err(_) => sleep(PAUSE).await,
        }
    }
}

fn has_failed(error: &tierline::Error) -> bool {
    error
        .record()
        .is_some_and(|record| record.status() == Status::Failed)
}

fn print_totals(records: &[Record]) {
    let is_completed = |record: &&Record| record.status() == Status::Completed;
    println!("{} completed.", records.iter().filter(is_completed).count());
    for (kind, why) in records.iter().filter_map(Record::failure) {
        println!("  one failed as `{kind}`: {why}");
    }
    let attempts = || records.iter().flat_map(Record::attempts);
    let failed = attempts()
        .filter(|attempt| attempt.reason.is_some())
        .count();
    println!(
        "{failed} of {} requests failed or were cut off.",
        attempts().count()
    );
}
