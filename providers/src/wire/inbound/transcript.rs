//! A client's conversation, gathered into the messages that every provider accepts.

use super::marks::Mark;
use super::parcel::Parcel;
use crate::reply::{Body, Echo, Part};
use crate::{Content, Message, Reply, ToolCall, ToolResult};

/// Neighbours of one role become one message, and system messages are moved to the front.
#[derive(Default)]
pub(crate) struct Transcript {
    system: Vec<String>,
    messages: Vec<Message>,
    /// The reply that is being gathered.
    reply: Reply,
    parcel: Option<Parcel>,
    pub(super) last_issuer: Option<u32>,
}

impl Transcript {
    pub(crate) fn system(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.system.push(text.to_owned());
        }
    }

    pub(crate) fn user(&mut self, mut content: Vec<Content>) {
        content.retain(|piece| !piece.is_blank());
        if content.is_empty() {
            return;
        }
        self.end_reply();
        match self.messages.last_mut() {
            Some(Message::User(earlier)) => earlier.append(&mut content),
            _ => self.messages.push(Message::User(content)),
        }
    }

    pub(crate) fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            let text = text.to_owned();
            self.add(Body::Text { text });
        }
    }

    pub(crate) fn called(&mut self, id: &str, name: &str, arguments: &str) {
        self.last_issuer = Mark::on_id(id).map(|(mark, _)| mark.issuer);
        self.add(Body::Call(ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: arguments.to_owned(),
        }));
    }

    /// Keeps reasoning only if it is a parcel. Any other was issued in the client's own protocol,
    /// so its issuer is sent no translation.
    pub(crate) fn reasoned(&mut self, signature: &str) {
        if let Some((_, packed)) = Mark::on_signature(signature)
            && let Some(parcel) = Parcel::unpack(packed)
        {
            self.parcel = Some(parcel);
        }
    }

    pub(crate) fn result(&mut self, call: &str, content: Vec<Content>, is_error: bool) {
        self.end_reply();
        let text = joined_text(&content);
        let mut files = content;
        files.retain(|piece| piece.as_file().is_some());
        let result = ToolResult {
            call: call.into(),
            // OpenAI's protocols have no other way to say so.
            text: if is_error {
                format!("Failed: {text}").into()
            } else {
                text.into()
            },
            is_error,
            files,
        };
        match self.messages.last_mut() {
            Some(Message::Tool(earlier)) => earlier.push(result),
            _ => self.messages.push(Message::Tool(vec![result])),
        }
    }

    /// The system prompt and the messages.
    pub(super) fn finish(mut self) -> (String, Vec<Message>) {
        self.end_reply();
        (self.system.join("\n\n"), self.messages)
    }

    fn add(&mut self, body: Body) {
        let echo = Echo::new();
        self.reply.parts.push(Part { body, echo });
    }

    fn end_reply(&mut self) {
        let mut reply = std::mem::take(&mut self.reply);
        if let Some(parcel) = self.parcel.take() {
            reply = parcel.restore(reply);
        }
        if !reply.is_empty() {
            self.messages.push(reply.into());
        }
    }
}

pub(super) fn joined_text(content: &[Content]) -> String {
    Vec::from_iter(content.iter().filter_map(Content::as_text)).join("\n\n")
}
