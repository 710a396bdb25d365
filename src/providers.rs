//! One request to one model: hosts, the catalog, capability levels, messages, and the [`Adapter`]
//! trait.
//!
//! ```
//! use tierline::Chain;
//! use tierline::providers::{Effort, ForcedTools, Key, Model, ModelSpec, Provider, catalog, host};
//!
//! /// A model that the catalog does not know states its own level.
//! struct HouseModel;
//!
//! impl Model for HouseModel {
//!     type Level = ForcedTools;
//!
//!     fn spec(&self) -> ModelSpec {
//!         ModelSpec::new("house-model", 32_000, 4000)
//!     }
//! }
//!
//! let openai = Provider::new(host::OpenAi).key(Key::from_env("TEAM_OPENAI_KEY"));
//! let vllm = Provider::new(host::Vllm).base_url("http://localhost:8000/v1");
//! let chain: Chain<ForcedTools> = Chain::new("support", openai.model(catalog::Gpt6Luna).reasoning(Effort::Low))
//!     .fallback(vllm.model(HouseModel).temperature(0.0));
//! assert_eq!(chain.tiers()[1].model.name(), "house-model");
//! ```

pub use tierline_providers::{
    Adapter, Any, AtLeast, CanDeliver, CanForceTool, Capability, Content, Deliverables, Dynamic,
    Effort, Exchange, Failure, Finish, ForcedTools, Images, Input, Level, Media, Message, Model,
    ModelSpec, Need, OutputSchema, Pdfs, Price, Reason, Reply, Request, SchemaOnly, Setting,
    SetupError, SupportsTools, Takes, TakesImages, TakesPdfs, TextOnly, ToolCall, ToolChoice,
    ToolResult, ToolSpec, Tools, UnforcedTools, Usage, catalog,
};
#[cfg(any(
    feature = "openai",
    feature = "openai-chat",
    feature = "anthropic",
    feature = "gemini",
    feature = "bedrock"
))]
pub use tierline_providers::{Auth, HttpModel, Key, Provider, host};
