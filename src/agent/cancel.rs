//! Cancelling a stored turn, whichever process has it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::lookup::unknown_turn;
use super::machine::cancellation;
use crate::Error;
use crate::record::Record;
use crate::run::{Journal, Log};
use crate::store::{Lease, Store, StoreError};

/// Long enough for one append. If this process dies first, the turn is soon free again.
const LEASE: Duration = Duration::from_secs(6);
const RECHECK: Duration = Duration::from_millis(250);

/// Ends a stored turn for good, and gives its record. It then stands failed as
/// [`Cancelled`](crate::ErrorKind::Cancelled): its held calls are denied, nothing resumes it, and a
/// later turn can follow it.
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
        // No agent waits for this work, so nobody listens to the other end.
        let (_, busy) = watch::channel(());
        match Journal::claim(store.clone(), Lease::new(turn, LEASE), false, busy).await {
            Ok(Some((journal, record))) => return end(journal, record).await,
            Ok(None) => return Err(unknown_turn(turn)),
            Err(StoreError::Conflict(_)) => store.request_cancel(turn).await?,
            Err(error) => return Err(error.into()),
        };
        sleep(RECHECK).await;
    }
}

async fn end(journal: Journal, record: Record) -> Result<Record, Error> {
    // The turn may have completed between the look and the claim.
    let events = cancellation(&record);
    let log = Log::new(record, Some(journal), None, Vec::new());
    log.close(events.clone().unwrap_or_default()).await?;
    events.map(|_| log.take_record())
}
