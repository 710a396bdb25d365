//! `show`: one turn's record.

use serde_json::json;
use tierline::Error;
use tierline::providers::Reply;
use tierline::record::Record;

use crate::args::Places;
use crate::describe;
use crate::terminal::{self, DIM, Exit, Format, Plain};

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

fn print_record(record: &Record) {
    let actions = record.actions();
    let began = record
        .entries()
        .first()
        .map_or(0, |first| first.at.unix_millis());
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
    if record.start().is_some_and(describe::lacks_content) {
        terminal::note(describe::CONTENT_NOT_STORED);
    }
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

pub(super) fn print_pending(record: &Record) {
    for action in record.pending() {
        terminal::line(format_args!(
            "    call {}  {}",
            action.call(),
            describe::action(&action)
        ));
    }
}

pub(super) fn began_at(record: &Record) -> String {
    record
        .entries()
        .first()
        .map(|first| describe::time(first.at))
        .unwrap_or_default()
}
