//! A worker at work: claiming turns, running them side by side, and counting what became of them.

use std::collections::HashSet;
use std::panic;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::task::{JoinError, JoinSet};
use tracing::instrument::WithSubscriber as _;
use tracing::{info, warn};

use super::{Orphan, Recovered, Resume, Worker};
use crate::agent::launch::Launch;
use crate::agent::machine::{Command, surrender};
use crate::agent::ownership::Ownership;
use crate::record::{ErrorKind, Status};
use crate::run::Busy;
use crate::store::{OrphanSearch, Store, StoreError};
use crate::{Agent, Error, tool};

/// After this many recoveries of a turn have died, it is failed.
const MOST_DEATHS: u32 = 5;
/// After this many, it runs alone, so that it takes no other turn with it.
const SUSPECT_FROM: u32 = 3;
/// The caller's function holds the turn's lease while it runs.
const RESUME_TIMEOUT: Duration = Duration::from_mins(1);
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

enum Fate {
    Ran,
    GivenUp,
    Left(Error),
    /// Another owner, a shutdown or the store stopped it.
    Stopped(Error),
}

impl<Ctx: Send + Sync + 'static, Out: 'static> Shift<Ctx, Out> {
    pub(super) fn begin(worker: Worker<Ctx, Out>) -> Result<Self, Error> {
        let definition = &worker.agent.definition;
        let Some(store) = definition.store.clone() else {
            let agent = &definition.id;
            return Err(Error::setup(format!(
                "the agent `{agent}` has no store to recover turns from"
            )));
        };
        Ok(Self {
            store,
            busy: definition.background.enter(),
            worker,
            running: JoinSet::new(),
            recovered: Recovered::default(),
            left: HashSet::new(),
            store_failure: None,
        })
    }

    /// Starts each turn that can be claimed, oldest first.
    pub(super) async fn sweep(&mut self) -> Result<(), StoreError> {
        let definition = self.worker.agent.definition.clone();
        let mut after = None;
        loop {
            self.wait_until_at_most(self.worker.concurrency - 1).await;
            if self.busy.is_shutting_down() {
                return Ok(());
            }
            let agent = definition.id.clone();
            let search =
                OrphanSearch::new(agent, definition.recover_within, after, definition.lease);
            let Some(claimed) = self.store.claim_orphan(&search).await? else {
                return Ok(());
            };
            after = Some(claimed.turn.clone());
            let lease = search.lease(claimed.turn.clone());
            match Ownership::of_orphan(&self.store, lease, self.busy.clone()).await {
                Ok(Some(ownership)) => self.start(ownership, claimed.deaths).await,
                Ok(None) => {}
                // Its lease is left to run out.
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

async fn recover<Ctx: Send + Sync + 'static, Out>(
    agent: Agent<Ctx, Out>,
    resume: Arc<Resume<Ctx, Out>>,
    ownership: Ownership,
) -> Fate {
    let record = ownership.record().clone();
    let id = record.turn().to_owned();
    let made = tool::within(RESUME_TIMEOUT, async {
        resume(Orphan { agent, record }).await
    })
    .await;
    let ready = made
        .map_err(|why| Error::setup(why.to_string()))
        .and_then(|turn| {
            let (setup, resumed) = turn.into_parts();
            if *resumed.turn.id != *id || !matches!(resumed.command, Command::Resume) {
                return Err(Error::setup(
                    "the worker's function must give the orphan's own `resume`",
                ));
            }
            let mut launch = Launch::new(setup, None);
            launch.check_orphan(ownership.record())?;
            Ok((launch, resumed.terms.still_granted))
        });
    let (launch, still_granted) = match ready {
        Ok(ready) => ready,
        Err(error) => {
            return ownership
                .hand_over()
                .await
                .map_or_else(Fate::Stopped, |()| Fate::Left(error));
        }
    };
    info!("recovering turn `{id}`");
    match launch
        .drive::<Value>(ownership, &Command::Resume, still_granted)
        .await
    {
        Ok(_) => Fate::Ran,
        Err(error) if matches!(error.kind(), ErrorKind::Store | ErrorKind::Conflict) => {
            Fate::Stopped(error)
        }
        Err(error) => {
            warn!("turn `{id}` was recovered, and failed: {error}");
            Fate::Ran
        }
    }
}

async fn give_up(ownership: Ownership, deaths: u32) -> Fate {
    let record = ownership.record();
    let message = format!(
        "{deaths} recoveries of turn `{}` have died, so it is not recovered again",
        record.turn()
    );
    warn!("{message}");
    // A turn that has completed stays so. Its draft is listed as `unknown`.
    let events = match record.status() {
        Status::Completed => Vec::new(),
        _ => surrender(record, message),
    };
    match ownership.into_log(None, Vec::new()).close(events).await {
        Ok(()) => Fate::GivenUp,
        Err(error) => Fate::Stopped(error),
    }
}
