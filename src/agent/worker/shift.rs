//! A worker at work: claiming turns, running them side by side, and counting what became of them.

use std::collections::HashSet;
use std::panic;
use std::sync::Arc;

use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use super::recovery::{Fate, MOST_DEATHS, SUSPECT_FROM, give_up, recover};
use super::{Recovered, Worker};
use crate::agent::ownership::Ownership;
use crate::record::ErrorKind;
use crate::run::Busy;
use crate::store::{Store, StoreError};
use crate::{Advice, Error};

const MOST_REMEMBERED: usize = 10_000;

pub(super) struct Shift<Ctx, Out> {
    worker: Worker<Ctx, Out>,
    store: Arc<dyn Store>,
    pub(super) busy: Busy,
    running: JoinSet<(Arc<str>, Fate)>,
    pub(super) recovered: Recovered,
    /// The turns that it has said it cannot resume, so that it says so once.
    left: HashSet<Arc<str>>,
    pub(super) store_failure: Option<Error>,
}

impl<Ctx: Send + Sync + 'static, Out: 'static> Shift<Ctx, Out> {
    pub(super) fn begin(worker: Worker<Ctx, Out>) -> Result<Self, Error> {
        Ok(Self {
            store: worker.check()?.clone(),
            busy: worker.agent.definition.background.enter(),
            worker,
            running: JoinSet::new(),
            recovered: Recovered::default(),
            left: HashSet::new(),
            store_failure: None,
        })
    }

    /// Starts each turn that can be claimed, oldest first.
    pub(super) async fn sweep(&mut self) -> Result<(), StoreError> {
        let mut after = None;
        let mut began = Instant::now();
        let mut ran_before = self.recovered.turns;
        loop {
            self.wait_until_at_most(self.worker.concurrency - 1).await;
            if self.busy.is_shutting_down() {
                return Ok(());
            }
            // While new turns keep coming, an older one that got work since would never be reached.
            if began.elapsed() >= self.worker.pause() && self.recovered.turns > ran_before {
                after = None;
                began = Instant::now();
                ran_before = self.recovered.turns;
            }
            let mut search = self.worker.search();
            search.after = after;
            let Some(claimed) = self.store.claim_orphan(&search).await? else {
                return Ok(());
            };
            after = Some(claimed.turn.clone());
            let lease = search.lease(claimed.turn.clone());
            match Ownership::of_orphan(&self.store, lease, self.busy.clone()).await {
                Ok(Some(ownership)) => self.start(ownership, claimed.deaths).await,
                Ok(None) => {}
                // In either case its lease is left to run out.
                Err(error) if error.advice() == Advice::TryLater => {
                    self.count(&claimed.turn, Fate::Stopped(error));
                }
                Err(error) => self.count(&claimed.turn, Fate::Left(error)),
            }
        }
    }

    async fn start(&mut self, ownership: Ownership, deaths: u32) {
        let turn: Arc<str> = ownership.record().turn().into();
        if deaths >= MOST_DEATHS {
            let fate = give_up(ownership, deaths).await;
            return self.count(&turn, fate);
        }
        let is_suspect = deaths >= SUSPECT_FROM;
        if is_suspect {
            self.wait_until_at_most(0).await;
        }
        let recovery = recover(
            self.worker.agent.clone(),
            self.worker.resume.clone(),
            ownership,
        );
        let task = async move { (turn, recovery.await) };
        self.running.spawn(task.with_current_subscriber());
        if is_suspect {
            self.wait_until_at_most(0).await;
        }
    }

    /// Counts the turns that have ended, and waits until at most `running` have not.
    pub(super) async fn wait_until_at_most(&mut self, running: usize) {
        while let Some(joined) = self.running.try_join_next() {
            self.count_task(joined);
        }
        while self.running.len() > running
            && let Some(joined) = self.running.join_next().await
        {
            self.count_task(joined);
        }
    }

    fn count_task(&mut self, joined: Result<(Arc<str>, Fate), JoinError>) {
        match joined.map_err(JoinError::try_into_panic) {
            Ok((turn, fate)) => self.count(&turn, fate),
            Err(Ok(payload)) => panic::resume_unwind(payload),
            // The runtime is shutting down.
            Err(Err(_cancelled)) => {}
        }
    }

    fn count(&mut self, turn: &Arc<str>, fate: Fate) {
        match fate {
            Fate::Ran => self.recovered.turns += 1,
            Fate::GivenUp => self.recovered.given_up += 1,
            Fate::Left(error) => {
                if self.left.len() == MOST_REMEMBERED {
                    self.left.clear();
                }
                if self.left.insert(turn.clone()) {
                    warn!("turn `{turn}` cannot be recovered here: {error}");
                    self.recovered.left += 1;
                }
            }
            Fate::Stopped(error) if error.kind() == ErrorKind::Store => {
                warn!("the recovery of turn `{turn}` stopped: {error}");
                self.store_failure = Some(error);
            }
            Fate::Stopped(_) => {}
        }
    }
}
