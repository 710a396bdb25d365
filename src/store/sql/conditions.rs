//! A search's conditions in SQL.
//!
//! Adding zero to a column keeps a database from choosing that column's index.

use std::ops::Range;

use super::columns::{label, sought};
use super::database::Dialect;
use super::{Sql, sql};
use crate::store::search::unix_millis;
use crate::store::{Condition, Filter, words};

/// The same text as in each filter's partial index, or the index would not be used.
pub(super) fn passes(filter: Filter) -> Sql {
    Sql::code(match filter {
        Filter::All => "TRUE",
        Filter::Failed => "status = 'failed'",
        Filter::FellBack => "fell_back",
        Filter::Undelivered => "undelivered",
        Filter::Waiting => "pending > 0",
        Filter::Running => "status = 'running'",
    })
}

/// Whether an indexed turn meets `condition`.
pub(super) fn test(condition: &Condition, dialect: &Dialect) -> Sql {
    match condition {
        Condition::Passes(filter) => passes(*filter),
        Condition::UnknownWrite => sql!("unknown_writes > 0"),
        Condition::Orphaned => {
            sql!("work_at IS NOT NULL AND work_at <= $now AND lease_until <= $now")
        }
        Condition::Actor(actor) => sql!("actor = $actor", actor = label(actor)),
        Condition::Agent(agent) => sql!("agent = $agent", agent = label(agent)),
        Condition::Since(time) => sql!("began_at + 0 >= $time", time = unix_millis(*time)),
        Condition::ChangedSince(time) => sql!("updated_at >= $time", time = unix_millis(*time)),
        Condition::Conversation(name) => sql!("conversation = $name", name = sought(name)),
        Condition::Words(text) => {
            let words = words::sought(text).into_iter();
            sql!(
                "(SELECT $has_all FROM tierline_inputs WHERE turn = position) \
                OR substr(id, 1, length($text)) = $text",
                has_all = Sql::all(words.map(|word| sql!(dialect.has_word, word = word))),
                text = sought(text),
            )
        }
    }
}

/// Whether the first release keeps the columns for all these current, so that no turn is stale to
/// them.
pub(super) fn are_only_filters(conditions: &[Condition]) -> bool {
    let mut conditions = conditions.iter();
    conditions.all(|condition| matches!(condition, Condition::Passes(_)))
}

/// Whether the index that answers `condition` is in a list's order.
pub(super) fn is_in_list_order(condition: &Condition) -> bool {
    !matches!(condition, Condition::Since(_) | Condition::Words(_))
}

/// For a condition whose index is in another order: selects, by that index, turns in the `stretch`
/// that may meet it. It leaves out none that does.
pub(super) fn shortcut(
    condition: &Condition,
    stretch: &Range<i64>,
    dialect: &Dialect,
) -> Option<Sql> {
    let in_stretch = sql!(
        "position + 0 >= $start AND position + 0 < $end",
        start = stretch.start,
        end = stretch.end,
    );
    let candidates = match condition {
        Condition::Since(time) => sql!(
            "SELECT position FROM tierline_turns WHERE began_at >= $time AND $in_stretch",
            time = unix_millis(*time),
            in_stretch = in_stretch,
        ),
        Condition::Words(text) => sql!(
            "$by_terms UNION SELECT position FROM tierline_turns \
            WHERE $id >= $text AND $id < $beyond AND $in_stretch",
            by_terms = sql!(
                dialect.turns_with_terms,
                terms = indexed_terms(text)?,
                start = stretch.start,
                end = stretch.end,
            ),
            id = sql!(dialect.id_bytes),
            text = sought(text),
            beyond = sought(&format!("{text}{}", char::MAX)),
            in_stretch = in_stretch,
        ),
        _ => return None,
    };
    Some(sql!(dialect.position_among, query = candidates))
}

/// The terms that a text index can look for, if there are any. SQLite's has no ASCII punctuation.
fn indexed_terms(text: &str) -> Option<String> {
    let words = words::sought(text).concat();
    let is_indexed = |term: &&str| !term.starts_with(|c: char| c.is_ascii_punctuation());
    let terms: Vec<&str> = words.split_whitespace().filter(is_indexed).collect();
    (!terms.is_empty()).then(|| terms.join(" "))
}
