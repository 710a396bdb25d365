//! A tool as JSON, kept once for each form in which hosts take it.

use std::sync::OnceLock;

use super::Kind;
use super::row::Row;

#[derive(Default)]
pub(crate) struct Encodings {
    chat: OnceLock<String>,
    flat_chat: OnceLock<String>,
    responses: OnceLock<String>,
    messages: OnceLock<String>,
    generate_content: OnceLock<String>,
}

impl Encodings {
    pub(super) fn slot(&self, host: &Row) -> &OnceLock<String> {
        match host.protocol.kind() {
            Kind::Chat if host.chat.flat_schemas => &self.flat_chat,
            Kind::Chat => &self.chat,
            Kind::Responses => &self.responses,
            Kind::Messages => &self.messages,
            Kind::GenerateContent => &self.generate_content,
        }
    }
}
