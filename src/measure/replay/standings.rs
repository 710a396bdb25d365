//! The fold from replayed turns to a report. It keeps nothing of a turn but its id.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Agreement, Comparison, LeftOut, Traffic};
use crate::measure::Report;
use crate::measure::lone_tier::LoneTier;
use crate::measure::tally::Tally;
use crate::{Error, Record, ToolError};

/// One stored turn, and a replay of it for each tier, in the chain's order.
pub(super) struct Round {
    /// The turn's place among those that were found. Rounds end in any order.
    pub(super) place: usize,
    pub(super) recorded: Arc<Record>,
    pub(super) replays: Vec<Scored>,
}

pub(super) struct Scored {
    pub(super) comparison: Comparison,
    /// `None` without a scorer.
    pub(super) score: Option<Result<f64, ToolError>>,
}

pub(super) struct Standings {
    requests: Tally,
    /// In the chain's order.
    tiers: Vec<Standing>,
    traffic: Traffic,
    /// Whether some stored request has usage and no cost.
    is_unpriced: bool,
}

#[derive(Default)]
struct Standing {
    agreement: Agreement,
    /// The turns' ids, by their places.
    diverged: BTreeMap<usize, Arc<str>>,
}

impl Standings {
    pub(super) fn new(tiers: &[LoneTier], traffic: Traffic) -> Self {
        let mut requests = Tally::default();
        for tier in tiers {
            requests.enrol(&tier.id);
        }
        Self {
            requests,
            tiers: tiers.iter().map(|_| Standing::default()).collect(),
            traffic,
            is_unpriced: false,
        }
    }

    pub(super) fn add(&mut self, round: Round) {
        self.traffic.add(&round.recorded);
        for attempt in round.recorded.attempts() {
            match attempt.cost {
                Some(cost) => *self.traffic.cost.get_or_insert_default() += cost,
                None => self.is_unpriced |= attempt.usage.total_tokens().is_some(),
            }
        }
        for (standing, Scored { comparison, score }) in self.tiers.iter_mut().zip(round.replays) {
            self.requests.add(comparison.replayed());
            standing.agreement.add(&comparison);
            if let Some(score) = score {
                standing.agreement.scores.get_or_insert_default().add(score);
            }
            if comparison.has_diverged() {
                let turn = round.recorded.turn().into();
                standing.diverged.insert(round.place, turn);
            }
        }
    }

    pub(super) fn leave_out(&mut self, turn: LeftOut) {
        self.traffic.left_out.push(turn);
    }

    /// A report on no turns would read as full agreement, so that is an error.
    pub(super) fn into_report(mut self) -> Result<Report, Error> {
        if self.traffic.turns == 0 {
            return Err(nothing_to_replay(&self.traffic));
        }
        let mut report = self.requests.into_report();
        for (tier, standing) in report.tiers.iter_mut().zip(self.tiers) {
            tier.replay = Some(Agreement {
                diverged: standing.diverged.into_values().collect(),
                ..standing.agreement
            });
        }
        self.traffic.cost = self.traffic.cost.filter(|_| !self.is_unpriced);
        report.replay = Some(self.traffic);
        Ok(report)
    }
}

fn nothing_to_replay(traffic: &Traffic) -> Error {
    let why = match &*traffic.left_out {
        [] => format!("no stored turn of the agent `{}` matches", traffic.agent),
        [only] => only.message.clone(),
        [first, others @ ..] => {
            format!("{}, and {} more were left out", first.message, others.len())
        }
    };
    Error::bad_input(format!("there is no turn to replay: {why}"))
}
