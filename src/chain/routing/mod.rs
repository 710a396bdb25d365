//! Which tier to ask next, and when. This is a pure policy: what the runners report and the time go
//! in, and the next move comes out.
//!
//! At most two tiers are at work on a request. The `main` runner is the best tier that is left, and
//! the `hedge` is a later one that is asked when the main is slow to show output. This file decides
//! between tiers, and [`effort`] within one.
//!
//! A driver carries out each move of [`Routing::next`]. At [`Move::Wait`] it runs the runners until
//! one has a [`Report`] for [`Routing::observe`], or a reply for [`Routing::answered`]. Times count
//! from the start of the request.

mod effort;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use self::effort::{Departure, Effort, Verdict};
pub(super) use self::terms::{
    Blocked, Candidate, Cause, Move, Order, Outcome, Phase, Remedy, Report, Role, Setback,
};
use super::Settings;
use crate::Error;
use crate::providers::{Failure, Reason};
use crate::record::Fallback;

/// One request's way along the chain.
pub(super) struct Routing<'a, T> {
    settings: &'a Settings,
    hedge_after: Option<Duration>,
    /// In order of preference. A tier's index here is its rank.
    entrants: Vec<Entrant<T>>,
    main: Option<Runner>,
    hedge: Option<Runner>,
    bar: Option<Bar>,
    /// Moves that follow from a report, and come before any other.
    decided: VecDeque<Move<T>>,
}

/// A tier, and how it has fared on this request.
struct Entrant<T> {
    tier: T,
    standing: Standing,
    effort: Effort,
    /// Why it was passed over, until that is listed as a fallback.
    unlisted: Option<Failure>,
}

enum Standing {
    /// It has not been asked, or it lost as a hedge, and keeps its place.
    Waiting,
    Running,
    /// It was slow, and is asked again only when no other tier is left.
    SetAside,
    Left(Failure),
}

#[derive(Clone, Copy)]
struct Runner {
    rank: usize,
    /// `None` until its next try is ordered.
    phase: Option<Phase>,
    /// When it started, or last lost the output that it had shown.
    quiet_since: Duration,
}

/// A refusal that may not be routed around, so that no later tier is sent another request. Earlier
/// tiers go on as they would have without a hedge.
struct Bar {
    rank: usize,
    /// The budget's error, if it was a budget that refused.
    over_budget: Option<Error>,
}

impl<'a, T: Candidate> Routing<'a, T> {
    pub(super) fn new(
        settings: &'a Settings,
        hedge_after: Option<Duration>,
        tiers: impl Iterator<Item = T>,
    ) -> Self {
        let mut entrants = Vec::with_capacity(tiers.size_hint().1.unwrap_or_default());
        entrants.extend(tiers.map(|tier| Entrant {
            tier,
            standing: Standing::Waiting,
            effort: Effort::default(),
            unlisted: None,
        }));
        Self {
            settings,
            hedge_after,
            entrants,
            main: None,
            hedge: None,
            bar: None,
            decided: VecDeque::new(),
        }
    }

    /// What to do at the time `now`.
    pub(super) fn next(&mut self, now: Duration) -> Move<T> {
        loop {
            if let Some(decided) = self.decided.pop_front() {
                return decided;
            }
            let Some(main) = self.main else {
                match self.next_main() {
                    Some(rank) => self.enter(Role::Main, rank, now),
                    None => return self.give_up(),
                }
                continue;
            };
            if let Some((role, rank)) = self.idle_runner() {
                match self.order(role, rank, now) {
                    Ok(order) => return Move::Start(role, order),
                    Err(departure) => self.leave(role, rank, departure),
                }
                continue;
            }
            match self.next_hedge(main) {
                Some((rank, due)) if due <= now => self.enter(Role::Hedge, rank, now),
                hedge => return Move::Wait(hedge.map(|(_, due)| due - now)),
            }
        }
    }

    /// Takes what a runner reported at the time `now`.
    pub(super) fn observe(&mut self, role: Role, report: Report, now: Duration) {
        let Some(runner) = self.runner(role) else {
            return;
        };
        match report {
            Report::Reached(phase) => {
                runner.phase = Some(phase);
                if phase == Phase::Answering {
                    self.win(role);
                }
            }
            Report::Ended(outcome) => {
                if runner.phase.take() == Some(Phase::Answering) {
                    runner.quiet_since = now;
                }
                let rank = runner.rank;
                self.judge(role, rank, outcome, now);
            }
        }
    }

    /// Ends the request with this runner's reply, and gives the fallbacks that are left to record.
    pub(super) fn answered(&mut self, role: Role) -> impl Iterator<Item = Fallback> {
        self.win(role);
        self.decided.drain(..).filter_map(|decided| match decided {
            Move::FallBack(fallback) => Some(fallback),
            _ => None,
        })
    }

