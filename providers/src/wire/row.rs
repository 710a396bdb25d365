//! What sets one host apart from another that speaks the same protocol.

use super::Protocol;

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) protocol: &'static dyn Protocol,
    pub(crate) platform: Platform,
    pub(crate) url: Option<&'static str>,
    pub(crate) key_variable: Option<&'static str>,
    /// The header that carries the bare key. Without one the key is a bearer token.
    pub(crate) key_header: Option<&'static str>,
    pub(crate) forcing: Forcing,
    /// Whether it rejects a schema whose root is a union or an enum.
    pub(crate) plain_root: bool,
    pub(crate) schema_output: SchemaOutput,
    pub(crate) pdfs: bool,
    pub(crate) most_tools: usize,
    /// Whether it is sent an output limit that the user did not choose.
    pub(crate) default_output_limit: bool,
    /// Whether Responses must be asked for the reasoning that a later request returns.
    pub(crate) asks_for_encrypted_reasoning: bool,
    pub(crate) chat: Dialect,
}

/// The cloud that a host is part of. That decides its address and its usual credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Platform {
    Standalone,
    Bedrock,
    Vertex { publisher: &'static str },
}

impl Row {
    pub(crate) fn is_on_vertex(&self) -> bool {
        matches!(self.platform, Platform::Vertex { .. })
    }
}

/// Whether, and how, a host holds a reply to a schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SchemaOutput {
    BesideTools,
    WithoutTools,
    /// By a grammar, which takes almost any schema and leaves no way to call a tool.
    Grammar,
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Forcing {
    ByName,
    /// `"required"` with only that tool on offer: llama.cpp accepts the named form and ignores it.
    OnlyTool,
    Never,
}

/// How a host's Chat Completions differs from OpenAI's.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub(crate) output_limit: &'static str,
    pub(crate) reasoning: ReasoningField,
    pub(crate) stream_options: bool,
    /// Whether a user message may come straight after tool results.
    pub(crate) user_after_tool: bool,
    /// Whether it passes on a content part's `cache_control`.
    pub(crate) cache_marks: bool,
    /// Whether its models see only a few keywords of a tool's schema.
    pub(crate) flat_schemas: bool,
}

/// Where a host takes its own reasoning back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReasoningField {
    None,
    Optional(&'static str),
    /// `reasoning_content`, on every assistant message even if it is empty.
    Required,
    Details,
}
