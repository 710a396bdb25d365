//! All that a request must get before it is sent: room in its budgets, a slot, its turn in the tier's
//! rates, and an endpoint that takes requests.
//!
//! Budgets come first, so that a tenant who waits for its own holds nothing that others need.

use std::time::Duration;

use futures_util::FutureExt as _;
use tierline_providers::internal::View;
use tokio::sync::SemaphorePermit;
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::breaker::Pass;
use super::estimate;
use super::pacer::Pacer;
use super::request::ChainRequest;
use super::routing::Outcome;
use super::tier::AnyTier;
use super::window::Window;
use crate::budget::Reservation;
use crate::record::Amount;

/// A request at the door of one tier.
#[derive(Clone, Copy)]
pub(super) struct Applicant<'a, 'r> {
    pub(super) asked: &'a ChainRequest<'a>,
    pub(super) tier: &'a AnyTier,
    pub(super) request: View<'r>,
}

/// What one attempt holds of its tier.
pub(super) struct Admission<'a> {
    _slot: Option<SemaphorePermit<'a>>,
    pub(super) endpoint: usize,
    pub(super) pass: Pass<'a>,
}

/// Who must be told what an attempt used. Dropping it charges nothing.
#[derive(Default)]
pub(super) struct Bill<'a> {
    reservations: Vec<Reservation>,
    pacer: Option<&'a Pacer>,
    /// The tokens that the pacer has counted already.
    paced_tokens: u64,
}

impl Bill<'_> {
    pub(super) fn pay(self, used: Amount) {
        for reservation in self.reservations {
            reservation.settle(used);
        }
        if let Some(pacer) = self.pacer {
            pacer.add_tokens(used.tokens.saturating_sub(self.paced_tokens));
        }
    }
}

impl<'a> Applicant<'a, '_> {
    pub(super) async fn admit(self, avoid: &[usize]) -> Result<(Admission<'a>, Bill<'a>), Outcome> {
        let Self { asked, tier, .. } = self;
        let mut bill = Bill::default();
        // The rarer waits are boxed, so that their futures do not add to the size of every try's.
        if !asked.log.budgets().is_empty() {
            self.check_unblocked()?;
            let reserved = Box::pin(asked.log.reserve(self.worst_case())).await;
            bill.reservations = reserved.map_err(Outcome::OverBudget)?;
        }
        if let Some(pacer) = &tier.pacer {
            bill.pacer = Some(pacer);
            bill.paced_tokens = estimate::tokens(self.request.prompt_bytes());
        }
        loop {
            self.check_unblocked()?;
            let mut slot = None;
            if tier.slots.is_some() || tier.pacer.is_some() {
                slot = Box::pin(self.queue_in_time(bill.paced_tokens)).await?;
            }
            // The tier's health may have changed in the queue.
            if let Some(endpoint) = self.choose(avoid)
                && let Some(pass) = tier.endpoints[endpoint].breaker.enter()
            {
                let admission = Admission {
                    _slot: slot,
                    endpoint,
                    pass,
                };
                return Ok((admission, bill));
            }
        }
    }

    fn check_unblocked(self) -> Result<(), Outcome> {
        match self.tier.blocked() {
            Some(blocked) => Err(Outcome::Blocked(blocked)),
            None => Ok(()),
        }
    }

    fn worst_case(self) -> Amount {
        let endpoints = self.tier.endpoints.iter();
        let each = endpoints.map(|endpoint| Window::new(endpoint, self.request).worst_case());
        each.fold(Amount::default(), Amount::max)
    }

    async fn queue_in_time(self, tokens: u64) -> Result<Option<SemaphorePermit<'a>>, Outcome> {
        let queue = self.queue(tokens);
        let passed = match self.tier.max_queue_wait {
            None => Some(queue.await),
            // Unconstrained, since tokio may otherwise have a busy task yield at a slot that is free.
            Some(Duration::ZERO) => unconstrained(queue).now_or_never(),
            Some(limit) => timeout(limit, queue).await.ok(),
        };
        passed.unwrap_or(Err(Outcome::Saturated))
    }

    /// The rates come after the slot, or requests that they had spaced out could leave its queue
    /// together.
    async fn queue(self, tokens: u64) -> Result<Option<SemaphorePermit<'a>>, Outcome> {
        let slot = match &self.tier.slots {
            Some(slots) => Some(slots.acquire().await.map_err(|_| Outcome::Saturated)?),
            None => None,
        };
        if let Some(pacer) = &self.tier.pacer {
            let paced = pacer.admit(tokens, || self.tier.blocked());
            paced.await.map_err(Outcome::Blocked)?;
        }
        Ok(slot)
    }

    /// Prefers the endpoint that last answered, which has the prompt cache, then any that has not
    /// just failed.
    fn choose(self, avoid: &[usize]) -> Option<usize> {
        if self.tier.endpoints.len() == 1 {
            return Some(0);
        }
        let (failed, fresh): (Vec<usize>, Vec<usize>) =
            self.tier.available().partition(|at| avoid.contains(at));
        if let Some(start) = self.asked.start
            && start.tier == self.tier.id
            && fresh.contains(&start.endpoint)
        {
            return Some(start.endpoint);
        }
        if let Some(original) = self.request.original {
            let has_its_reasoning =
                |at: &&usize| original.follows(&self.tier.endpoints[**at].issuer);
            if let Some(at) = fresh.iter().find(has_its_reasoning) {
                return Some(*at);
            }
        }
        self.tier
            .pick(if fresh.is_empty() { &failed } else { &fresh })
    }
}
