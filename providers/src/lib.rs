//! One request to one model: the layer under [tierline](https://docs.rs/tierline).
//!
//! Depend on `tierline`, which re-exports what is meant for users. This crate promises nothing by
//! itself.

#![cfg_attr(
    not(all(
        feature = "openai",
        feature = "openai-chat",
        feature = "anthropic",
        feature = "gemini",
        feature = "bedrock",
        feature = "vertex",
        feature = "inbound"
    )),
    allow(
        unused,
        reason = "each protocol uses only a part of what the protocols share"
    )
)]

mod adapter;
mod api;
mod capability;
pub mod catalog;
#[cfg(feature = "http")]
mod encodings;
mod failure;
#[cfg(feature = "http")]
pub mod host;
#[cfg(feature = "http")]
mod http;
#[doc(hidden)]
pub mod internal;
mod media;
mod message;
mod model;
mod offers;
mod original;
mod repair;
mod reply;
mod request;
mod rules;
#[cfg(feature = "http")]
mod secrets;
mod settings;
mod usage;
#[cfg(feature = "http")]
mod wire;
mod words;

pub use adapter::{Adapter, Exchange, SetupError};
pub use api::Api;
pub use capability::{
    Any, AtLeast, CanDeliver, CanForceTool, Capability, Deliverables, Dynamic, ForcedTools, Level,
    SchemaOnly, SupportsTools, TextOnly, Tools, UnforcedTools,
};
pub use failure::{Failure, Reason};
#[cfg(feature = "http")]
pub use http::{Auth, HttpModel, Key, Provider};
pub use media::{Images, Need, Pdfs, Takes, TakesImages, TakesPdfs};
pub use message::{Content, Input, Media, Message, ToolResult};
pub use model::{Model, ModelSpec};
pub use reply::{Finish, Reply, ToolCall};
pub use request::{Request, ToolSpec};
pub use settings::{Effort, OutputSchema, Setting, ToolChoice};
pub use usage::{Price, Usage};
