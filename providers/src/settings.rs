//! How a model is asked, whatever the protocol.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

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

/// Whether a model calls a tool. To demand a particular one, use
/// [`Request::force`](crate::Request::force).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must call none.
    None,
    /// It must call one.
    Required,
}

/// A JSON Schema to which a reply's text is held.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputSchema {
    name: Arc<str>,
    schema: Arc<Value>,
}

impl OutputSchema {
    /// A schema with a name, which must also be legal as a tool's name. OpenAI wants the schema's
    /// root to be an object.
    pub fn new(name: impl Into<Arc<str>>, schema: Value) -> Self {
        Self {
            name: name.into(),
            schema: Arc::new(schema),
        }
    }

    /// What the output is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The schema, as the caller wrote it.
    pub fn schema(&self) -> &Value {
        &self.schema
    }
}

/// What one request asks for, in place of what its tier would send. The [`Request`](crate::Request)
/// method of each name sets and explains it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant is documented at its setter")]
pub enum Setting {
    MaxOutputTokens(u32),
    Temperature(f64),
    TopP(f64),
    Stop(Arc<[String]>),
    Reasoning(Effort),
    ToolChoice(ToolChoice),
    OutputSchema(OutputSchema),
    ParallelCalls(bool),
}

impl Setting {
    /// The name of the method that sets it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::MaxOutputTokens(_) => "max_output_tokens",
            Self::Temperature(_) => "temperature",
            Self::TopP(_) => "top_p",
            Self::Stop(_) => "stop",
            Self::Reasoning(_) => "reasoning",
            Self::ToolChoice(_) => "tool_choice",
            Self::OutputSchema(_) => "output_schema",
            Self::ParallelCalls(_) => "parallel_calls",
        }
    }
}
