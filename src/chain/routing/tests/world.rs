//! Scripted tiers, and a driver that jumps from one happening to the next. Times are in
//! milliseconds.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use crate::Error;
use crate::chain::routing::{
    Blocked, Candidate, Move, Outcome, Phase, Report, Role, Routing, Setback,
};
use crate::chain::{Handling, Settings};
use crate::providers::{Failure, Reason};
use crate::record::{ErrorKind, Fallback};

const MOST_MOVES: usize = 10_000;

pub(super) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What a tier does with one request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Act {
    pub(super) shows_at: Option<u64>,
    pub(super) ends_at: u64,
    pub(super) failure: Option<Reason>,
    pub(super) hint: Option<u64>,
}

pub(super) fn answers(at: u64) -> Act {
    Act {
        shows_at: None,
        ends_at: at,
        failure: None,
        hint: None,
    }
}

pub(super) fn fails(reason: Reason, at: u64) -> Act {
    Act {
        failure: Some(reason),
        ..answers(at)
    }
}

pub(super) fn is_cut(shows_at: u64, at: u64) -> Act {
    Act {
        shows_at: Some(shows_at),
        ..fails(Reason::Unavailable, at)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Fake {
    pub(super) id: Arc<str>,
    /// The last is repeated.
    pub(super) acts: Vec<Act>,
    pub(super) max_wait: Option<Duration>,
    pub(super) objection: Option<Reason>,
    /// It ends once it has been waited out.
    pub(super) blocked: Cell<Option<Blocked>>,
    pub(super) is_full: bool,
    pub(super) spare_endpoints: usize,
    pub(super) retries_spent: Cell<u32>,
}

pub(super) fn tier(id: &str, acts: impl Into<Vec<Act>>) -> Fake {
    Fake {
        id: id.into(),
        acts: acts.into(),
        ..Fake::default()
    }
}

impl Candidate for &Fake {
    fn id(&self) -> &Arc<str> {
        &self.id
    }

    fn max_wait(&self) -> Option<Duration> {
        self.max_wait
    }

    fn objection(&self) -> Option<Failure> {
        self.objection.map(|reason| Failure::new(reason, "unfit"))
    }

    fn blocked(&self) -> Option<Blocked> {
        self.blocked.get()
    }

    fn is_full(&self) -> bool {
        self.is_full
    }

    fn has_endpoint_besides(&self, failed: &[usize]) -> bool {
        failed.len() <= self.spare_endpoints
    }

    fn spend_retry(&self, allowance: u32) -> bool {
        let has_one = self.retries_spent.get() < allowance;
        self.retries_spent
            .update(|spent| spent + u32::from(has_one));
        has_one
    }
}

/// A request that was sent.
#[derive(Debug)]
pub(super) struct Sent {
    pub(super) tier: Arc<str>,
    pub(super) at: u64,
    /// When it failed and why, if it was neither answered nor cancelled.
    pub(super) failed: Option<(u64, Reason)>,
}

#[derive(Debug, PartialEq)]
pub(super) enum End {
    Answered(Arc<str>),
    GaveUp(Vec<Reason>),
    Halted,
}

pub(super) struct World<'a> {
    routing: Routing<'a, &'a Fake>,
    main: Option<Try<'a>>,
    hedge: Option<Try<'a>>,
    pub(super) now: u64,
    pub(super) sent: Vec<Sent>,
    pub(super) fallbacks: Vec<Fallback>,
    /// How many requests the budget allows.
    pub(super) budget: usize,
}

struct Try<'a> {
    tier: &'a Fake,
    endpoint: usize,
    starts_at: u64,
    /// Its place in `sent`, and what the tier does with it.
    request: Option<(usize, Act)>,
    is_showing: bool,
}

impl Try<'_> {
    fn next_happening(&self) -> u64 {
        let Some((_, act)) = self.request else {
            return self.starts_at;
        };
        let shows_at = act.shows_at.filter(|_| !self.is_showing);
        self.starts_at + shows_at.unwrap_or(act.ends_at)
    }
}

impl<'a> World<'a> {
    pub(super) fn new(settings: &'a Settings, tiers: &'a [Fake]) -> Self {
        Self {
            routing: Routing::new(settings, settings.hedge_after, tiers.iter()),
            main: None,
            hedge: None,
            now: 0,
            sent: Vec::new(),
            fallbacks: Vec::new(),
            budget: usize::MAX,
        }
    }

