//! All that is known of one step of the waterfall.

use serde_json::{Value, json};
use tierline::providers::Content;
use tierline::record::{Change, Compaction, Intervention};
use tierline::{Event, Record};

use super::calls::{Calls, call_of};
use super::files::{Said, content_of, said};
use super::sent::{self, Sender};
use super::{Standing, model, shown};

/// A compaction can touch every message of a long conversation.
const MOST_CHANGED_MESSAGES: usize = 50;

/// The step that began with the event `seq`.
pub(crate) fn step(record: &Record, standing: Standing, seq: u64) -> Option<Value> {
    let at = record.entries().iter().position(|entry| entry.seq == seq)?;
    let note = |text: &str| Some(json!({"note": shown(text)}));
    match &record.entries()[at].event {
        Event::Requested { .. } => Some(json!({"model": model::panel(record, at)?})),
        Event::Compacted(compaction) => Some(json!({"compaction": made_room(compaction)})),
        Event::Hooked(intervention) => Some(hooked(intervention)),
        Event::Fallback(fallback) => note(&fallback.message),
        Event::Failed { message, .. } => note(message),
        Event::Repeated { notice, .. } => note(notice),
        Event::Recovery { notice, .. } => {
            let rejected = "The submission was rejected, and its result told the model why.";
            note(notice.as_deref().unwrap_or(rejected))
        }
        other => {
            let action = Calls::of(record, standing).detail(call_of(other)?)?;
            Some(json!({"action": action}))
        }
    }
}

fn made_room(compaction: &Compaction) -> Value {
    let changed: Vec<_> = compaction.messages().cloned().collect();
    let listed = &changed[..changed.len().min(MOST_CHANGED_MESSAGES)];
    json!({
        "what": compaction.to_string(),
        "tokens_before": compaction.tokens_before,
        "tokens_after": compaction.tokens_after,
        "lines": sent::history(listed, Sender::Custom),
        "more": changed.len() - listed.len(),
    })
}

fn hooked(intervention: &Intervention) -> Value {
    let text = |text: &str| said(&[Content::text(text)]);
    let exhibit: Option<(&str, Said)> = match &intervention.change {
        Change::Refused { withheld, .. } => withheld.as_deref().map(|it| ("Withheld", text(it))),
        Change::Input { input, .. } => Some(("The input as sent", said(&content_of(input)))),
        Change::Note { note, .. } => Some(("The note", text(note))),
        Change::Reply { was, .. } => Some(("The text before", text(was))),
        Change::Arguments { arguments, .. } => Some(("The new arguments", text(arguments))),
        Change::Result { was, .. } => Some(("The result before", said(was))),
        _ => None,
    };
    json!({
        "note": shown(&intervention.to_string()),
        "exhibit": exhibit.map(|(title, content)| json!({"title": title, "content": content})),
    })
}
