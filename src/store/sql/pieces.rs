//! Text that turns share: histories, files, prompts and tool schemas.
//!
//! A piece is a stretch of JSON, stored once under the hash of its content. Where it belongs, in a
//! turn's first event or in another piece, stands the reference `"\/HASH"`. `serde_json` never
//! escapes a slash, so nothing that it writes looks like one.
//!
//! A history is a chain: each piece refers to the longest beginning that was already stored, and
//! adds a few messages. A long string in it is a piece of its own, so it is still shared when
//! something before it has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::hex;
use crate::providers::Message;
use crate::record::{Entry, Event, Start};

/// The first format in which stored events may hold references.
const FORMAT: u32 = 2;

/// The fields of a start, besides its input and history, that many turns have in common.
const COMMON_FIELDS: [&str; 3] = ["system", "instructions", "tools"];

/// A shorter field takes less space in place than as a reference.
const FIELD_SHARED_FROM_BYTES: usize = 256;
/// Most strings are needed in only one piece, so a shorter one is not worth a row of its own.
const STRING_SHARED_FROM_BYTES: usize = 512;
/// An input needs a piece for itself besides one for its text.
const INPUT_SHARED_FROM_BYTES: usize = 768;
/// Making room changes a history in the middle. Short pieces let what comes before stay shared.
pub(super) const MESSAGES_PER_PIECE: usize = 16;

const REFERENCE: &str = r#""\/"#;
const HASH_BYTES: usize = 16;

pub(super) struct Piece {
    pub(super) hash: String,
    /// What stands for it in an outline.
    pub(super) brief: String,
    pub(super) body: String,
    /// The pieces that the body refers to.
    pub(super) parts: BTreeSet<String>,
}

/// The entry that starts a turn, with references in place of its large fields.
pub(super) struct Packed {
    pub(super) json: String,
    /// The pieces that `json` refers to.
    pub(super) uses: Vec<String>,
    /// Those pieces and their parts, by hash. The history that was already stored is left out.
    pub(super) pieces: BTreeMap<String, Piece>,
}

/// The hash of each beginning of a history: of its first message, of its first two, and so on.
pub(super) fn beginnings(history: &[Message]) -> serde_json::Result<Vec<String>> {
    let mut hasher = Sha256::new_with_prefix("history");
    let mut json = Vec::new();
    let mut hashes = Vec::with_capacity(history.len());
    for message in history {
        json.clear();
        serde_json::to_writer(&mut json, message)?;
        hasher.update(&json);
        hashes.push(finish(hasher.clone()));
    }
    Ok(hashes)
}

/// The hash of `text`. Pieces of different kinds have different briefs, so they must not share one.
pub(super) fn hash(kind: &str, text: &str) -> String {
    finish(Sha256::new_with_prefix(kind).chain_update(text))
}

fn finish(hasher: Sha256) -> String {
    hex(&hasher.finalize()[..HASH_BYTES])
}

impl Packed {
    /// Packs `entry`, which holds `start`. The first `stored` messages of its history are a piece
    /// already, and `beginnings` are that history's.
    pub(super) fn new(
        entry: &Entry,
        start: &Start,
        beginnings: &[String],
        stored: usize,
    ) -> serde_json::Result<Self> {
        let mut packed = Self {
            json: String::new(),
            uses: Vec::new(),
            pieces: BTreeMap::new(),
        };
        let without_history = Start {
            history: Vec::new(),
            ..start.clone()
        };
        let mut fields = fields_of(entry, without_history)?;
        // Only a field that is shared needs a brief, and a short start has none.
        let is_long = |field: &RawValue| field.get().len() >= FIELD_SHARED_FROM_BYTES;
        let briefs = if fields.values().any(|field| is_long(field)) {
            fields_of(entry, start.abridged())?
        } else {
            BTreeMap::new()
        };
        for (name, field) in &mut fields {
            let brief = briefs.get(name).map_or("null", |brief| brief.get());
            let replacement = match &**name {
                "history" => packed.add_history(&start.history, beginnings, stored)?,
                "input" => packed.add_input(field.get(), brief),
                name if COMMON_FIELDS.contains(&name) => packed.add_field(name, field.get(), brief),
                _ => None,
            };
            if let Some(replacement) = replacement {
                *field = RawValue::from_string(replacement)?;
            }
        }
        packed.json = serde_json::to_string(&fields)?;
        Ok(packed)
    }

    /// The oldest format that can hold its references.
    pub(super) fn format(&self) -> u32 {
        if self.uses.is_empty() { 1 } else { FORMAT }
    }

