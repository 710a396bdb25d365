//! The names that the first release re-exported from other crates. cargo-semver-checks does not see
//! those, so this file stops compiling if one goes.

#![expect(unused_imports, reason = "that they resolve is the test")]

use tierline::providers::{
    Adapter, Any, AtLeast, CanForceTool, Capability, Content, Dynamic, Effort, Exchange, Failure,
    Finish, ForcedTools, HttpModel, Input, Key, Level, Media, Message, Model, ModelSpec, Price,
    Provider, Reason, Reply, Request, SetupError, SupportsTools, TextOnly, ToolCall, ToolResult,
    ToolSpec, Tools, UnforcedTools, Usage, catalog, host,
};
use tierline::serde_json;
