//! Adding events to a turn.

use std::collections::HashSet;

use super::columns::{self, hold, sought};
use super::database::{Database, FailureKind};
use super::pieces::{self, Packed};
use super::{Sql, VALUES_PER_QUERY, sql, unserialisable};
use crate::record::{Entry, Index};
use crate::store::{Lease, StoreError};

/// An append collides if a piece that it counted on is erased under it.
const TRIES: u32 = 4;

pub(super) async fn append(
    database: &dyn Database,
    lease: &Lease,
    entries: &[Entry],
    index: Index,
) -> Result<(), StoreError> {
    let Some(first) = entries.first() else {
        return Ok(());
    };
    let mut tries = 1;
    loop {
        let encoded = Encoded::new(database, entries).await?;
        let statements = fenced(database, lease, first, encoded, &index);
        return match database.write(statements).await {
            Ok(advanced) if advanced.is_empty() => Err(lease.conflict()),
            Ok(_) => Ok(()),
            Err(failure) if failure.kind == FailureKind::Collided && tries < TRIES => {
                tries += 1;
                continue;
            }
            Err(failure) => Err(failure.into()),
        };
    }
}

/// The statements of one append, which are one transaction.
///
/// `fence` selects the turn only if `lease` owns it and `first` follows on from its stored events.
/// The turn is locked first, and each statement after that writes only where the fence holds. So
/// all of them write or none does, and the last, which moves the fence on, says which it was.
fn fenced(
    database: &dyn Database,
    lease: &Lease,
    first: &Entry,
    encoded: Encoded,
    index: &Index,
) -> Vec<Sql> {
    let fence = sql!(
        "id = $turn AND owner = $owner AND next_seq = $seq",
        turn = sought(&lease.turn),
        owner = &*lease.owner,
        seq = first.seq,
    );
    let mut statements = Vec::new();
    if first.seq == 0 {
        statements.push(columns::create_turn(lease, first));
    }
    if let Some(lock) = database.dialect().lock_turn {
        statements.push(sql!(lock, turn = sought(&lease.turn)));
    }
    if first.seq == 0 {
        statements.extend(columns::add_words(&fence, first));
    }
    if let Some(packed) = &encoded.packed {
        statements.extend(add_pieces(&fence, packed));
    }
    if let Some(brief) = &encoded.brief {
        statements.push(columns::add_brief(&fence, first.seq, brief));
    }
    statements.push(sql!(
        "INSERT INTO tierline_events (turn, seq, entries) \
        SELECT position, next_seq, $entries FROM tierline_turns WHERE $fence",
        entries = encoded.json,
        fence = &fence,
    ));
    statements.push(sql!(
        "UPDATE tierline_turns SET $hold, $index, next_seq = $next, updated_at = $now, \
            format = CASE WHEN format > $format THEN format ELSE $format END, \
            indexed_seq = CASE WHEN indexed_seq = next_seq THEN $next ELSE indexed_seq END \
        WHERE $fence RETURNING position",
        hold = hold(lease),
        index = columns::set_index(index),
        next = first.seq.saturating_add(encoded.count),
        format = encoded.format,
        fence = &fence,
    ));
    statements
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

/// An append's entries as they are stored.
struct Encoded {
    json: String,
    count: u64,
    /// The oldest format that can hold `json`.
    format: u32,
    brief: Option<String>,
    packed: Option<Packed>,
}

impl Encoded {
    async fn new(database: &dyn Database, entries: &[Entry]) -> Result<Self, StoreError> {
        let packed = match entries.first() {
            Some(first) => pack(database, first).await?,
            None => None,
        };
        let mut format = 1;
        let mut json = Vec::new();
        for entry in entries {
            format = entry.event.format().max(format);
            json.push(match &packed {
                Some(packed) if json.is_empty() => packed.json.clone(),
                _ => serde_json::to_string(entry).map_err(unserialisable)?,
            });
        }
        if packed.as_ref().is_some_and(|start| !start.uses.is_empty()) {
            format = format.max(pieces::FORMAT);
        }
        let json = format!("[{}]", json.join(","));
        Ok(Self {
            count: entries.len() as u64,
            format,
            brief: columns::brief(entries, json.len()),
            json,
            packed,
        })
    }
}

/// Packs the entry that starts a turn, and keeps only the pieces that the store lacks.
async fn pack(database: &dyn Database, entry: &Entry) -> Result<Option<Packed>, StoreError> {
    let Some(start) = entry.start().filter(|_| entry.seq == 0) else {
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
    let mut asked = 16;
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
