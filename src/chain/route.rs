//! One model request's way along the chain: the guard, fallback and hedging.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use futures_util::FutureExt as _;
use futures_util::future::OptionFuture;
use tierline_providers::internal;
use tokio::time::sleep;

use super::lane::{Exit, Lane};
use super::tier::AnyTier;
use super::{Chain, guard};
use crate::providers::{Failure, Reason, Reply, Request};
use crate::record::{ErrorKind, Event, Fallback};
use crate::run::Log;
use crate::{Advice, BoxFuture, Error};

/// An endpoint of a tier.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) tier: Arc<str>,
    pub(crate) endpoint: usize,
}

pub(crate) struct Route<'a> {
    pub(crate) chain: &'a Chain,
    pub(crate) request: &'a Request,
    pub(crate) log: &'a Log,
    /// The tool to force on the tiers that can.
    pub(crate) force: Option<&'a str>,
    /// Where the last reply came from. The route starts there and wraps around.
    pub(crate) start: Option<&'a Place>,
    pub(crate) given_up: &'a [Arc<str>],
    pub(crate) pinned: Option<&'a str>,
    pub(crate) may_hedge: bool,
    pub(crate) buffered: bool,
}

pub(super) struct Answered {
    pub(super) tier: Arc<str>,
    pub(super) endpoint: usize,
    pub(super) forced: bool,
    pub(super) reply: Reply,
}

/// A tier that is at work on the request.
struct Runner<'a> {
    tier: &'a AnyTier,
    answering: Arc<AtomicBool>,
    lane: BoxFuture<'a, Result<Answered, Exit>>,
}

enum Change {
    Ended(usize, Result<Answered, Exit>),
    /// This runner showed output while another was still silent.
    Leads(usize),
    TooQuiet,
}

impl<'a> Route<'a> {
    /// Gets one complete reply into the log.
    pub(crate) async fn run(&'a self) -> Result<(), Error> {
        let mut waiting = self.order();
        let mut runners: Vec<Runner<'a>> = Vec::new();
        let mut causes: Vec<(&AnyTier, Failure)> = Vec::new();
        loop {
            if runners.is_empty() {
                let Some(runner) = self.start_next(&mut waiting, &mut causes) else {
                    return Err(self.exhausted(&causes));
                };
                runners.push(runner);
            }
            match self.watch(&mut runners, !waiting.is_empty()).await {
                Change::TooQuiet => runners.extend(self.start_next(&mut waiting, &mut causes)),
                // The loser keeps its place, in case the winner dies in mid-stream.
                Change::Leads(winner) => waiting.push_front(runners.remove(1 - winner).tier),
                Change::Ended(
                    _,
                    Ok(Answered {
                        tier,
                        endpoint,
                        forced,
                        reply,
                    }),
                ) => {
                    drop(runners);
                    self.log.note(Event::Replied {
                        tier,
                        endpoint,
                        forced,
                        reply: Arc::new(reply),
                    });
                    return Ok(());
                }
                Change::Ended(at, Err(Exit::NextTier(failure))) => {
                    self.pass(runners.remove(at).tier, failure, &mut causes)
                }
                Change::Ended(at, Err(Exit::Final(failure))) => {
                    return Err(self.exhausted(&[(runners[at].tier, failure)]));
                }
                // A hedge that a budget forbids need not stop the request that is already paid for.
                Change::Ended(1, Err(Exit::Halt(error))) if error.kind() == ErrorKind::Limit => {
                    runners.truncate(1);
                    waiting.clear();
                }
                Change::Ended(_, Err(Exit::Halt(error))) => return Err(error),
            }
        }
    }

