//! The contract between a chain and whatever talks to a model.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Map, Value};

use crate::reply::Body;
use crate::{
    Failure, Level, Message, ModelSpec, OutputSchema, Reply, Request, Setting, ToolSpec, Usage,
};

/// Sends one request to one model. The chain owns retries, timeouts and fallback.
pub trait Adapter: Send + Sync + 'static {
    /// `TextOnly<Self>`, `SchemaOnly<Self>`, `UnforcedTools<Self>` or `ForcedTools`. The chain never
    /// asks for more.
    type Level: Level;

    /// The model's name, limits and price. It is read once.
    fn spec(&self) -> ModelSpec;

    /// Makes one attempt. Return only a complete reply; dropping the future must abandon the
    /// request.
    fn send(&self, exchange: &Exchange<'_>) -> impl Future<Output = Result<Reply, Failure>> + Send;

    /// Reports, before any request, a broken set-up or a tool that this model cannot be offered.
    fn check(&self, tools: &[ToolSpec]) -> Result<(), SetupError> {
        let _ = tools;
        Ok(())
    }

    /// Says whether `send` honours `setting` in a request that offers `tools`. A tier that does not
    /// is skipped as `cannot-express`, and by default that is so for every setting.
    ///
    /// An output schema is checked without the tools if the request forbids calling them.
    fn check_setting(&self, setting: &Setting, tools: &[ToolSpec]) -> Result<(), SetupError> {
        let _ = (setting, tools);
        Err(SetupError::new("its adapter does not take it"))
    }

    /// A copy of this adapter that uses another key, for a turn that brings its own. By default
    /// there is none, and such a turn is an error.
    fn for_key(&self, key: &str) -> Option<Self>
    where
        Self: Sized,
    {
        let _ = key;
        None
    }

    /// Removes this adapter's secrets from text that is about to be stored or shown to a model.
    fn redact(&self, text: &mut String) {
        let _ = text;
    }
}

/// Why an adapter cannot be used as it is set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

impl SetupError {
    /// An error whose message names the cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// One attempt as an adapter sees it: what to send, and where to report progress.
#[derive(Debug)]
pub struct Exchange<'a> {
    pub(crate) request: &'a Request,
    pub(crate) forced: Option<&'a str>,
    pub(crate) settings: Vec<Setting>,
    pub(crate) issuer: &'a Arc<str>,
    /// Whether anyone reads the reply as it comes.
    pub(crate) is_live: bool,
    pub(crate) progress: Mutex<Progress>,
}

/// What an adapter has reported so far.
#[derive(Debug, Default)]
pub struct Progress {
    /// Whether output arrived since the chain last cleared this.
    pub advanced: bool,
    /// Output that the chain has not yet passed on.
    pub deltas: Vec<Delta>,
    /// The same for a request that is passed through: events in the client's protocol.
    pub frames: String,
    /// The bytes of text, reasoning and arguments that have arrived, kept or not. A plain body that
    /// cannot be read yet counts whole.
    pub output_bytes: usize,
    /// The latest counts.
    pub usage: Usage,
    /// The HTTP status.
    pub status: Option<u16>,
    /// The provider's id for the request.
    pub request_id: Option<String>,
}

/// A piece of a reply.
#[derive(Debug)]
pub struct Delta {
    /// The part of the reply that it adds to.
    pub channel: Channel,
    /// The piece.
    pub text: String,
}

/// A part of a reply that arrives in pieces.
#[derive(Clone, Debug)]
pub enum Channel {
    /// The text.
    Text,
    /// The reasoning.
    Reasoning,
    /// The arguments of one call.
    Arguments {
        /// The call's place among the reply's calls.
        index: usize,
        /// The tool's name.
        tool: Arc<str>,
    },
}

