//! A worker that is told which turns to take, by callers that ask side by side.

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::Worker;
use super::recovery::{Fate, MOST_DEATHS, SUSPECT_FROM, give_up, recover};
use crate::Error;
use crate::agent::lookup;
use crate::agent::ownership::Ownership;
use crate::record::{Record, Timestamp};
use crate::store::StoreError;

/// Limits how many turns run at once.
pub(super) struct Places {
    count: u32,
    free: Semaphore,
    /// Held until a turn has its places. One that was claimed while a suspect ran would be blamed
    /// for that one's death.
    claiming: Mutex<()>,
}

impl Places {
    pub(super) fn new(count: usize) -> Self {
        let count = count.min(Semaphore::MAX_PERMITS);
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        Self {
            count,
            free: Semaphore::new(count as usize),
            claiming: Mutex::new(()),
        }
    }

    /// It is `None` only if the semaphore is closed, which this one never is.
    async fn take(&self, count: u32) -> Option<SemaphorePermit<'_>> {
        self.free.acquire_many(count).await.ok()
    }
}

pub(super) async fn run<Ctx: Send + Sync + 'static, Out>(
    worker: &Worker<Ctx, Out>,
    turn: &str,
) -> Result<Record, Error> {
    if let Some(Fate::Left(error) | Fate::Stopped(error)) = claim_and_run(worker, turn).await? {
        return Err(error);
    }
    let record = lookup::find_own(&worker.agent.definition, turn).await?;
    if record.state().goes_on(Timestamp::now()) {
        return Err(StoreError::Conflict(format!(
            "turn `{turn}` has work that this worker may not take now: the turn has another \
            owner, was stopped on purpose, or has waited for longer than `recover_within`"
        ))
        .into());
    }
    Ok(record)
}

async fn claim_and_run<Ctx: Send + Sync + 'static, Out>(
    worker: &Worker<Ctx, Out>,
    turn: &str,
) -> Result<Option<Fate>, Error> {
    let store = worker.check()?;
    let places = &worker.places;
    let busy = worker.agent.definition.background.enter();
    let claiming = places.claiming.lock().await;
    let _place = places.take(1).await;
    if busy.is_shutting_down() {
        return Ok(None);
    }
    let mut search = worker.search();
    search.only = Some(turn.into());
    let Some(claimed) = store.claim_orphan(&search).await? else {
        return Ok(None);
    };
    let Some(ownership) = Ownership::of_orphan(store, search.lease(turn), busy).await? else {
        return Ok(None);
    };
    if claimed.deaths >= MOST_DEATHS {
        return Ok(Some(give_up(ownership, claimed.deaths).await));
    }
    let is_suspect = claimed.deaths >= SUSPECT_FROM;
    let _other_places = places
        .take(if is_suspect { places.count - 1 } else { 0 })
        .await;
    drop(claiming);
    let recovery = recover(worker.agent.clone(), worker.resume.clone(), ownership);
    Ok(Some(recovery.await))
}
