//! Reading turns back. Each read is one query, so it sees a turn and its pieces at one moment.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::columns::sought;
use super::database::{Database, Row};
use super::{Sql, pieces, sql};
use crate::record::{self, Entry, Record};
use crate::store::StoreError;
use crate::store::conversations::{Conversations, Link};

/// Both queries give rows of five columns: a kind, a position, a number, a name and a text.
const WHOLE: &str = "WITH RECURSIVE chosen AS ($chosen), \
    held (id) AS ( \
        SELECT piece FROM tierline_uses WHERE turn IN (SELECT position FROM chosen) \
        UNION SELECT part FROM held JOIN tierline_parts ON whole = held.id) \
    SELECT 'turn', position, format, id, CAST(next_seq AS TEXT) FROM chosen \
    UNION ALL SELECT 'events', turn, seq, '', entries FROM tierline_events \
        WHERE turn IN (SELECT position FROM chosen) \
    UNION ALL SELECT 'piece', 0, 0, hash, body FROM tierline_pieces \
        WHERE id IN (SELECT id FROM held)";

const BRIEF: &str = "WITH chosen AS ($chosen) \
    SELECT 'turn', position, format, id, CAST(next_seq AS TEXT) FROM chosen \
    UNION ALL SELECT 'events', turn, seq, '', COALESCE( \
            (SELECT entries FROM tierline_briefs b WHERE b.turn = e.turn AND b.seq = e.seq), \
            entries) \
        FROM tierline_events e WHERE turn IN (SELECT position FROM chosen) \
    UNION ALL SELECT 'piece', 0, 0, hash, brief FROM tierline_pieces \
        WHERE id IN (SELECT piece FROM tierline_uses WHERE turn IN (SELECT position FROM chosen))";

/// Turns as they are stored, with the pieces that they need.
pub(super) struct Stored {
    pub(super) by_position: BTreeMap<i64, StoredTurn>,
    pieces: HashMap<String, String>,
}

#[derive(Default)]
pub(super) struct StoredTurn {
    pub(super) id: Arc<str>,
    format: i64,
    next_seq: usize,
    /// The JSON of each append, by the number of its first entry.
    pub(super) appends: BTreeMap<u64, String>,
}

pub(super) async fn load(
    database: &dyn Database,
    turn: &str,
) -> Result<Option<Record>, StoreError> {
    Ok(records(database, named(turn)).await?.pop())
}

/// A follower asks again and again, from where an append ended. That needs no history.
pub(super) async fn entries_from(
    database: &dyn Database,
    turn: &str,
    seq: u64,
) -> Result<Option<Vec<Entry>>, StoreError> {
    let newer = sql!(
        "SELECT next_seq, format, entries FROM tierline_turns \
        LEFT JOIN tierline_events ON turn = position AND seq >= $seq AND seq > 0 \
        WHERE $named ORDER BY seq",
        seq = seq,
        named = named(turn),
    );
    let rows = database.read(newer).await?;
    let Some(first) = rows.first() else {
        return Ok(None);
    };
    record::check_format(turn, first.integer(1)).map_err(StoreError::Unreadable)?;
    let wanted = seq..first.integer(0).cast_unsigned();
    let mut entries: Vec<Entry> = Vec::new();
    for mut row in rows {
        entries.extend(serde_json::from_str::<Vec<Entry>>(&row.text(2)).unwrap_or_default());
    }
    if entries.iter().map(|entry| entry.seq).eq(wanted) {
        return Ok(Some(entries));
    }
    // It begins inside an append, or the turn is damaged, which loading it will say.
    let record = load(database, turn).await?;
    Ok(record.map(|record| record.entries_from(seq).to_vec()))
}

/// The turns that meet `condition`, newest first. It is an error if one of them cannot be read.
pub(super) async fn records(
    database: &dyn Database,
    condition: Sql,
) -> Result<Vec<Record>, StoreError> {
    let stored = Stored::whole(database, condition).await?;
    let mut conversations = conversations(database);
    let mut records = Vec::new();
    for turn in stored.by_position.values().rev() {
        let mut record = stored.record(turn).map_err(StoreError::Unreadable)?;
        conversations.complete(&mut record).await?;
        records.push(record);
    }
    Ok(records)
}

