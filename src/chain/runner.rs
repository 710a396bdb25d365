//! One try at one tier: a wait, a slot, an endpoint and an attempt. Routing decides what follows.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tierline_providers::internal;
use tokio::time::sleep;

use super::admission::{Admission, Applicant};
use super::attempt::{Failed, Flight};
use super::outlet::{Outlet, Speaker};
use super::request::{ChainRequest, Place};
use super::routing::{Blocked, Candidate, Order, Outcome, Phase, Remedy, Report, Setback};
use super::tailoring::Tailored;
use super::tier::AnyTier;
use super::{Blame, Handling, guard, relayed};
use crate::providers::{Failure, Reason, Reply};
use crate::record::Event;
use crate::{BoxFuture, Error, lock};

/// A try that is under way. Dropping it abandons the request, and frees the slot and the probe.
pub(super) struct Runner<'a> {
    work: BoxFuture<'a, News>,
    /// Where the work says how far it has come, if anyone needs to know.
    phase: Option<Arc<Mutex<Phase>>>,
    reported: Phase,
}

/// What a runner has to say. Only a report of a phase is not the last that it says.
pub(super) enum News {
    Report(Report),
    Answered(Answered),
    /// The store failed, or a reply died that cannot be taken back.
    Halted(Error),
}

/// A complete reply, and where it came from.
pub(crate) struct Answered {
    pub(crate) place: Place,
    forced: bool,
    pub(crate) reply: Reply,
    /// Who gave it, if the request is relayed for a client.
    #[cfg_attr(not(feature = "relay"), expect(dead_code))]
    pub(crate) speaker: Option<Box<Speaker>>,
}

impl Answered {
    /// The event with which it enters the conversation.
    pub(crate) fn into_event(self) -> Event {
        Event::Replied {
            tier: self.place.tier,
            endpoint: self.place.endpoint,
            forced: self.forced,
            reply: Arc::new(self.reply),
        }
    }
}

impl<'a> Runner<'a> {
    pub(super) fn start(order: Order<LiveTier<'a>>, reports_phases: bool) -> Self {
        let phase = reports_phases.then(|| Arc::new(Mutex::new(Phase::Waiting)));
        let signal = phase.clone();
        let reached = move |phase| {
            if let Some(signal) = &signal {
                *lock(signal) = phase;
            }
        };
        Self {
            // Boxed so that a hedge can move into the main's place, and takes no room until then.
            work: Box::pin(
                order
                    .tier
                    .try_once(order.wait, order.avoid, order.remedies, reached),
            ),
            phase,
            reported: Phase::Waiting,
        }
    }

    pub(super) fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<News> {
        if let Poll::Ready(news) = self.work.as_mut().poll(cx) {
            return Poll::Ready(news);
        }
        match self.phase.as_deref().map(|phase| *lock(phase)) {
            Some(phase) if phase != self.reported => {
                self.reported = phase;
                Poll::Ready(News::Report(Report::Reached(phase)))
            }
            _ => Poll::Pending,
        }
    }
}

/// A real tier, as one request finds it.
#[derive(Clone, Copy)]
pub(super) struct LiveTier<'a> {
    asked: &'a ChainRequest<'a>,
    tier: &'a AnyTier,
}

impl<'a> LiveTier<'a> {
    pub(super) fn new(asked: &'a ChainRequest<'a>, tier: &'a AnyTier) -> Self {
        Self { asked, tier }
    }

    pub(super) fn window_tokens(self) -> u32 {
        self.tier.window_tokens()
    }

    async fn try_once(
        self,
        wait: Duration,
        avoid: Vec<usize>,
        remedies: Vec<Remedy>,
        reached: impl Fn(Phase) + Sync,
    ) -> News {
        let Self { asked, tier } = self;
        let ended = |outcome| News::Report(Report::Ended(outcome));
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let tailored = Tailored::new(asked, tier, &remedies);
        let applicant = Applicant {
            asked,
            tier,
            request: tailored.view(),
        };
        let (admission, bill) = match applicant.admit(&avoid).await {
            Ok(admitted) => admitted,
            Err(outcome) => return ended(outcome),
        };

        let endpoint = &tier.endpoints[admission.endpoint];
        let exchange = tailored.exchange(endpoint);
        let flight = Flight::new(asked, &tier.id, endpoint, &exchange, bill);
        reached(Phase::Sent);
        if let Err(error) = asked.log.flush().await {
            return News::Halted(error);
        }
        match flight.fly(|| reached(Phase::Answering)).await {
            Ok(reply) => {
                admission.pass.succeeded();
                tier.earn_retry();
                let place = Place {
                    tier: tier.id.clone(),
                    endpoint: admission.endpoint,
                };
                News::Answered(Answered {
                    place,
                    forced: exchange.forced_tool().is_some() || tailored.is_by_schema(),
                    reply,
                    speaker: asked
                        .outlet
                        .map(|_| Box::new(relayed::speaker(&tier.id, endpoint, tailored.view()))),
                })
            }
            Err(failed) if asked.outlet.is_some_and(Outlet::has_speaker) => {
                let failure = self.share_failure(admission, failed).failure;
                News::Halted(relayed::broken_off(&tier.id, &failure))
            }
            Err(failed) => ended(Outcome::Failed(Setback {
                remedy: tailored.remedy(endpoint, &failed.failure),
                ..self.share_failure(admission, failed)
            })),
        }
    }

    /// Tells other requests of a failure, before the slot is freed for the next in the queue.
    fn share_failure(self, admission: Admission<'_>, failed: Failed) -> Setback {
        let Failed { failure, took } = failed;
        let handling = self.handling(&failure);
        admission
            .pass
            .failed(handling.blame, self.asked.chain.settings());
        if let (Reason::RateLimited, Some(hint)) = (failure.reason, failure.retry_after) {
            self.tier.endpoints[admission.endpoint]
                .breaker
                .rate_limit(hint);
        }
        Setback {
            remedy: None,
            failure,
            handling,
            endpoint: admission.endpoint,
            took,
            jitter: fastrand::f64(),
        }
    }

    fn handling(self, failure: &Failure) -> Handling {
        let chain = &self.asked.chain.inner;
        let mut handling = chain.policy.handling(failure.reason);
        if let Some(retryable) = failure.retryable {
            handling.retry = retryable;
        }
        if failure.reason == Reason::ContentFilter && chain.settings.fall_back_on_content_filter {
            handling.next_tier = true;
        }
        if internal::is_blameless(failure) {
            handling.blame = Blame::None;
        }
        handling
    }
}

impl Candidate for LiveTier<'_> {
    fn id(&self) -> &Arc<str> {
        &self.tier.id
    }

    fn max_wait(&self) -> Option<Duration> {
        self.tier.max_wait
    }

    fn objection(&self) -> Option<Failure> {
        guard::objection(self.tier, Tailored::least(self.asked, self.tier).view())
    }

    fn blocked(&self) -> Option<Blocked> {
        self.tier.blocked()
    }

    fn is_full(&self) -> bool {
        self.tier.is_full()
    }

    fn has_endpoint_besides(&self, failed: &[usize]) -> bool {
        self.tier.available().any(|at| !failed.contains(&at))
    }

    fn spend_retry(&self, allowance: u32) -> bool {
        self.tier.spend_retry(allowance)
    }
}
