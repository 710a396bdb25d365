//! Replaying stored turns on each tier, to see what it would have done with real traffic.

mod comparison;
mod figures;
mod selection;
mod standings;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{StreamExt as _, stream};

pub use self::comparison::Comparison;
pub use self::figures::{Agreement, LeftOut, Scores, Traffic};
use self::standings::{Round, Scored, Standings};
use super::lone_tier::LoneTier;
use super::{Progress, Report};
use crate::agent::rehearsal::{Replayer, Scene};
use crate::store::{Search, Store, StoreError};
use crate::{Agent, BoxFuture, Error, ToolError};

type Scorer = dyn Fn(Comparison) -> BoxFuture<'static, Result<f64, ToolError>> + Send + Sync;

/// Runs an agent's stored turns again on each tier of its chain alone, with real requests that are
/// billed, and [compares](Comparison) each with its record.
///
/// A turn gets the prompt, tools and conversation that it had, and recorded results answer its
/// calls. No tool, check or hook runs, and nothing is stored. As in a [`Bench`](super::Bench) there
/// is no retry or fallback, and the chain's health is not touched. Nor is any shared budget.
/// Its requests do count against the tiers' rate limits.
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::measure::Replay;
/// use tierline::store::{self, Search};
/// use tierline::{Agent, Chain};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let model = |id| Script::new([Say::text("It left on Monday.")]).forced(id);
/// let store = store::memory();
/// let chain = Chain::new("support", model("primary")).fallback(model("candidate"));
/// let agent = Agent::builder("desk", chain).store(store.clone()).build()?;
/// agent.turn((), "Where is my kettle?").await?;
///
/// let report = Replay::new(&agent, store, Search::newest(100)).run().await?;
/// let candidate = report.tiers[1].replay.as_ref();
/// assert!(candidate.is_some_and(|it| it.turns == 1 && it.diverged.is_empty()));
/// # Ok(()) }
/// ```
#[must_use]
pub struct Replay {
    replayer: Replayer,
    store: Arc<dyn Store>,
    search: Search,
    concurrency: usize,
    scorer: Option<Box<Scorer>>,
    on_progress: Box<dyn Fn(Progress<'_>) + Send + Sync>,
}

/// The tiers of one run, and how far it has come.
struct Course {
    tiers: Vec<LoneTier>,
    done: AtomicUsize,
    total: usize,
}

impl Replay {
    /// A replay of those turns of `agent` that `search` finds in `store`, one at a time. The agent
    /// gives its id, its chain and its limits.
    pub fn new<Ctx, Out>(agent: &Agent<Ctx, Out>, store: Arc<dyn Store>, search: Search) -> Self {
        Self {
            replayer: Replayer::of(agent),
            store,
            search,
            concurrency: 1,
            scorer: None,
            on_progress: Box::new(|_| {}),
        }
    }

    /// How many stored turns are replayed at once, which is also how many are in memory. Each goes
    /// to one tier after another.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self {
            concurrency,
            ..self
        }
    }

    /// Has `score` judge each replay, those that failed too. Each tier's [`Scores`] then hold the
    /// mean. An error is counted there, and does not stop the replay.
    pub fn score<Fut>(self, score: impl Fn(Comparison) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<f64, ToolError>> + Send + 'static,
    {
        Self {
            scorer: Some(Box::new(move |comparison| Box::pin(score(comparison)))),
            ..self
        }
    }

    /// Calls `report` as each tier begins and ends each turn.
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self {
            on_progress: Box::new(report),
            ..self
        }
    }

    /// Replays the turns. One that cannot be replayed is named in [`Traffic::left_out`], and it is
    /// an error if none can.
    pub async fn run(&self) -> Result<Report, Error> {
        self.run_with(|_| {}).await
    }

    /// As [`run`](Self::run), and calls `inspect` with each comparison, since the report keeps
    /// none.
    pub async fn run_with(&self, mut inspect: impl FnMut(&Comparison)) -> Result<Report, Error> {
        if self.concurrency == 0 {
            return Err(Error::bad_input("concurrency must be above zero"));
        }
        let tiers = LoneTier::each_of(self.replayer.chain())?;
        let agent = self.replayer.agent();
        let selection = selection::select(&*self.store, &self.search, agent).await?;
        let traffic = Traffic {
            agent: agent.clone(),
            left_out: selection.unreadable,
            next: selection.next,
            ..Traffic::default()
        };
        let mut standings = Standings::new(&tiers, traffic);
        let course = Course {
            total: selection.turns.len().saturating_mul(tiers.len()),
            done: AtomicUsize::new(0),
            tiers,
        };

        let turns = &selection.turns;
        let mut rounds = stream::iter(0..turns.len())
            .map(|place| self.round(&course, place, &turns[place]))
            .buffer_unordered(self.concurrency);
        while let Some(ended) = rounds.next().await {
            match ended {
                Ok(round) => {
                    for replay in &round.replays {
                        inspect(&replay.comparison);
                    }
                    standings.add(round);
                }
                Err(left_out) => {
                    for tier in &course.tiers {
                        self.advance(&course, tier, 1);
                    }
                    standings.leave_out(left_out);
                }
            }
        }
        standings.into_report()
    }

    /// The turn is loaded once, so every tier gets the same one even if it changes in the store.
    async fn round(&self, course: &Course, place: usize, turn: &str) -> Result<Round, LeftOut> {
        let scene = self.load(turn).await.map_err(|message| LeftOut {
            turn: turn.into(),
            message,
        })?;
        let mut replays = Vec::new();
        for tier in &course.tiers {
            self.advance(course, tier, 0);
            let replayed = self.replayer.run(&scene, tier.chain()).await;
            let comparison = Comparison::new(tier.id.clone(), scene.record.clone(), replayed);
            let score = match &self.scorer {
                Some(score) => Some(score(comparison.clone()).await),
                None => None,
            };
            replays.push(Scored { comparison, score });
            self.advance(course, tier, 1);
        }
        Ok(Round {
            place,
            recorded: scene.record,
            replays,
        })
    }

    /// Requests have been paid for by now, so trouble with the store costs only this turn.
    async fn load(&self, turn: &str) -> Result<Scene, String> {
        let obstacle = match self.store.load(turn).await {
            Ok(Some(record)) => match self.replayer.scene(record) {
                Ok(scene) => return Ok(scene),
                Err(obstacle) => obstacle,
            },
            Ok(None) => "has been deleted".to_owned(),
            Err(StoreError::Unreadable(message)) => return Err(message),
            Err(error) => format!("could not be loaded: {error}"),
        };
        Err(format!("turn `{turn}` {obstacle}"))
    }

    fn advance(&self, course: &Course, tier: &LoneTier, turns: usize) {
        (self.on_progress)(Progress {
            tier: &tier.id,
            done: course.done.fetch_add(turns, Ordering::Relaxed) + turns,
            total: course.total,
        });
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("agent", self.replayer.agent())
            .field("search", &self.search)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