    /// The hedges that were of no use to a request which an earlier tier answered. The chain did
    /// not move past them, so they are no fallbacks.
    pub(super) fn failed_hedges(&self) -> impl Iterator<Item = (T, &Failure)> {
        self.entrants
            .iter()
            .filter_map(|entrant| Some((entrant.tier, entrant.unlisted.as_ref()?)))
    }

    // Who runs.

    fn next_main(&self) -> Option<usize> {
        let is_over_budget = |bar: &Bar| bar.over_budget.is_some();
        if self.bar.as_ref().is_some_and(is_over_budget) {
            return None;
        }
        let mut set_aside = None;
        for (rank, entrant) in self.allowed() {
            match entrant.standing {
                Standing::Waiting => return Some(rank),
                Standing::SetAside => set_aside = set_aside.or(Some(rank)),
                Standing::Running | Standing::Left(_) => {}
            }
        }
        set_aside
    }

    /// The rank of the tier that is to hedge `main`, and when.
    fn next_hedge(&self, main: Runner) -> Option<(usize, Duration)> {
        let due = main.quiet_since.saturating_add(self.hedge_after?);
        if self.hedge.is_some() || main.phase == Some(Phase::Answering) {
            return None;
        }
        let (rank, _) = self.allowed().skip(main.rank + 1).find(|(_, entrant)| {
            matches!(entrant.standing, Standing::Waiting) && entrant.effort.may_race(self.settings)
        })?;
        Some((rank, due))
    }

    /// The tiers that no bar keeps from being sent a request, with their ranks.
    fn allowed(&self) -> impl Iterator<Item = (usize, &Entrant<T>)> {
        let ranked = self.entrants.iter().enumerate();
        ranked.take_while(|(rank, _)| !self.is_barred(*rank))
    }

    fn is_barred(&self, rank: usize) -> bool {
        self.bar.as_ref().is_some_and(|bar| rank > bar.rank)
    }

    /// Whether a tier after `rank` has a request in flight, or could be sent one at once.
    fn later_tier_is_ready(&self, rank: usize) -> bool {
        let hedge_is_in_flight = self
            .hedge
            .is_some_and(|hedge| hedge.rank > rank && hedge.is_in_flight());
        hedge_is_in_flight
            || self.allowed().skip(rank + 1).any(|(_, entrant)| {
                matches!(entrant.standing, Standing::Waiting) && entrant.tier.is_ready()
            })
    }

    fn enter(&mut self, role: Role, rank: usize, now: Duration) {
        *self.runner(role) = Some(Runner {
            rank,
            phase: None,
            quiet_since: now,
        });
        let entrant = &mut self.entrants[rank];
        entrant.standing = Standing::Running;
        entrant.effort.begin(now);
        if let Some(objection) = entrant.tier.objection() {
            let departure = entrant.effort.skip(objection);
            self.leave(role, rank, departure);
        }
    }

    fn idle_runner(&self) -> Option<(Role, usize)> {
        for (role, runner) in [(Role::Main, self.main), (Role::Hedge, self.hedge)] {
            if let Some(runner) = runner
                && runner.phase.is_none()
            {
                return Some((role, runner.rank));
            }
        }
        None
    }

    fn order(&mut self, role: Role, rank: usize, now: Duration) -> Result<Order<T>, Departure> {
        if let Some(runner) = self.runner(role) {
            runner.phase = Some(Phase::Waiting);
        }
        let Entrant { tier, effort, .. } = &mut self.entrants[rank];
        effort.order(*tier, self.settings, now)
    }

    fn runner(&mut self, role: Role) -> &mut Option<Runner> {
        match role {
            Role::Main => &mut self.main,
            Role::Hedge => &mut self.hedge,
        }
    }

    // What a try that got no answer leads to.

    fn judge(&mut self, role: Role, rank: usize, outcome: Outcome, now: Duration) {
        let is_barred = self.is_barred(rank);
        let has_alternative = self.later_tier_is_ready(rank);
        let Entrant { tier, effort, .. } = &mut self.entrants[rank];
        let verdict = match outcome {
            Outcome::Failed(setback) => {
                effort.after_failure(*tier, self.settings, setback, has_alternative, now)
            }
            Outcome::Blocked(blocked) => effort.after_block(*tier, self.settings, blocked, now),
            Outcome::Saturated => effort.after_saturation(),
            Outcome::OverBudget(error) => {
                let reason = Failure::new(Reason::Cancelled, error.to_string());
                let departure = effort.skip(reason);
                self.raise_bar(rank, Some(error));
                Verdict::Leave(departure)
            }
        };
        match verdict {
            Verdict::Again(_) if !is_barred => {}
            Verdict::Later(departure) if !is_barred => {
                self.pass_over(role, rank, Standing::SetAside, Some(departure.failure));
            }
            Verdict::Again(departure) | Verdict::Later(departure) | Verdict::Leave(departure) => {
                self.leave(role, rank, departure);
            }
        }
    }

