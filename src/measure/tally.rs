//! The fold from records to each tier's figures.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use super::{Conduct, Failures, Report, TierReport, advice};
use crate::providers::Reason;
use crate::record::{Attempt, Cause, Event, Fallback, Record};

#[derive(Default)]
pub(super) struct Tally {
    tiers: Vec<TierTally>,
}

#[derive(Default)]
struct TierTally {
    report: TierReport,
    /// The output tokens of the answers that reported them.
    output_tokens: f64,
    /// The time that those answers took.
    output_seconds: f64,
    unpriced: bool,
}

impl Tally {
    pub(super) fn add(&mut self, record: &Record) {
        self.add_requests(record);
        if let Some(start) = record.start() {
            self.add_conduct(record, start.deliverable.is_some());
        }
    }

    pub(super) fn into_report(self) -> Report {
        let tiers: Vec<TierReport> = self.tiers.into_iter().map(TierTally::finish).collect();
        Report {
            suggested: advice::for_chain(&tiers),
            tiers,
            replay: None,
        }
    }

    /// Gives a tier its place in the report, even if no record comes to name it.
    pub(super) fn enrol(&mut self, id: &Arc<str>) {
        self.tier(id);
    }

    fn tier(&mut self, id: &str) -> &mut TierTally {
        let at = self
            .tiers
            .iter()
            .position(|tier| *tier.report.id == *id)
            .unwrap_or_else(|| {
                let report = TierReport {
                    id: id.into(),
                    ..TierReport::default()
                };
                self.tiers.push(TierTally {
                    report,
                    ..TierTally::default()
                });
                self.tiers.len() - 1
            });
        &mut self.tiers[at]
    }

    fn conduct(&mut self, id: &str) -> &mut Conduct {
        self.tier(id).report.conduct.get_or_insert_default()
    }

    fn add_requests(&mut self, record: &Record) {
        for entry in record.entries() {
            match &entry.event {
                Event::Attempted(attempt) => self.tier(&attempt.tier).add(attempt),
                Event::Fallback(fallback) => self.tier(&fallback.tier).add_fallback(fallback),
                _ => {}
            }
        }
    }

    fn add_conduct(&mut self, record: &Record, owes_deliverable: bool) {
        let tried: HashSet<&str> = record.attempts().map(|attempt| &*attempt.tier).collect();
        for tier in tried {
            self.conduct(tier).turns += 1;
        }

        let mut speaker = None;
        let mut in_round = false;
        let mut awaits_first_try = owes_deliverable;
        for entry in record.entries() {
            let delivered = match &entry.event {
                Event::Replied { tier, .. } => {
                    self.conduct(tier).recovery_rounds += u64::from(mem::take(&mut in_round));
                    speaker = Some(tier);
                    continue;
                }
                Event::Recovery { .. } => {
                    in_round = true;
                    false
                }
                Event::Fallback(Fallback {
                    reason: Reason::Undelivered,
                    ..
                }) => false,
                Event::Completed { .. } => true,
                _ => continue,
            };
            if let Some(conduct) = speaker.map(|tier| self.conduct(tier)) {
                let is_first_try = mem::take(&mut awaits_first_try);
                conduct.completed += u64::from(delivered);
                conduct.first_tries += u64::from(is_first_try);
                conduct.delivered_first_try += u64::from(is_first_try && delivered);
            }
        }

        for action in record.actions() {
            let conduct = self.conduct(action.tier());
            conduct.invalid_arguments += u64::from(action.cause() == Some(Cause::Invalid));
            conduct.unknown_tools += u64::from(action.cause() == Some(Cause::UnknownTool));
        }
    }
}

impl TierTally {
    fn add(&mut self, attempt: &Attempt) {
        let report = &mut self.report;
        report.requests += 1;
        report.usage = report.usage + attempt.usage;
        match attempt.cost {
            Some(cost) => *report.cost.get_or_insert_default() += cost,
            None => self.unpriced |= attempt.usage.total_tokens().is_some(),
        }
        match attempt.reason {
            None => {
                report
                    .first_output
                    .record(attempt.first_output_ms.unwrap_or(attempt.total_ms));
                report.total.record(attempt.total_ms);
                if let Some(tokens) = attempt.usage.output_tokens {
                    self.output_tokens += tokens as f64;
                    self.output_seconds += attempt.total_ms / 1000.0;
                }
            }
            Some(Reason::Cancelled) => {}
            Some(reason) => {
                report.errors += 1;
                self.add_failure(reason, attempt.message.as_deref().unwrap_or_default());
            }
        }
    }

    fn add_fallback(&mut self, fallback: &Fallback) {
        self.report.skipped += u64::from(fallback.skipped);
        // Any other follows a failed attempt, which has been counted.
        if fallback.skipped || matches!(fallback.reason, Reason::Undelivered | Reason::Outrun) {
            self.add_failure(fallback.reason, &fallback.message);
        }
    }

    fn add_failure(&mut self, reason: Reason, message: &str) {
        let failures = &mut self.report.failures;
        match failures
            .iter_mut()
            .find(|failures| failures.reason == reason)
        {
            Some(failures) => failures.count += 1,
            None => failures.push(Failures {
                reason,
                count: 1,
                message: message.to_owned(),
            }),
        }
    }

    fn finish(self) -> TierReport {
        let Self {
            mut report,
            output_tokens: tokens,
            output_seconds: seconds,
            unpriced,
        } = self;
        report
            .failures
            .sort_by_key(|failures| Reverse(failures.count));
        report.tokens_per_second = (seconds > 0.0).then(|| tokens / seconds);
        report.cost = report.cost.filter(|_| !unpriced);
        advice::advise(&mut report);
        report
    }
}
