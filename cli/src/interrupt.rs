//! Stopping on request, without cutting a write in half.

use std::future::pending;

use crate::setup::FileAgent;
use crate::terminal::{self, Exit};

/// Waits for Ctrl-C, or for the SIGTERM with which a service manager stops a process.
pub(crate) async fn requested() {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = terminated() => {}
        else => pending().await,
    }
}

#[cfg(unix)]
async fn terminated() -> Option<()> {
    use tokio::signal::unix::{SignalKind, signal};

    signal(SignalKind::terminate()).ok()?.recv().await
}

#[cfg(not(unix))]
async fn terminated() -> Option<()> {
    None
}

/// Lets writes that have started finish and be recorded, unless there is a second interrupt.
pub(crate) async fn wind_down(agent: &FileAgent) -> Exit {
    terminal::note("interrupted: a write that has started will finish first");
    tokio::select! {
        () = agent.drain() => {}
        () = requested() => {}
    }
    terminal::note("`tierline turns --running` lists what can be resumed");
    Exit::Interrupted
}