    /// Like the next two, it gives the JSON that takes the field's place, if any does.
    fn add_history(
        &mut self,
        history: &[Message],
        beginnings: &[String],
        stored: usize,
    ) -> serde_json::Result<Option<String>> {
        let Some(hash) = beginnings.last() else {
            return Ok(None);
        };
        for from in (stored..history.len()).step_by(MESSAGES_PER_PIECE) {
            let to = history.len().min(from + MESSAGES_PER_PIECE);
            let mut piece = Piece::new(beginnings[to - 1].clone(), "");
            if let Some(beginning) = beginnings[..from].last() {
                piece.refer_to(beginning);
            }
            for message in &history[from..to] {
                if !piece.body.is_empty() {
                    piece.body.push(',');
                }
                self.extend(&mut piece, &serde_json::to_string(message)?);
            }
            self.pieces.insert(piece.hash.clone(), piece);
        }
        self.uses.push(hash.clone());
        Ok(Some(format!("[{}]", reference(hash))))
    }

    fn add_field(&mut self, name: &str, json: &str, brief: &str) -> Option<String> {
        if json.len() < FIELD_SHARED_FROM_BYTES {
            return None;
        }
        let mut piece = Piece::new(hash(name, json), brief);
        piece.body.push_str(json);
        Some(self.use_piece(piece))
    }

    /// Its long strings are shared with the histories of the turns that follow.
    fn add_input(&mut self, json: &str, brief: &str) -> Option<String> {
        if json.len() < INPUT_SHARED_FROM_BYTES {
            return None;
        }
        let mut piece = Piece::new(hash("input", json), brief);
        self.extend(&mut piece, json);
        Some(self.use_piece(piece))
    }

    fn use_piece(&mut self, piece: Piece) -> String {
        let reference = reference(&piece.hash);
        self.uses.push(piece.hash.clone());
        self.pieces.insert(piece.hash.clone(), piece);
        reference
    }

    /// Adds `json` to the body of `whole`, and makes a piece of each long string in it.
    fn extend(&mut self, whole: &mut Piece, mut json: &str) {
        while let Some(quote) = json.find('"') {
            whole.body.push_str(&json[..quote]);
            let (string, rest) = json[quote..].split_at(string_length(&json[quote..]));
            json = rest;
            if string.len() < STRING_SHARED_FROM_BYTES {
                whole.body.push_str(string);
                continue;
            }
            let mut part = Piece::new(hash("string", string), "");
            part.body.push_str(string);
            whole.refer_to(&part.hash);
            self.pieces.insert(part.hash.clone(), part);
        }
        whole.body.push_str(json);
    }
}

impl Piece {
    fn new(hash: String, brief: &str) -> Self {
        Self {
            hash,
            brief: brief.to_owned(),
            body: String::new(),
            parts: BTreeSet::new(),
        }
    }

    fn refer_to(&mut self, part: &str) {
        self.body.push_str(&reference(part));
        self.parts.insert(part.to_owned());
    }
}

/// The JSON of each field of `entry`, if it held this `start`.
fn fields_of(entry: &Entry, start: Start) -> serde_json::Result<BTreeMap<String, Box<RawValue>>> {
    let entry = Entry {
        event: Event::Started(Arc::new(start)),
        ..*entry
    };
    serde_json::from_str(&serde_json::to_string(&entry)?)
}

fn reference(hash: &str) -> String {
    format!("{REFERENCE}{hash}\"")
}

/// The length, with its quotes, of the JSON string with which `json` begins.
fn string_length(json: &str) -> usize {
    for (at, _) in json.match_indices('"').skip(1) {
        let backslashes = json[..at].bytes().rev().take_while(|byte| *byte == b'\\');
        if backslashes.count() % 2 == 0 {
            return at + 1;
        }
    }
    json.len()
}

/// `json` with each reference replaced by its piece, or what is wrong with it.
pub(super) fn unpack(json: &str, pieces: &HashMap<String, String>) -> Result<String, String> {
    let mut whole = String::with_capacity(json.len());
    // What is left of each piece that is being read, outermost first. A history is too deep for
    // recursion.
    let mut unread = vec![json];
    while let Some(text) = unread.pop() {
        let Some((before, after)) = text.split_once(REFERENCE) else {
            whole.push_str(text);
            continue;
        };
        let (hash, rest) = after.split_once('"').unwrap_or((after, ""));
        let piece = pieces
            .get(hash)
            .ok_or("text that it shares with other turns is missing")?;
        if unread.len() >= pieces.len() {
            return Err("text that it shares with other turns refers to itself".to_owned());
        }
        whole.push_str(before);
        unread.extend([rest, piece]);
    }
    Ok(whole)
}
