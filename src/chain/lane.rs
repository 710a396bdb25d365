//! All that one tier does for one request: waiting for a place, attempts and retries.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tierline_providers::internal;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::attempt::Flight;
use super::breaker::{Blocked, Pass};
use super::route::{Answered, Route};
use super::tier::AnyTier;
use super::{Blame, Handling};
use crate::providers::{Failure, Reason};
use crate::{Error, clock};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// Keeps a tier that answers 429 with no hint from being asked in a tight loop.
const SHORTEST_PATIENT_WAIT: Duration = Duration::from_millis(50);

/// Why a tier gave no answer.
pub(super) enum Exit {
    NextTier(Failure),
    /// The policy allows no other tier.
    Final(Failure),
    /// A budget or the store stopped the turn.
    Halt(Error),
}

pub(super) struct Lane<'a> {
    route: &'a Route<'a>,
    tier: &'a AnyTier,
    /// When the tier's `max_wait` runs out.
    patient_until: Option<Instant>,
    failed_endpoints: Vec<usize>,
    retries: u32,
    waits: u32,
}

impl<'a> Lane<'a> {
    pub(super) fn new(route: &'a Route<'a>, tier: &'a AnyTier) -> Self {
        let patient_until = tier.max_wait.map(clock::after);
        Self {
            route,
            tier,
            patient_until,
            failed_endpoints: Vec::new(),
            retries: 0,
            waits: 0,
        }
    }

    pub(super) async fn run(mut self, answering: &AtomicBool) -> Result<Answered, Exit> {
        let mut last_exit = None;
        loop {
            let (slot, at, pass) = match self.admit().await {
                Ok(admitted) => admitted,
                // What the tier really said explains more than the breaker that it opened.
                Err(skip) => return Err(last_exit.unwrap_or(Exit::NextTier(skip))),
            };
            let failure = match self.attempt(at, answering).await.map_err(Exit::Halt)? {
                Ok(answered) => {
                    pass.succeeded();
                    self.tier.earn_retry();
                    return Ok(answered);
                }
                Err(failure) => failure,
            };
            let handling = self.handling(&failure);
            pass.failed(handling.blame, self.route.chain.settings());
            if let (Reason::RateLimited, Some(hint)) = (failure.reason, failure.retry_after) {
                self.tier.endpoints[at].breaker.rate_limit(hint);
            }
            drop(slot);
            self.failed_endpoints.push(at);

            let wait = self.wait_before_retry(&failure, handling);
            let exit = if handling.next_tier {
                Exit::NextTier(failure)
            } else {
                Exit::Final(failure)
            };
            match wait {
                None => return Err(exit),
                Some(Duration::ZERO) => {}
                Some(wait) => sleep(wait).await,
            }
            last_exit = Some(exit);
        }
    }

    async fn attempt(
        &self,
        at: usize,
        answering: &AtomicBool,
    ) -> Result<Result<Answered, Failure>, Error> {
        let Self { route, tier, .. } = *self;
        route.log.check_budgets()?;
        let endpoint = &tier.endpoints[at];
        let forced = route.force.filter(|_| tier.capability().can_force_tool());
        let wants_text = route.log.has_reader() && !route.buffered;
        let exchange = internal::exchange(route.request, forced, &endpoint.issuer, wants_text);
        let flight = Flight::new(route, tier, endpoint, &exchange, answering);
        route.log.flush().await?;
        let reply = flight.fly().await;
        Ok(reply.map(|reply| Answered {
            tier: tier.id.clone(),
            endpoint: at,
            forced: forced.is_some(),
            reply,
        }))
    }

    fn handling(&self, failure: &Failure) -> Handling {
        let chain = &self.route.chain.inner;
        let mut handling = chain.policy.handling(failure.reason);
        handling.retry = failure.retryable.unwrap_or(handling.retry);
        handling.next_tier |=
            failure.reason == Reason::ContentFilter && chain.settings.fall_back_on_content_filter;
        handling
    }

