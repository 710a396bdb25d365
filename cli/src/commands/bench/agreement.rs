//! The part of a report for people that a replay of stored turns adds.

use tierline::measure::{Agreement, TierReport, Traffic};

use super::table::{UNKNOWN, dollars, name, percentiles, print_table, share};
use crate::terminal::{DIM, Plain, WARN, line};

/// How many of a tier's diverged turns are named. `--json` and `--html` name them all.
const TURNS_NAMED: usize = 3;

pub(super) fn print(tiers: &[TierReport], traffic: &Traffic) {
    let replays: Vec<(&TierReport, &Agreement)> = tiers
        .iter()
        .filter_map(|tier| Some((tier, tier.replay.as_ref()?)))
        .collect();
    let header = [
        "tier",
        "same calls",
        "same deliverable",
        "diverged",
        "failed",
        "ms per turn",
        "cost per turn",
    ];
    let units = ["", "", "", "", "", "p50 / p95 / p99", ""];
    let mut rows = vec![units.map(str::to_owned), recorded_row(traffic)];
    rows.extend(replays.iter().map(|(tier, agreed)| tier_row(tier, agreed)));
    print_table(header, rows);

    let mut remarks = Vec::new();
    for (tier, agreement) in replays {
        remarks.extend(remarks_on_tier(&name(tier), agreement));
    }
    remarks.extend(
        caveats(traffic)
            .iter()
            .map(|it| format!("{WARN}{it}{WARN:#}")),
    );
    if !remarks.is_empty() {
        line(format_args!("\n{}", remarks.join("\n")));
    }
}

/// What a reader must know of the stored turns before trusting the figures.
pub(super) fn caveats(traffic: &Traffic) -> Vec<String> {
    let mut caveats = Vec::new();
    if traffic.failed > 0 {
        caveats.push(format!(
            "{} had failed, and so will differ from any replay.",
            counted(traffic.failed, "stored turn")
        ));
    }
    if traffic.owed_deliverable < traffic.turns {
        caveats.push(format!(
            "{} owed no deliverable. The text of replies is not compared.",
            counted(traffic.turns - traffic.owed_deliverable, "stored turn")
        ));
    }
    caveats
}

/// What a reader must know of one tier's replays.
pub(super) fn tier_caveats(agreement: &Agreement) -> Vec<String> {
    let mut caveats = Vec::new();
    if agreement.failed > 0 {
        caveats.push(format!(
            "it failed {}, which may make its cost per turn look lower than it is",
            counted(agreement.failed, "turn")
        ));
    }
    if agreement.off_record > 0 {
        caveats.push(format!(
            "in {} it made a call that has no recorded result, and was told that the call failed",
            counted(agreement.off_record, "turn")
        ));
    }
    if agreement.reordered_writes > 0 {
        caveats.push(format!(
            "in {} it made the same writes in another order, which counts as the same calls",
            counted(agreement.reordered_writes, "turn")
        ));
    }
    caveats
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn recorded_row(traffic: &Traffic) -> [String; 7] {
    [
        "(as recorded)".to_owned(),
        UNKNOWN.to_owned(),
        UNKNOWN.to_owned(),
        UNKNOWN.to_owned(),
        traffic.failed.to_string(),
        percentiles(&traffic.turn_time),
        cost_per_turn(traffic.cost, traffic.turns),
    ]
}

fn tier_row(tier: &TierReport, agreement: &Agreement) -> [String; 7] {
    [
        name(tier),
        share(agreement.same_calls, agreement.turns),
        share(agreement.same_deliverable, agreement.turns),
        agreement.diverged.len().to_string(),
        agreement.failed.to_string(),
        percentiles(&agreement.turn_time),
        cost_per_turn(tier.cost, agreement.turns),
    ]
}

fn cost_per_turn(cost: Option<f64>, turns: u64) -> String {
    dollars(cost.map(|cost| cost / turns as f64))
}

fn remarks_on_tier(tier: &str, agreement: &Agreement) -> Vec<String> {
    let mut remarks = Vec::new();
    let diverged = &agreement.diverged;
    if !diverged.is_empty() {
        let (named, others) = diverged.split_at(diverged.len().min(TURNS_NAMED));
        let rest = match others.len() {
            0 => String::new(),
            more => format!(" {DIM}and {more} more{DIM:#}"),
        };
        let named = Plain(named.join(", "));
        remarks.push(format!("{tier}: diverged in {named}{rest}"));
    }
    for caveat in tier_caveats(agreement) {
        remarks.push(format!("{tier}: {WARN}{caveat}{WARN:#}"));
    }
    remarks
}
