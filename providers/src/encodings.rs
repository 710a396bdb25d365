//! A tool as JSON, kept once for each form in which hosts take it.

use std::sync::OnceLock;

#[derive(Default)]
pub(crate) struct Encodings {
    pub(crate) chat: OnceLock<String>,
    pub(crate) flat_chat: OnceLock<String>,
    pub(crate) responses: OnceLock<String>,
    pub(crate) messages: OnceLock<String>,
    pub(crate) generate_content: OnceLock<String>,
    pub(crate) converse: OnceLock<String>,
    pub(crate) flat_converse: OnceLock<String>,
}
