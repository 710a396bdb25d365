//! Writing server-sent events.

use std::fmt::{Display, Write as _};

use super::Object;

/// Events that are yet to be sent to a client.
pub(crate) struct Frames {
    pub(super) text: String,
    /// How many events the stream has had, sent or not.
    pub(crate) count: u64,
    /// Whether the client asked for its usage. Only in Chat Completions must it ask.
    pub(crate) wants_usage: bool,
}

impl Frames {
    pub(super) fn new(wants_usage: bool) -> Self {
        Self {
            text: String::new(),
            count: 0,
            wants_usage,
        }
    }

    /// Adds an event that is named after its `type`, if it has one.
    pub(crate) fn event(&mut self, event: &Object<'_>) {
        self.named(&event.text("type"), event);
    }

    pub(super) fn named(&mut self, name: &str, data: impl Display) {
        if !name.is_empty() && !name.contains(['\n', '\r']) {
            self.text.extend(["event: ", name, "\n"]);
        }
        self.data(data);
    }

    /// Adds an event that has no name.
    pub(crate) fn data(&mut self, data: impl Display) {
        let start = self.text.len();
        let _ = write!(self.text, "data: {data}");
        // In JSON a line break can only be white space, and here it would end the field.
        if memchr::memchr2(b'\n', b'\r', &self.text.as_bytes()[start..]).is_some() {
            let one_line = self.text.split_off(start).replace(['\n', '\r'], " ");
            self.text.push_str(&one_line);
        }
        self.text.push_str("\n\n");
        self.count += 1;
    }
}