pub(super) fn conversations(database: &dyn Database) -> Conversations<'_> {
    Conversations::new(move |turn| Box::pin(link(database, turn)))
}

/// A turn's conversation from its column, or from its record if it has not been indexed.
async fn link(database: &dyn Database, turn: Arc<str>) -> Result<Link, StoreError> {
    let indexed = sql!(
        "SELECT conversation FROM tierline_turns WHERE $named AND conversation IS NOT NULL",
        named = named(&turn),
    );
    if let Some(mut row) = database.read(indexed).await?.pop() {
        return Ok(Link::In(row.text(0).into()));
    }
    let stored = Stored::whole(database, named(&turn)).await?;
    let found = stored.by_position.values().next();
    let record = found.and_then(|turn| stored.record(turn).ok());
    Ok(Link::of(turn, record.as_ref()))
}

fn named(turn: &str) -> Sql {
    sql!("id = $turn", turn = sought(turn))
}

impl Stored {
    /// The turns that meet `condition`.
    async fn whole(database: &dyn Database, condition: Sql) -> Result<Self, StoreError> {
        Self::read(database, WHOLE, condition).await
    }

    /// The turn at `position`, if there is one.
    pub(super) async fn at(database: &dyn Database, position: i64) -> Result<Self, StoreError> {
        Self::whole(database, sql!("position = $it", it = position)).await
    }

    /// The turns that meet `condition`, with briefs in place of all that has one.
    pub(super) async fn brief(database: &dyn Database, condition: Sql) -> Result<Self, StoreError> {
        Self::read(database, BRIEF, condition).await
    }

    async fn read(
        database: &dyn Database,
        query: &'static str,
        condition: Sql,
    ) -> Result<Self, StoreError> {
        let chosen = sql!(
            "SELECT position, format, id, next_seq FROM tierline_turns WHERE $condition",
            condition = condition,
        );
        let mut stored = Self {
            by_position: BTreeMap::new(),
            pieces: HashMap::new(),
        };
        for row in database.read(sql!(query, chosen = chosen)).await? {
            stored.add(row);
        }
        Ok(stored)
    }

    fn add(&mut self, mut row: Row) {
        let kind = row.text(0);
        if kind == "piece" {
            self.pieces.insert(row.text(3), row.text(4));
            return;
        }
        let turn = self.by_position.entry(row.integer(1)).or_default();
        if kind == "events" {
            turn.appends
                .insert(row.integer(2).cast_unsigned(), row.text(4));
        } else {
            turn.format = row.integer(2);
            turn.id = row.text(3).into();
            turn.next_seq = row.integer(4) as usize;
        }
    }

    /// A turn's record, or why it cannot be read.
    pub(super) fn record(&self, turn: &StoredTurn) -> Result<Record, String> {
        record::check_format(&turn.id, turn.format)?;
        let entries = self
            .entries(turn)
            .map_err(|how| record::damaged(&turn.id, &how))?;
        Ok(Record::from_entries(turn.id.clone(), entries))
    }

    fn entries(&self, turn: &StoredTurn) -> Result<Vec<Entry>, String> {
        let mut entries: Vec<Entry> = Vec::new();
        for (seq, json) in &turn.appends {
            let appended: Result<Vec<Entry>, _> = match seq {
                0 => serde_json::from_str(&pieces::unpack(json, &self.pieces)?),
                _ => serde_json::from_str(json),
            };
            entries.extend(appended.map_err(|error| error.to_string())?);
        }
        // Without one of its events, a turn could run a write again.
        let is_missing = |at: &usize| entries.get(*at).is_none_or(|entry| entry.seq != *at as u64);
        match (0..turn.next_seq.max(entries.len())).find(is_missing) {
            Some(seq) => Err(format!("event {seq} is missing")),
            None => Ok(entries),
        }
    }
}
