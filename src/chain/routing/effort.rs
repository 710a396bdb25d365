//! Whether one tier is tried again, and when.

use std::mem;
use std::time::Duration;

use super::terms::{Blocked, Candidate, Order, Remedy, Setback};
use crate::chain::{Blame, Settings};
use crate::providers::{Failure, Reason};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// Keeps a tier that answers 429 with no hint from being asked in a tight loop.
const SHORTEST_PATIENT_WAIT: Duration = Duration::from_millis(50);

/// What one tier has spent on one request. It lasts for the whole request, however often the tier
/// starts and stops.
#[derive(Default)]
pub(super) struct Effort {
    /// When the tier first ran, from which its `max_wait` counts.
    began: Option<Duration>,
    requests: u32,
    retries: u32,
    backoffs: u32,
    failed_endpoints: Vec<usize>,
    remedies: Vec<Remedy>,
    /// How long it has waited out other requests' rate-limit hints since its last attempt.
    hints_waited: Duration,
    /// The earliest time for its next try.
    due: Duration,
    /// Whether that try is a retry which the shared allowance has yet to pay for.
    owes_retry: bool,
    last_failure: Option<Departure>,
}

/// What a try that got no answer leads to, and what is said if the tier is left.
pub(super) enum Verdict {
    Again(Departure),
    /// Again, but only after the other tiers.
    Later(Departure),
    Leave(Departure),
}

/// Why a tier is left.
#[derive(Clone)]
pub(super) struct Departure {
    pub(super) failure: Failure,
    pub(super) allows_next_tier: bool,
    /// False if the tier was already passed over for this very failure.
    pub(super) is_news: bool,
}

impl Effort {
    pub(super) fn begin(&mut self, now: Duration) {
        self.began.get_or_insert(now);
    }

    pub(super) fn was_asked(&self) -> bool {
        self.requests > 0
    }

    pub(super) fn last_failure(&self) -> Option<&Failure> {
        self.last_failure.as_ref().map(|last| &last.failure)
    }

    /// The next try. A retry draws on the shared allowance only now, so that a tier which is set
    /// aside and never needed costs it nothing.
    pub(super) fn order<T: Candidate>(
        &mut self,
        tier: T,
        settings: &Settings,
        now: Duration,
    ) -> Result<Order<T>, Departure> {
        if mem::take(&mut self.owes_retry)
            && let Some(last) = &self.last_failure
            && !tier.spend_retry(settings.retry_budget.max(settings.retries))
        {
            return Err(last.clone());
        }
        Ok(Order {
            tier,
            wait: self.due.saturating_sub(now),
            avoid: self.failed_endpoints.clone(),
            remedies: self.remedies.clone(),
        })
    }

    /// Leaves without a request. What the tier last said explains more than the breaker that it
    /// opened.
    pub(super) fn skip(&self, why: Failure) -> Departure {
        self.last_failure.clone().unwrap_or(Departure {
            failure: why,
            allows_next_tier: true,
            is_news: true,
        })
    }

    /// `has_alternative` says whether a later tier is ready.
    pub(super) fn after_failure(
        &mut self,
        tier: impl Candidate,
        settings: &Settings,
        setback: Setback,
        has_alternative: bool,
        now: Duration,
    ) -> Verdict {
        self.requests = self.requests.saturating_add(1);
        self.hints_waited = Duration::ZERO;
        if !self.failed_endpoints.contains(&setback.endpoint) {
            self.failed_endpoints.push(setback.endpoint);
        }
        let retry = self.retry_for(tier, settings, &setback, now);

        // Another try would probably be as slow to fail. A tier with a `max_wait` has asked to be
        // waited for.
        let was_slow = setback.took > settings.max_retry_wait && tier.max_wait().is_none();
        let gives_way = was_slow && has_alternative && setback.handling.next_tier;

        let departure = Departure {
            failure: setback.failure,
            allows_next_tier: setback.handling.next_tier,
            is_news: true,
        };
        let last_failure = self.last_failure.insert(departure.clone());
        match retry {
            Retry::No => Verdict::Leave(departure),
            Retry::Free(wait) => {
                self.due = now.saturating_add(wait);
                Verdict::Again(departure)
            }
            Retry::Counted(wait) => {
                self.due = now.saturating_add(wait);
                self.retries += 1;
                self.owes_retry = true;
                if gives_way {
                    last_failure.is_news = false;
                    Verdict::Later(departure)
                } else {
                    Verdict::Again(departure)
                }
            }
        }
    }

