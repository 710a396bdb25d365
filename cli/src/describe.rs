//! A record in words.

use std::time::SystemTime;

use anstyle::Style;
use tierline::providers::{Content, Message};
use tierline::record::{Action, CallOutcome, Entry, Record, Start, Status, Timestamp};
use tierline::{ErrorKind, Event};

use crate::terminal::{BAD, DIM, GOOD, Plain, WARN, excerpt};

const WIDTH: usize = 100;

pub(crate) const CONTENT_NOT_STORED: &str =
    "The prompt and the reply were not stored. `record = \"full\"` in `[serve]` keeps them.";

/// Whether this is a model request of which only the attempts were stored.
pub(crate) fn lacks_content(start: &Start) -> bool {
    start.api.is_some() && start.input == Message::User(Vec::new())
}

/// One line for an event, or `None` for one that others already tell.
pub(crate) fn entry(entry: &Entry, actions: &[Action]) -> Option<String> {
    let action = |call: &str| actions.iter().find(|action| action.call() == call);
    let tool = |call: &str| excerpt(action(call).map_or(call, Action::tool), 64);
    let (style, label, detail) = match &entry.event {
        Event::Started(start) => (
            DIM,
            "user".to_owned(),
            excerpt(&said(&start.input), WIDTH).to_string(),
        ),
        Event::Attempted(attempt) => {
            let why = excerpt(attempt.message.as_deref().unwrap_or_default(), WIDTH);
            (
                BAD,
                "attempt".to_owned(),
                format!("{} {}: {why}", Plain(&attempt.tier), attempt.reason?),
            )
        }
        Event::Fallback(fallback) => (
            WARN,
            "fallback".to_owned(),
            format!("past {} ({})", Plain(&fallback.tier), fallback.reason),
        ),
        Event::Replied {
            tier,
            reply,
            forced,
            ..
        } => {
            let calls = reply
                .calls()
                .map(|call| format!(" {}({})", call.name(), call.arguments()));
            let said = format!("{}{}", reply.text(), calls.collect::<String>());
            let forced = if *forced { ", forced" } else { "" };
            (
                DIM,
                "reply".to_owned(),
                format!("{}{forced}: {}", Plain(tier), excerpt(&said, WIDTH)),
            )
        }
        Event::Recovery { round, .. } => (
            WARN,
            "gate".to_owned(),
            format!("nothing was delivered: recovery round {round}"),
        ),
        Event::Held { call, supplied, .. } => (
            WARN,
            "held".to_owned(),
            format!(
                "{} waits for {}, as call {call}",
                tool(call),
                if *supplied { "a result" } else { "a person" }
            ),
        ),
        Event::Hooked(intervention) => (
            WARN,
            "hook".to_owned(),
            excerpt(&intervention.to_string(), WIDTH).to_string(),
        ),
        Event::Reported(report) => (
            DIM,
            "child".to_owned(),
            format!(
                "{}: turn {} is {}",
                tool(&report.call),
                Plain(&report.turn),
                report.status
            ),
        ),
        Event::Decided { call, decision, .. } => {
            let verdict = match (decision.approved, &decision.arguments) {
                (true, Some(_)) => "approved with other arguments",
                (true, None) => "approved",
                (false, _) => "denied",
            };
            (
                DIM,
                "decision".to_owned(),
                format!(
                    "{} (call {call}) {verdict} by {}",
                    tool(call),
                    excerpt(&decision.by, WIDTH)
                ),
            )
        }
        Event::Settled {
            call,
            outcome,
            result,
            ..
        } => (
            outcome_style(*outcome),
            outcome.to_string(),
            format!("{}: {}", tool(call), excerpt(result, WIDTH)),
        ),
        Event::Failed { kind, message, .. } => (
            BAD,
            "failed".to_owned(),
            format!("{kind}: {}", Plain(message)),
        ),
        Event::Repeated { times, .. } => (
            WARN,
            "repeated".to_owned(),
            format!("one call and one result, {times} times in a row"),
        ),
        Event::Compacted(compaction) => (WARN, "room".to_owned(), compaction.to_string()),
        Event::Resumed => (DIM, "resumed".to_owned(), String::new()),
        _ => return None,
    };
    Some(format!("{style}{label:<9}{style:#}{detail}"))
}

/// A call with its whole arguments, since a person may approve it on this evidence.
pub(crate) fn action(action: &Action) -> String {
    let style = outcome_style(action.outcome());
    let arguments = action
        .arguments()
        .map_or("(not JSON)".to_owned(), |arguments| arguments.to_string());
    let cause = action
        .cause()
        .map(|cause| format!(" ({cause})"))
        .unwrap_or_default();
    let proposed = action
        .proposed_arguments()
        .map(|proposed| format!(" {DIM}(the model proposed {}){DIM:#}", Plain(proposed)))
        .unwrap_or_default();
    format!(
        "{style}{:<9}{style:#}{} {}{cause}{proposed}",
        action.outcome().to_string(),
        excerpt(action.tool(), 64),
        Plain(arguments)
    )
}

/// The status, the tier, the usage and the id.
pub(crate) fn footer(record: &Record) -> String {
    let usage = record.usage();
    let facts = [
        record.tier().map(|tier| format!("tier {}", Plain(tier))),
        usage
            .input_tokens
            .zip(usage.output_tokens)
            .map(|(input, output)| format!("{input} tokens in, {output} out")),
        record.cost().map(|cost| format!("${cost:.6}")),
        record
            .start()
            .map(|start| format!("turn {}", Plain(&start.turn))),
    ];
    format!(
        "{} {DIM}{}{DIM:#}",
        status(record),
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    )
}

pub(crate) fn status(record: &Record) -> String {
    let style = match record.status() {
        Status::Completed => GOOD,
        Status::Failed => BAD,
        _ => WARN,
    };
    let word = match record.failure() {
        Some((ErrorKind::Cancelled, _)) => "cancelled".to_owned(),
        _ => record.status().to_string(),
    };
    format!("{style}{word:<9}{style:#}")
}

pub(crate) fn turns(count: u64) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} turn{ending}")
}

pub(crate) fn said(message: &Message) -> String {
    let Message::User(content) = message else {
        return String::new();
    };
    content
        .iter()
        .map(|piece| Content::as_text(piece).unwrap_or("[file]"))
        .collect::<Vec<_>>()
        .join(" ")
}

pub(crate) fn time(moment: Timestamp) -> String {
    humantime::format_rfc3339_seconds(SystemTime::from(moment)).to_string()
}

fn outcome_style(outcome: CallOutcome) -> Style {
    match outcome {
        CallOutcome::Ran => GOOD,
        CallOutcome::Held | CallOutcome::Queued => WARN,
        _ => BAD,
    }
}
