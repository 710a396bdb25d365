//! A turn as a row of the list, as a page, and one step at a time.

use serde_json::{Value, json};
use tierline::providers::Reply;
use tierline::record::{Compaction, Method};
use tierline::{Event, Record};

use super::waterfall::Waterfall;
use super::{actions, model, shown};
use crate::describe;
use crate::terminal::excerpt;

const TITLE_CHARS: usize = 140;

pub(crate) fn summary(record: &Record) -> Value {
    summarise(record, &Waterfall::of(record))
}

pub(crate) fn turn(record: &Record) -> Value {
    let waterfall = Waterfall::of(record);
    json!({
        "summary": summarise(record, &waterfall),
        "reply": record.reply().map(|reply| shown(&reply.text())),
        "finish": record.reply().map(Reply::finish),
        "deliverable": record.deliverable().map(|value| shown(&format!("{value:#}"))),
        "actions": record.actions().iter().map(actions::brief).collect::<Value>(),
        "steps": waterfall.steps,
    })
}

/// All that is known of the step that began with the event `seq`.
pub(crate) fn step(record: &Record, seq: u64) -> Option<Value> {
    let at = record.entries().iter().position(|entry| entry.seq == seq)?;
    let note = |text: &str| Some(json!({"note": shown(text)}));
    match &record.entries()[at].event {
        Event::Requested {
            for_summary: true, ..
        } => note("This request asked for a summary of the oldest messages, to make room."),
        Event::Compacted(compaction) => note(&describe_compaction(compaction)),
        Event::Requested { .. } => Some(json!({"model": model::panel(record, at)?})),
        Event::Hooked(intervention) => note(&intervention.to_string()),
        Event::Fallback(fallback) => note(&fallback.message),
        Event::Failed { message, .. } => note(message),
        Event::Recovery {
            notice: Some(notice),
            ..
        } => note(notice),
        Event::Recovery { .. } => {
            note("The submission was rejected, and its result told the model why.")
        }
        other => {
            let call = actions::call_of(other)?;
            let action = record
                .actions()
                .into_iter()
                .find(|action| action.call() == call)?;
            Some(json!({"action": actions::full(&action)}))
        }
    }
}

fn describe_compaction(compaction: &Compaction) -> String {
    match compaction.messages().next() {
        Some(summary) if compaction.method == Method::Summarised => {
            format!("{compaction}:\n\n{}", describe::said(summary))
        }
        _ => compaction.to_string(),
    }
}

fn summarise(record: &Record, waterfall: &Waterfall) -> Value {
    let start = record.start();
    let error = record
        .failure()
        .map(|(kind, message)| json!({"kind": kind, "message": shown(message)}));
    json!({
        "turn": record.turn(),
        "status": record.status(),
        "title": start.map(|start| excerpt(&describe::said(&start.input), TITLE_CHARS).to_string()),
        "agent": start.map(|start| &start.agent),
        "chain": start.map(|start| &start.chain),
        "actor": start.map(|start| &start.actor),
        "parent": start.map(|start| &start.parent),
        "began": record.entries().first().map(|first| first.at),
        "length_ms": waterfall.length_ms,
        "tier": record.tier(),
        "fallbacks": record.fallbacks_taken().count(),
        "pending": record.pending().len(),
        "usage": record.usage(),
        "cost": record.cost(),
        "error": error,
    })
}