    fn leave(&mut self, role: Role, rank: usize, departure: Departure) {
        let Departure {
            failure,
            allows_next_tier,
            is_news,
        } = departure;
        if !allows_next_tier {
            self.raise_bar(rank, None);
        }
        let news = is_news.then(|| failure.clone());
        self.pass_over(role, rank, Standing::Left(failure), news);
    }

    /// A hedge that is in flight may still answer. One that is not must not be sent now.
    fn raise_bar(&mut self, rank: usize, over_budget: Option<Error>) {
        if self.bar.as_ref().is_none_or(|bar| rank < bar.rank) {
            self.bar = Some(Bar { rank, over_budget });
        }
        if let Some(hedge) = self.hedge
            && self.is_barred(hedge.rank)
            && !hedge.is_in_flight()
        {
            self.cancel_hedge();
        }
    }

    /// Takes a runner off the request. The hedge, if there is one, succeeds the main.
    fn pass_over(&mut self, role: Role, rank: usize, standing: Standing, news: Option<Failure>) {
        let entrant = &mut self.entrants[rank];
        entrant.standing = standing;
        if news.is_some() {
            entrant.unlisted = news;
        }
        *self.runner(role) = None;
        if role == Role::Main {
            self.main = self.hedge.take();
            if self.main.is_some() {
                self.decided.push_back(Move::Promote);
            }
            self.list_fallbacks();
        }
    }

    /// Lists the tiers that the chain has now moved past: the main, and the hedges that failed
    /// beside it. It has not moved past a bar, unless a later tier was already in flight.
    fn list_fallbacks(&mut self) {
        let limit = match (self.main, &self.bar) {
            (Some(main), _) => main.rank,
            (None, Some(bar)) => bar.rank,
            (None, None) => self.entrants.len(),
        };
        for entrant in &mut self.entrants[..limit] {
            if let Some(failure) = entrant.unlisted.take() {
                self.decided.push_back(Move::FallBack(Fallback {
                    tier: entrant.tier.id().clone(),
                    reason: failure.reason,
                    message: failure.message,
                    skipped: !entrant.effort.was_asked(),
                }));
            }
        }
    }

    // The race.

    /// The first runner to show output wins, since a reader can follow only one.
    fn win(&mut self, role: Role) {
        let (Some(main), Some(hedge)) = (self.main, self.hedge) else {
            return;
        };
        match role {
            Role::Main => self.cancel_hedge(),
            Role::Hedge => self.outrun(main, hedge),
        }
    }

    /// A hedge that loses is no fallback. It keeps its place, in case the main dies in mid-stream.
    fn cancel_hedge(&mut self) {
        let Some(hedge) = self.hedge.take() else {
            return;
        };
        self.decided.push_back(Move::Cancel(Role::Hedge));
        let entrant = &mut self.entrants[hedge.rank];
        if hedge.is_in_flight() && !entrant.effort.after_cancel(self.settings) {
            let lost = Failure::new(Reason::Cancelled, "it lost a hedge with its last attempt");
            let failure = entrant.effort.skip(lost).failure;
            entrant.standing = Standing::Left(failure.clone());
            entrant.unlisted = Some(failure);
        } else {
            entrant.standing = Standing::Waiting;
        }
    }

    /// A main that loses is a fallback, whether it was silent, in a queue or waiting to retry. It
    /// is kept as a last resort, in case the winner dies in mid-stream.
    fn outrun(&mut self, main: Runner, winner: Runner) {
        self.decided.push_back(Move::Cancel(Role::Main));
        let winner = self.entrants[winner.rank].tier;
        let effort = &mut self.entrants[main.rank].effort;
        let mut message = format!("the hedge `{}` showed output first", winner.id());
        if let Some(failure) = effort.last_failure() {
            message = format!("{message}, after this tier had failed ({failure})");
        }
        let outrun = Failure::new(Reason::Outrun, message);
        let standing = if main.is_in_flight() && !effort.after_cancel(self.settings) {
            Standing::Left(outrun.clone())
        } else {
            Standing::SetAside
        };
        self.pass_over(Role::Main, main.rank, standing, Some(outrun));
    }

    // The end.

    /// A bar is the only cause that is given, since it is what ended the request.
    fn give_up(&mut self) -> Move<T> {
        let at_fault = match &self.bar {
            Some(Bar {
                over_budget: Some(error),
                ..
            }) => return Move::Halt(error.clone()),
            Some(bar) => &self.entrants[bar.rank..=bar.rank],
            None => &self.entrants[..],
        };
        let mut causes = Vec::new();
        for entrant in at_fault {
            if let Standing::Left(failure) = &entrant.standing {
                causes.push(Cause {
                    tier: entrant.tier,
                    failure: failure.clone(),
                });
            }
        }
        Move::GiveUp(causes)
    }
}

impl Runner {
    fn is_in_flight(self) -> bool {
        matches!(self.phase, Some(Phase::Sent | Phase::Answering))
    }
}
