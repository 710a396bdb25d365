//! One request to one endpoint, under the chain's timeouts.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tierline_providers::internal::{self, MAX_CALLS, Progress};
use tokio::time::{Sleep, sleep_until};
use tracing::Span;

use super::admission::Bill;
use super::estimate::{self, Output};
use super::request::{ChainRequest, Stopwatch};
use super::shown::Shown;
use super::tier::TierEndpoint;
use super::{by_schema, relayed};
use crate::providers::{Exchange, Failure, Finish, Reason, Reply, Usage};
use crate::record::{Attempt, Estimate, Event};
use crate::{clock, telemetry};

/// An attempt in flight. However it ends, even by being dropped, it is recorded and charged exactly
/// once.
pub(super) struct Flight<'a> {
    asked: &'a ChainRequest<'a>,
    tier: &'a Arc<str>,
    endpoint: &'a TierEndpoint,
    exchange: &'a Exchange<'a>,
    bill: Bill<'a>,
    number: u32,
    span: Span,
    age: Stopwatch<'a>,
    output_at: Option<OutputTimes>,
    shown: Shown<'a>,
    /// The size of the adapter's reply, if it gave one, accepted or not.
    reply_bytes: Option<usize>,
    ending: Ending,
}

/// The attempt's age when output first and last arrived.
#[derive(Clone, Copy)]
struct OutputTimes {
    first: Duration,
    last: Duration,
}

enum Ending {
    /// It stays so if the attempt is dropped before it ends by itself.
    Abandoned,
    Answered,
    Failed(Failure),
}

/// A timeout, and the age at which it ends the attempt if nothing more arrives.
struct Limit {
    name: &'static str,
    length: Duration,
    passes_at: Duration,
}

pub(super) struct Failed {
    pub(super) failure: Failure,
    pub(super) took: Duration,
}

impl<'a> Flight<'a> {
    pub(super) fn new(
        asked: &'a ChainRequest<'a>,
        tier: &'a Arc<str>,
        endpoint: &'a TierEndpoint,
        exchange: &'a Exchange<'a>,
        bill: Bill<'a>,
    ) -> Self {
        let number = asked.log.next_attempt();
        asked.log.note(Event::Requested {
            attempt: number,
            tier: tier.clone(),
            model: endpoint.model.clone(),
            provider: endpoint.provider.clone(),
            messages: exchange.messages().len(),
            forced: exchange.forced_tool().map(Arc::from),
            by_schema: exchange.output_schema().is_some(),
            max_output_tokens: exchange.max_output_tokens(),
            for_summary: asked.for_summary,
        });
        Self {
            asked,
            tier,
            endpoint,
            exchange,
            bill,
            number,
            span: telemetry::attempt_span(tier, &endpoint.spec),
            age: Stopwatch::start(asked.log),
            output_at: None,
            shown: Shown::new(asked, exchange.output_schema().is_some()),
            reply_bytes: None,
            ending: Ending::Abandoned,
        }
    }

    pub(super) async fn fly(mut self, on_first_output: impl Fn()) -> Result<Reply, Failed> {
        // The time that the store took since `new` is not the tier's.
        self.age = Stopwatch::start(self.asked.log);
        let mut send = self.endpoint.adapter.send(self.exchange);
        let mut alarm = pin!(sleep_until(self.age.started + self.next_limit().passes_at));
        let sent = poll_fn(|cx| {
            let sent = self.span.in_scope(|| send.as_mut().poll(cx));
            let was_silent = self.output_at.is_none();
            self.take_progress();
            if sent.is_ready() {
                return sent;
            }
            if was_silent && self.output_at.is_some() {
                on_first_output();
                // Later output only moves the limit later, but the first may bring it forward.
                alarm
                    .as_mut()
                    .reset(self.age.started + self.next_limit().passes_at);
            }
            self.poll_limits(alarm.as_mut(), cx).map(Err)
        });
        let result = sent.await.and_then(|reply| self.judge(reply));
        if self.asked.chain.settings().trace_content {
            telemetry::attempt_content(&self.span, self.exchange, result.as_ref().ok());
        }
        match result {
            Ok(reply) => Ok(self.land(reply)),
            Err(failure) => Err(self.fail(failure)),
        }
    }

    fn take_progress(&mut self) {
        let mut progress = internal::progress(self.exchange);
        if let Some(outlet) = self.asked.outlet {
            let request = internal::view(self.asked.request);
            outlet.fill(&mut progress, || {
                relayed::speaker(self.tier, self.endpoint, request)
            });
        }
        if !mem::take(&mut progress.advanced) {
            return;
        }
        let last = self.age.elapsed();
        let first = self.output_at.map_or(last, |times| times.first);
        self.output_at = Some(OutputTimes { first, last });
        if !progress.deltas.is_empty() {
            self.shown.show(progress.deltas.drain(..));
        }
    }