impl<'a> Exchange<'a> {
    /// The system prompt, which may be empty.
    pub fn system(&self) -> &'a str {
        &self.request.system
    }

    /// The conversation. Every call in it has its result, and it does not end on a reply.
    pub fn messages(&self) -> &'a [Message] {
        &self.request.messages
    }

    /// The tools on offer. An adapter whose level has no tools never gets any.
    pub fn tools(&self) -> &'a [ToolSpec] {
        &self.request.tools
    }

    /// The tool that must be called. Only an adapter that can force ever gets one.
    pub fn forced_tool(&self) -> Option<&'a str> {
        self.forced
    }

    /// What this attempt asks for: at most one setting of each kind, and only those that
    /// [`Adapter::check_setting`] has accepted.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The output limit among the [`settings`](Self::settings). The chain sets one itself when the
    /// prompt leaves less room than the tier's own limit.
    #[inline]
    pub fn max_output_tokens(&self) -> Option<u32> {
        self.settings.iter().find_map(|setting| match setting {
            Setting::MaxOutputTokens(tokens) => Some(*tokens),
            _ => None,
        })
    }

    /// The schema among the [`settings`](Self::settings), to which the reply's text is to be held.
    #[inline]
    pub fn output_schema(&self) -> Option<&OutputSchema> {
        self.settings.iter().find_map(|setting| match setting {
            Setting::OutputSchema(schema) => Some(schema),
            _ => None,
        })
    }

    /// The reasoning in an earlier reply, if this very tier issued it.
    pub fn reasoning<'r>(
        &self,
        reply: &'r Reply,
    ) -> impl Iterator<Item = &'r Map<String, Value>> + use<'r> {
        let parts = if self.issued(reply) {
            reply.parts.as_slice()
        } else {
            &[]
        };
        parts
            .iter()
            .filter(|part| matches!(part.body, Body::Reasoning))
            .map(|part| &part.echo)
    }

    /// Passes on a piece of the reply's text as it arrives. This counts as output.
    pub fn report_text(&self, text: &str) {
        self.report(&Channel::Text, text);
    }

    /// Passes on a piece of the model's reasoning as it arrives. This counts as output.
    pub fn report_reasoning(&self, text: &str) {
        self.report(&Channel::Reasoning, text);
    }

    /// Passes on a piece of the arguments of the reply's call number `index`, counted from zero.
    /// This counts as output.
    pub fn report_arguments(&self, index: usize, tool: &str, text: &str) {
        let tool = tool.into();
        self.report(&Channel::Arguments { index, tool }, text);
    }

    fn report(&self, channel: &Channel, text: &str) {
        if !text.is_empty() {
            self.pass_on(text.len(), channel, text);
        }
    }

    /// Says that output arrived which cannot be shown. A ping is not output.
    pub fn report_output(&self) {
        self.progress().advanced = true;
    }

    /// Reports counts, which replace earlier ones and are kept even if the attempt fails.
    #[inline]
    pub fn report_usage(&self, usage: Usage) {
        let mut progress = self.progress();
        progress.usage = usage.combine(progress.usage, Option::or);
    }

    /// Reports the response's status and the provider's id for the request.
    #[inline]
    pub fn report_response(&self, status: u16, request_id: Option<String>) {
        let mut progress = self.progress();
        progress.status = Some(status);
        progress.request_id = request_id;
    }

    /// Counts `bytes` of new output, and passes on `text`, which may have been counted earlier.
    #[inline]
    pub(crate) fn pass_on(&self, bytes: usize, channel: &Channel, text: &str) {
        let mut progress = self.progress();
        progress.advanced = true;
        progress.output_bytes += bytes;
        if self.is_live && !text.is_empty() {
            progress.deltas.push(Delta {
                channel: channel.clone(),
                text: text.to_owned(),
            });
        }
    }

    /// Counts `bytes` of new output.
    #[inline]
    pub(crate) fn advance(&self, bytes: usize) {
        self.pass_on(bytes, &Channel::Text, "");
    }

    #[inline]
    pub(crate) fn issued(&self, reply: &Reply) -> bool {
        reply
            .origin
            .as_ref()
            .is_some_and(|origin| *origin.issuer == **self.issuer)
    }

    #[inline]
    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
