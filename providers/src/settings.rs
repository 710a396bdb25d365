//! How a model is asked, whatever the protocol.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How hard a model should reason. Not every model takes every value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effort {
    /// No reasoning.
    None,
    /// Little reasoning.
    Low,
    /// Moderate reasoning.
    Medium,
    /// Much reasoning.
    High,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) stream: bool,
    pub(crate) max_output_tokens: u32,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) effort: Option<Effort>,
    pub(crate) thinking_budget: Option<u32>,
    pub(crate) prompt_caching: Option<bool>,
    pub(crate) body: Map<String, Value>,
}
