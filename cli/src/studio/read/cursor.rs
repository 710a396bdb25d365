//! Where a page ends. An answer gives it as `next`, and the next request gives it back as `before`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// For a list whose place takes more than a turn's id to say.
pub(super) trait Cursor: Serialize + DeserializeOwned + Default {
    /// The place just past this turn.
    fn past_turn(turn: &str) -> Self;

    /// A turn's id will always do as `before`.
    fn parse(before: Option<&str>) -> Self {
        match before {
            Some(before) => {
                serde_json::from_str(before).unwrap_or_else(|_| Self::past_turn(before))
            }
            None => Self::default(),
        }
    }

    fn text(&self) -> String {
        json!(self).to_string()
    }
}