    /// How long to wait before this tier is tried again, or `None` to leave it.
    fn wait_before_retry(&mut self, failure: &Failure, handling: Handling) -> Option<Duration> {
        let rate_limited = failure.reason == Reason::RateLimited;
        let endpoint_at_fault = rate_limited || handling.blame != Blame::None;
        if endpoint_at_fault
            && self
                .available()
                .any(|at| !self.failed_endpoints.contains(&at))
        {
            return Some(Duration::ZERO);
        }
        if !handling.retry {
            return None;
        }
        let settings = self.route.chain.settings();
        let hint = failure.retry_after.unwrap_or_default();
        let wait = hint.max(self.next_backoff());
        let patient_wait = wait.max(SHORTEST_PATIENT_WAIT);
        if rate_limited && self.has_patience_for(patient_wait) {
            return Some(patient_wait);
        }
        let soon_enough = hint <= settings.max_retry_wait || self.has_patience_for(hint);
        let stays_shut = self
            .blocked()
            .is_some_and(|blocked| blocked.wait > wait && !self.has_patience_for(blocked.wait));
        let allowance = settings.retry_budget.max(settings.retries);
        let retry = self.retries < settings.retries
            && soon_enough
            && !stays_shut
            && self.tier.spend_retry(allowance);
        self.retries += u32::from(retry);
        retry.then_some(wait)
    }

    fn next_backoff(&mut self) -> Duration {
        let first = self.route.chain.settings().backoff;
        let doubled = first.saturating_mul(2_u32.saturating_pow(self.waits));
        self.waits = self.waits.saturating_add(1);
        doubled
            .min(LONGEST_BACKOFF.max(first))
            .mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    fn has_patience_for(&self, wait: Duration) -> bool {
        self.patient_until
            .is_some_and(|until| clock::after(wait) <= until)
    }

    /// Waits, as far as the tier allows, for a free slot and an endpoint that takes requests.
    async fn admit(&self) -> Result<(Option<SemaphorePermit<'a>>, usize, Pass<'a>), Failure> {
        let settings = self.route.chain.settings();
        // Another turn's short hint is waited out, as this turn's own would be.
        let mut hint_allowance = if settings.retries > 0 {
            settings.max_retry_wait
        } else {
            Duration::ZERO
        };
        loop {
            if let Some(Blocked { reason, wait }) = self.blocked() {
                if reason == Reason::RateLimited && wait <= hint_allowance {
                    hint_allowance -= wait;
                } else if !self.has_patience_for(wait) {
                    let state = if reason == Reason::RateLimited {
                        "rate-limited"
                    } else {
                        "open after failures"
                    };
                    let message =
                        format!("the tier is {state} for another {:.1}s", wait.as_secs_f64());
                    return Err(Failure::new(reason, message).with_retry_after(wait));
                }
                sleep(wait).await;
                continue;
            }
            let slot = self.take_slot().await?;
            // The tier's health may have changed in the queue.
            if let Some(at) = self.choose()
                && let Some(pass) = self.tier.endpoints[at].breaker.enter()
            {
                return Ok((slot, at, pass));
            }
        }
    }

    async fn take_slot(&self) -> Result<Option<SemaphorePermit<'a>>, Failure> {
        let Some(slots) = &self.tier.slots else {
            return Ok(None);
        };
        let slot = match self.tier.max_queue_wait {
            None => slots.acquire().await.ok(),
            Some(Duration::ZERO) => slots.try_acquire().ok(),
            Some(limit) => timeout(limit, slots.acquire())
                .await
                .ok()
                .and_then(Result::ok),
        };
        slot.map(Some)
            .ok_or_else(|| Failure::new(Reason::Saturated, "the tier is at its max_concurrency"))
    }

    /// The shortest block, if every endpoint has one.
    fn blocked(&self) -> Option<Blocked> {
        let blocks = self
            .tier
            .endpoints
            .iter()
            .map(|endpoint| endpoint.breaker.blocked());
        blocks
            .min_by_key(|blocked| blocked.map(|blocked| blocked.wait))
            .flatten()
    }

    fn available(&self) -> impl Iterator<Item = usize> {
        let endpoints = self.tier.endpoints.iter().enumerate();
        endpoints
            .filter(|(_, endpoint)| endpoint.breaker.blocked().is_none())
            .map(|(at, _)| at)
    }

    /// Prefers the endpoint that last answered, which has the prompt cache, then any that has not
    /// just failed.
    fn choose(&self) -> Option<usize> {
        if self.tier.endpoints.len() == 1 {
            return Some(0);
        }
        let (failed, fresh): (Vec<usize>, Vec<usize>) = self
            .available()
            .partition(|at| self.failed_endpoints.contains(at));
        let usual = self
            .route
            .start
            .filter(|start| start.tier == self.tier.id)
            .map(|start| start.endpoint);
        usual.filter(|at| fresh.contains(at)).or_else(|| {
            self.tier
                .pick(if fresh.is_empty() { &failed } else { &fresh })
        })
    }
}