    fn order(&self) -> VecDeque<&'a AnyTier> {
        let mut tiers: VecDeque<&AnyTier> = self.chain.inner.tiers.iter().collect();
        tiers.rotate_left(
            self.start
                .and_then(|start| tiers.iter().position(|tier| tier.id == start.tier))
                .unwrap_or(0),
        );
        tiers.retain(|tier| {
            !self.given_up.contains(&tier.id)
                && self.pinned.is_none_or(|pinned| *tier.id == *pinned)
        });
        tiers
    }

    /// Starts the next tier that passes the guard.
    fn start_next(
        &'a self,
        waiting: &mut VecDeque<&'a AnyTier>,
        causes: &mut Vec<(&'a AnyTier, Failure)>,
    ) -> Option<Runner<'a>> {
        loop {
            let tier = waiting.pop_front()?;
            if let Some(objection) = guard::objection(tier, internal::view(self.request)) {
                self.pass(tier, objection, causes);
                continue;
            }
            let answering = Arc::new(AtomicBool::new(false));
            let flag = answering.clone();
            return Some(Runner {
                tier,
                answering,
                lane: Box::pin(async move { Lane::new(self, tier).run(&flag).await }),
            });
        }
    }

    /// Drives the one or two runners until something changes. They are polled in turn, so the first
    /// to show output is known before the other can show any.
    async fn watch(&self, runners: &mut [Runner<'a>], has_spare: bool) -> Change {
        let contested = runners.len() > 1;
        let hedge_after = self
            .chain
            .settings()
            .hedge_after
            .filter(|_| self.may_hedge && has_spare && !contested);
        let mut patience = pin!(OptionFuture::from(hedge_after.map(sleep)));
        poll_fn(|cx| {
            for (at, runner) in runners.iter_mut().enumerate() {
                if let Poll::Ready(ended) = runner.lane.as_mut().poll(cx) {
                    return Poll::Ready(Change::Ended(at, ended));
                }
                if runner.answering.load(Ordering::Relaxed) {
                    return if contested {
                        Poll::Ready(Change::Leads(at))
                    } else {
                        Poll::Pending
                    };
                }
            }
            match patience.poll_unpin(cx) {
                Poll::Ready(Some(())) => Poll::Ready(Change::TooQuiet),
                _ => Poll::Pending,
            }
        })
        .await
    }

    fn pass(&self, tier: &'a AnyTier, failure: Failure, causes: &mut Vec<(&'a AnyTier, Failure)>) {
        let fallback = Fallback {
            tier: tier.id.clone(),
            reason: failure.reason,
            message: failure.message.clone(),
        };
        self.log.note(Event::Fallback(fallback));
        causes.push((tier, failure));
    }

    fn exhausted(&self, causes: &[(&AnyTier, Failure)]) -> Error {
        use Reason::{
            Auth, BadResponse, CircuitOpen, ContentFilter, ModelNotFound, Quota, RateLimited,
            Saturated, Timeout, Unavailable,
        };

        let any = |reasons: &[Reason]| {
            causes
                .iter()
                .any(|(_, failure)| reasons.contains(&failure.reason))
        };
        let advice = if any(&[
            RateLimited,
            Unavailable,
            Timeout,
            BadResponse,
            CircuitOpen,
            Saturated,
        ]) {
            Advice::TryLater
        } else if any(&[Auth, Quota, ModelNotFound]) {
            Advice::FixSetup
        } else {
            Advice::FixInput
        };
        let kind = if advice == Advice::FixInput && any(&[ContentFilter]) {
            ErrorKind::Refused
        } else {
            ErrorKind::Exhausted
        };
        let waits = causes
            .iter()
            .filter_map(|(tier, failure)| tier.blocked_for().or(failure.retry_after));
        let retry_after = waits.min().filter(|_| advice == Advice::TryLater);

        let causes: Vec<String> = causes
            .iter()
            .map(|(tier, failure)| format!("`{}` ({failure})", tier.id))
            .collect();
        let when = retry_after
            .map(|wait| format!("; try again in {:.1}s", wait.as_secs_f64()))
            .unwrap_or_default();
        let message = format!(
            "no tier of the chain `{}` answered: {}{when}",
            self.chain.id(),
            causes.join("; ")
        );
        Error::new(kind, advice, message).with_retry_after(retry_after)
    }
}
