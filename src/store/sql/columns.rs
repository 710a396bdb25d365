//! What is kept beside a turn's events, so that it can be owned, found and listed.

use std::time::Duration;

use super::{Dialect, Sql, pieces, sql};
use crate::record::{Entry, Index, Timestamp};
use crate::store::conversations::second_name;
use crate::store::{Lease, words};

/// A list reads a row of events that is shorter than this as it is.
const BRIEF_FROM_BYTES: usize = 1024;
/// Postgres limits the size of what it indexes.
const LABEL_BYTES: usize = 512;

/// Hands the turn to the lease's owner for its length, or to nobody if it has none.
pub(super) fn hold(lease: &Lease) -> Sql {
    match millis(lease.length) {
        0 => sql!("owner = '', lease_until = 0, recoveries = 0"),
        length => sql!(
            "owner = $owner, lease_until = $now + $length",
            owner = &*lease.owner,
            length = length,
        ),
    }
}

pub(super) fn set_index(index: &Index) -> Sql {
    sql!(
        "status = $status, fell_back = $fell_back, undelivered = $undelivered, \
        pending = $pending, approved = $approved, unknown_writes = $unknown, work_at = $work_at",
        status = index.status.to_string(),
        fell_back = index.fell_back,
        undelivered = index.undelivered,
        pending = index.pending,
        approved = index.approved,
        unknown = index.unknown,
        work_at = index.work_at.map(Timestamp::unix_millis),
    )
}

/// Adds a turn with no events, which the lease's owner owns, unless there is one with its id.
pub(super) fn create_turn(lease: &Lease, first: &Entry) -> Sql {
    sql!(
        "INSERT INTO tierline_turns (id, owner, $origin_columns, \
            next_seq, format, status, fell_back, undelivered, pending, lease_until, updated_at) \
        VALUES ($turn, $owner, $origin, 0, 1, 'running', FALSE, FALSE, 0, 0, 0) \
        ON CONFLICT (id) DO NOTHING",
        origin_columns = sql!(ORIGIN_COLUMNS),
        turn = sought(&lease.turn),
        owner = &*lease.owner,
        origin = origin(&lease.turn, i64::MAX, first),
    )
}

/// The columns that never change once they are set.
pub(super) const ORIGIN_COLUMNS: &str = "began_at, agent, actor, conversation, parent";

/// The values of [`ORIGIN_COLUMNS`] for the turn at `position`. Only an earlier turn counts as its
/// parent, since a pruned id can be used again.
pub(super) fn origin(turn: &str, position: i64, first: &Entry) -> Sql {
    let start = first.start();
    let recorded = start.and_then(|start| start.conversation.as_deref());
    let lineage = match start.and_then(|start| Some(&**start.forerunner()?)) {
        Some(parent) => sql!(
            "COALESCE((SELECT conversation FROM $parent_row), $first_turn), \
            COALESCE((SELECT position FROM $parent_row), 0)",
            first_turn = recorded.unwrap_or(parent),
            parent_row = sql!(
                "tierline_turns WHERE id = $parent AND position < $position",
                parent = parent,
                position = position,
            ),
        ),
        None => sql!(
            "CASE WHEN EXISTS \
                (SELECT 1 FROM tierline_turns WHERE conversation = $turn AND position < $position) \
            THEN $second_name ELSE $turn END, NULL",
            turn = turn,
            position = position,
            second_name = second_name(turn, first),
        ),
    };
    sql!(
        "$began_at, $agent, $actor, $lineage",
        began_at = first.at.unix_millis(),
        agent = start.map(|start| label(&start.agent)),
        actor = start.and_then(|start| start.actor.as_deref()).map(label),
        lineage = lineage,
    )
}

/// Adds the words of the input, if there is one, to the turn that `condition` selects.
pub(super) fn add_words(dialect: &Dialect, condition: &Sql, first: &Entry) -> Option<Sql> {
    Some(sql!(
        dialect.add_words,
        words = words::of_input(&first.start()?.input),
        condition = condition,
    ))
}

/// What a list should read in place of entries that take `stored_bytes`, if that saves much.
pub(super) fn brief(entries: &[Entry], stored_bytes: usize) -> Option<String> {
    if stored_bytes < BRIEF_FROM_BYTES {
        return None;
    }
    let abridged: Vec<Entry> = entries.iter().map(Entry::abridged).collect();
    let brief = serde_json::to_string(&abridged).ok()?;
    (brief.len() <= stored_bytes / 2).then_some(brief)
}

pub(super) fn add_brief(condition: &Sql, seq: u64, brief: &str) -> Sql {
    sql!(
        "INSERT INTO tierline_briefs (turn, seq, entries) \
        SELECT position, $seq, $brief FROM tierline_turns WHERE $condition ON CONFLICT DO NOTHING",
        seq = seq,
        brief = brief,
        condition = condition,
    )
}

/// A name, such as an actor's, as it is indexed. One that a database might refuse is hashed, behind
/// a character that no unhashed name has.
pub(super) fn label_text(name: &str) -> String {
    if name.len() > LABEL_BYTES || name.contains(char::is_control) {
        format!("\n{}", pieces::hash("label", name))
    } else {
        name.to_owned()
    }
}

pub(super) fn label(name: &str) -> Sql {
    label_text(name).into()
}

/// An id to look for. Postgres rejects NUL even in a comparison, and no id has one.
pub(super) fn sought(turn: &str) -> Sql {
    Some(turn).filter(|turn| !turn.contains('\0')).into()
}

pub(super) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
