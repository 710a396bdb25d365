//! One request to one endpoint, under the chain's timeouts.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tierline_providers::internal::{self, MAX_CALLS};
use tokio::time::{Instant, Sleep, sleep_until};
use tracing::Span;

use super::route::Route;
use super::tier::{AnyTier, Endpoint};
use crate::providers::{Exchange, Failure, Finish, Reason, Reply, Usage};
use crate::record::{Attempt, Event};
use crate::{clock, telemetry};

/// An attempt in flight. However it ends, even by being dropped, it is recorded and charged exactly
/// once.
pub(super) struct Flight<'a> {
    route: &'a Route<'a>,
    tier: &'a AnyTier,
    endpoint: &'a Endpoint,
    exchange: &'a Exchange<'a>,
    /// Tells a hedging route that this attempt has begun to answer.
    answering: &'a AtomicBool,
    number: u32,
    span: Span,
    started: Instant,
    away_at_start: Duration,
    /// When output first and last arrived, on the clock of `elapsed`.
    output: Option<(Duration, Duration)>,
    showed_text: bool,
    /// `Err(None)` until the attempt ends by itself. `Ok` holds the size of the reply.
    ending: Result<usize, Option<Failure>>,
}

impl<'a> Flight<'a> {
    pub(super) fn new(
        route: &'a Route<'a>,
        tier: &'a AnyTier,
        endpoint: &'a Endpoint,
        exchange: &'a Exchange<'a>,
        answering: &'a AtomicBool,
    ) -> Self {
        let number = route.log.next_attempt();
        route.log.note(Event::Requested {
            attempt: number,
            tier: tier.id.clone(),
            model: endpoint.model.clone(),
            provider: endpoint.provider.clone(),
            messages: exchange.messages().len(),
            forced: exchange.forced_tool().map(Arc::from),
        });
        Self {
            route,
            tier,
            endpoint,
            exchange,
            answering,
            number,
            span: telemetry::attempt_span(&tier.id, &endpoint.spec),
            started: Instant::now(),
            away_at_start: route.log.time_away(),
            output: None,
            showed_text: false,
            ending: Err(None),
        }
    }

    pub(super) async fn fly(mut self) -> Result<Reply, Failure> {
        // The time that the store took since `new` is not the tier's.
        (self.started, self.away_at_start) = (Instant::now(), self.route.log.time_away());
        let mut send = self.endpoint.adapter.send(self.exchange);
        let mut alarm = pin!(sleep_until(self.started + self.next_limit().0));
        let sent = poll_fn(|cx| {
            let sent = self.span.in_scope(|| send.as_mut().poll(cx));
            self.take_progress();
            if sent.is_ready() {
                sent
            } else {
                self.poll_limits(alarm.as_mut(), cx).map(Err)
            }
        });
        let mut result = sent.await.and_then(|reply| self.judge(reply));
        match &mut result {
            Ok(reply) => self.land(reply),
            Err(failure) => {
                failure.status = failure.status.or(internal::progress(self.exchange).status);
                // A gateway behind several tiers may echo another tier's key.
                self.route.chain.redact(&mut failure.message);
                failure.reason = self
                    .route
                    .chain
                    .inner
                    .policy
                    .classify(&self.tier.id, failure);
                self.ending = Err(Some(failure.clone()));
            }
        }
        if self.route.chain.settings().trace_content {
            telemetry::attempt_content(&self.span, self.exchange, result.as_ref().ok());
        }
        result
    }

    /// The attempt's age, less the time that it stood still for a slow reader.
    fn elapsed(&self) -> Duration {
        self.started
            .elapsed()
            .saturating_sub(self.route.log.time_away() - self.away_at_start)
    }

    fn take_progress(&mut self) {
        let mut progress = internal::progress(self.exchange);
        if !mem::take(&mut progress.advanced) {
            return;
        }
        let now = self.elapsed();
        self.output = Some((self.output.map_or(now, |(first, _)| first), now));
        self.answering.store(true, Ordering::Relaxed);
        if !progress.text.is_empty() {
            self.showed_text = true;
            self.route
                .log
                .show(progress.text.drain(..).map(|text| Event::Text { text }));
        }
    }

