//! A turn as a list shows it.

use std::sync::Arc;

use serde_json::Value;
use tierline_providers::internal::without_reasoning;

use super::{Entry, Event, Offer, Record, Start};
use crate::providers::{Message, ToolSpec};

const TITLE_CHARS: usize = 200;

/// A turn without its history, files, prompt, schemas, reasoning and results, which is what a
/// [search](crate::store::Store::search) gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline(Record);

impl Outline {
    /// The outline of a record.
    pub fn of(record: &Record) -> Self {
        let entries = record.events.iter().map(Entry::abridged).collect();
        Self(record.with_entries(entries))
    }

    /// The turn's id.
    pub fn turn(&self) -> &str {
        self.0.turn()
    }

    /// The first 200 characters of the input, on one line, with `[file]` for each file.
    pub fn title(&self) -> String {
        self.0
            .start()
            .map(|start| title(&start.input))
            .unwrap_or_default()
    }

    /// The same as the whole record's [`summary`](Record::summary).
    pub fn summary(&self) -> Value {
        self.0.summary()
    }

    /// The turn as a record with its large parts empty, and the title as its input.
    ///
    /// The status, times, replies, attempts, usage and actions are those of the whole record,
    /// except that the actions have no results. Load the turn to resume it or to get its history.
    pub fn abridged(&self) -> &Record {
        &self.0
    }
}

impl Entry {
    /// The entry as an [`Outline`] holds it.
    pub(crate) fn abridged(&self) -> Self {
        let mut entry = self.clone();
        match &mut entry.event {
            Event::Started(start) => *start = Arc::new(start.abridged()),
            Event::Replied { reply, .. } => *reply = Arc::new(without_reasoning(reply)),
            Event::Settled { result, files, .. } => {
                *result = Arc::default();
                files.clear();
            }
            Event::Hooked(intervention) => *intervention = Arc::new(intervention.abridged()),
            Event::Compacted(compaction) => Arc::make_mut(compaction).edits.clear(),
            _ => {}
        }
        entry
    }
}

impl Start {
    pub(crate) fn abridged(&self) -> Self {
        let without_schema = |offer: &Offer| Offer {
            spec: ToolSpec::new(offer.spec.name(), "", Value::Null),
            effect: offer.effect,
            revision: None,
            wrapped: offer.wrapped,
        };
        Self {
            system: Arc::default(),
            instructions: None,
            tools: self.tools.iter().map(without_schema).collect(),
            history: Vec::new(),
            input: Message::user(title(&self.input)),
            ..self.clone()
        }
    }
}

fn title(input: &Message) -> String {
    let Message::User(content) = input else {
        return String::new();
    };
    content
        .iter()
        .flat_map(|piece| piece.as_text().unwrap_or("[file]").split_whitespace())
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1)
        .take(TITLE_CHARS)
        .collect::<String>()
        .trim_end()
        .to_owned()
}
