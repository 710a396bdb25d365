//! Each chain's figures. Tiers of two chains may share an id and nothing else.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tierline::measure::Report;
use tierline::providers::{Reply, Usage};
use tierline::record::{Cause, Entry, Start};
use tierline::{Event, Record};

use super::trend;

/// What a sample holds for each event is a few hundred bytes.
const MOST_EVENTS: usize = 100_000;

/// Turns, cut down to the events that the figures are made of and without any of their text.
#[derive(Default)]
pub(crate) struct Sample {
    chains: BTreeMap<Arc<str>, ChainSample>,
    events: usize,
}

#[derive(Default)]
struct ChainSample {
    /// Newest first.
    turns: Vec<Record>,
    /// The figures ask of a start only whether it owes a deliverable, so one of each serves all.
    starts: HashMap<bool, Arc<Start>>,
    no_reply: Arc<Reply>,
    /// The calls go with the replies' text, so those that were refused are counted first.
    refusals: HashMap<(String, Cause), u64>,
}

/// A cost that is known in part is still worth showing.
#[derive(Default, Serialize)]
pub(super) struct Spending {
    /// US dollars, of all that has a price.
    cost: Option<f64>,
    /// How many requests or child turns used tokens and have no price.
    unpriced: u64,
}

impl Sample {
    pub(crate) fn turns(&self) -> usize {
        self.chains.values().map(|chain| chain.turns.len()).sum()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.events >= MOST_EVENTS
    }

    pub(crate) fn add(&mut self, record: &Record) {
        let id = record.start().map(|start| start.chain.clone());
        let chain = self.chains.entry(id.unwrap_or_default()).or_default();
        for action in record.actions() {
            if let Some(cause @ (Cause::Invalid | Cause::UnknownTool)) = action.cause() {
                let key = (action.tier().to_owned(), cause);
                *chain.refusals.entry(key).or_default() += 1;
            }
        }
        let entries = record.entries().iter();
        let mut kept: Vec<Entry> = entries.filter_map(|entry| chain.cut_down(entry)).collect();
        kept.shrink_to_fit();
        self.events += kept.len();
        chain.turns.push(Record::from_entries("", kept));
    }

    /// Here the tiers that share an id are one.
    pub(crate) fn report_of_all_chains(&self) -> Report {
        report(&Vec::from_iter(self.chains.values()))
    }

    /// The charts over time all cover `span`, or else the time from the first event to the last.
    pub(crate) fn figures(&self, span: Option<RangeInclusive<u64>>) -> Value {
        let times = || {
            let turns = self.chains.values().flat_map(|chain| &chain.turns);
            let entries = turns.flat_map(Record::entries);
            entries.map(|entry| entry.at.unix_millis())
        };
        let span = span.unwrap_or_else(|| times().min().unwrap_or(0)..=times().max().unwrap_or(0));
        let figures = |(id, chain): (&Arc<str>, &ChainSample)| {
            let report = report(&[chain]);
            let tiers: Vec<&str> = report.tiers.iter().map(|tier| &*tier.id).collect();
            json!({
                "id": id,
                "turns": chain.turns.len(),
                "trend": trend::of(&chain.turns, &tiers, &span),
                "report": chain.with_known_costs(&report),
            })
        };
        self.chains.iter().map(figures).collect()
    }
}

impl ChainSample {
    fn cut_down(&mut self, entry: &Entry) -> Option<Entry> {
        let mut kept = entry.clone();
        match &mut kept.event {
            Event::Started(start) => {
                let alike = self.starts.entry(start.deliverable.is_some());
                *start = alike.or_insert_with(|| start.clone()).clone();
            }
            Event::Replied { reply, .. } => *reply = self.no_reply.clone(),
            Event::Recovery { notice, .. } => *notice = None,
            Event::Attempted(_) | Event::Fallback(_) | Event::Completed { .. } => {}
            _ => return None,
        }
        Some(kept)
    }

    /// A report has no cost for a tier with even one unpriced request.
    fn with_known_costs(&self, report: &Report) -> Value {
        let mut view = json!(report);
        for (at, tier) in report.tiers.iter().enumerate() {
            let attempts = self.turns.iter().flat_map(Record::attempts);
            let own = attempts.filter(|attempt| attempt.tier == tier.id);
            let spending = Spending::of(own.map(|attempt| (attempt.usage, attempt.cost)));
            view["tiers"][at]["cost"] = json!(spending.cost);
            view["tiers"][at]["unpriced"] = json!(spending.unpriced);
        }
        view
    }
}

fn report(chains: &[&ChainSample]) -> Report {
    let mut report = Report::from_records(chains.iter().flat_map(|chain| &chain.turns));
    for tier in &mut report.tiers {
        let refused = |cause| {
            let key = (tier.id.to_string(), cause);
            let counts = chains.iter().filter_map(|chain| chain.refusals.get(&key));
            counts.sum()
        };
        if let Some(conduct) = &mut tier.conduct {
            conduct.invalid_arguments = refused(Cause::Invalid);
            conduct.unknown_tools = refused(Cause::UnknownTool);
        }
    }
    report
}

impl Spending {
    pub(super) fn of_turn(record: &Record) -> Self {
        let own = record.attempts().map(|it| (it.usage, it.cost));
        Self::of(own.chain(record.children().map(|it| (it.usage, it.cost))))
    }

    fn of(charges: impl Iterator<Item = (Usage, Option<f64>)>) -> Self {
        let mut spending = Self::default();
        for (usage, cost) in charges {
            match cost {
                Some(cost) => *spending.cost.get_or_insert_default() += cost,
                None => spending.unpriced += u64::from(usage.total_tokens().is_some()),
            }
        }
        spending
    }
}
