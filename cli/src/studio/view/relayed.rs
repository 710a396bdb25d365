//! What is different about the record of a model request that `serve` relayed.

use serde::Serialize;
use tierline::Record;
use tierline::providers::{Content, Message};

use super::files::content_of;
use crate::describe;

#[derive(Clone, Copy, Serialize)]
pub(super) struct Relayed<'a> {
    /// The client's protocol.
    api: &'a str,
    /// The model's name that it asked for, or `*`.
    pub(super) route: &'a str,
    /// Whether the prompt and the replies were stored.
    pub(super) has_content: bool,
}

impl<'a> Relayed<'a> {
    /// `None` for an agent's turn.
    pub(super) fn of(record: &'a Record) -> Option<Self> {
        let start = record.start()?;
        Some(Self {
            api: start.api.as_deref()?,
            route: start.agent.strip_prefix("route:").unwrap_or(&start.agent),
            has_content: !describe::lacks_content(start),
        })
    }

    /// What the Model panel cannot show.
    pub(super) fn remark(self) -> &'static str {
        if self.has_content {
            "This is the request as tierline read it. A tier of the client's own protocol was also \
             sent whatever could not be translated, and one that cannot force was told to call a \
             tool that the client demanded."
        } else {
            describe::CONTENT_NOT_STORED
        }
    }
}

/// The last message of a request, which in a tool loop is the client's results.
pub(super) fn last_message(message: &Message) -> Vec<Content> {
    let mut content = match message {
        Message::Tool(results) => {
            Vec::from_iter(results.iter().map(|it| Content::Text(it.text.clone())))
        }
        Message::Assistant(reply) => vec![Content::text(reply.text())],
        _ => Vec::new(),
    };
    content.extend(content_of(message));
    content
}
