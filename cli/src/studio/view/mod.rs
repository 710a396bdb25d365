//! What the page shows, computed from records.

mod actions;
mod model;
mod turn;
mod waterfall;

pub(super) use self::actions::{approvals, decisions};
pub(super) use self::turn::{step, summary, turn};
use crate::terminal::Plain;

/// A tool's result can be megabytes, and a turn can hold hundreds.
const MOST_BYTES: usize = 20_000;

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
