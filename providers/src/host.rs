//! The services that tierline can talk to. Each is a row of data over one of five protocols.

use std::fmt;
use std::str::FromStr;

use crate::wire::row::{Dialect, Forcing, Platform, ReasoningField, Row, SchemaOutput};
use crate::wire::{self, Protocol};
use crate::{Dynamic, Level, Model, SetupError};

/// A service that tierline can talk to. A host that cannot force a tool lowers its models' level.
pub trait Host: Copy + sealed::HasRow {
    /// The level of the model `M` on this host.
    type Level<M: Model>: Level;
}

mod sealed {
    pub trait HasRow {
        fn any(&self) -> super::AnyHost;
    }
}

/// A host chosen at run time, parsed from its name in a configuration file.
#[derive(Clone, Copy)]
pub struct AnyHost(pub(crate) &'static Row);

const OPENAI: Dialect = Dialect {
    output_limit: "max_completion_tokens",
    reasoning: ReasoningField::None,
    stream_options: true,
    user_after_tool: true,
    cache_marks: false,
    flat_schemas: false,
};
const COMPATIBLE: Dialect = Dialect {
    output_limit: "max_tokens",
    ..OPENAI
};

const fn compatible(reasoning: ReasoningField) -> Dialect {
    Dialect {
        reasoning,
        ..COMPATIBLE
    }
}

macro_rules! hosts {
    ($(
        $(#[$doc:meta])*
        $host:ident if $feature:literal: $name:literal, $protocol:ident, $forcing:ident {
            $($field:ident: $value:expr,)*
        }
    )*) => {
        $(
            $(#[$doc])*
            #[cfg(feature = $feature)]
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $host;

            #[cfg(feature = $feature)]
            impl Host for $host {
                type Level<M: Model> = hosts!(@level $forcing M);
            }

            #[cfg(feature = $feature)]
            impl sealed::HasRow for $host {
                fn any(&self) -> AnyHost {
                    const ROW: Row = Row {
                        $($field: $value,)*
                        ..row($name, &wire::$protocol, Forcing::$forcing)
                    };
                    AnyHost(&ROW)
                }
            }
        )*

        fn all() -> impl Iterator<Item = AnyHost> {
            use sealed::HasRow as _;
            [$(#[cfg(feature = $feature)] $host.any()),*].into_iter()
        }

        /// Each host's name, and the feature that it needs.
        const FEATURES: &[(&str, &str)] = &[$(($name, $feature)),*];
    };
    (@level Never $model:ident) => { <$model::Level as Level>::WithoutForcing<$model> };
    (@level $forcing:ident $model:ident) => { $model::Level };
}

const fn row(name: &'static str, protocol: &'static dyn Protocol, forcing: Forcing) -> Row {
    Row {
        name,
        protocol,
        forcing,
        platform: Platform::Standalone,
        url: None,
        key_variable: None,
        key_header: None,
        plain_root: false,
        schema_output: SchemaOutput::BesideTools,
        pdfs: true,
        most_tools: usize::MAX,
        default_output_limit: true,
        asks_for_encrypted_reasoning: false,
        chat: COMPATIBLE,
    }
}

// Type if feature: name, protocol, forcing, and the fields that differ from `row`'s.
hosts! {
    /// OpenAI's Responses API. The newest GPT models take tools only here.
    OpenAi if "openai": "openai", Responses, ByName {
        url: Some("https://api.openai.com/v1"),
        key_variable: Some("OPENAI_API_KEY"),
        plain_root: true,
    }
    /// OpenAI's Chat Completions, and any server that copies it closely.
    OpenAiChat if "openai-chat": "openai-chat", Chat, ByName {
        url: Some("https://api.openai.com/v1"),
        key_variable: Some("OPENAI_API_KEY"),
        plain_root: true,
        chat: OPENAI,
    }
    /// Anthropic's Messages API.
    Anthropic if "anthropic": "anthropic", Messages, ByName {
        url: Some("https://api.anthropic.com/v1"),
        key_variable: Some("ANTHROPIC_API_KEY"),
        key_header: Some("x-api-key"),
        plain_root: true,
    }
    /// Google's Gemini API.
    Gemini if "gemini": "gemini", GenerateContent, ByName {
        url: Some("https://generativelanguage.googleapis.com/v1beta"),
        key_variable: Some("GEMINI_API_KEY"),
        key_header: Some("x-goog-api-key"),
    }
    /// Amazon Bedrock's Converse API. It needs a region.
    Bedrock if "bedrock": "bedrock", Converse, ByName {
        platform: Platform::Bedrock,
        key_variable: Some("AWS_BEARER_TOKEN_BEDROCK"),
        plain_root: true,
    }
    /// Gemini on Google's Vertex AI. It needs a project and a region.
    Vertex if "vertex": "vertex", GenerateContent, ByName {
        platform: Platform::Vertex { publisher: "google" },
    }
    /// Claude on Google's Vertex AI. It needs a project and a region.
    VertexAnthropic if "vertex": "vertex-anthropic", Messages, ByName {
        platform: Platform::Vertex { publisher: "anthropic" },
        plain_root: true,
        schema_output: SchemaOutput::WithoutTools,
    }
    /// Azure OpenAI's Responses API. It needs a key, and a base URL that ends in `/openai/v1`. The
    /// model's name is the deployment's.
    AzureResponses if "openai": "azure-responses", Responses, ByName {
        key_header: Some("api-key"),
        plain_root: true,
        asks_for_encrypted_reasoning: true,
    }
    /// Azure OpenAI's Chat Completions. It needs a base URL and a key, and the model's name is the
    /// deployment's. This endpoint takes no PDFs.
    Azure if "openai-chat": "azure", Chat, ByName {
        key_header: Some("api-key"),
        pdfs: false,
        plain_root: true,
        chat: OPENAI,
    }
    /// llama.cpp's server.
    LlamaCpp if "openai-chat": "llama.cpp", Chat, OnlyTool {
        url: Some("http://127.0.0.1:8080/v1"),
        schema_output: SchemaOutput::Grammar,
        chat: compatible(ReasoningField::Optional("reasoning_content")),
    }
    /// Ollama. It ignores `tool_choice`, so no model on it can force. It cuts a prompt that is
    /// longer than its context without a word, so declare the server's window, not the model's.
    Ollama if "openai-chat": "ollama", Chat, Never {
        url: Some("http://localhost:11434/v1"),
        schema_output: SchemaOutput::Grammar,
        chat: Dialect { flat_schemas: true, ..compatible(ReasoningField::Optional("reasoning")) },
    }
    /// vLLM's server.
    Vllm if "openai-chat": "vllm", Chat, ByName {
        url: Some("http://localhost:8000/v1"),
        schema_output: SchemaOutput::Grammar,
        chat: compatible(ReasoningField::Optional("reasoning")),
    }
    /// Groq. It counts the output limit against a minute's tokens, so it is sent none by default.
    Groq if "openai-chat": "groq", Chat, ByName {
        url: Some("https://api.groq.com/openai/v1"),
        schema_output: SchemaOutput::WithoutTools,
        key_variable: Some("GROQ_API_KEY"),
        most_tools: 128,
        default_output_limit: false,
        chat: OPENAI,
    }
    /// Mistral.
    Mistral if "openai-chat": "mistral", Chat, ByName {
        url: Some("https://api.mistral.ai/v1"),
        schema_output: SchemaOutput::WithoutTools,
        key_variable: Some("MISTRAL_API_KEY"),
        chat: Dialect { stream_options: false, user_after_tool: false, ..COMPATIBLE },
    }
    /// DeepSeek. It rejects forcing while it thinks, which it does by default, so no model on it
    /// can force.
    DeepSeek if "openai-chat": "deepseek", Chat, Never {
        url: Some("https://api.deepseek.com"),
        schema_output: SchemaOutput::Never,
        key_variable: Some("DEEPSEEK_API_KEY"),
        chat: compatible(ReasoningField::Required),
    }
    /// OpenRouter.
    OpenRouter if "openai-chat": "openrouter", Chat, ByName {
        url: Some("https://openrouter.ai/api/v1"),
        key_variable: Some("OPENROUTER_API_KEY"),
        chat: Dialect { cache_marks: true, ..compatible(ReasoningField::Details) },
    }
}

impl AnyHost {
    /// The host's name in a configuration file.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The environment variable that usually holds this host's key.
    pub fn key_variable(self) -> Option<&'static str> {
        self.0.key_variable
    }
}

impl Host for AnyHost {
    type Level<M: Model> = Dynamic;
}

impl sealed::HasRow for AnyHost {
    fn any(&self) -> AnyHost {
        *self
    }
}

impl FromStr for AnyHost {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        let is_meant = |known: &str| known.eq_ignore_ascii_case(name.trim());
        if let Some(host) = all().find(|host| is_meant(host.name())) {
            return Ok(host);
        }
        if let Some((host, feature)) = FEATURES.iter().find(|(host, _)| is_meant(host)) {
            return Err(SetupError::new(format!(
                "the provider `{host}` needs tierline's `{feature}` feature, which is off"
            )));
        }
        let known: Vec<&str> = all().map(Self::name).collect();
        Err(SetupError::new(format!(
            "unknown provider `{name}`, expected one of {}",
            known.join(", ")
        )))
    }
}

impl fmt::Debug for AnyHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
