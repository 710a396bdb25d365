//! A bench report for people.

use tierline::measure::{Latency, Report, TierReport};

use super::agreement;
use crate::terminal::{BAD, BOLD, DIM, Plain, WARN, excerpt, line};

pub(super) const UNKNOWN: &str = "-";

pub(super) fn print(report: &Report, method: &str) {
    line(format_args!("{DIM}{}{DIM:#}\n", Plain(method)));
    if let Some(traffic) = &report.replay {
        agreement::print(&report.tiers, traffic);
        line("");
    }
    let speed = [
        "tier",
        "requests",
        "errors",
        "first output ms",
        "total ms",
        "tokens/s",
        "cost",
    ];
    let units = ["", "", "", "p50 / p95 / p99", "p50 / p95 / p99", "", ""];
    print_table(
        speed,
        [units.map(str::to_owned)]
            .into_iter()
            .chain(report.tiers.iter().map(speed_row))
            .collect(),
    );

    let conduct: Vec<_> = report.tiers.iter().filter_map(conduct_row).collect();
    if !conduct.is_empty() {
        line("");
        print_table(
            [
                "tier",
                "completed",
                "first try",
                "recovery rounds",
                "invalid arguments",
                "unknown tools",
            ],
            conduct,
        );
    }

    line("");
    for tier in &report.tiers {
        print_remarks(tier);
    }
    let reminder = match report.replay {
        Some(_) => "# Only for turns like those replayed.",
        None => {
            "# Only for prompts and replies as short as those measured. \
            --prompts measures your own."
        }
    };
    match report.suggested {
        Some(timeouts) => line(format_args!(
            "\n{BOLD}Suggested for [chain]{BOLD:#} \
            {DIM}(three times the slowest tier's p99){DIM:#}\n\
            {reminder}\n\
            first_output_timeout = \"{}s\"\nattempt_timeout = \"{}s\"",
            timeouts.first_output_timeout.as_secs(),
            timeouts.attempt_timeout.as_secs(),
        )),
        None => line("\nThis sample cannot support a suggestion for the chain's timeouts."),
    }
}

fn speed_row(tier: &TierReport) -> [String; 7] {
    [
        name(tier),
        tier.requests.to_string(),
        tier.errors.to_string(),
        percentiles(&tier.first_output),
        percentiles(&tier.total),
        tier.tokens_per_second
            .map_or(UNKNOWN.to_owned(), |speed| format!("{speed:.1}")),
        dollars(tier.cost),
    ]
}

fn conduct_row(tier: &TierReport) -> Option<[String; 6]> {
    let conduct = tier.conduct?;
    Some([
        name(tier),
        share(conduct.completed, conduct.turns),
        share(conduct.delivered_first_try, conduct.first_tries),
        conduct.recovery_rounds.to_string(),
        conduct.invalid_arguments.to_string(),
        conduct.unknown_tools.to_string(),
    ])
}

fn print_remarks(tier: &TierReport) {
    for failures in &tier.failures {
        let (count, reason, message) = (
            failures.count,
            failures.reason,
            excerpt(&failures.message, 100),
        );
        line(format_args!(
            "{}: {BAD}{count} × {reason}{BAD:#}: {message}",
            name(tier)
        ));
    }
    if let Some(caveat) = &tier.caveat {
        line(format_args!("{}: {WARN}{caveat}{WARN:#}", name(tier)));
    }
}

pub(super) fn share(part: u64, whole: u64) -> String {
    if whole == 0 {
        UNKNOWN.to_owned()
    } else {
        format!("{part} of {whole}")
    }
}

pub(super) fn dollars(cost: Option<f64>) -> String {
    cost.map_or(UNKNOWN.to_owned(), |cost| format!("${cost:.6}"))
}

pub(super) fn name(tier: &TierReport) -> String {
    excerpt(&tier.id, 40).to_string()
}

pub(super) fn percentiles(latency: &Latency) -> String {
    let millis = |percent| {
        latency
            .percentile(percent)
            .map(|time| format!("{:.0}", time.as_secs_f64() * 1000.0))
    };
    let all: Option<Vec<String>> = [50.0, 95.0, 99.0].into_iter().map(millis).collect();
    all.map_or(UNKNOWN.to_owned(), |all| all.join(" / "))
}

/// The first column is set left, and the others right.
pub(super) fn print_table<const N: usize>(header: [&str; N], mut rows: Vec<[String; N]>) {
    rows.insert(0, header.map(str::to_owned));
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|row| row[at].chars().count())
            .max()
            .unwrap_or_default()
    });
    for (place, row) in rows.iter().enumerate() {
        let cells = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(at, (cell, width))| match at {
                0 => format!("{cell:<width$}"),
                _ => format!("   {cell:>width$}"),
            });
        let style = if place == 0 {
            BOLD
        } else {
            anstyle::Style::new()
        };
        line(format_args!(
            "{style}{}{style:#}",
            cells.collect::<String>().trim_end()
        ));
    }
}
