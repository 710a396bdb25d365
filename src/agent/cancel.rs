//! Cancelling a stored turn, whichever process has it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::child::failure_of;
use super::lookup::unknown_turn;
use super::machine::cancellation;
use crate::record::{Action, CallOutcome, Cause, ChildReport, Event, Record, Status};
use crate::run::{Background, Journal, Log};
use crate::store::{Lease, Store, StoreError};
use crate::{BoxFuture, Error, facts};

/// Long enough for one append. If this process dies first, the turn is soon free again.
const LEASE: Duration = Duration::from_secs(6);
const RECHECK: Duration = Duration::from_millis(250);

/// Ends a stored turn for good, and gives its record. It then stands failed as
/// [`Cancelled`](crate::ErrorKind::Cancelled): its held calls are denied, its child turns that
/// have not ended are cancelled, nothing resumes it, and a later turn can follow it.
///
/// If the turn has an owner, in this process or another, this waits for it. The owner hears of it
/// at its next renewal, and first finishes a write that has started. Dropping this future does not
/// take the request back.
///
/// Cancelling twice is harmless. A turn that has completed is a
/// [conflict](crate::ErrorKind::Conflict).
///
/// ```
/// # use tierline::testing::{Say, Script};
/// use tierline::{Agent, Chain, Context, Effect, ErrorKind, Tool, store};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tierline::Error> {
/// # let chain = Chain::new("chain", Script::new([Say::call("refund", "{}")]).forced("model"));
/// # let refund = Tool::new("refund", "", Effect::Consequential, async |_: Context, ()| Ok(()));
/// let store = store::memory();
/// let agent = Agent::builder("support", chain).tool(refund).store(store.clone()).build()?;
/// agent.turn((), "Refund it.").id("ticket-7").await?; // pauses for an approval
///
/// let record = tierline::cancel(&store, "ticket-7").await?;
/// assert_eq!(record.failure().map(|(kind, _)| kind), Some(ErrorKind::Cancelled));
/// assert!(record.pending().is_empty());
/// # Ok(()) }
/// ```
pub async fn cancel(store: &Arc<dyn Store>, turn: &str) -> Result<Record, Error> {
    loop {
        let seen = store.load(turn).await?.ok_or_else(|| unknown_turn(turn))?;
        if cancellation(&seen)?.is_empty() {
            return Ok(seen);
        }
        match claim(store, turn, false).await {
            Ok(Some((journal, record))) => return end(store, journal, record).await,
            Ok(None) => return Err(unknown_turn(turn)),
            Err(StoreError::Conflict(_)) => store.request_cancel(turn).await?,
            Err(error) => return Err(error.into()),
        };
        sleep(RECHECK).await;
    }
}

async fn end(store: &Arc<dyn Store>, journal: Journal, record: Record) -> Result<Record, Error> {
    let log = Log::new(record, Some(journal), None, Vec::new());
    let children = cancel_children(Some(store), &log).await;
    // The turn may have completed between the look and the claim.
    let events = children.and_then(|()| log.read(cancellation));
    log.close(events.clone().unwrap_or_default()).await?;
    events.map(|_| log.take_record())
}

/// Cancels each child that a turn's calls wait for, and settles those calls. The children go first,
/// so that a crash cannot leave one of them open under a parent that has ended.
///
/// It is boxed because children have children.
pub(super) fn cancel_children<'a>(
    store: Option<&'a Arc<dyn Store>>,
    log: &'a Log,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        for action in log.read(Record::actions) {
            stop_child(store, log, &action, Cause::Cancelled).await?;
        }
        Ok(())
    })
}

/// Cancels the child that a call waits for, if there is one, and settles the call with this cause.
pub(super) async fn stop_child(
    store: Option<&Arc<dyn Store>>,
    log: &Log,
    action: &Action,
    cause: Cause,
) -> Result<(), Error> {
    let Some(turn) = action.open_child() else {
        return Ok(());
    };
    let child = match store {
        Some(store) => cancel_child(store, turn).await?,
        None => log.read(|record| record.child(turn)?.record.clone()),
    };
    let Some(child) = child else {
        log.note(action.give_up());
        return Ok(());
    };
    // Nobody can answer its calls any more.
    let mut report = ChildReport::new(action.id(), &child, true);
    report.pending.clear();
    log.note(Event::Reported(Arc::new(report)));
    log.note(if child.status() == Status::Completed {
        let fact = facts::ran_without_result(facts::LEFT_OUT);
        action.settle(CallOutcome::Ran, None, fact)
    } else {
        let fact = facts::failed(&failure_of(&child));
        action.settle(CallOutcome::Failed, Some(cause), fact)
    });
    Ok(())
}

/// Whoever had the child had the parent too, so there is no owner to wait for.
async fn cancel_child(store: &Arc<dyn Store>, turn: &str) -> Result<Option<Record>, Error> {
    match claim(store, turn, true).await? {
        Some((journal, child)) if child.status() == Status::Completed => {
            journal.close().await?;
            Ok(Some(child))
        }
        Some((journal, child)) => end(store, journal, child).await.map(Some),
        None => Ok(None),
    }
}

async fn claim(
    store: &Arc<dyn Store>,
    turn: &str,
    force: bool,
) -> Result<Option<(Journal, Record)>, StoreError> {
    // No agent waits for this work.
    let busy = Background::default().enter();
    Journal::claim(store.clone(), Lease::new(turn, LEASE), force, busy).await
}
