//! `batch`: a turn for each line of standard input, in memory that does not grow with the batch.

pub(super) mod jobs;
mod runner;
mod tally;

use std::panic;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt as _};
use indicatif::{ProgressBar, ProgressFinish};
use tierline::{Budget, Error};
use tokio::io::{BufReader, stdin};
use tokio::task::{JoinError, JoinSet};

use self::jobs::Job;
use self::runner::{Finished, Runner};
use self::tally::Tally;
use crate::args::{Batch, Places};
use crate::terminal::{self, Exit};
use crate::{descriptors, interrupt, output};

/// Short, so that a batch which is run again after a crash soon gets its unfinished turns back.
const LEASE: Duration = Duration::from_secs(6);

/// For the standard streams, the runtime and the store.
const OWN_DESCRIPTORS: u64 = 24;

pub(super) async fn batch(places: &Places, batch: Batch) -> Result<Exit, Error> {
    secure_descriptors(batch.concurrency)?;
    let concurrency = batch.concurrency as usize;
    let runner = Arc::new(runner(places, batch).await?);

    let mut jobs = pin!(jobs::read(BufReader::new(stdin())));
    let mut interrupted = pin!(interrupt::take_on(&runner.agent));
    let mut progress = Progress::new(runner.budget.clone());
    let mut running = JoinSet::new();
    let mut takes_jobs = true;
    let exit = loop {
        if !takes_jobs && running.is_empty() {
            break progress.tally.exit();
        }
        tokio::select! {
            biased;
            () = &mut interrupted => {
                running.abort_all();
                while let Some(joined) = running.join_next().await {
                    progress.report(joined);
                }
                break interrupt::wind_down(&runner.agent).await;
            }
            Some(joined) = running.join_next() => progress.report(joined),
            job = next_job(&mut jobs), if takes_jobs && running.len() < concurrency => match job {
                Some(job) => {
                    running.spawn(runner.clone().run(job));
                    progress.bar.inc_length(1);
                }
                None => takes_jobs = false,
            },
        }
    };
    progress.finish();
    Ok(exit)
}

/// Each turn holds a connection, and the library lets tools have half of the limit.
fn secure_descriptors(concurrency: u32) -> Result<(), Error> {
    let needed = 2 * (u64::from(concurrency) + OWN_DESCRIPTORS);
    let limit = descriptors::raise_limit(needed);
    if limit >= needed {
        return Ok(());
    }
    let advice = match (limit / 2).saturating_sub(OWN_DESCRIPTORS) {
        0 => String::new(),
        most => format!(", or use --concurrency {most}"),
    };
    Err(Error::bad_input(format!(
        "--concurrency {concurrency} needs {needed} open files, and the limit is {limit}: \
         raise it (`ulimit -n`){advice}"
    )))
}

async fn runner(places: &Places, batch: Batch) -> Result<Runner, Error> {
    let (config, store) = places.open().await?;
    let mut budget = Budget::new();
    if let Some(tokens) = batch.max_tokens {
        budget = budget.max_tokens(tokens);
    }
    if let Some(dollars) = batch.max_cost {
        budget = budget.max_cost(dollars);
    }
    config.chain().check_budget(&budget)?;
    let builder = config.agent().await?.lease(config.lease().unwrap_or(LEASE));
    let named = batch
        .budgets
        .ids
        .iter()
        .map(|id| config.budget(id).cloned());
    Ok(Runner {
        named_budgets: named.collect::<Result<_, _>>()?,
        agent: builder.build()?,
        store,
        batch,
        budget,
    })
}

/// No job starts while results wait for their reader, or once they can no longer be written.
async fn next_job(jobs: &mut (impl Stream<Item = Job> + Unpin)) -> Option<Job> {
    output::stderr().caught_up().await;
    output::STDOUT.caught_up().await;
    if output::STDOUT.has_ended() {
        terminal::note("results can no longer be printed, so no further line is run");
        return None;
    }
    jobs.next().await
}

struct Progress {
    bar: ProgressBar,
    tally: Tally,
    budget: Budget,
}

impl Progress {
    /// Lines are read as they are needed, so the bar's total is what has been read so far.
    fn new(budget: Budget) -> Self {
        let template = "{spinner} {bar:24} {pos}/{len} read · {per_sec:1} · {msg} · {elapsed}";
        Self {
            bar: terminal::progress(template).with_finish(ProgressFinish::AndLeave),
            tally: Tally::default(),
            budget,
        }
    }

    fn report(&mut self, joined: Result<Finished, JoinError>) {
        let finished = match joined {
            Ok(finished) => finished,
            Err(error) if error.is_cancelled() => return,
            Err(error) => panic::resume_unwind(error.into_panic()),
        };
        terminal::json_line(&finished.result);
        self.tally += finished.tally;
        let (failed, cost) = (self.tally.failed_lines, self.budget.spent_cost());
        self.bar.set_message(format!("{failed} failed, ${cost:.4}"));
        self.bar.inc(1);
    }

    fn finish(self) {
        drop(self.bar);
        self.tally.warn_of_writes();
    }
}
