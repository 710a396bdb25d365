//! Sending the requests.

use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt as _, stream};

use super::Report;
use super::lone_tier::LoneTier;
use super::tally::Tally;
use crate::providers::{Input, Level};
use crate::{Agent, Chain, Error, Record};

/// Enough to suggest timeouts even if a few fail.
const DEFAULT_REQUESTS: usize = 30;
const QUESTION: &str = "In about sixty words, why is the sky blue?";

/// Measures each tier of a chain by itself, one tier after another, with real requests that are
/// billed.
///
/// There is no retry, fallback, breaker or `max_concurrency`, and the chain's health is not
/// touched.
#[derive(Clone)]
#[must_use]
pub struct Bench {
    requests: Option<usize>,
    concurrency: usize,
    actor: Option<Arc<str>>,
    grants: Vec<String>,
    on_progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

/// How far a [`Bench`] or a [`Replay`](super::Replay) has come, in requests or in turns.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The tier that is being measured.
    pub tier: &'a str,
    /// How many have ended, over all tiers.
    pub done: usize,
    /// How many there will be.
    pub total: usize,
}

impl Bench {
    /// A bench that sends one request at a time.
    pub fn new() -> Self {
        Self {
            requests: None,
            concurrency: 1,
            actor: None,
            grants: Vec::new(),
            on_progress: Arc::new(|_| {}),
        }
    }

    /// How many requests each tier gets. The default is 30. With [prompts](Self::replay) it counts
    /// turns, which go round them, and the default is one for each prompt.
    pub fn requests(self, requests: usize) -> Self {
        Self {
            requests: Some(requests),
            ..self
        }
    }

    /// How many are in flight at once.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self {
            concurrency,
            ..self
        }
    }

    /// On whose instruction the turns of [prompts](Self::replay) run.
    pub fn actor(self, actor: impl Into<Arc<str>>) -> Self {
        Self {
            actor: Some(actor.into()),
            ..self
        }
    }

    /// Adds grants that the turns of [prompts](Self::replay) hold.
    pub fn grants(mut self, grants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.grants.extend(grants.into_iter().map(Into::into));
        self
    }

    /// Calls `report` as each tier begins and as each request or turn ends.
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self {
            on_progress: Arc::new(report),
            ..self
        }
    }

    /// Asks each tier a short question with no tools, so any chain will do.
    pub async fn run<L: Level>(&self, chain: &Chain<L>) -> Result<Report, Error> {
        self.measure(
            chain,
            self.requests.unwrap_or(DEFAULT_REQUESTS),
            |tier, number| {
                // The number keeps a caching gateway from answering in the model's place.
                let call = tier.call(format!("Question {number}. {QUESTION}"));
                async { Ok(call.await?.record) }
            },
        )
        .await
    }

    /// Runs `prompts` through the agent on each tier, and so also reports the tiers'
    /// [`Conduct`](super::Conduct).
    ///
    /// Reads and checks run for real, with what `context` makes for each turn. A write or a
    /// consequential call passes its gates and is then answered by a stub. Nothing waits for a
    /// person, and nothing is stored. For stored turns, use [`Replay`](super::Replay).
    pub async fn replay<Ctx: Send + Sync + 'static, Out>(
        &self,
        agent: &Agent<Ctx, Out>,
        context: impl Fn() -> Ctx,
        prompts: impl IntoIterator<Item = impl Into<Input>>,
    ) -> Result<Report, Error> {
        let prompts: Vec<Input> = prompts.into_iter().map(Into::into).collect();
        if prompts.is_empty() {
            return Err(Error::bad_input("there are no prompts to replay"));
        }
        self.measure(
            agent.chain(),
            self.requests.unwrap_or(prompts.len()),
            |tier, number| {
                let prompt = prompts[number % prompts.len()].clone();
                let mut turn = agent
                    .rehearsal(tier)
                    .turn(context(), prompt)
                    .grants(&self.grants);
                if let Some(actor) = &self.actor {
                    turn = turn.actor(actor.clone());
                }
                async { Ok(turn.await?.completed()?.record) }
            },
        )
        .await
    }

    async fn measure<L: Level, Sample: Future<Output = Result<Record, Error>>>(
        &self,
        chain: &Chain<L>,
        samples: usize,
        sample: impl Fn(Chain, usize) -> Sample,
    ) -> Result<Report, Error> {
        if samples == 0 || self.concurrency == 0 {
            return Err(Error::bad_input(
                "requests and concurrency must be above zero",
            ));
        }
        let tiers = LoneTier::each_of(chain)?;
        let total = samples.saturating_mul(tiers.len());
        let mut tally = Tally::default();
        let mut done = 0;
        for tier in tiers {
            tally.enrol(&tier.id);
            (self.on_progress)(Progress {
                tier: &tier.id,
                done,
                total,
            });
            let started = stream::iter(0..samples).map(|number| sample(tier.chain(), number));
            let mut ended = started.buffer_unordered(self.concurrency);
            while let Some(result) = ended.next().await {
                match &result {
                    Ok(record) => tally.add(record),
                    Err(error) => tally.add(error.record().ok_or_else(|| error.clone())?),
                }
                done += 1;
                (self.on_progress)(Progress {
                    tier: &tier.id,
                    done,
                    total,
                });
            }
        }
        Ok(tally.into_report())
    }
}

impl Default for Bench {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bench")
            .field("requests", &self.requests)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
