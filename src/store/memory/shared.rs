//! Budgets and health, for the chains of one process.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::record::Amount;
use crate::store::StoreFuture;
use crate::store::shared::{Bulletin, Debts, Health, Reservation, Reserved, Tables, Turned};
use crate::{clock, lock};

#[derive(Debug, Default)]
pub(super) struct MemoryTables {
    budgets: Mutex<HashMap<Arc<str>, Account>>,
    subjects: Mutex<HashMap<Arc<str>, Subject>>,
}

#[derive(Debug, Default)]
struct Account {
    spent_by_day: BTreeMap<String, Amount>,
    /// Each reservation's worst case, and when it expires.
    reservations: HashMap<Arc<str>, (Amount, Instant)>,
}

impl Account {
    fn spent(&self, since: &str) -> Amount {
        let days = self.spent_by_day.range(since.to_owned()..);
        days.map(|(_, spent)| *spent).sum()
    }

    fn reserve(&mut self, reservation: &Reservation) -> Reserved {
        let spent = self.spent(&reservation.since);
        let others = self.reservations.values();
        let live = others.filter(|(_, until)| *until > Instant::now());
        let reserved = live.map(|(worst_case, _)| *worst_case).sum();
        let is_granted = reservation.limits.exceed(spent + reserved);
        if is_granted {
            let held = (reservation.worst_case, clock::after(reservation.length));
            self.reservations.insert(reservation.id.clone(), held);
        }
        Reserved { is_granted, spent }
    }
}

#[derive(Debug)]
struct Subject {
    failures: u32,
    open_until: Option<Instant>,
    limited_until: Instant,
    requests_paid_at: Instant,
    tokens_paid_at: Instant,
    forget_at: Instant,
}

impl Subject {
    fn new(now: Instant) -> Self {
        Self {
            failures: 0,
            open_until: None,
            limited_until: now,
            requests_paid_at: now,
            tokens_paid_at: now,
            forget_at: now,
        }
    }

    fn take(&mut self, bulletin: &Bulletin, now: Instant) {
        let news = bulletin.breaker.unwrap_or_default();
        let earlier_failures = if news.succeeded { 0 } else { self.failures };
        self.failures = earlier_failures.saturating_add(news.failures);
        match news.turned {
            Some(Turned::Open(length)) => self.open_until = Some(now + length),
            Some(Turned::Closed) => self.open_until = None,
            None => {}
        }
        if news.was_reset {
            self.limited_until = now;
        }
        self.limited_until = self.limited_until.max(now + news.limited_for);
        self.requests_paid_at = self.requests_paid_at.max(now) + bulletin.used.requests;
        self.tokens_paid_at = self.tokens_paid_at.max(now) + bulletin.used.tokens;
        self.forget_at = self.forget_at.max(now + bulletin.matters_for());
    }

    fn health(&self, now: Instant) -> Health {
        let left = |until: Instant| until.saturating_duration_since(now);
        Health {
            failures: self.failures,
            open_for: self.open_until.map(left),
            limited_for: left(self.limited_until),
            debts: Debts {
                requests: left(self.requests_paid_at),
                tokens: left(self.tokens_paid_at),
            },
        }
    }
}

impl MemoryTables {
    fn with_account<T: Send + 'static>(
        &self,
        budget: &str,
        change: impl FnOnce(&mut Account) -> T,
    ) -> StoreFuture<'static, T> {
        let answer = change(lock(&self.budgets).entry(budget.into()).or_default());
        Box::pin(ready(Ok(answer)))
    }
}

impl Tables for MemoryTables {
    fn spent<'a>(&'a self, budget: &'a str, since: &'a str) -> StoreFuture<'a, Amount> {
        self.with_account(budget, |account| account.spent(since))
    }

    fn reserve<'a>(&'a self, reservation: &'a Reservation) -> StoreFuture<'a, Reserved> {
        self.with_account(&reservation.budget, |account| account.reserve(reservation))
    }

    fn renew<'a>(&'a self, reservation: &'a Reservation) -> StoreFuture<'a, ()> {
        self.with_account(&reservation.budget, |account| {
            if let Some((_, until)) = account.reservations.get_mut(&reservation.id) {
                *until = clock::after(reservation.length);
            }
        })
    }

    fn settle<'a>(&'a self, reservation: &'a Reservation, charged: Amount) -> StoreFuture<'a, ()> {
        self.with_account(&reservation.budget, |account| {
            if account.reservations.remove(&reservation.id).is_some() {
                let day = account.spent_by_day.entry(reservation.day.clone());
                *day.or_default() += charged;
            }
        })
    }

    fn exchange<'a>(&'a self, bulletins: &'a [Bulletin]) -> StoreFuture<'a, Vec<Health>> {
        let now = Instant::now();
        let mut subjects = lock(&self.subjects);
        subjects.retain(|_, subject| subject.forget_at > now);
        let exchange = |bulletin: &Bulletin| {
            let subject = subjects.entry(bulletin.subject.clone());
            let subject = subject.or_insert_with(|| Subject::new(now));
            if bulletin.has_news() {
                subject.take(bulletin, now);
            }
            subject.health(now)
        };
        Box::pin(ready(Ok(bulletins.iter().map(exchange).collect())))
    }
}
