//! The turn for one line of a batch.

use std::sync::{Arc, Once};
use std::time::Duration;

use serde_json::{Value, json};
use tierline::store::Store;
use tierline::{Advice, Budget, Error, ErrorKind, Event, Outcome, Record};
use tokio::time::sleep;

use super::jobs::Job;
use super::tally::Tally;
use crate::args::Batch;
use crate::setup::FileAgent;
use crate::terminal;

const OWNER_RECHECK: Duration = Duration::from_millis(500);

pub(super) struct Runner {
    pub(super) agent: FileAgent,
    pub(super) store: Arc<dyn Store>,
    pub(super) batch: Batch,
    /// This run's own limits and spending.
    pub(super) budget: Budget,
    pub(super) named_budgets: Vec<Budget>,
}

/// What became of one line.
pub(super) struct Finished {
    pub(super) result: Value,
    pub(super) tally: Tally,
}

impl Runner {
    pub(super) async fn run(self: Arc<Self>, job: Job) -> Finished {
        let ended = self.turn(&job).await;
        let mut result = match &ended {
            Ok(outcome) => outcome.record().summary(),
            Err(error) => error.summary(),
        };
        result["id"] = job.id;
        result["line"] = json!(job.line);
        Finished {
            result,
            tally: Tally::of(&ended),
        }
    }

    async fn turn(&self, job: &Job) -> Result<Outcome<Value>, Error> {
        let input = job.input().await?;
        let turn = |input| {
            let mut turn = self.agent.turn((), input).budget(&self.budget);
            for budget in &self.named_budgets {
                turn = turn.budget(budget);
            }
            self.batch.caller.sign(turn)
        };
        let id = match (&self.batch.name, &job.id) {
            (None, _) => return turn(input).await,
            (Some(name), Value::String(id)) => format!("{name}/{id}"),
            (Some(name), Value::Number(id)) => format!("{name}/{id}"),
            (Some(_), _) => {
                return Err(job.error("a named batch needs an `id` that is a string or a number"));
            }
        };
        // Another owner either finishes the turn, or dies and its lease runs out.
        loop {
            match turn(input.clone()).id(&*id).await {
                Err(error) if is_owned(&error) && !self.was_taken_over(&error).await => {
                    static NOTE: Once = Once::new();
                    NOTE.call_once(|| terminal::note("waiting for lines that another run has"));
                    sleep(OWNER_RECHECK).await;
                }
                ended => return ended,
            }
        }
    }

    /// Whether the turn was this run's until someone resumed it, who must then be left alone. A run
    /// that only lost the race to create the turn gets the same conflict.
    async fn was_taken_over(&self, conflict: &Error) -> bool {
        let Some(ours) = conflict.record() else {
            return false;
        };
        match self.store.load(ours.turn()).await {
            Ok(Some(stored)) => times_resumed(&stored) > times_resumed(ours),
            Ok(None) | Err(_) => true,
        }
    }
}

fn is_owned(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && error.advice() == Advice::TryLater
}

fn times_resumed(record: &Record) -> usize {
    let entries = record.entries().iter();
    entries
        .filter(|entry| entry.event == Event::Resumed)
        .count()
}
