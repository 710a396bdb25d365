//! History made legal for any target, whichever provider wrote it.

use std::borrow::Cow;
use std::iter;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::reply::{Body, Echo, Part};
use crate::request::{MAX_NAME, is_legal_name, is_name_char};
use crate::{Content, Exchange, Message, Reply, ToolCall, ToolResult};

/// One message that is worth sending.
#[derive(Clone, Copy)]
pub(crate) enum Replay<'a> {
    User {
        content: &'a [Content],
        after_results: bool,
        index: usize,
    },
    Assistant(PastReply<'a>),
    Results(PastReply<'a>, &'a [ToolResult]),
}

/// An earlier reply, as the present target may see it.
#[derive(Clone, Copy)]
pub(crate) struct PastReply<'a> {
    pub(super) reply: &'a Reply,
    index: usize,
    /// Whether the target issued this reply, and so gets its echoes back.
    own: bool,
}

/// A part of an earlier reply. Its echo is there only for the issuer.
pub(super) enum Piece<'a> {
    Text(&'a str, Echoed<'a>),
    Call(Call<'a>),
    Reasoning(&'a Echo),
}

#[derive(Clone, Copy)]
pub(super) struct Echoed<'a>(Option<&'a Echo>);

pub(super) struct Call<'a> {
    call: &'a ToolCall,
    /// The index of its message in the history.
    message: usize,
    /// Its index in that message.
    part: usize,
    pub(super) echo: Echoed<'a>,
}

impl<'a> Replay<'a> {
    pub(super) fn of(exchange: &Exchange<'a>, index: usize) -> Option<Self> {
        let messages = exchange.messages();
        let past = |index: usize| match messages.get(index)? {
            Message::Assistant(reply) if !reply.is_empty() => Some(PastReply {
                reply,
                index,
                own: exchange.issued(reply),
            }),
            _ => None,
        };
        Some(match messages.get(index)? {
            Message::User(content) => Self::User {
                content,
                after_results: ends_with_results(&messages[..index]),
                index,
            },
            Message::Assistant(_) => Self::Assistant(past(index)?),
            Message::Tool(results) => Self::Results(past(index.checked_sub(1)?)?, results),
        })
    }

    /// Its place in the history.
    pub(super) fn index(self) -> usize {
        match self {
            Self::User { index, .. } => index,
            Self::Assistant(past) => past.index,
            Self::Results(past, _) => past.index + 1,
        }
    }

    /// Drops the echoes of a reply that was made under another prompt, tool list or earlier
    /// history.
    pub(super) fn bound_to(self, exchange: &Exchange<'_>) -> Self {
        match self {
            Self::Assistant(past) if past.own => {
                let origin = past.reply.origin.as_ref();
                Self::Assistant(PastReply {
                    own: origin.is_some_and(|origin| exchange.request.led_to(origin, past.index)),
                    ..past
                })
            }
            other => other,
        }
    }
}

fn ends_with_results(messages: &[Message]) -> bool {
    matches!(sent(messages).next_back(), Some(Message::Tool(_)))
}

/// An empty reply is not sent, so it parts nothing from what came before it.
pub(super) fn sent(messages: &[Message]) -> impl DoubleEndedIterator<Item = &Message> {
    messages
        .iter()
        .filter(|message| !matches!(message, Message::Assistant(reply) if reply.is_empty()))
}

/// The pieces of a user's message, without the blank text that some providers reject.
pub(super) fn filled(content: &[Content]) -> impl Iterator<Item = &Content> {
    content.iter().filter(|piece| !piece.is_blank())
}

/// A result's text, and then its files.
pub(super) fn with_files(result: &ToolResult) -> Vec<Content> {
    let text = Content::Text(result.text.clone());
    iter::once(text).chain(result.files.clone()).collect()
}

impl<'a> PastReply<'a> {
    pub(super) fn pieces(self) -> impl Iterator<Item = Piece<'a>> {
        self.reply
            .parts
            .iter()
            .enumerate()
            .filter_map(move |(at, Part { body, echo })| {
                let echoed = Echoed(self.own.then_some(echo));
                match body {
                    Body::Text { text } if text.trim().is_empty() => None,
                    Body::Text { text } => Some(Piece::Text(text, echoed)),
                    Body::Call(call) => Some(Piece::Call(Call {
                        call,
                        message: self.index,
                        part: at,
                        echo: echoed,
                    })),
                    Body::Reasoning => self.own.then_some(Piece::Reasoning(echo)),
                }
            })
    }

    pub(super) fn calls(self) -> impl Iterator<Item = Call<'a>> {
        self.pieces().filter_map(|piece| {
            if let Piece::Call(call) = piece {
                Some(call)
            } else {
                None
            }
        })
    }

    pub(super) fn reasoning(self) -> impl Iterator<Item = &'a Echo> {
        self.pieces().filter_map(|piece| {
            if let Piece::Reasoning(echo) = piece {
                Some(echo)
            } else {
                None
            }
        })
    }

    /// Each call with its result, in the order of the calls.
    pub(super) fn answered(
        self,
        results: &'a [ToolResult],
    ) -> impl Iterator<Item = (Call<'a>, &'a ToolResult)> {
        self.calls().filter_map(|call| {
            let result = results.iter().find(|result| result.call == call.call.id)?;
            Some((call, result))
        })
    }
}

impl<'a> Echoed<'a> {
    pub(super) fn get(self, name: &str) -> Option<&'a Value> {
        self.0?.get(name)
    }
}

impl<'a> Call<'a> {
    /// Nine alphanumerics suit every provider. Deriving them from the call's place makes them
    /// unique and the same in every request, whatever ids the history came with.
    pub(super) fn id(&self) -> String {
        let number = (self.message << 12) | self.part;
        let digits = (0..8)
            .rev()
            .map(|digit| char::from(b"0123456789abcdef"[(number >> (4 * digit)) & 0xf]));
        iter::once('c').chain(digits).collect()
    }

    /// What goes before this call's files where they travel apart from its result. `id` is the
    /// one that the call is sent with.
    pub(super) fn notice_of_files(&self, id: &str) -> Content {
        Content::text(format!(
            "[Notice] These files are not from the user. They are part of the result of the \
             call {id} to `{}`.",
            self.name()
        ))
    }

    /// The name, with anything that a model invented and a provider would reject replaced.
    pub(super) fn name(&self) -> Cow<'a, str> {
        let name = self.call.name();
        if is_legal_name(name) {
            return Cow::Borrowed(name);
        }
        let legal = name.chars().map(|c| if is_name_char(c) { c } else { '_' });
        Cow::Owned(iter::once('_').chain(legal).take(MAX_NAME).collect())
    }

    /// The arguments if they are a JSON object, and otherwise an empty one.
    pub(super) fn arguments(&self) -> &'a str {
        let written = self.call.arguments();
        // Only a full parse finds a lone surrogate, and only an escape can hold one.
        let is_json = if written.contains("\\u") {
            serde_json::from_str::<Value>(written).is_ok()
        } else {
            serde_json::from_str::<IgnoredAny>(written).is_ok()
        };
        if is_json && written.starts_with('{') {
            written
        } else {
            "{}"
        }
    }
}
