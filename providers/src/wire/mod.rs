//! The wire protocols, as plain functions between tierline's types and bytes. There is no I/O here.

#[cfg(feature = "anthropic")]
mod anthropic;
#[cfg(feature = "openai-chat")]
mod chat;
mod classify;
mod claude;
#[cfg(feature = "bedrock")]
mod converse;
mod decoder;
mod flat;
#[cfg(feature = "gemini")]
mod gemini;
#[cfg(feature = "inbound")]
pub(crate) mod inbound;
mod json;
mod lenient;
mod live;
mod options;
mod output;
mod partial;
mod refusals;
mod replay;
#[cfg(feature = "openai")]
mod responses;
pub(crate) mod row;
mod schema;
mod sse;
mod target;
mod template;

#[cfg(feature = "anthropic")]
pub(crate) use anthropic::Messages;
#[cfg(feature = "openai-chat")]
pub(crate) use chat::Chat;
#[cfg(feature = "bedrock")]
pub(crate) use converse::Converse;
#[cfg(feature = "bedrock")]
pub use converse::write_frame;
pub(crate) use decoder::Decoder;
#[cfg(feature = "gemini")]
pub(crate) use gemini::GenerateContent;
pub(crate) use options::Options;
pub(crate) use partial::{Stage, oversized};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
#[cfg(feature = "openai")]
pub(crate) use responses::Responses;
use serde_json::Value;
pub(crate) use target::Target;

use self::classify::classify;
use self::json::Json;
use self::partial::PartialReply;
use self::replay::Replay;
use crate::{Api, Exchange, Failure, Setting, SetupError, ToolSpec};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Chat,
    Responses,
    Messages,
    GenerateContent,
    Converse,
}

impl Kind {
    /// The same protocol as a client would speak it, if one can.
    pub(crate) fn api(self) -> Option<Api> {
        match self {
            Self::Chat => Some(Api::Chat),
            Self::Responses => Some(Api::Responses),
            Self::Messages => Some(Api::Messages),
            Self::GenerateContent | Self::Converse => None,
        }
    }
}

/// Where requests go, below the base URL.
pub(crate) struct RequestPath {
    pub(crate) path: String,
    pub(crate) query: Option<(&'static str, &'static str)>,
}

impl RequestPath {
    fn of(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            query: None,
        }
    }
}

/// `text` as one segment of a path, whatever it holds.
pub(crate) fn segment(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~')
        .remove(b'@');
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(crate) trait Protocol: Encode + Decode + Sync {
    fn kind(&self) -> Kind;

    fn path(&self, target: &Target) -> RequestPath;

    fn headers(&self, _target: &Target) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether it has a way to force a tool on the model of this name.
    fn forces(&self, _model: &str) -> bool {
        true
    }

    /// Whether the model of this name takes tools in a streamed request.
    fn streams_tools(&self, _model: &str) -> bool {
        true
    }

    /// Whether a history with calls needs the tools, even in a request that forbids calling them.
    fn history_needs_tools(&self) -> bool {
        false
    }

    /// Finds what this protocol would reject in the settings or the tools.
    fn check(&self, _target: &Target, _tools: &[ToolSpec]) -> Result<(), SetupError> {
        Ok(())
    }

    /// Finds what this protocol would reject in a conversation's files.
    fn check_files(&self, _exchange: &Exchange<'_>) -> Result<(), SetupError> {
        Ok(())
    }
}

/// A body is `open`, each `message`, `close`, `tools`, then `fields`. What comes before `close` is
/// kept for the next step, so it must depend on no setting of a request but its tool choice.
pub(crate) trait Encode {
    /// The fields that do not depend on the conversation. Null ones are left out.
    fn fields(&self, target: &Target) -> Value;

    /// The dotted path of the field that carries `setting`, if the protocol has one.
    fn field_of(&self, target: &Target, setting: &Setting) -> Option<&'static str>;

    /// What in `target` this depends on must also choose where the tool's encoding is kept.
    fn tool(&self, target: &Target, tool: &ToolSpec) -> Value;

    /// Writes the system prompt and opens the list of messages.
    fn open(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>);

    fn message(
        &self,
        out: &mut Json,
        target: &Target,
        exchange: &Exchange<'_>,
        message: Replay<'_>,
    );

    /// Writes the conversation's last message, if it differs from how later requests will have it,
    /// and says whether it did.
    fn last_message(
        &self,
        _out: &mut Json,
        _target: &Target,
        _exchange: &Exchange<'_>,
        _message: Replay<'_>,
    ) -> bool {
        false
    }

    /// Closes the list of messages.
    fn close(&self, out: &mut Json, _target: &Target, _exchange: &Exchange<'_>) {
        out.raw("]");
    }

    /// Writes the tools and the choice among them. It is called only when there are tools.
    fn tools(&self, out: &mut Json, target: &Target, exchange: &Exchange<'_>);
}

pub(crate) trait Decode {
    /// Reads the body of a plain reply.
    fn whole(&self, body: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure>;

    /// Reads the data of one event of a stream.
    fn event(&self, data: &str, partial: &mut PartialReply<'_>) -> Result<(), Failure>;

    /// Takes the text of an event that fits the [template](template::Template).
    fn text(&self, text: &str, partial: &mut PartialReply<'_>) {
        partial.text(text);
    }

    /// Takes the end of a body that was read without error.
    fn end(&self, _partial: &mut PartialReply<'_>) {}

    /// Reads an error. `name` is what a header calls it, and may be empty.
    fn rejection(&self, status: u16, _name: &str, body: &str) -> Failure {
        classify(Some(status), body)
    }

    /// Whether the body of an error is to be read as a plain reply.
    fn holds_a_reply(&self, _error: &str, _exchange: &Exchange<'_>) -> bool {
        false
    }
}
