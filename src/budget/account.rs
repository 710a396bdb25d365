//! What the clones of a budget share: its spending, and the queue of requests that wait for room.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::Claim;
use super::stored::Home;
use crate::lock;
use crate::record::Amount;
use crate::store::StoreError;
use crate::store::shared::{Limits, Reserved};

/// Other processes settle without a word to this one, so the head of the queue asks again after a
/// pause, which doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(320);

#[derive(Debug, Default)]
pub(super) struct Account {
    /// `None` for an account that lives only in this process.
    home: Option<Home>,
    balance: Mutex<Balance>,
    /// Whether the last request had to wait, so that a new one should not pass those before it.
    is_tight: AtomicBool,
    queue: tokio::sync::Mutex<()>,
    settled: Notify,
}

// A budget has always been unwind-safe, and is still: no panic leaves a balance half changed, and
// the queue guards no data.
impl UnwindSafe for Account {}
impl RefUnwindSafe for Account {}

#[derive(Debug, Default)]
struct Balance {
    /// With a home, what the store last said, and what this process has settled since.
    spent: Amount,
    reserved: Amount,
    reservations: usize,
}

pub(super) enum Refusal {
    Spent(Amount),
    Unreadable(StoreError),
}

/// A request's hold on a budget. Dropping it settles it, at no cost unless it was told of one.
pub(crate) struct Reservation {
    hold: Hold,
    charged: Amount,
}

enum Hold {
    InMemory(Arc<Account>, Amount),
    /// Tells the task that keeps the reservation in the store what to charge.
    Stored(Option<oneshot::Sender<Amount>>),
}

impl Account {
    pub(super) fn at(home: Home) -> Self {
        Self {
            home: Some(home),
            ..Self::default()
        }
    }

    pub(super) fn home(&self) -> Option<&Home> {
        self.home.as_ref()
    }

    pub(super) fn is(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        Arc::ptr_eq(self, other) || (self.home.is_some() && self.home == other.home)
    }

    pub(super) fn spent(&self) -> Amount {
        lock(&self.balance).spent
    }

    pub(super) fn learn(&self, spent: Amount) {
        lock(&self.balance).spent = spent;
    }

    /// Adds to the spending, and has the head of the queue look again.
    pub(super) fn charge(&self, amount: Amount) {
        lock(&self.balance).spent += amount;
        self.settled.notify_waiters();
    }

    pub(super) async fn reserve(
        self: &Arc<Self>,
        limits: Limits,
        claim: &Claim<impl Clone + Send + Sync + 'static>,
    ) -> Result<Reservation, Refusal> {
        let must_queue = limits.are_set() && self.is_tight.load(Ordering::Relaxed);
        if !must_queue && let Some(reservation) = self.try_reserve(limits, claim).await? {
            return Ok(reservation);
        }
        let _head = self.queue.lock().await;
        let mut pause = FIRST_PAUSE;
        loop {
            let settled = self.settled.notified();
            if let Some(reservation) = self.try_reserve(limits, claim).await? {
                return Ok(reservation);
            }
            if self.home.is_none() {
                settled.await;
            } else if timeout(pause, settled).await.is_err() {
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// `None` if something is left, but other requests have reserved it.
    async fn try_reserve(
        self: &Arc<Self>,
        limits: Limits,
        claim: &Claim<impl Clone + Send + Sync + 'static>,
    ) -> Result<Option<Reservation>, Refusal> {
        let (hold, spent) = match &self.home {
            None => self.reserve_in_memory(limits, claim.worst_case),
            Some(home) => {
                let (charge, charged) = oneshot::channel();
                let asked = home.reserve(self.clone(), limits, claim.clone(), charged);
                let Reserved { is_granted, spent } = asked.await.map_err(Refusal::Unreadable)?;
                (is_granted.then_some(Hold::Stored(Some(charge))), spent)
            }
        };
        let must_wait = hold.is_none() && limits.exceed(spent);
        self.is_tight.store(must_wait, Ordering::Relaxed);
        match hold {
            Some(hold) => Ok(Some(Reservation {
                hold,
                charged: Amount::default(),
            })),
            None if must_wait => Ok(None),
            None => Err(Refusal::Spent(spent)),
        }
    }

    /// The hold if there is room for one, and what is spent.
    fn reserve_in_memory(
        self: &Arc<Self>,
        limits: Limits,
        worst_case: Amount,
    ) -> (Option<Hold>, Amount) {
        let mut balance = lock(&self.balance);
        if !limits.exceed(balance.spent + balance.reserved) {
            return (None, balance.spent);
        }
        balance.reserved += worst_case;
        balance.reservations += 1;
        (
            Some(Hold::InMemory(self.clone(), worst_case)),
            balance.spent,
        )
    }

    fn settle_in_memory(&self, worst_case: Amount, charged: Amount) {
        let mut balance = lock(&self.balance);
        balance.spent += charged;
        balance.reservations -= 1;
        balance.reserved = match balance.reservations {
            // Rounding must leave nothing behind for a request to wait on.
            0 => Amount::default(),
            _ => balance.reserved.less(worst_case),
        };
        drop(balance);
        self.settled.notify_waiters();
    }
}

impl Reservation {
    pub(crate) fn settle(mut self, charged: Amount) {
        self.charged = charged;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        match &mut self.hold {
            Hold::InMemory(account, worst_case) => {
                account.settle_in_memory(*worst_case, self.charged);
            }
            Hold::Stored(task) => {
                // The task is gone only if its runtime is.
                let _ = task.take().map(|task| task.send(self.charged));
            }
        }
    }
}
