//! A tier's limits on requests and tokens a minute.
//!
//! Use is counted as a debt of time: at 600 requests a minute, each takes 100 ms to earn. A request
//! goes when the debt, with its own, is no more than the burst. Replicas add their debts together in
//! the store. Each may use one slice before the store has heard of it, so none waits for the store.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::store::shared::Debts;
use crate::{clock, lock};

const BURST: Duration = Duration::from_secs(1);
const SLICE: Duration = Duration::from_millis(100);
/// A provider's mistaken count of tokens should not cost a tier for weeks.
const LONGEST_DEBT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Rates {
    pub(super) requests: Option<u64>,
    pub(super) tokens: Option<u64>,
}

pub(super) struct Pacer {
    pub(super) rates: Rates,
    meters: Mutex<Meters>,
    queue: tokio::sync::Mutex<()>,
    heard_from_store: Notify,
}

struct Meters {
    requests: Meter,
    tokens: Meter,
    waiting: usize,
    /// Rings when there is use to tell the store of. `None` unless the tier is shared.
    bell: Option<Arc<Notify>>,
}

struct Meter {
    /// When the use of all replicas, as far as it is known here, will have been earned.
    paid_at: Instant,
    /// The same for the use that the store has not confirmed.
    slice_paid_at: Instant,
    untold: Duration,
}

/// A request's place among those that wait.
struct InQueue<'a>(&'a Pacer);

impl Pacer {
    pub(super) fn new(rates: Rates) -> Self {
        let meters = Meters {
            requests: Meter::new(),
            tokens: Meter::new(),
            waiting: 0,
            bell: None,
        };
        Self {
            rates,
            meters: Mutex::new(meters),
            queue: tokio::sync::Mutex::default(),
            heard_from_store: Notify::new(),
        }
    }

    /// Whether any request would have to wait.
    pub(super) fn is_full(&self) -> bool {
        let meters = lock(&self.meters);
        meters.waiting > 0 || !meters.wait_for(self.debts(1, 0)).is_zero()
    }

    /// Waits for the turn of a request with about this many tokens, and counts it. It leaves the
    /// queue, uncounted, if it comes to the head and there is an `obstacle`.
    pub(super) async fn admit<Obstacle>(
        &self,
        tokens: u64,
        obstacle: impl Fn() -> Option<Obstacle>,
    ) -> Result<(), Obstacle> {
        let debts = self.debts(1, tokens);
        let _place = {
            let mut meters = lock(&self.meters);
            if meters.waiting == 0 && meters.take(debts).is_ok() {
                return Ok(());
            }
            meters.waiting += 1;
            InQueue(self)
        };
        let _head = self.queue.lock().await;
        loop {
            if let Some(obstacle) = obstacle() {
                return Err(obstacle);
            }
            let news = self.heard_from_store.notified();
            let Err(wait) = lock(&self.meters).take(debts) else {
                return Ok(());
            };
            let _ = timeout(wait, news).await;
        }
    }

    /// Counts tokens that a request used beyond those that it was admitted with.
    pub(super) fn add_tokens(&self, tokens: u64) {
        lock(&self.meters).add(self.debts(0, tokens));
    }

    pub(super) fn share(&self, bell: Arc<Notify>) {
        lock(&self.meters).bell = Some(bell);
    }

    /// The use that the store has not been told of. It counts as told from now on: if the store
    /// does not get it, it is in the past by the time that the store is back.
    pub(super) fn take_untold(&self) -> Debts {
        let mut meters = lock(&self.meters);
        Debts {
            requests: meters.requests.take_untold(),
            tokens: meters.tokens.take_untold(),
        }
    }

    /// Takes the store's answer to being `told` of some use: the debts of all replicas.
    pub(super) fn adopt(&self, told: Debts, all: Debts) {
        let mut meters = lock(&self.meters);
        // A request that waits keeps its place among the replicas. If it moved to the end of their
        // line with every answer, a busier replica could starve it.
        if meters.waiting > 0 && told == Debts::default() {
            return;
        }
        meters.requests.adopt(told.requests, all.requests);
        meters.tokens.adopt(told.tokens, all.tokens);
        self.heard_from_store.notify_waiters();
    }

    fn debts(&self, requests: u64, tokens: u64) -> Debts {
        let debt = |units: u64, per_minute: Option<u64>| {
            let Some(per_minute) = per_minute else {
                return Duration::ZERO;
            };
            Duration::try_from_secs_f64(60.0 * units as f64 / per_minute as f64)
                .map_or(LONGEST_DEBT, |debt| debt.min(LONGEST_DEBT))
        };
        Debts {
            requests: debt(requests, self.rates.requests),
            tokens: debt(tokens, self.rates.tokens),
        }
    }
}

impl Meters {
    fn wait_for(&self, debts: Debts) -> Duration {
        let is_shared = self.bell.is_some();
        let for_request = self.requests.wait_for(debts.requests, is_shared);
        for_request.max(self.tokens.wait_for(debts.tokens, is_shared))
    }

    /// Adds `debts` if there is room for them now, or else says how long until there is.
    fn take(&mut self, debts: Debts) -> Result<(), Duration> {
        match self.wait_for(debts) {
            Duration::ZERO => {
                self.add(debts);
                Ok(())
            }
            wait => Err(wait),
        }
    }

    fn add(&mut self, debts: Debts) {
        self.requests.add(debts.requests);
        self.tokens.add(debts.tokens);
        if let Some(bell) = &self.bell
            && debts != Debts::default()
        {
            bell.notify_one();
        }
    }
}

impl Meter {
    fn new() -> Self {
        Self {
            paid_at: Instant::now(),
            slice_paid_at: Instant::now(),
            untold: Duration::ZERO,
        }
    }

    fn wait_for(&self, debt: Duration, is_shared: bool) -> Duration {
        // A debt that is larger than the allowance waits until all others are paid.
        let within = |allowance: Duration, paid_at: Instant| {
            (clock::until(paid_at) + debt.min(allowance)).saturating_sub(allowance)
        };
        let wait = within(BURST, self.paid_at);
        if is_shared {
            wait.max(within(SLICE, self.slice_paid_at))
        } else {
            wait
        }
    }

    fn add(&mut self, debt: Duration) {
        let now = Instant::now();
        self.paid_at = self.paid_at.max(now) + debt;
        self.slice_paid_at = self.slice_paid_at.max(now) + debt;
        self.untold = self.untold.saturating_add(debt);
    }

    /// After a store has hung, most of the untold use has long been earned. To tell of all of it
    /// would stop every replica for as long again.
    fn take_untold(&mut self) -> Duration {
        mem::take(&mut self.untold).min(clock::until(self.slice_paid_at) + BURST)
    }

    fn adopt(&mut self, told: Duration, all: Duration) {
        let now = Instant::now();
        let unconfirmed = clock::until(self.slice_paid_at).saturating_sub(told);
        self.slice_paid_at = now + unconfirmed;
        self.paid_at = now + all + self.untold.min(unconfirmed + BURST);
    }
}

impl Drop for InQueue<'_> {
    fn drop(&mut self) {
        lock(&self.0.meters).waiting -= 1;
    }
}
