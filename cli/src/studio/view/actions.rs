//! Tool calls: one in full, the decision log, and the calls that wait for a person.

use std::collections::HashMap;

use serde_json::{Value, json};
use tierline::record::{Action, Status, Timestamp};
use tierline::{Event, Record};

use super::shown;
use crate::terminal::{Plain, excerpt};

const BRIEF_CHARS: usize = 160;

/// The decision log of one turn, latest first.
pub(crate) fn decisions(record: &Record) -> Vec<Value> {
    dated(record, record.decision_log().iter().rev(), brief)
}

/// A paused child's calls are listed under its parent, where they are decided.
pub(crate) fn approvals(record: &Record) -> Vec<Value> {
    let is_child = record.start().is_some_and(|start| start.caller.is_some());
    if is_child && record.status() == Status::Paused {
        return Vec::new();
    }
    dated(record, record.pending().iter(), full)
}

/// A call on one line.
pub(super) fn brief(action: &Action) -> Value {
    let arguments = action
        .arguments()
        .map(|arguments| excerpt(&arguments.to_string(), BRIEF_CHARS).to_string());
    described(action, arguments.as_deref())
}

/// A call with its result. Its arguments are never cut, since a person may approve it on this
/// evidence.
pub(super) fn full(action: &Action) -> Value {
    let arguments = action
        .arguments()
        .map(|arguments| Plain(format_args!("{arguments:#}")).to_string());
    let mut view = described(action, arguments.as_deref());
    view["result"] = json!(action.result().map(shown));
    view
}

fn described(action: &Action, arguments: Option<&str>) -> Value {
    let mut view = json!(action);
    view["tool"] = json!(excerpt(action.tool(), BRIEF_CHARS).to_string());
    view["arguments"] = json!(arguments.unwrap_or("(not JSON)"));
    view
}

/// Adds each call's turn, and the time of its latest event.
fn dated<'a>(
    record: &Record,
    actions: impl Iterator<Item = &'a Action>,
    describe: fn(&Action) -> Value,
) -> Vec<Value> {
    let latest: HashMap<&str, Timestamp> = record
        .entries()
        .iter()
        .filter_map(|entry| Some((call_of(&entry.event)?, entry.at)))
        .collect();
    let date = |action: &Action| {
        let mut view = describe(action);
        view["turn"] = json!(record.turn());
        // A child's call has no event in this record.
        let last_event = record.entries().last().map(|entry| &entry.at);
        view["at"] = json!(latest.get(action.call()).or(last_event));
        view
    };
    actions.map(date).collect()
}

/// The call that an event is about.
pub(super) fn call_of(event: &Event) -> Option<&str> {
    match event {
        Event::Held { call, .. }
        | Event::Decided { call, .. }
        | Event::Running { call, .. }
        | Event::Delegated { call, .. }
        | Event::Settled { call, .. } => Some(call),
        _ => None,
    }
}
