//! The activities, and which of tierline's errors Temporal tries again.

use std::sync::Arc;
use std::time::Duration;

use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tierline::{Advice, Error, ErrorKind};
use tracing::warn;

use crate::host::Host;
use crate::messages::{Command, Standing};

pub(crate) struct Activities {
    pub(crate) host: Box<dyn Host>,
    pub(crate) between_heartbeats: Duration,
}

#[activities]
impl Activities {
    /// Runs the turn until it pauses or ends. A turn that fails is a result and not an error, so
    /// Temporal's retries never add to the chain's.
    ///
    /// It goes on when Temporal cancels it, as Temporal also does when it has only lost sight of
    /// this worker. The turn's lease keeps a second attempt out.
    #[activity(name = "tierline.run")]
    pub(crate) async fn run(
        self: Arc<Self>,
        context: ActivityContext,
        turn: String,
    ) -> Result<Standing, ActivityError> {
        let mut running = self.host.run(&turn);
        let ran = loop {
            context.record_heartbeat(()).await?;
            if let Ok(ran) = tokio::time::timeout(self.between_heartbeats, &mut running).await {
                break ran;
            }
        };
        ran.map(|record| Standing::of(&record)).map_err(|error| {
            if error.kind() != ErrorKind::Conflict {
                warn!("turn `{turn}` cannot be run here: {error}");
            }
            // Another worker may have the tool or the key that this one lacks.
            failure(&error, error.advice() != Advice::FixInput)
        })
    }

    #[activity(name = "tierline.enqueue")]
    pub(crate) async fn enqueue(
        self: Arc<Self>,
        _context: ActivityContext,
        request: (String, Command),
    ) -> Result<(), ActivityError> {
        let (turn, command) = request;
        let stored = self.host.enqueue(&turn, command).await;
        stored.map_err(|error| failure(&error, error.advice() == Advice::TryLater))
    }

    #[activity(name = "tierline.cancel")]
    pub(crate) async fn cancel(
        self: Arc<Self>,
        _context: ActivityContext,
        turn: String,
    ) -> Result<Standing, ActivityError> {
        match self.host.cancel(&turn).await {
            Ok(record) => Ok(Standing::of(&record)),
            Err(error) => match error.record() {
                // The turn had completed first.
                Some(record) => Ok(Standing::of(record)),
                None => Err(failure(&error, error.advice() == Advice::TryLater)),
            },
        }
    }
}

/// The kind is in the message too, since the SDK passes on only that when an update fails.
fn failure(error: &Error, is_retried: bool) -> ActivityError {
    let kind = error.kind();
    let failure = ApplicationFailure::builder(format!("{kind}: {error}"))
        .type_name(kind.to_string())
        .non_retryable(!is_retried);
    ActivityError::application(failure.build())
}
