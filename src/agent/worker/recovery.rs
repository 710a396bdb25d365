//! What a worker does with one turn that it has claimed.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tracing::{info, warn};

use super::{Orphan, Resume};
use crate::agent::launch::Launch;
use crate::agent::machine::{Command, surrender};
use crate::agent::ownership::Ownership;
use crate::record::{ErrorKind, Status};
use crate::{Agent, Error, tool};

/// After this many recoveries of a turn have died, it is failed.
pub(super) const MOST_DEATHS: u32 = 5;
/// After this many, it runs alone, so that it takes no other turn with it.
pub(super) const SUSPECT_FROM: u32 = 3;
/// The caller's function holds the turn's lease while it runs.
const RESUME_TIMEOUT: Duration = Duration::from_mins(1);

pub(super) enum Fate {
    Ran,
    GivenUp,
    Left(Error),
    /// Another owner, a shutdown or the store stopped it.
    Stopped(Error),
}

pub(super) async fn recover<Ctx: Send + Sync + 'static, Out>(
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

pub(super) async fn give_up(ownership: Ownership, deaths: u32) -> Fate {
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
