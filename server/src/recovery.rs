//! Looking after one file's agent: recovering its orphans, and winding it down.

use std::future::{pending, ready};
use std::sync::Arc;

use serde_json::Value;
use tierline::agent::Orphan;
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use crate::server::Shared;
use crate::setup::Setup;

/// Starts a task that lasts until the agent has no more turns, or the server drains.
pub(crate) fn start(setup: &Arc<Setup>, shared: &Shared) {
    let agent = setup.agent.clone();
    let callers = setup.callers.clone();
    let worker = agent.worker(move |orphan: Orphan<(), Value>| {
        let grants = callers.grants_now(orphan.record());
        let turn = orphan.resume(());
        ready(Ok(match grants {
            Some(grants) => turn.still_granted(grants),
            None => turn,
        }))
    });
    let (replaced, dropped) = (setup.replaced.clone(), setup.dropped.clone());
    let draining = shared.draining.clone();

    let task = async move {
        let recover = async {
            if let Err(error) = worker.run_until(replaced.cancelled()).await {
                warn!("turns that lose their owner are no longer recovered here: {error}");
            }
            draining.run_until_cancelled(dropped.cancelled()).await;
        };
        let shut_down = async {
            draining.cancelled().await;
            agent.shut_down();
            pending().await
        };
        tokio::select! {
            biased;
            () = shut_down => {}
            () = recover => {}
        }
        agent.drain().await;
    };
    shared.tasks.spawn(task.with_current_subscriber());
}
