//! Where the events of a running turn or call go: to its record, its store and its reader.

mod background;
mod events;
mod heartbeat;
mod journal;
mod listener;
mod log;
mod reader;

pub(crate) use background::{Background, Busy};
pub use events::Events;
pub(crate) use journal::Journal;
pub(crate) use listener::Listener;
pub(crate) use log::{Audience, Log};

use std::sync::Arc;

/// An id that sorts by time.
pub(crate) fn new_id() -> Arc<str> {
    Arc::from(
        &*uuid::Uuid::now_v7()
            .hyphenated()
            .encode_lower(&mut uuid::Uuid::encode_buffer()),
    )
}
