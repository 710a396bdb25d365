//! An endpoint's health, which all turns share: its breaker, and its provider's last rate-limit
//! hint.

mod outbox;

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use self::outbox::Outbox;
use super::routing::Blocked;
use super::{Blame, Settings};
use crate::providers::Reason;
use crate::store::shared::{self, BreakerNews, Turned};
use crate::{clock, lock};

/// A mistaken hint should not cost a tier for weeks.
const LONGEST_HINT: Duration = Duration::from_hours(24);
/// How soon a request that may wait looks again at a breaker whose probe is in flight.
const PROBE_RECHECK: Duration = Duration::from_millis(100);

/// The state of a breaker, from healthiest to least healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum BreakerState {
    /// Requests pass.
    Closed,
    /// The cooldown is over, and the next request will be the probe.
    HalfOpen,
    /// The probe is in flight, and other requests are skipped.
    Probing,
    /// Requests are skipped.
    Open,
}

#[derive(Default)]
pub(super) struct Breaker(Mutex<Health>);

#[derive(Default)]
struct Health {
    failures: u32,
    open_until: Option<Instant>,
    probing: bool,
    limited_until: Option<Instant>,
    /// Goes up each time the breaker opens or is reset, so that attempts from before then change
    /// nothing.
    era: u64,
    outbox: Outbox,
}

/// Permission to make one attempt. Dropping it without a verdict changes nothing, and frees the
/// probe's place.
pub(super) struct Pass<'a> {
    breaker: &'a Breaker,
    era: u64,
    is_probe: bool,
}

impl Health {
    /// Opens the breaker for a time, or closes it.
    fn turn(&mut self, open_for: Option<Duration>) {
        self.open_until = open_for.map(clock::after);
        self.probing = false;
        self.era += 1;
    }

    fn blocked(&self) -> Option<Blocked> {
        let left = |until: Option<Instant>| {
            until?
                .checked_duration_since(Instant::now())
                .filter(|wait| !wait.is_zero())
        };
        let open = left(self.open_until).or(self.probing.then_some(PROBE_RECHECK));
        let open = open.map(|wait| Blocked {
            reason: Reason::CircuitOpen,
            wait,
        });
        let limited = left(self.limited_until).map(|wait| Blocked {
            reason: Reason::RateLimited,
            wait,
        });
        match (open, limited) {
            (Some(open), Some(limited)) if open.wait > limited.wait => Some(open),
            _ => limited.or(open),
        }
    }
}

impl Breaker {
    pub(super) fn blocked(&self) -> Option<Blocked> {
        lock(&self.0).blocked()
    }

    pub(super) fn enter(&self) -> Option<Pass<'_>> {
        let mut health = lock(&self.0);
        if health.blocked().is_some() {
            return None;
        }
        health.probing = health.open_until.is_some();
        Some(Pass {
            breaker: self,
            era: health.era,
            is_probe: health.probing,
        })
    }

    pub(super) fn state(&self) -> BreakerState {
        let health = lock(&self.0);
        match health.open_until {
            None => BreakerState::Closed,
            Some(_) if health.probing => BreakerState::Probing,
            Some(until) if until <= Instant::now() => BreakerState::HalfOpen,
            Some(_) => BreakerState::Open,
        }
    }

    /// Whether it knows anything that a new breaker would not.
    pub(super) fn has_news(&self) -> bool {
        let health = lock(&self.0);
        health.failures > 0 || health.blocked().is_some()
    }

    pub(super) fn rate_limit(&self, hint: Duration) {
        let mut health = lock(&self.0);
        health.limited_until = health
            .limited_until
            .max(Some(clock::after(hint.min(LONGEST_HINT))));
        health.outbox.limited();
    }

    pub(super) fn reset(&self) {
        let mut health = lock(&self.0);
        health.failures = 0;
        health.limited_until = None;
        health.turn(None);
        health.outbox.reset();
    }

    /// Has `bell` rung whenever there is something to tell other replicas.
    pub(super) fn share(&self, bell: Arc<Notify>) {
        lock(&self.0).outbox = Outbox::ringing(bell);
    }

    /// What other replicas have not been told.
    pub(super) fn take_news(&self) -> Option<BreakerNews> {
        let mut health = lock(&self.0);
        let turned = match health.open_until {
            Some(until) => Turned::Open(clock::until(until)),
            None => Turned::Closed,
        };
        let limited_for = health.limited_until.map(clock::until).unwrap_or_default();
        health.outbox.take(turned, limited_for)
    }

    /// Takes back news that the store did not get.
    pub(super) fn put_back(&self, news: BreakerNews) {
        lock(&self.0).outbox.put_back(news);
    }

    /// Takes on what all replicas know, unless this one has learnt more since it told them.
    pub(super) fn adopt(&self, known: &shared::Health) {
        let mut health = lock(&self.0);
        if health.outbox.has_news() {
            return;
        }
        health.failures = known.failures;
        health.limited_until = Some(clock::after(known.limited_for));
        match (known.open_for, health.open_until) {
            // A probe that is in flight keeps its say.
            (None, None) | (Some(Duration::ZERO), Some(_)) => {}
            (open_for, _) => health.turn(open_for),
        }
    }
}

impl Pass<'_> {
    pub(super) fn succeeded(self) {
        self.update(|health| {
            health.outbox.succeeded(mem::take(&mut health.failures) > 0);
            if health.open_until.take().is_some() {
                health.outbox.turned();
            }
        });
    }

    pub(super) fn failed(self, blame: Blame, settings: &Settings) {
        self.update(|health| {
            if blame == Blame::None {
                return;
            }
            health.failures = health.failures.saturating_add(1);
            health.outbox.failed();
            if blame == Blame::Opens
                || self.is_probe
                || health.failures >= settings.breaker_failures
            {
                health.turn(Some(settings.breaker_cooldown));
                health.outbox.turned();
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut Health)) {
        let mut health = lock(&self.breaker.0);
        if health.era == self.era {
            change(&mut health);
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.is_probe {
            self.update(|health| health.probing = false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn half_open() -> Breaker {
        let breaker = Breaker::default();
        breaker
            .enter()
            .unwrap()
            .failed(Blame::Opens, &Settings::default());
        assert!(breaker.enter().is_none());
        tokio::time::advance(Settings::default().breaker_cooldown).await;
        breaker
    }

    #[tokio::test(start_paused = true)]
    async fn one_probe_passes_and_a_dropped_one_frees_its_place() {
        let breaker = half_open().await;
        let probe = breaker.enter().unwrap();
        assert!(breaker.enter().is_none());
        drop(probe);
        breaker.enter().unwrap().succeeded();
        assert_eq!(breaker.state(), BreakerState::Closed);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_probe_opens_it_again_unless_the_caller_was_at_fault() {
        let breaker = half_open().await;
        breaker
            .enter()
            .unwrap()
            .failed(Blame::None, &Settings::default());
        assert_eq!(breaker.state(), BreakerState::HalfOpen);
        breaker
            .enter()
            .unwrap()
            .failed(Blame::Counts, &Settings::default());
        assert_eq!(breaker.state(), BreakerState::Open);
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_from_before_it_opened_does_not_close_it() {
        let breaker = Breaker::default();
        let slow = breaker.enter().unwrap();
        breaker
            .enter()
            .unwrap()
            .failed(Blame::Opens, &Settings::default());
        slow.succeeded();
        assert_eq!(breaker.state(), BreakerState::Open);
    }
}
