//! `show`, `turns` and `prune`: the commands that need only the store.

use std::time::Duration;

use serde_json::{Value, json};
use tierline::Error;
use tierline::providers::Reply;
use tierline::record::{Action, Record};
use tierline::store::{Filter, Query};

use crate::args::{Places, Turns};
use crate::describe;
use crate::terminal::{self, DIM, Exit, Format, Plain, excerpt};

pub(super) async fn show(
    places: &Places,
    turn: &str,
    redact: bool,
    format: Format,
) -> Result<Exit, Error> {
    let stored = match places.existing_store().await? {
        Some(store) => store.load(turn).await?,
        None => None,
    };
    let record = stored
        .ok_or_else(|| Error::bad_input(format!("{} has no turn `{turn}`", places.store_name())))?;
    let record = if redact {
        record.redacted(|_| "[redacted]".to_owned())
    } else {
        record
    };
    let with_events = || {
        let mut summary = record.summary();
        summary["format"] = json!(record.format());
        summary["events"] = json!(record.entries());
        summary
    };
    format.result(with_events, || print_record(&record));
    Ok(Exit::Completed)
}

pub(super) async fn turns(places: &Places, turns: Turns, format: Format) -> Result<Exit, Error> {
    let filters = [
        (turns.pending, Filter::Waiting),
        (turns.failed, Filter::Failed),
        (turns.fell_back, Filter::FellBack),
        (turns.undelivered, Filter::Undelivered),
        (turns.running, Filter::Running),
    ];
    let filter = filters
        .into_iter()
        .find_map(|(is_set, filter)| is_set.then_some(filter))
        .unwrap_or_default();
    let query = turns
        .before
        .into_iter()
        .fold(Query::new(filter, turns.limit), Query::before);
    let records = match places.existing_store().await? {
        Some(store) => store.list(&query).await?,
        None => Vec::new(),
    };
    if turns.decisions {
        let log = records.iter().flat_map(|record| {
            record
                .decision_log()
                .into_iter()
                .rev()
                .map(move |action| (record, action))
        });
        format.result(
            || log.clone().map(decision_json).collect(),
            || log.clone().for_each(print_decision),
        );
    } else {
        format.result(
            || records.iter().map(Record::summary).collect(),
            || records.iter().for_each(print_row),
        );
    }
    match records.last() {
        None if format == Format::Human => {
            terminal::note(format_args!("{} has no such turns", places.store_name()))
        }
        Some(last) if records.len() == turns.limit as usize => {
            terminal::note(format_args!(
                "there may be more: add `--before {}`, or raise --limit",
                last.turn()
            ));
        }
        _ => {}
    }
    Ok(Exit::Completed)
}

pub(super) async fn prune(places: &Places, age: Duration, format: Format) -> Result<Exit, Error> {
    let pruned = match places.existing_store().await? {
        Some(store) => store.prune(age).await?,
        None => 0,
    };
    format.result(
        || json!({"pruned": pruned}),
        || terminal::line(format_args!("deleted {pruned} turns")),
    );
    Ok(Exit::Completed)
}

fn print_record(record: &Record) {
    let (actions, began) = (
        record.actions(),
        record
            .entries()
            .first()
            .map_or(0, |first| first.at.unix_millis()),
    );
    if let Some(start) = record.start() {
        let actor = start
            .actor
            .as_deref()
            .map(|actor| format!(", for {actor}"))
            .unwrap_or_default();
        terminal::line(Plain(format_args!(
            "agent {} on chain {}{actor}, at {}",
            start.agent,
            start.chain,
            began_at(record)
        )));
    }
    for entry in record.entries() {
        if let Some(text) = describe::entry(entry, &actions) {
            let seconds = entry.at.unix_millis().saturating_sub(began) as f64 / 1000.0;
            terminal::line(format_args!("{DIM}{seconds:>8.2}s{DIM:#}  {text}"));
        }
    }
    print_pending(record);
    terminal::line(describe::footer(record));
    let text = || {
        record
            .reply()
            .map(Reply::text)
            .filter(|text| !text.is_empty())
    };
    if let Some(result) = record
        .deliverable()
        .map(|value| format!("{value:#}"))
        .or_else(text)
    {
        terminal::line(format_args!("\n{}", Plain(result)));
    }
}

fn print_row(record: &Record) {
    let input = record
        .start()
        .map(|start| describe::said(&start.input))
        .unwrap_or_default();
    let (turn, status) = (Plain(record.turn()), describe::status(record));
    terminal::line(format_args!(
        "{turn}  {DIM}{}{DIM:#}  {status}  {}",
        began_at(record),
        excerpt(&input, 50)
    ));
    print_pending(record);
}

fn print_pending(record: &Record) {
    for action in record.pending() {
        terminal::line(format_args!(
            "    call {}  {}",
            action.call(),
            describe::action(&action)
        ));
    }
}

fn decision_json((record, action): (&Record, Action)) -> Value {
    let mut entry = json!(action);
    entry["turn"] = json!(record.turn());
    entry
}

fn print_decision((record, action): (&Record, Action)) {
    let decided = action
        .decision()
        .map(|decision| format!(", decided by {}", decision.by))
        .unwrap_or_default();
    let who = format!(
        "for {}, proposed by {}{decided}",
        action.actor().unwrap_or("nobody named"),
        action.tier()
    );
    let turn = Plain(record.turn());
    terminal::line(format_args!(
        "{}\n{DIM}         {} in turn {turn}{DIM:#}",
        describe::action(&action),
        Plain(who)
    ));
}

fn began_at(record: &Record) -> String {
    record
        .entries()
        .first()
        .map(|first| describe::time(first.at))
        .unwrap_or_default()
}
