//! How large a conversation is, in bytes of text or their equivalent, and how many tokens that
//! makes.

use tierline_providers::internal::{self, Count, View};

use crate::providers::{Content, Message, Reply, Request, ToolCall};

const BYTES_PER_TOKEN: usize = 4;
/// The role, the ids and the marks around a message, a call or a result.
const FRAME: usize = 24;
/// Providers scale an image down to about 1,600 tokens.
const IMAGE: usize = 1600 * BYTES_PER_TOKEN;

pub(super) fn of(message: &Message) -> usize {
    let files = match message {
        Message::User(content) => content.iter().map(of_file).sum(),
        Message::Tool(results) => results
            .iter()
            .flat_map(|result| &result.files)
            .map(of_file)
            .sum(),
        _ => 0,
    };
    of_text(message) + files
}

pub(super) fn of_all(messages: &[Message]) -> usize {
    messages.iter().map(of).sum()
}

/// The size of a message without its files.
pub(super) fn of_text(message: &Message) -> usize {
    let of_call = |call: &ToolCall| FRAME + call.name().len();
    let text: usize = match message {
        Message::User(content) => content
            .iter()
            .filter_map(Content::as_text)
            .map(str::len)
            .sum(),
        Message::Assistant(reply) => {
            internal::text_bytes(reply) + reply.calls().map(of_call).sum::<usize>()
        }
        Message::Tool(results) => results.iter().map(|result| FRAME + result.text.len()).sum(),
        _ => 0,
    };
    FRAME + text
}

fn of_file(piece: &Content) -> usize {
    match piece {
        Content::Image(_) => IMAGE,
        // A page costs about as much as an image, and takes about 50 KB.
        Content::Pdf(pdf) => IMAGE.max(pdf.base64().len() / 10),
        _ => 0,
    }
}

/// The size of the system prompt and the tools.
pub(super) fn of_preamble(request: View<'_>) -> usize {
    request.prompt_bytes() - request.load.text_bytes + FRAME * request.tools.len()
}

/// The tokens of ordinary text of this size.
pub(super) fn tokens(size: usize) -> u64 {
    size.div_ceil(BYTES_PER_TOKEN) as u64
}

/// Notes on a reply that its request was denser than ordinary text, if it was. The note travels
/// with the conversation, so the next turn knows before it has sent anything.
pub(crate) fn note_count(reply: &mut Reply, request: &Request, input_tokens: u64) {
    let request = internal::view(request);
    let estimated = tokens(of_preamble(request) + of_all(request.messages));
    if input_tokens > estimated {
        *internal::count_mut(reply) = Some(Count {
            estimated,
            counted: input_tokens,
        });
    }
}

/// Turns sizes into tokens and back, for one conversation.
#[derive(Clone, Copy)]
pub(super) struct Gauge {
    tokens_per_byte: f64,
}

impl Gauge {
    /// For a request of the size `total`.
    pub(super) fn new(request: View<'_>, total: usize) -> Self {
        let last_reply = request
            .messages
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(reply) => Some(reply),
                _ => None,
            });
        let plain = tokens(total) as f64;
        // The surplus is not scaled up with the text that came since: much of it may be a template.
        let surplus = last_reply
            .and_then(|reply| internal::count(reply))
            .map_or(0.0, |count| {
                let still_there = (plain / count.estimated as f64).min(1.0);
                count.counted.saturating_sub(count.estimated) as f64 * still_there
            });
        Self {
            tokens_per_byte: (plain + surplus) / total as f64,
        }
    }

    pub(super) fn size_of(self, tokens: u64) -> usize {
        (tokens as f64 / self.tokens_per_byte) as usize
    }

    pub(super) fn tokens_of(self, size: usize) -> u64 {
        (size as f64 * self.tokens_per_byte) as u64
    }
}
