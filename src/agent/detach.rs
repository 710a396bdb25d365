//! Running a turn that no caller waits for.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;
use tracing::instrument::WithSubscriber as _;
use tracing::{Instrument as _, warn};

use super::Outcome;
use super::setup::Setup;
use crate::{Error, ErrorKind};

pub(super) async fn detach<Ctx, Fut>(
    mut setup: Setup<Ctx>,
    run: impl FnOnce(Setup<Ctx>) -> Fut,
) -> Result<Arc<str>, Error>
where
    Fut: Future<Output = Result<Outcome<Value>, Error>> + Send + 'static,
{
    if setup.definition.store.is_none() {
        let agent = &setup.definition.id;
        let message = format!("the agent `{agent}` has no store, so a detached turn would be lost");
        return Err(Error::setup(message));
    }
    let (once_stored, stored) = oneshot::channel();
    setup.once_stored = Some(once_stored);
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
