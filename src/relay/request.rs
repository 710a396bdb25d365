//! A client's model request, once it has been read.

use tierline_providers::internal::{self, Received};

use super::{Api, ItemCache, RelayError};
use crate::providers::{Content, Message};

/// About what a provider counts for one image or one page.
const TOKENS_PER_FILE: u64 = 1600;
const TOKENS_PER_MESSAGE: u64 = 4;
const BYTES_PER_TOKEN: u64 = 4;

/// A client's request in OpenAI's or Anthropic's protocol, read and found to be well formed.
#[derive(Debug)]
pub struct ModelRequest {
    pub(super) received: Received,
    pub(super) items: ItemCache,
}

impl ModelRequest {
    /// Reads the JSON body of a request. `items` is the cache of the client that sent it.
    pub fn read(api: Api, body: &[u8], items: &ItemCache) -> Result<Self, RelayError> {
        let received = internal::receive(api, body, &|id| items.recall(id));
        Ok(Self {
            received: received.map_err(RelayError::saying)?,
            items: items.clone(),
        })
    }

    /// Takes the headers that choose features of the protocol, such as `anthropic-beta`, for the
    /// tiers that speak it. `value_of` is given each header's lower-case name, and returns its
    /// value.
    #[must_use]
    pub fn with_headers(mut self, value_of: impl Fn(&str) -> Option<String>) -> Self {
        let original = &mut self.received.original;
        let names: &[&'static str] = match original.api {
            Api::Messages => &["anthropic-beta", "anthropic-version"],
            _ => &["openai-beta"],
        };
        let headers = names
            .iter()
            .filter_map(|name| Some((*name, value_of(name)?)));
        original.headers = headers.collect();
        self
    }

    /// The name of the model that it asks for.
    pub fn model(&self) -> &str {
        &self.received.model
    }

    /// Whether it asks for a stream.
    pub fn is_streamed(&self) -> bool {
        self.received.original.streams
    }

    /// A guess at its input tokens: one for four bytes of text, and 1,600 for each file.
    pub fn estimated_tokens(&self) -> u64 {
        let request = internal::view(&self.received.request);
        let files = |content: &[Content]| content.iter().filter_map(Content::as_file).count();
        let files = request.messages.iter().map(|message| match message {
            Message::User(content) => files(content),
            Message::Tool(results) => results.iter().map(|result| files(&result.files)).sum(),
            _ => 0,
        });
        (request.prompt_bytes() as u64).div_ceil(BYTES_PER_TOKEN)
            + TOKENS_PER_MESSAGE * request.messages.len() as u64
            + TOKENS_PER_FILE * files.sum::<usize>() as u64
    }
}
