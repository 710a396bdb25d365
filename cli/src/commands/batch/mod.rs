//! `batch`: a turn for each line of standard input, in memory that does not grow with the batch.

pub(super) mod jobs;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt as _;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use tierline::{Advice, Budget, Error, ErrorKind, Outcome};
use tokio::io::{BufReader, stdin};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::jobs::Job;
use crate::args::{Batch, Places};
use crate::interrupt;
use crate::setup::FileAgent;
use crate::terminal::{self, Exit};

/// Short, so that a batch which is run again after a crash soon gets its unfinished turns back.
const LEASE: Duration = Duration::from_secs(6);
const LEASE_RECHECK: Duration = Duration::from_millis(500);

struct Runner {
    agent: FileAgent,
    batch: Batch,
    budget: Budget,
}

#[derive(Default)]
struct Tally {
    failed: u64,
    paused: u64,
}

pub(super) async fn batch(places: &Places, batch: Batch) -> Result<Exit, Error> {
    let builder = places.load_config()?.agent().await?;
    let agent = builder
        .store(places.open_store().await?)
        .lease(LEASE)
        .build()?;
    let budget = batch
        .max_tokens
        .into_iter()
        .fold(Budget::new(), Budget::max_tokens);
    let budget = batch.max_cost.into_iter().fold(budget, Budget::max_cost);
    agent.chain().check_budget(&budget)?;
    let concurrency = batch.concurrency as usize;
    let runner = Arc::new(Runner {
        agent,
        batch,
        budget,
    });

    let bar = progress_bar();
    let mut jobs = pin!(jobs::read(BufReader::new(stdin())).fuse());
    let mut interrupted = pin!(interrupt::requested());
    let (mut running, mut tally) = (JoinSet::new(), Tally::default());
    while !(jobs.is_done() && running.is_empty()) {
        tokio::select! {
            job = jobs.next(), if running.len() < concurrency && !jobs.is_done() => if let Some(job) = job {
                running.spawn(runner.clone().run(job));
                bar.inc_length(1);
            },
            Some(joined) = running.join_next() => {
                let result = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                tally.failed += u64::from(result["status"] == "failed");
                tally.paused += u64::from(result["status"] == "paused");
                bar.set_message(format!("{} failed, ${:.4}", tally.failed, runner.budget.spent_cost()));
                bar.inc(1);
                if let Err(error) = terminal::try_json_line(&result) {
                    terminal::error(format_args!("results cannot be written: {error}"));
                    running.shutdown().await;
                    runner.agent.drain().await;
                    return Ok(Exit::Failed);
                }
            }
            () = &mut interrupted => {
                running.shutdown().await;
                return Ok(interrupt::wind_down(&runner.agent).await);
            }
        }
    }
    Ok(match tally {
        Tally { failed: 1.., .. } => Exit::Failed,
        Tally { paused: 1.., .. } => Exit::Paused,
        Tally { .. } => Exit::Completed,
    })
}

impl Runner {
    async fn run(self: Arc<Self>, job: Job) -> Value {
        let ended = match &job.prompt {
            Ok(prompt) => self.turn(&job, prompt).await,
            Err(fault) => Err(job.error(fault)),
        };
        let mut result = ended.map_or_else(
            |error| error.summary(),
            |outcome| outcome.record().summary(),
        );
        (result["id"], result["line"]) = (job.id, json!(job.line));
        result
    }

    async fn turn(&self, job: &Job, prompt: &str) -> Result<Outcome<Value>, Error> {
        let turn = || {
            self.batch
                .caller
                .sign(self.agent.turn((), prompt))
                .budget(&self.budget)
        };
        let id = match (&self.batch.name, &job.id) {
            (None, _) => return turn().await,
            (Some(name), Value::String(id)) => format!("{name}/{id}"),
            (Some(name), Value::Number(id)) => format!("{name}/{id}"),
            (Some(_), _) => {
                return Err(job.error("a named batch needs an `id` that is a string or a number"));
            }
        };
        // A dead owner's lease runs out in this time. A live owner's does not, and that is a real
        // conflict.
        let give_up = Instant::now() + LEASE + LEASE_RECHECK;
        loop {
            match turn().id(&*id).await {
                Err(error) if is_owned(&error) && Instant::now() < give_up => {
                    sleep(LEASE_RECHECK).await
                }
                ended => return ended,
            }
        }
    }
}

fn is_owned(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && error.advice() == Advice::TryLater
}

/// Lines are read as they are needed, so the total is what has been read so far.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{spinner} {bar:24} {pos}/{len} read · {per_sec:1} · {msg} · {elapsed}",
    );
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    terminal::progress(bar.with_finish(ProgressFinish::AndLeave))
}