    fn next_limit(&self) -> Limit {
        let settings = self.asked.chain.settings();
        let limit = |name, length, from: Duration| Limit {
            name,
            length,
            passes_at: from + length,
        };
        let whole = limit("attempt_timeout", settings.attempt_timeout, Duration::ZERO);
        let silence = match self.output_at {
            Some(times) => limit("idle_timeout", settings.idle_timeout, times.last),
            None => limit(
                "first_output_timeout",
                settings.first_output_timeout,
                Duration::ZERO,
            ),
        };
        if silence.passes_at < whole.passes_at {
            silence
        } else {
            whole
        }
    }

    /// The alarm is left to ring early instead of being set again for each delta.
    fn poll_limits(&self, mut alarm: Pin<&mut Sleep>, cx: &mut Context<'_>) -> Poll<Failure> {
        while alarm.as_mut().poll(cx).is_ready() {
            let limit = self.next_limit();
            let left = limit.passes_at.saturating_sub(self.age.elapsed());
            if left.is_zero() {
                let message = format!("{} of {:?} passed", limit.name, limit.length);
                return Poll::Ready(Failure::new(Reason::Timeout, message));
            }
            alarm.as_mut().reset(clock::after(left));
        }
        Poll::Pending
    }

    fn judge(&mut self, mut reply: Reply) -> Result<Reply, Failure> {
        self.reply_bytes = Some(internal::text_bytes(&reply));
        let bad = |message: &str| Err(Failure::new(Reason::BadResponse, message));
        let request = internal::view(self.asked.request);
        let is_empty = reply.is_empty() && !relayed::may_be_empty(&reply, self.exchange, request);
        if is_empty && reply.finish() == Finish::Length {
            return bad("the output limit was reached before any text or call");
        } else if is_empty && !self.asked.may_be_silent {
            return bad("the reply is empty");
        } else if reply.calls().count() > MAX_CALLS {
            return bad(&format!("the reply has more than {MAX_CALLS} calls"));
        }
        if request.original.is_some() && internal::written(&reply).is_none() {
            internal::repair_calls(&mut reply, request.tools);
            relayed::check_writable(&reply, request)?;
        }
        if let Some(submission) = self.shown.by_schema {
            reply = by_schema::as_submission(reply, &submission.spec);
        }
        internal::adopt(&mut reply, self.exchange);
        self.asked.chain.inner.policy.accept(self.tier, &reply)?;
        Ok(reply)
    }

    fn land(&mut self, reply: Reply) -> Reply {
        self.ending = Ending::Answered;
        if self.asked.has_reader() && self.asked.outlet.is_none() {
            self.shown.complete(&reply);
        }
        reply
    }

    fn fail(&mut self, mut failure: Failure) -> Failed {
        let chain = self.asked.chain;
        failure.status = failure.status.or(internal::progress(self.exchange).status);
        // A gateway behind several tiers may echo another tier's key.
        chain.redact(&mut failure.message);
        failure.reason = chain.inner.policy.classify(self.tier, &failure);
        self.ending = Ending::Failed(failure.clone());
        Failed {
            failure,
            took: self.age.elapsed(),
        }
    }

    fn cost(&self, usage: &Usage) -> Option<f64> {
        self.endpoint.spec.price()?.cost(usage)
    }

    fn estimate(&self, progress: &Progress) -> Option<Estimate> {
        let is_whole = self.reply_bytes.is_some();
        if !is_whole && self.output_at.is_none() && !progress.advanced {
            return None;
        }
        let bytes = progress.output_bytes.max(self.reply_bytes.unwrap_or(0));
        let request = internal::view(self.asked.request);
        let usage = estimate::usage(progress.usage, request, Output { bytes, is_whole })?;
        Some(Estimate {
            usage,
            cost: self.cost(&usage),
        })
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let log = self.asked.log;
        let progress = mem::take(&mut *internal::progress(self.exchange));
        let total = self.age.elapsed();
        let failure = match mem::replace(&mut self.ending, Ending::Abandoned) {
            Ending::Answered => None,
            Ending::Failed(failure) => Some(failure),
            Ending::Abandoned => Some(Failure::new(Reason::Cancelled, "the attempt was abandoned")),
        };
        let mut attempt = Attempt {
            attempt: self.number,
            tier: self.tier.clone(),
            reason: None,
            message: None,
            status: progress.status,
            first_output_ms: self.output_at.map(|times| clock::millis(times.first)),
            total_ms: clock::millis(total),
            usage: progress.usage,
            cost: self.cost(&progress.usage),
            estimate: self.estimate(&progress),
            request_id: progress.request_id,
        };
        if let Some(failure) = failure {
            attempt.reason = Some(failure.reason);
            attempt.status = failure.status.or(attempt.status);
            attempt.message = Some(failure.message);
            self.shown.take_back();
        } else {
            // A reply that was not streamed is its own first output.
            attempt.first_output_ms.get_or_insert(attempt.total_ms);
        }
        mem::take(&mut self.bill).pay(attempt.charged());
        telemetry::attempt_ended(&self.span, &self.endpoint.spec, &attempt);
        log.note(Event::Attempted(Arc::new(attempt)));
    }
}
