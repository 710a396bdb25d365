//! Turns that no caller waits for: one that runs here, and one that is left to a worker.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;
use tracing::instrument::WithSubscriber as _;
use tracing::{Instrument as _, warn};

use super::Outcome;
use super::machine::Work;
use super::setup::Setup;
use crate::record::{Event, Record, Status};
use crate::{Error, ErrorKind};

pub(super) async fn detach<Ctx, Fut>(
    mut setup: Setup<Ctx>,
    run: impl FnOnce(Setup<Ctx>) -> Fut,
) -> Result<Arc<str>, Error>
where
    Fut: Future<Output = Result<Outcome<Value>, Error>> + Send + 'static,
{
    require_store(&setup)?;
    let (on_stored, stored) = oneshot::channel();
    // The caller may have stopped waiting.
    let report = move |turn| drop(on_stored.send(turn));
    setup.on_stored.push(Box::new(report));
    let turn = run(setup);
    let task = async move {
        turn.await.inspect_err(|error| {
            if let Some(record) = error.record() {
                warn!("the detached turn `{}` stopped: {error}", record.turn());
            }
        })
    };
    let task = tokio::spawn(task.in_current_span().with_current_subscriber());
    if let Ok(turn) = stored.await {
        return Ok(turn);
    }
    // It was turned away, or it had nothing left to do.
    let cut_off = |error| Error::of(ErrorKind::Store, format!("the turn was cut off: {error}"));
    Ok(task.await.map_err(cut_off)??.record().turn().into())
}

pub(super) async fn enqueue<Ctx, Fut>(
    mut setup: Setup<Ctx>,
    run: impl FnOnce(Setup<Ctx>) -> Fut,
) -> Result<Arc<str>, Error>
where
    Fut: Future<Output = Result<Outcome<Value>, Error>>,
{
    require_store(&setup)?;
    if setup.cancel_signal.is_some() {
        return Err(Error::bad_input(
            "`cancel_when` cannot reach a worker: use `cancel` on a turn that is enqueued",
        ));
    }
    setup.is_enqueued = true;
    Ok(run(setup).await?.record().turn().into())
}

/// Refuses to enqueue work that no worker would take, or that one would do with too many grants.
pub(super) fn check_enqueued(
    record: &Record,
    work: &Work,
    still_granted: Option<&BTreeSet<String>>,
) -> Result<(), Error> {
    let turn = record.turn();
    if record.status() == Status::Failed && !work.first_events.contains(&Event::Resumed) {
        return Err(Error::bad_input(format!(
            "turn `{turn}` has failed, so no worker takes it: await the decision on its draft"
        )));
    }
    if still_granted.is_some_and(|held| !held.is_superset(&work.machine.start.grants)) {
        return Err(Error::bad_input(format!(
            "a worker would run turn `{turn}` with all the grants that it began with: take them \
            away with `still_granted` in the worker's function"
        )));
    }
    Ok(())
}

fn require_store<Ctx>(setup: &Setup<Ctx>) -> Result<(), Error> {
    if setup.definition.store.is_none() {
        let agent = &setup.definition.id;
        return Err(Error::setup(format!(
            "the agent `{agent}` has no store, so a turn that nobody waits for would be lost"
        )));
    }
    Ok(())
}
