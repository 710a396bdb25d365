//! All that can be set on a model: the tier's own choices, with a request's on top.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::{Effort, OutputSchema, Setting, ToolChoice};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// The name that the host knows the model by, if that is not the model's own.
    pub(crate) served_as: Option<String>,
    pub(crate) stream: bool,
    pub(crate) max_output_tokens: u32,
    /// Whether that limit is left out of the request, so that the host's own applies.
    pub(crate) omits_output_limit: bool,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) stop: Option<Arc<[String]>>,
    pub(crate) effort: Option<Effort>,
    pub(crate) tool_choice: ToolChoice,
    pub(crate) forbids_parallel_calls: bool,
    pub(crate) output_schema: Option<OutputSchema>,
    pub(crate) thinking_budget: Option<u32>,
    pub(crate) prompt_caching: Option<bool>,
    pub(crate) body: Map<String, Value>,
}

impl Options {
    pub(crate) fn limit_output(&mut self, tokens: u32) {
        self.max_output_tokens = tokens;
        self.omits_output_limit = false;
    }

    pub(super) fn apply(&mut self, setting: &Setting) {
        match setting {
            Setting::MaxOutputTokens(tokens) => self.limit_output(*tokens),
            Setting::Temperature(temperature) => self.temperature = Some(*temperature),
            Setting::TopP(top_p) => self.top_p = Some(*top_p),
            Setting::Stop(sequences) => self.stop = Some(sequences.clone()),
            Setting::Reasoning(effort) => self.effort = Some(*effort),
            Setting::ToolChoice(choice) => self.tool_choice = *choice,
            Setting::OutputSchema(schema) => self.output_schema = Some(schema.clone()),
            Setting::ParallelCalls(allowed) => self.forbids_parallel_calls = !allowed,
        }
    }

    /// Whether the user's own body fields replace or remove the field at this dotted path.
    pub(super) fn body_sets(&self, path: &str) -> bool {
        let mut fields = &self.body;
        for name in path.split('.') {
            match fields.get(name) {
                None => return false,
                Some(Value::Object(inner)) => fields = inner,
                Some(_) => return true,
            }
        }
        true
    }
}

/// The word that both of OpenAI's protocols have for a choice, unless it is their default.
pub(super) fn openai_tool_choice(choice: ToolChoice) -> Option<&'static str> {
    match choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some("none"),
        ToolChoice::Required => Some("required"),
    }
}
