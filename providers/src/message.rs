//! A conversation, in a form that belongs to no provider.

use std::fmt;
use std::hash::Hasher;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use crate::{Reply, ToolCall};

/// One entry of a conversation. Cloning it does not copy its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", content = "content", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Message {
    /// What the user said, or a notice from tierline.
    User(Vec<Content>),
    /// A model's complete reply.
    Assistant(Arc<Reply>),
    /// One result for each call of the reply just before.
    Tool(Vec<ToolResult>),
}

impl Message {
    /// A message from the user.
    pub fn user(input: impl Into<Input>) -> Self {
        Self::User(input.into().0)
    }

    /// A reply that is only text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Reply::new().with_text(text).into()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        match self {
            Self::User(content) => content
                .iter()
                .filter_map(Content::as_text)
                .map(str::len)
                .sum(),
            Self::Assistant(reply) => reply.text_bytes(),
            Self::Tool(results) => results.iter().map(|result| result.text.len()).sum(),
        }
    }

    /// Hashes what a provider is sent of it. Hashes are stored, so the recipe must not change.
    pub(crate) fn hash_content(&self, hasher: &mut impl Hasher) {
        // No text holds the byte that ends a field.
        let mut field = |tag: u8, text: &str| {
            hasher.write(&[tag]);
            hasher.write(text.as_bytes());
            hasher.write(&[0xff]);
        };
        match self {
            Self::User(content) => {
                for piece in content {
                    match piece {
                        Content::Text(text) => field(b'u', text),
                        Content::Image(file) | Content::Pdf(file) => field(b'f', &file.base64),
                    }
                }
            }
            Self::Assistant(reply) => {
                for text in reply.texts() {
                    field(b'a', text);
                }
                for call in reply.calls() {
                    field(b'c', call.name());
                    field(b'c', call.arguments());
                }
            }
            Self::Tool(results) => {
                for result in results {
                    field(if result.is_error { b'e' } else { b'r' }, &result.text);
                    for file in result.files.iter().filter_map(Content::as_file) {
                        field(b'f', &file.base64);
                    }
                }
            }
        }
    }
}

impl From<Reply> for Message {
    fn from(reply: Reply) -> Self {
        Self::Assistant(Arc::new(reply))
    }
}

/// One piece of a user's message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(Arc<str>),
    /// An image.
    Image(Media),
    /// A PDF document.
    Pdf(Media),
}

impl Content {
    /// A piece of text.
    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self::Text(text.into())
    }

    /// An image with a media type such as `image/png`.
    pub fn image(media_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::Image(Media::new(media_type, bytes.as_ref()))
    }

    /// A PDF document.
    pub fn pdf(bytes: impl AsRef<[u8]>) -> Self {
        Self::Pdf(Media::new("application/pdf", bytes.as_ref()))
    }

    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image(_) | Self::Pdf(_) => None,
        }
    }

    /// The file, if this is an image or a PDF.
    pub fn as_file(&self) -> Option<&Media> {
        match self {
            Self::Text(_) => None,
            Self::Image(file) | Self::Pdf(file) => Some(file),
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim().is_empty())
    }
}

/// A file that travels inside a message.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    media_type: Arc<str>,
    base64: Arc<str>,
}

impl Media {
    fn new(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            base64: BASE64.encode(bytes).into(),
        }
    }

    pub(crate) fn from_base64(media_type: &str, base64: &str) -> Self {
        Self {
            media_type: media_type.into(),
            base64: base64.into(),
        }
    }

    /// The media type, such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file in standard base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Media")
            .field("media_type", &self.media_type)
            .finish_non_exhaustive()
    }
}

/// What a user says: a string, or a list of [`Content`].
#[derive(Clone, Debug)]
pub struct Input(Vec<Content>);

impl From<Input> for Vec<Content> {
    fn from(input: Input) -> Self {
        input.0
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self(vec![Content::text(text)])
    }
}

impl From<&String> for Input {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Vec<Content>> for Input {
    fn from(content: Vec<Content>) -> Self {
        Self(content)
    }
}

impl<const N: usize> From<[Content; N]> for Input {
    fn from(content: [Content; N]) -> Self {
        Self(content.into())
    }
}

/// The answer to one tool call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call that this answers.
    pub call: Arc<str>,
    /// What the model is told.
    pub text: Arc<str>,
    /// Whether the call was refused or failed.
    pub is_error: bool,
    /// The images and PDFs that go with the text. An adapter gets a request with any only if its
    /// spec says that it [sends them](crate::ModelSpec::with_files_in_results).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Content>,
}

impl ToolResult {
    /// The output of a call that ran.
    pub fn output(call: &ToolCall, text: impl Into<Arc<str>>) -> Self {
        Self {
            call: call.id.clone(),
            text: text.into(),
            is_error: false,
            files: Vec::new(),
        }
    }

    /// Why a call has no output.
    pub fn error(call: &ToolCall, text: impl Into<Arc<str>>) -> Self {
        Self {
            is_error: true,
            ..Self::output(call, text)
        }
    }
}
