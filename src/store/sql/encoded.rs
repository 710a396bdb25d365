//! The rows that one append adds: its events, their brief, and for a new turn its words and pieces.

use std::collections::HashSet;

use super::database::{Database, Dialect};
use super::pieces::{self, Packed};
use super::{Sql, VALUES_PER_QUERY, columns, sql, unserialisable};
use crate::record::Entry;
use crate::store::StoreError;

pub(super) struct Encoded<'a> {
    entries: &'a [Entry],
    /// The first of them, if it starts the turn, with only the pieces that the store lacks.
    start: Option<Packed>,
    json: String,
}

impl<'a> Encoded<'a> {
    pub(super) async fn new(
        database: &dyn Database,
        entries: &'a [Entry],
    ) -> Result<Self, StoreError> {
        let start = match entries.first() {
            Some(first) if first.seq == 0 => pack(database, first).await?,
            _ => None,
        };
        let mut json = Vec::from_iter(start.as_ref().map(|start| start.json.clone()));
        for entry in &entries[json.len()..] {
            json.push(serde_json::to_string(entry).map_err(unserialisable)?);
        }
        Ok(Self {
            entries,
            start,
            json: format!("[{}]", json.join(",")),
        })
    }

    pub(super) fn count(&self) -> u64 {
        self.entries.len() as u64
    }

    /// The oldest format that can hold these rows.
    pub(super) fn format(&self) -> u32 {
        let of_events = self.entries.iter().map(|entry| entry.event.format());
        let of_start = self.start.as_ref().map_or(1, Packed::format);
        of_events.fold(of_start, u32::max)
    }

    /// The statements that add the rows to the turn that `fence` selects. Each selects from that
    /// turn, so it adds nothing if there is none.
    pub(super) fn inserts(&self, dialect: &Dialect, fence: &Sql) -> Vec<Sql> {
        let Some(first) = self.entries.first() else {
            return Vec::new();
        };
        let mut inserts = Vec::new();
        if let Some(start) = &self.start {
            inserts.extend(add_pieces(fence, start));
            inserts.extend(columns::add_words(dialect, fence, first));
        }
        if let Some(brief) = columns::brief(self.entries, self.json.len()) {
            inserts.push(columns::add_brief(fence, first.seq, &brief));
        }
        inserts.push(sql!(
            "INSERT INTO tierline_events (turn, seq, entries) \
            SELECT position, next_seq, $entries FROM tierline_turns WHERE $fence",
            entries = &*self.json,
            fence = fence,
        ));
        inserts
    }
}

/// Adds the new pieces, and notes what refers to what. A piece that is gone has a null id, which
/// fails the transaction.
fn add_pieces(fence: &Sql, packed: &Packed) -> Vec<Sql> {
    let id = |hash: &str| {
        sql!(
            "(SELECT id FROM tierline_pieces WHERE hash = $it)",
            it = hash
        )
    };
    let mut statements = Vec::new();
    for piece in packed.pieces.values() {
        statements.push(sql!(
            "INSERT INTO tierline_pieces (hash, brief, body) \
            SELECT $hash, $brief, $body FROM tierline_turns WHERE $fence ON CONFLICT DO NOTHING",
            hash = &*piece.hash,
            brief = &*piece.brief,
            body = &*piece.body,
            fence = fence,
        ));
    }
    for piece in packed.pieces.values() {
        for part in &piece.parts {
            statements.push(sql!(
                "INSERT INTO tierline_parts (whole, part) \
                SELECT $whole, $part FROM tierline_turns WHERE $fence ON CONFLICT DO NOTHING",
                whole = id(&piece.hash),
                part = id(part),
                fence = fence,
            ));
        }
    }
    for piece in &packed.uses {
        statements.push(sql!(
            "INSERT INTO tierline_uses (turn, piece) \
            SELECT position, $piece FROM tierline_turns WHERE $fence",
            piece = id(piece),
            fence = fence,
        ));
    }
    statements
}

/// Packs an entry if it starts a turn, and keeps only the pieces that the store lacks.
async fn pack(database: &dyn Database, entry: &Entry) -> Result<Option<Packed>, StoreError> {
    let Some(start) = entry.start() else {
        return Ok(None);
    };
    let beginnings = pieces::beginnings(&start.history).map_err(unserialisable)?;
    let stored = longest_stored(database, &beginnings).await?;
    let mut packed = Packed::new(entry, start, &beginnings, stored).map_err(unserialisable)?;
    let hashes: Vec<String> = packed.pieces.keys().cloned().collect();
    for hashes in hashes.chunks(VALUES_PER_QUERY) {
        for hash in stored_among(database, hashes).await? {
            packed.pieces.remove(&hash);
        }
    }
    Ok(Some(packed))
}

/// How many messages the longest stored beginning has.
async fn longest_stored(
    database: &dyn Database,
    mut beginnings: &[String],
) -> Result<usize, StoreError> {
    // It is nearly always the history of the turn before, a few messages from the end.
    let mut asked = pieces::MESSAGES_PER_PIECE;
    while !beginnings.is_empty() {
        let (shorter, longer) = beginnings.split_at(beginnings.len().saturating_sub(asked));
        let stored = stored_among(database, longer).await?;
        if let Some(at) = longer.iter().rposition(|hash| stored.contains(hash)) {
            return Ok(shorter.len() + at + 1);
        }
        beginnings = shorter;
        asked = VALUES_PER_QUERY;
    }
    Ok(0)
}

async fn stored_among(
    database: &dyn Database,
    hashes: &[String],
) -> Result<HashSet<String>, StoreError> {
    let query = sql!(
        "SELECT hash FROM tierline_pieces WHERE hash IN ($hashes)",
        hashes = Sql::list(hashes.iter().map(String::as_str)),
    );
    let rows = database.read(query).await?;
    Ok(rows.into_iter().map(|mut row| row.text(0)).collect())
}
