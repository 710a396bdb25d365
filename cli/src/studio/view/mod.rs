//! What the page shows, computed from records.

mod calls;
mod commands;
mod fields;
mod files;
mod model;
mod relayed;
mod sent;
mod standing;
mod step;
mod tiers;
mod trend;
mod turn;
mod waterfall;

use tierline::Record;

pub(super) use self::calls::Calls;
pub(super) use self::commands::Commands;
pub(super) use self::files::download;
pub(super) use self::standing::{Activity, Standing, now_ms};
pub(super) use self::step::step;
pub(super) use self::tiers::Sample;
pub(super) use self::turn::{exchange, summary, turn};
use crate::terminal::{Plain, excerpt};

/// A tool's result can be megabytes, and a turn can hold hundreds.
const MOST_BYTES: usize = 20_000;
const LABEL_CHARS: usize = 160;

/// When the turn began, in milliseconds since the Unix epoch.
pub(super) fn began(record: &Record) -> u64 {
    let first = record.entries().first();
    first.map_or(0, |first| first.at.unix_millis())
}

/// Text from a model or a tool, cut to a size that a page can hold, with invisible controls written
/// out.
fn shown(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MOST_BYTES)) {
        (all, "") => Plain(all).to_string(),
        (start, rest) => {
            format!(
                "{}\n… and {} more bytes, which `tierline show --json` prints",
                Plain(start),
                rest.len()
            )
        }
    }
}

/// The same for what must fit on one line, such as a name.
fn label(text: &str) -> String {
    excerpt(text, LABEL_CHARS).to_string()
}
