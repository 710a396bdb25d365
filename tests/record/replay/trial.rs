//! Replaying a store's turns on one candidate.

use std::sync::Arc;

use tierline::Agent;
use tierline::measure::{Agreement, Comparison, Replay, Report, Traffic};
use tierline::store::{Search, Store};
use tierline::testing::Script;

use crate::desk::builder;

pub(crate) struct Trial {
    pub(crate) report: Report,
    pub(crate) comparisons: Vec<Comparison>,
}

/// The support desk's agent on `candidate`. It has no tools, since a replay takes the record's.
pub(crate) fn replay_on(candidate: &Script, store: &Arc<dyn Store>, search: Search) -> Replay {
    let agent = builder(candidate, []).build().unwrap();
    Replay::new(&agent, store.clone(), search)
}

impl Trial {
    pub(crate) async fn on(candidate: &Script, store: &Arc<dyn Store>) -> Self {
        Self::of(replay_on(candidate, store, Search::newest(100))).await
    }

    pub(crate) async fn with<Ctx, Out>(agent: &Agent<Ctx, Out>, store: &Arc<dyn Store>) -> Self {
        Self::of(Replay::new(agent, store.clone(), Search::newest(100))).await
    }

    pub(crate) async fn of(replay: Replay) -> Self {
        let mut comparisons = Vec::new();
        let report = replay.run_with(|each| comparisons.push(each.clone())).await;
        Self {
            report: report.unwrap(),
            comparisons,
        }
    }

    pub(crate) fn agreement(&self, tier: usize) -> &Agreement {
        self.report.tiers[tier].replay.as_ref().unwrap()
    }

    pub(crate) fn traffic(&self) -> &Traffic {
        self.report.replay.as_ref().unwrap()
    }

    /// Whether the calls were the same, and whether the deliverable was, for each comparison.
    pub(crate) fn verdicts(&self) -> Vec<(bool, bool)> {
        let verdict = |each: &Comparison| (each.same_calls(), each.same_deliverable());
        self.comparisons.iter().map(verdict).collect()
    }
}

pub(crate) const AGREES: (bool, bool) = (true, true);
pub(crate) const OTHER_CALLS: (bool, bool) = (false, true);
pub(crate) const OTHER_DELIVERABLE: (bool, bool) = (true, false);
pub(crate) const NEITHER: (bool, bool) = (false, false);

/// The tool results in the model's last request.
pub(crate) fn told(model: &Script) -> Vec<String> {
    model.requests().pop().unwrap().results
}