    /// The age at which the attempt times out if nothing more arrives, with the limit's name and
    /// length.
    fn next_limit(&self) -> (Duration, &'static str, Duration) {
        let settings = self.route.chain.settings();
        let silence = match self.output {
            None => (
                settings.first_output_timeout,
                "first_output_timeout",
                settings.first_output_timeout,
            ),
            Some((_, last)) => (
                last + settings.idle_timeout,
                "idle_timeout",
                settings.idle_timeout,
            ),
        };
        silence.min((
            settings.attempt_timeout,
            "attempt_timeout",
            settings.attempt_timeout,
        ))
    }

    /// Output only moves a limit later, so the alarm is left to ring early instead of being set for
    /// each delta.
    fn poll_limits(&self, mut alarm: Pin<&mut Sleep>, cx: &mut Context<'_>) -> Poll<Failure> {
        let (age, name, length) = self.next_limit();
        if self.output.is_some_and(|(first, last)| first == last) {
            let limit = clock::after(age.saturating_sub(self.elapsed()));
            alarm.as_mut().reset(limit);
        }
        while alarm.as_mut().poll(cx).is_ready() {
            match age.saturating_sub(self.elapsed()) {
                Duration::ZERO => {
                    return Poll::Ready(Failure::new(
                        Reason::Timeout,
                        format!("{name} of {length:?} passed"),
                    ));
                }
                left => alarm.as_mut().reset(clock::after(left)),
            }
        }
        Poll::Pending
    }

    fn judge(&self, mut reply: Reply) -> Result<Reply, Failure> {
        let bad = |message: &str| Err(Failure::new(Reason::BadResponse, message));
        if reply.is_empty() && reply.finish() == Finish::Length {
            return bad("the output limit was reached before any text or call");
        } else if reply.is_empty() {
            return bad("the reply is empty");
        } else if reply.calls().count() > MAX_CALLS {
            return bad(&format!("the reply has more than {MAX_CALLS} calls"));
        }
        internal::adopt(&mut reply, self.exchange);
        self.route
            .chain
            .inner
            .policy
            .accept(&self.tier.id, &reply)?;
        Ok(reply)
    }

    fn land(&mut self, reply: &Reply) {
        self.ending = Ok(internal::text_bytes(reply));
        if !self.showed_text && self.route.log.has_reader() {
            let text = Some(reply.text()).filter(|text| !text.is_empty());
            self.route.log.show(text.map(|text| Event::Text { text }));
        }
    }

    /// Charges the budgets. A reply without usage would otherwise be free, and a budget could never
    /// run out.
    fn charge(&self, reported: Usage) {
        let usage = match self.ending {
            Ok(reply_bytes) if reported.total_tokens().is_none() => {
                let request = internal::view(self.route.request);
                Usage::new(
                    (request.system.len() + request.load.text_bytes) as u64 / 4,
                    reply_bytes as u64 / 4,
                )
            }
            _ => reported,
        };
        let cost = self
            .endpoint
            .spec
            .price()
            .and_then(|price| price.cost(&usage));
        self.route.log.charge(
            usage.total_tokens().unwrap_or_default(),
            cost.unwrap_or_default(),
        );
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let progress = mem::take(&mut *internal::progress(self.exchange));
        self.charge(progress.usage);
        let total = self.elapsed();
        let first_output = self
            .output
            .map(|(first, _)| first)
            .or(self.ending.is_ok().then_some(total));
        let failure = self.ending.as_mut().err().map(|failure| {
            failure
                .take()
                .unwrap_or_else(|| Failure::new(Reason::Cancelled, "the attempt was abandoned"))
        });
        if failure.is_some() {
            self.answering.store(false, Ordering::Relaxed);
            self.route
                .log
                .show(self.showed_text.then_some(Event::Discard));
        }
        let attempt = Attempt {
            attempt: self.number,
            tier: self.tier.id.clone(),
            reason: failure.as_ref().map(|failure| failure.reason),
            status: failure
                .as_ref()
                .and_then(|failure| failure.status)
                .or(progress.status),
            message: failure.map(|failure| failure.message),
            request_id: progress.request_id,
            first_output_ms: first_output.map(clock::millis),
            total_ms: clock::millis(total),
            usage: progress.usage,
            cost: self
                .endpoint
                .spec
                .price()
                .and_then(|price| price.cost(&progress.usage)),
        };
        telemetry::attempt_ended(&self.span, &self.endpoint.spec, &attempt);
        self.route.log.note(Event::Attempted(Arc::new(attempt)));
    }
}