    pub(super) fn run(&mut self) -> End {
        for _ in 0..MOST_MOVES {
            match self.routing.next(ms(self.now)) {
                Move::Start(role, order) => {
                    if order.tier.blocked().is_some_and(|by| by.wait <= order.wait) {
                        order.tier.blocked.set(None);
                    }
                    let started = Try {
                        tier: order.tier,
                        endpoint: order.avoid.len().min(order.tier.spare_endpoints),
                        starts_at: self.now + order.wait.as_millis() as u64,
                        request: None,
                        is_showing: false,
                    };
                    assert!(self.runner(role).replace(started).is_none());
                }
                Move::Cancel(role) => *self.runner(role) = None,
                Move::Promote => {
                    assert!(self.main.is_none());
                    self.main = self.hedge.take();
                }
                Move::FallBack(fallback) => self.fallbacks.push(fallback),
                Move::Wait(at_most) => {
                    if let Some(winner) = self.wait(at_most) {
                        return End::Answered(winner);
                    }
                }
                Move::GiveUp(causes) => {
                    assert!(self.main.is_none() && self.hedge.is_none());
                    return End::GaveUp(causes.iter().map(|cause| cause.failure.reason).collect());
                }
                Move::Halt(_) => {
                    assert!(self.main.is_none() && self.hedge.is_none());
                    return End::Halted;
                }
            }
        }
        panic!("the request does not end");
    }

    pub(super) fn requests_to(&self, tier: &str) -> impl Iterator<Item = &Sent> {
        self.sent.iter().filter(move |sent| *sent.tier == *tier)
    }

    fn runner(&mut self, role: Role) -> &mut Option<Try<'a>> {
        match role {
            Role::Main => &mut self.main,
            Role::Hedge => &mut self.hedge,
        }
    }

    /// Goes to the next happening. If that is a reply, gives its tier.
    fn wait(&mut self, at_most: Option<Duration>) -> Option<Arc<str>> {
        let main = self.main.as_ref().expect("something runs during a wait");
        let (role, at) = match &self.hedge {
            Some(hedge) => {
                assert!(!main.is_showing && !hedge.is_showing, "the race goes on");
                if hedge.next_happening() < main.next_happening() {
                    (Role::Hedge, hedge.next_happening())
                } else {
                    (Role::Main, main.next_happening())
                }
            }
            None => (Role::Main, main.next_happening()),
        };
        if let Some(at_most) = at_most
            && at_most < ms(at - self.now)
        {
            self.now += at_most.as_millis() as u64;
            return None;
        }
        self.now = at;

        let mut runner = self.runner(role).take().unwrap();
        let report = match runner.request {
            None => self.send(&mut runner),
            Some((_, act)) if act.shows_at.is_some() && !runner.is_showing => {
                runner.is_showing = true;
                Report::Reached(Phase::Answering)
            }
            Some((number, act)) => {
                let Some(reason) = act.failure else {
                    self.fallbacks.extend(self.routing.answered(role));
                    return Some(runner.tier.id.clone());
                };
                self.sent[number].failed = Some((at, reason));
                let mut failure = Failure::new(reason, "scripted");
                failure.retry_after = act.hint.map(ms);
                Report::Ended(Outcome::Failed(Setback {
                    failure,
                    handling: Handling::default_for(reason),
                    remedy: None,
                    endpoint: runner.endpoint,
                    took: ms(act.ends_at),
                    jitter: 0.0,
                }))
            }
        };
        if let Report::Reached(_) = report {
            *self.runner(role) = Some(runner);
        }
        self.routing.observe(role, report, ms(at));
        None
    }

    fn send(&mut self, runner: &mut Try<'_>) -> Report {
        let tier = runner.tier;
        if let Some(blocked) = tier.blocked() {
            return Report::Ended(Outcome::Blocked(blocked));
        } else if tier.is_full {
            return Report::Ended(Outcome::Saturated);
        } else if self.sent.len() >= self.budget {
            return Report::Ended(Outcome::OverBudget(Error::of(ErrorKind::Limit, "spent")));
        }
        let earlier = self.requests_to(&tier.id).count();
        runner.request = Some((self.sent.len(), tier.acts[earlier.min(tier.acts.len() - 1)]));
        self.sent.push(Sent {
            tier: tier.id.clone(),
            at: self.now,
            failed: None,
        });
        Report::Reached(Phase::Sent)
    }
}
