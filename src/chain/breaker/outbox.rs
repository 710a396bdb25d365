//! How a breaker has changed since other replicas were last told.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::store::shared::{BreakerNews, Turned};

#[derive(Default)]
pub(super) struct Outbox {
    /// Rings when there is news. `None` unless the breaker is shared.
    bell: Option<Arc<Notify>>,
    changes: Changes,
}

#[derive(Default)]
struct Changes {
    /// Most successes are no news. They still go with the next failure, since failures that had a
    /// success between them were not in a row.
    are_news: bool,
    succeeded: bool,
    /// Since the last success, if there was one.
    failures: u32,
    turned: bool,
    was_reset: bool,
}

impl Outbox {
    pub(super) fn ringing(bell: Arc<Notify>) -> Self {
        Self {
            bell: Some(bell),
            changes: Changes::default(),
        }
    }

    pub(super) fn has_news(&self) -> bool {
        self.changes.are_news
    }

    pub(super) fn succeeded(&mut self, after_failures: bool) {
        self.changes.succeeded = true;
        self.changes.failures = 0;
        if after_failures {
            self.ring();
        }
    }

    pub(super) fn failed(&mut self) {
        self.changes.failures = self.changes.failures.saturating_add(1);
        self.ring();
    }

    /// The breaker opened or closed.
    pub(super) fn turned(&mut self) {
        self.changes.turned = true;
        self.ring();
    }

    /// The provider gave a hint.
    pub(super) fn limited(&mut self) {
        self.ring();
    }

    pub(super) fn reset(&mut self) {
        self.changes.was_reset = true;
        self.succeeded(true);
        self.turned();
    }

    /// Empties the outbox, for a breaker that now stands as `turned` and `limited_for` say.
    pub(super) fn take(&mut self, turned: Turned, limited_for: Duration) -> Option<BreakerNews> {
        let changes = mem::take(&mut self.changes);
        changes.are_news.then_some(BreakerNews {
            succeeded: changes.succeeded,
            failures: changes.failures,
            turned: changes.turned.then_some(turned),
            was_reset: changes.was_reset,
            limited_for,
        })
    }

    /// Puts `earlier` before the changes since. It does not ring, since the store has just failed.
    pub(super) fn put_back(&mut self, earlier: BreakerNews) {
        let changes = &mut self.changes;
        if !changes.succeeded {
            changes.succeeded = earlier.succeeded;
            changes.failures = changes.failures.saturating_add(earlier.failures);
        }
        changes.turned |= earlier.turned.is_some();
        changes.was_reset |= earlier.was_reset;
        changes.are_news = true;
    }

    fn ring(&mut self) {
        if let Some(bell) = &self.bell {
            self.changes.are_news = true;
            bell.notify_one();
        }
    }
}
