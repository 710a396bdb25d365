//! What a model answered.

use std::iter;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The most tool calls that one reply may hold.
pub const MAX_CALLS: usize = 1024;

/// A model's complete reply: text, tool calls, and reasoning that only its issuer sees again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub(crate) parts: Vec<Part>,
    #[serde(default)]
    pub(crate) finish: Finish,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<Count>,
    /// The reply as its provider wrote it, if the request was passed through.
    #[serde(skip)]
    pub(crate) written: Option<Box<Written>>,
}

/// A reply in a client's protocol.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    /// The whole body, or the events of a stream that have not been sent yet.
    pub text: String,
    /// Whether it has output besides text, reasoning and calls, such as a hosted tool's.
    pub has_other_output: bool,
    /// The id and the JSON of each item that a later request may refer to.
    pub items: Vec<(String, String)>,
}

/// The size in tokens of the request that a reply answered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    /// As tierline guessed it.
    pub estimated: u64,
    /// As the provider reported it.
    pub counted: u64,
}

/// Fields that a provider wants back unchanged, such as a signature. No other provider sees them.
pub(crate) type Echo = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    #[serde(flatten)]
    pub(crate) body: Body,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) echo: Echo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Body {
    Text { text: String },
    Call(ToolCall),
    Reasoning,
}

/// Who issued a reply's echoes, and a fingerprint of what came before them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) issuer: String,
    /// Of the system prompt, the tools and the number of messages.
    pub(crate) prefix: String,
    /// Of those messages. Only a reply with reasoning has it, and none that format 1 stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) history: Option<String>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finish {
    /// The model was done.
    #[default]
    Stop,
    /// The output limit cut it off. None of its calls run.
    Length,
}

impl Reply {
    /// An empty reply, to add to.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds text.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        self.with(Body::Text { text: text.into() }, Echo::new())
    }

    /// Adds a call under a new id. `arguments` is JSON as the model wrote it, broken or not.
    #[must_use]
    pub fn with_call(self, name: impl Into<Arc<str>>, arguments: impl Into<String>) -> Self {
        self.with(
            Body::Call(ToolCall::new(name.into(), arguments.into())),
            Echo::new(),
        )
    }

    /// Adds reasoning, which [`Exchange::reasoning`](crate::Exchange::reasoning) hands back to this
    /// tier alone.
    #[must_use]
    pub fn with_reasoning(self, reasoning: Map<String, Value>) -> Self {
        self.with(Body::Reasoning, reasoning)
    }

    /// Says why the reply ended.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    fn with(mut self, body: Body, echo: Echo) -> Self {
        self.parts.push(Part { body, echo });
        self
    }

    /// The text, without reasoning.
    pub fn text(&self) -> String {
        self.texts().collect()
    }

    /// The tool calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(Part::as_call)
    }

    /// Why the reply ended.
    pub fn finish(&self) -> Finish {
        self.finish
    }

    /// Whether it has neither a call nor any text but white space.
    pub fn is_empty(&self) -> bool {
        self.calls().next().is_none() && self.texts().all(|text| text.trim().is_empty())
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match &part.body {
            Body::Text { text } => Some(text.as_str()),
            Body::Call(_) | Body::Reasoning => None,
        })
    }

    pub(crate) fn has_reasoning(&self) -> bool {
        self.parts.iter().any(|part| part.body == Body::Reasoning)
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.texts()
            .chain(self.calls().map(ToolCall::arguments))
            .map(str::len)
            .sum()
    }
}

impl Part {
    pub(crate) fn as_call(&self) -> Option<&ToolCall> {
        match &self.body {
            Body::Call(call) => Some(call),
            Body::Text { .. } | Body::Reasoning => None,
        }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub(crate) id: Arc<str>,
    pub(crate) name: Arc<str>,
    pub(crate) arguments: String,
}

impl ToolCall {
    pub(crate) fn new(name: Arc<str>, arguments: String) -> Self {
        Self {
            id: Self::mint_id(),
            name,
            arguments,
        }
    }

    pub(crate) fn mint_id() -> Arc<str> {
        iter::repeat_with(fastrand::alphanumeric)
            .take(9)
            .collect::<String>()
            .into()
    }

    /// The id that tierline minted. Providers repeat and omit their own, so those key nothing.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name as the model wrote it. No such tool need exist.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as the model wrote them, which need not be valid JSON. None at all read as
    /// `{}`.
    pub fn arguments(&self) -> &str {
        match self.arguments.trim() {
            "" => "{}",
            written => written,
        }
    }
}
