//! One request to one model: hosts, the catalog, capability levels, messages, and the [`Adapter`] trait.

pub use tierline_providers::{
    Adapter, Any, AtLeast, CanForceTool, Capability, Content, Dynamic, Exchange, Failure, Finish,
    ForcedTools, Input, Level, Media, Message, Model, ModelSpec, Price, Reason, Reply, Request, SetupError,
    SupportsTools, TextOnly, ToolCall, ToolResult, ToolSpec, Tools, UnforcedTools, Usage, catalog,
};
#[cfg(any(feature = "openai", feature = "openai-chat", feature = "anthropic", feature = "gemini"))]
pub use tierline_providers::{Effort, HttpModel, Key, Provider, host};