    fn retry_for(
        &mut self,
        tier: impl Candidate,
        settings: &Settings,
        setback: &Setback,
        now: Duration,
    ) -> Retry {
        let is_rate_limit = setback.failure.reason == Reason::RateLimited;

        // What is wrong with one address or key says nothing about the tier's others.
        let is_endpoints_fault = is_rate_limit || setback.handling.blame != Blame::None;
        if is_endpoints_fault && tier.has_endpoint_besides(&self.failed_endpoints) {
            return Retry::Free(Duration::ZERO);
        }

        // A changed request is no retry, and each change is tried once.
        if let Some(remedy) = setback.remedy
            && !self.remedies.contains(&remedy)
        {
            self.remedies.push(remedy);
            return Retry::Free(Duration::ZERO);
        }

        // The same request would fail the same way.
        if !setback.handling.retry {
            return Retry::No;
        }

        let hint = setback.failure.retry_after.unwrap_or_default();
        let wait = hint.max(self.next_backoff(settings, setback.jitter));

        // Waiting out rate limits is what `max_wait` is for, so it takes no retries.
        let patient_wait = wait.max(SHORTEST_PATIENT_WAIT);
        if is_rate_limit && self.has_patience(tier, patient_wait, now) {
            return Retry::Free(patient_wait);
        }

        let has_no_retries_left = self.retries >= settings.retries;
        let hint_is_too_long =
            hint > settings.max_retry_wait && !self.has_patience(tier, hint, now);
        // After the wait, the tier would only be skipped.
        let stays_blocked = tier.blocked().is_some_and(|blocked| {
            blocked.wait > wait && !self.has_patience(tier, blocked.wait, now)
        });
        if has_no_retries_left || hint_is_too_long || stays_blocked {
            return Retry::No;
        }
        Retry::Counted(wait)
    }

    pub(super) fn after_block(
        &mut self,
        tier: impl Candidate,
        settings: &Settings,
        blocked: Blocked,
        now: Duration,
    ) -> Verdict {
        let Blocked { reason, wait } = blocked;
        let is_rate_limit = reason == Reason::RateLimited;
        let state = if is_rate_limit {
            "rate-limited"
        } else {
            "open after failures"
        };
        let message = format!("the tier is {state} for another {:.1}s", wait.as_secs_f64());
        let departure = self.skip(Failure::new(reason, message).with_retry_after(wait));

        // Another request's short hint is waited out, as this one's own would be.
        let hints_waited = self.hints_waited.saturating_add(wait);
        if is_rate_limit && settings.retries > 0 && hints_waited <= settings.max_retry_wait {
            self.hints_waited = hints_waited;
        } else if !self.has_patience(tier, wait, now) {
            return Verdict::Leave(departure);
        }
        self.due = now.saturating_add(wait);
        Verdict::Again(departure)
    }

    pub(super) fn after_saturation(&self) -> Verdict {
        let why = Failure::new(
            Reason::Saturated,
            "the tier is at its max_concurrency, requests_per_minute or tokens_per_minute",
        );
        Verdict::Leave(self.skip(why))
    }

    /// Counts a request that lost a race, and says whether the tier may be sent another. That takes
    /// a retry, so that hedging adds none. Even so, a tier is not lost to a race before it has been
    /// heard once, or hedging would fail requests that succeed without it.
    pub(super) fn after_cancel(&mut self, settings: &Settings) -> bool {
        let may_return = self.may_race(settings);
        self.requests = self.requests.saturating_add(1);
        self.retries = self.retries.saturating_add(1);
        may_return
    }

    /// Whether the tier could still be asked after losing a race with its next request. One that
    /// could not is kept for when it is needed.
    pub(super) fn may_race(&self, settings: &Settings) -> bool {
        !self.was_asked() || self.retries < settings.retries
    }

    fn next_backoff(&mut self, settings: &Settings, jitter: f64) -> Duration {
        let first = settings.backoff;
        let doubled = first.saturating_mul(2_u32.saturating_pow(self.backoffs));
        self.backoffs = self.backoffs.saturating_add(1);
        doubled
            .min(LONGEST_BACKOFF.max(first))
            .mul_f64(1.0 - jitter / 4.0)
    }

    /// Whether a wait would end within the tier's `max_wait`.
    fn has_patience(&self, tier: impl Candidate, wait: Duration, now: Duration) -> bool {
        let spent = now.saturating_sub(self.began.unwrap_or(now));
        tier.max_wait()
            .is_some_and(|max_wait| spent.saturating_add(wait) <= max_wait)
    }
}

/// Whether a failed attempt is followed by another, and after what wait.
enum Retry {
    No,
    /// It uses none of the tier's retries.
    Free(Duration),
    Counted(Duration),
}
