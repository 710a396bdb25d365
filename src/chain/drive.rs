//! Carries out the moves of [`Routing`] for one request.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::sleep;

use super::exhausted::exhausted;
use super::request::{ChainRequest, Stopwatch};
use super::routing::{Candidate as _, Move, Report, Role, Routing};
use super::runner::{Answered, LiveTier, News, Runner};
use crate::record::Event;
use crate::{Error, telemetry};

impl ChainRequest<'_> {
    /// Gets one complete reply. The log has the attempts and the fallbacks, and not yet the reply.
    pub(crate) async fn run(&self) -> Result<Answered, Error> {
        let settings = self.chain.settings();
        let hedge_after = settings.hedge_after.filter(|_| self.may_hedge);
        let mut routing = Routing::new(settings, hedge_after, self.tiers());
        let mut runners = Runners::default();
        let clock = Stopwatch::start(self.log);
        let mut now = Duration::ZERO;
        loop {
            match routing.next(now) {
                Move::Start(role, order) => {
                    *runners.get(role) = Some(Runner::start(order, hedge_after.is_some()));
                }
                Move::Cancel(role) => *runners.get(role) = None,
                Move::Promote => runners.main = runners.hedge.take(),
                Move::FallBack(fallback) => self.log.note(Event::Fallback(fallback)),
                Move::Wait(at_most) => {
                    match runners.watch(at_most).await {
                        None => now = clock.elapsed(),
                        Some((role, News::Report(report))) => {
                            now = clock.elapsed();
                            routing.observe(role, report, now);
                        }
                        Some((_, News::Halted(error))) => return Err(error),
                        Some((role, News::Answered(answer))) => {
                            // The loser's attempt is recorded before the reply.
                            drop(runners);
                            self.finish(&mut routing, role);
                            return Ok(answer);
                        }
                    }
                }
                Move::GiveUp(causes) => return Err(exhausted(self.chain.id(), &causes)),
                Move::Halt(error) => return Err(error),
            }
        }
    }

    fn finish(&self, routing: &mut Routing<'_, LiveTier<'_>>, winner: Role) {
        for fallback in routing.answered(winner) {
            self.log.note(Event::Fallback(fallback));
        }
        for (tier, failure) in routing.failed_hedges() {
            telemetry::hedge_failed(tier.id(), failure);
        }
    }

    /// The window of the tier that would be asked first.
    pub(crate) fn first_window_tokens(&self) -> u32 {
        self.tiers().next().map_or(0, LiveTier::window_tokens)
    }

    /// The tiers that the request may use, from where it starts.
    fn tiers(&self) -> impl Iterator<Item = LiveTier<'_>> {
        let tiers = &self.chain.inner.tiers;
        let first = self
            .start
            .and_then(|start| tiers.iter().position(|tier| tier.id == start.tier));
        let (earlier, later) = tiers.split_at(first.unwrap_or(0));
        later
            .iter()
            .chain(earlier)
            .filter(|tier| !self.given_up.contains(&tier.id))
            .filter(|tier| self.pinned.is_none_or(|pinned| *tier.id == *pinned))
            .map(|tier| LiveTier::new(self, tier))
    }
}

#[derive(Default)]
struct Runners<'a> {
    main: Option<Runner<'a>>,
    hedge: Option<Runner<'a>>,
}

impl<'a> Runners<'a> {
    fn get(&mut self, role: Role) -> &mut Option<Runner<'a>> {
        match role {
            Role::Main => &mut self.main,
            Role::Hedge => &mut self.hedge,
        }
    }

    /// Runs both until one has news, or gives `None` after `at_most`. They take turns, so the first
    /// to show output is known before the other can show any.
    async fn watch(&mut self, at_most: Option<Duration>) -> Option<(Role, News)> {
        let mut alarm = pin!(OptionFuture::from(at_most.map(sleep)));
        poll_fn(|cx| {
            for role in [Role::Main, Role::Hedge] {
                if let Some(runner) = self.get(role)
                    && let Poll::Ready(news) = runner.poll_news(cx)
                {
                    if !matches!(news, News::Report(Report::Reached(_))) {
                        *self.get(role) = None;
                    }
                    return Poll::Ready(Some((role, news)));
                }
            }
            if at_most.is_some() && alarm.as_mut().poll(cx).is_ready() {
                return Poll::Ready(None);
            }
            Poll::Pending
        })
        .await
    }
}
