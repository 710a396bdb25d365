//! What an agent knows of the work that may outlive a turn's future, and its word to that work.

use std::future::pending;

use tokio::sync::watch;

/// The agent's end. Clones are one.
#[derive(Clone, Default)]
pub(crate) struct Background {
    is_shutting_down: watch::Sender<bool>,
}

/// Held by work that the agent waits for when it is drained.
#[derive(Clone)]
pub(crate) struct Busy {
    is_shutting_down: watch::Receiver<bool>,
}

impl Background {
    pub(crate) fn enter(&self) -> Busy {
        Busy {
            is_shutting_down: self.is_shutting_down.subscribe(),
        }
    }

    pub(crate) fn shut_down(&self) {
        self.is_shutting_down.send_replace(true);
    }

    pub(crate) async fn drained(&self) {
        self.is_shutting_down.closed().await;
    }
}

impl Busy {
    pub(crate) fn is_shutting_down(&self) -> bool {
        *self.is_shutting_down.borrow()
    }

    pub(crate) async fn shutdown(&self) {
        let mut flag = self.is_shutting_down.clone();
        // An agent that is gone will never shut down.
        if flag.wait_for(|is_set| *is_set).await.is_err() {
            pending::<()>().await;
        }
    }
}
