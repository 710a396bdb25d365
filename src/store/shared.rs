//! What replicas share beside their turns: budgets, the health of endpoints, and rates.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::StoreFuture;
use crate::record::Amount;

/// How long an endpoint's health is kept after it last changed or blocked a request. A process that
/// starts much later should not find a tier half open.
pub(super) const HEALTH_KEPT_FOR: Duration = Duration::from_mins(10);

/// The part of a store that holds [named budgets](crate::Budget::named) and
/// [shared health](crate::Chain::share). Only tierline's own stores can make one.
#[derive(Clone, Debug)]
pub struct SharedState(pub(crate) Arc<dyn Tables>);

pub(crate) trait Tables: fmt::Debug + Send + Sync {
    /// What the budget has spent on the days from `since` on.
    fn spent<'a>(&'a self, budget: &'a str, since: &'a str) -> StoreFuture<'a, Amount>;

    /// Stores the reservation, unless what is spent and reserved already has reached a limit.
    fn reserve<'a>(&'a self, reservation: &'a Reservation) -> StoreFuture<'a, Reserved>;

    /// Restarts the reservation's time.
    fn renew<'a>(&'a self, reservation: &'a Reservation) -> StoreFuture<'a, ()>;

    /// Puts `charged` in the reservation's place, even if that has expired. Doing it again changes
    /// nothing.
    fn settle<'a>(&'a self, reservation: &'a Reservation, charged: Amount) -> StoreFuture<'a, ()>;

    /// Stores the news of each subject, and gives the health of each in the same order.
    fn exchange<'a>(&'a self, bulletins: &'a [Bulletin]) -> StoreFuture<'a, Vec<Health>>;
}

/// A request's claim on a named budget.
#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(crate) id: Arc<str>,
    pub(crate) budget: Arc<str>,
    /// The day that is charged, as `2027-01-31`.
    pub(crate) day: String,
    /// Days that sort before this text are not in the budget's period.
    pub(crate) since: String,
    pub(crate) limits: Limits,
    pub(crate) worst_case: Amount,
    /// How long it lasts from each renewal.
    pub(crate) length: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) tokens: Option<u64>,
    pub(crate) cost: Option<f64>,
}

impl Limits {
    pub(crate) fn are_set(self) -> bool {
        self.tokens.is_some() || self.cost.is_some()
    }

    /// Whether anything is left after `taken`.
    pub(crate) fn exceed(self, taken: Amount) -> bool {
        self.tokens.is_none_or(|limit| taken.tokens < limit)
            && self.cost.is_none_or(|limit| taken.cost < limit)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reserved {
    pub(crate) is_granted: bool,
    pub(crate) spent: Amount,
}

/// What one process has to tell of one subject: an endpoint's breaker, or a tier's rates.
#[derive(Debug)]
pub(crate) struct Bulletin {
    pub(crate) subject: Arc<str>,
    pub(crate) breaker: Option<BreakerNews>,
    /// How much of the rates the process has used.
    pub(crate) used: Debts,
}

impl Bulletin {
    pub(crate) fn has_news(&self) -> bool {
        self.breaker.is_some() || self.used != Debts::default()
    }

    /// For how long the subject's health must be kept after this.
    pub(super) fn matters_for(&self) -> Duration {
        let news = self.breaker.unwrap_or_default();
        let open_for = match news.turned {
            Some(Turned::Open(length)) => length,
            Some(Turned::Closed) | None => Duration::ZERO,
        };
        let longest_debt = self.used.requests.max(self.used.tokens);
        open_for.max(news.limited_for).max(longest_debt) + HEALTH_KEPT_FOR
    }
}

/// How a breaker has changed since its process last told the store.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BreakerNews {
    /// Whether a success ended the run of failures, before those that are counted here.
    pub(crate) succeeded: bool,
    pub(crate) failures: u32,
    pub(crate) turned: Option<Turned>,
    /// Whether earlier hints are to be forgotten.
    pub(crate) was_reset: bool,
    pub(crate) limited_for: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Turned {
    Open(Duration),
    Closed,
}

/// Use of a tier's two rates, as the time that each takes to earn it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Debts {
    pub(crate) requests: Duration,
    pub(crate) tokens: Duration,
}

/// What all processes together know of one subject. Times count from now, so that their clocks do
/// not matter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Health {
    pub(crate) failures: u32,
    /// Zero for a breaker that waits for a probe, and `None` for one that is closed.
    pub(crate) open_for: Option<Duration>,
    pub(crate) limited_for: Duration,
    pub(crate) debts: Debts,
}
