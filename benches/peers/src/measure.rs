//! Times clients against one another.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use futures_util::FutureExt as _;
use futures_util::future::LocalBoxFuture;

use crate::clients::{Client, Contender, Outcome};
use crate::stub::{Route, Stub, replies};
use crate::workload::Workload;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub rounds: NonZeroUsize,
    /// How long each client keeps starting turns in a round. It always plays at least one.
    pub round_length: Duration,
}

/// Each contender's median CPU time, user and system, for one model call.
pub async fn cpu_per_call(
    stub: &Stub,
    contenders: &[Contender],
    workload: Workload,
    schedule: Schedule,
) -> Result<Vec<Duration>> {
    let players = contenders
        .iter()
        .map(|&contender| Player::new(stub, contender, workload));
    let players = players.collect::<Result<Vec<_>>>()?;
    let turns: Vec<Task<'_>> = players
        .iter()
        .map(|player| Box::new(|| player.checked_turn().boxed_local()) as _)
        .collect();
    let calls = u32::try_from(workload.script.model_calls())?;
    Ok(interleave(&turns, schedule)
        .await?
        .into_iter()
        .map(|turn| turn / calls)
        .collect())
}

/// Something to do over and over.
pub type Task<'a> = Box<dyn Fn() -> LocalBoxFuture<'a, Result<()>> + 'a>;

/// Each task's median CPU time. They take turns, so that a slow spell on the machine falls on all
/// alike.
pub async fn interleave(tasks: &[Task<'_>], schedule: Schedule) -> Result<Vec<Duration>> {
    // The warm-up, which also opens the connection.
    for task in tasks {
        task().await?;
    }
    let mut samples = vec![Vec::new(); tasks.len()];
    for _ in 0..schedule.rounds.get() {
        for (task, samples) in tasks.iter().zip(&mut samples) {
            samples.push(sample(task, schedule.round_length).await?);
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

/// A client set up for one workload, with the outcome that its turns must have.
pub struct Player {
    contender: Contender,
    workload: Workload,
    client: Box<dyn Client>,
    answer: String,
    reply_bytes: usize,
}

impl Player {
    pub fn new(stub: &Stub, contender: Contender, workload: Workload) -> Result<Self> {
        let Workload {
            script, streamed, ..
        } = workload;
        let reply_length = |step| replies::body(script, step, streamed).len();
        Ok(Self {
            contender,
            workload,
            client: contender.client(&stub.base_url(Route::Turn(script)), workload)?,
            answer: script.answer(),
            reply_bytes: (0..script.model_calls()).map(reply_length).sum(),
        })
    }

    pub async fn checked_turn(&self) -> Result<()> {
        let checked = self
            .client
            .turn()
            .await
            .and_then(|outcome| self.check(outcome));
        checked.with_context(|| {
            format!(
                "{} failed the {} workload",
                self.contender, self.workload.name
            )
        })
    }

    fn check(&self, outcome: Outcome) -> Result<()> {
        match outcome {
            Outcome::Answer(answer) => ensure!(answer == self.answer, "wrong answer: {answer:?}"),
            Outcome::ReplyBytes(bytes) => {
                ensure!(bytes == self.reply_bytes, "wrong length: {bytes}")
            }
        }
        Ok(())
    }
}

/// The mean CPU time of a task over as many runs as start within `length`.
async fn sample(task: &Task<'_>, length: Duration) -> Result<Duration> {
    let deadline = Instant::now() + length;
    let start = ProcessTime::try_now()?;
    let mut runs = 0;
    while runs == 0 || Instant::now() < deadline {
        task().await?;
        runs += 1;
    }
    Ok(start.try_elapsed()? / runs)
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort_unstable();
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2
}
