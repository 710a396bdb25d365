//! A turn in a task of its own, so that it runs on when its connection drops.

use std::sync::Arc;

use serde_json::Value;
use tierline::agent::Turn;
use tierline::{Error, ErrorKind, Events, Outcome};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::instrument::WithSubscriber as _;
use tracing::warn;

use super::feed::Feeder;
use super::{Problem, Visit};

type Ended = Result<Outcome<Value>, Error>;

pub(super) struct Run {
    stored: oneshot::Receiver<Arc<str>>,
    ended: JoinHandle<Ended>,
}

impl Run {
    pub(super) fn start<Kind>(
        visit: Visit,
        turn: Turn<(), Value, Kind>,
        stream: fn(Turn<(), Value, Kind>) -> Events<Outcome<Value>>,
    ) -> Self {
        // The set-up is held so that its agent is looked after for as long as the turn runs.
        let Visit {
            shared,
            setup,
            trace,
            ..
        } = visit;
        let mut feeder = Feeder::new(&shared.feeds);
        let publish = feeder.publisher();
        let (report, stored) = oneshot::channel();
        let turn = turn.cancel_when(feeder.cancel_signal());
        let mut events = stream(turn.on_stored(move |id| {
            publish(id.clone());
            // The client may not be waiting for it.
            let _ = report.send(id);
        }));

        let tasks = shared.tasks.clone();
        let task = async move {
            while let Some(event) = events.next().await {
                shared.metrics.observe(&event);
                feeder.take(event);
            }
            let ended = events.finish().await;
            let record = ended
                .as_ref()
                .map_or_else(Error::record, |it| Some(it.record()));
            if let Some(record) = record.filter(|_| feeder.is_published()) {
                shared.metrics.turn_stopped(record);
                if let Err(error) = &ended {
                    warn!("turn `{}` stopped: {error}", record.turn());
                }
            }
            drop(setup);
            ended
        };
        let ended = tasks.spawn(trace.scope(task).with_current_subscriber());
        Self { stored, ended }
    }

    /// The turn's id, once any replica can find it.
    pub(super) async fn stored(mut self) -> Result<Value, Problem> {
        match (&mut self.stored).await {
            Ok(id) => Ok((*id).into()),
            // It was turned away, or it had nothing left to do.
            Err(_) => Ok(self.result().await?["turn"].take()),
        }
    }

    /// The turn's result, whether it completed, paused or failed.
    pub(super) async fn result(self) -> Result<Value, Problem> {
        let cut_off = |error| Problem::new(500, format!("the turn was cut off: {error}"));
        match self.ended.await.map_err(cut_off)? {
            Ok(outcome) => Ok(outcome.record().summary()),
            Err(error) if is_the_turns_failure(&error) => Ok(error.summary()),
            Err(error) => Err(error.into()),
        }
    }
}

fn is_the_turns_failure(error: &Error) -> bool {
    let is_the_requests = matches!(
        error.kind(),
        ErrorKind::Config | ErrorKind::Conflict | ErrorKind::Store
    );
    error.is_earlier_failure() || !is_the_requests
}
