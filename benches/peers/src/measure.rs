//! Times clients against one another.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;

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
    let mut players = Vec::new();
    for &contender in contenders {
        let player = Player::new(stub, contender, workload)?;
        // The warm-up, which also opens the connection.
        player.checked_turn().await?;
        players.push((player, Vec::new()));
    }
    // Interleaved, so that a slow spell on the machine falls on every client alike.
    for _ in 0..schedule.rounds.get() {
        for (player, samples) in &mut players {
            samples.push(player.sample(schedule.round_length).await?);
        }
    }
    Ok(players.into_iter().map(|(_, samples)| median(samples)).collect())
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
        let Workload { script, streamed, .. } = workload;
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
        let checked = self.client.turn().await.and_then(|outcome| self.check(outcome));
        checked.with_context(|| format!("{} failed the {} workload", self.contender, self.workload.name))
    }

    fn check(&self, outcome: Outcome) -> Result<()> {
        match outcome {
            Outcome::Answer(answer) => ensure!(answer == self.answer, "wrong answer: {answer:?}"),
            Outcome::ReplyBytes(bytes) => ensure!(bytes == self.reply_bytes, "wrong length: {bytes}"),
        }
        Ok(())
    }

    /// The mean CPU time of a model call over as many whole turns as start within `length`.
    async fn sample(&self, length: Duration) -> Result<Duration> {
        let deadline = Instant::now() + length;
        let start = ProcessTime::try_now()?;
        let mut calls = 0;
        while calls == 0 || Instant::now() < deadline {
            self.checked_turn().await?;
            calls += self.workload.script.model_calls();
        }
        Ok(start.try_elapsed()? / u32::try_from(calls)?)
    }
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort_unstable();
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2
}
