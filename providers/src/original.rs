//! A request as a client wrote it. It travels beside its translation, for the tiers that speak the
//! client's protocol.

use std::hash::Hasher as _;

use fnv::FnvHasher;
use serde_json::Value;

use crate::{Api, ModelSpec, Reply, Setting, ToolCall};

/// What is known of a client's request besides its translation.
#[derive(Clone, Debug)]
pub struct Original {
    /// The client's protocol.
    pub api: Api,
    /// A JSON object.
    pub body: String,
    /// The client's headers that choose features of the protocol.
    pub headers: Vec<(&'static str, String)>,
    /// Whether the client wants a stream.
    pub streams: bool,
    /// Whether it is sent output before the reply is complete.
    pub is_live: bool,
    /// A description of each thing that the translation lacks, and may not.
    pub untranslatable: Vec<String>,
    /// The name of each thing that the translation lacks, and may.
    pub omitted: Vec<String>,
    pub(crate) sources: Vec<Source>,
    /// Whether it has tools that only their provider knows, such as web search.
    pub has_hosted_tools: bool,
    /// What a tier that cannot force is told, if the request demands a tool.
    pub demand_notice: Option<String>,
    /// The tools whose input is free text.
    pub custom_tools: Vec<String>,
    /// How many of the request's messages the body stands for. Any later ones are tierline's.
    pub(crate) messages: usize,
    pub(crate) wants_usage: bool,
    /// Whether the client can be trusted to send opaque reasoning back.
    pub(crate) returns_reasoning: bool,
    /// The [number](issuer_number) of the endpoint that made the conversation's latest call.
    pub(crate) last_issuer: Option<u32>,
}

/// The client's field that a setting came from.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub(crate) setting: &'static str,
    /// The field's name.
    pub field: &'static str,
    /// Whether it is left out for a tier that cannot be sent it.
    pub may_be_omitted: bool,
}

impl Original {
    pub(crate) fn new(api: Api) -> Self {
        Self {
            api,
            body: String::new(),
            headers: Vec::new(),
            streams: false,
            is_live: false,
            untranslatable: Vec::new(),
            omitted: Vec::new(),
            sources: Vec::new(),
            has_hosted_tools: false,
            demand_notice: None,
            custom_tools: Vec::new(),
            messages: 0,
            wants_usage: true,
            returns_reasoning: false,
            last_issuer: None,
        }
    }

    /// Whether this model is sent the request as it is.
    pub fn passes_to(&self, model: &ModelSpec) -> bool {
        model.api == Some(self.api)
    }

    /// Where `setting` came from. Of two fields that set it, the later counts.
    pub fn source_of(&self, setting: &Setting) -> Option<Source> {
        let mut sources = self.sources.iter();
        sources.rfind(|it| it.setting == setting.name()).copied()
    }

    /// Whether `issuer` made the conversation's latest call, and so has its reasoning and cache.
    pub fn follows(&self, issuer: &str) -> bool {
        self.last_issuer == Some(issuer_number(issuer))
    }

    /// Whether it has anything that tierline does not understand.
    pub(crate) fn has_unknowns(&self) -> bool {
        let has_betas = self.headers.iter().any(|(name, _)| name.ends_with("-beta"));
        has_betas || !self.untranslatable.is_empty() || !self.omitted.is_empty()
    }

    /// A call of a translated reply that the client's protocol has no way to hold.
    pub fn unwritable_call<'r>(&self, reply: &'r Reply) -> Option<&'r ToolCall> {
        reply.calls().find(|call| {
            if self.is_custom(call.name()) {
                custom_input(call).is_none()
            } else {
                self.api == Api::Messages && !parsed(call).is_object()
            }
        })
    }

    /// Whether the tool of this name takes free text.
    pub fn is_custom(&self, tool: &str) -> bool {
        self.custom_tools.iter().any(|custom| custom == tool)
    }
}

/// The text in a call to a custom tool that was offered as a function.
pub(crate) fn custom_input(call: &ToolCall) -> Option<String> {
    parsed(call)["input"].as_str().map(str::to_owned)
}

fn parsed(call: &ToolCall) -> Value {
    serde_json::from_str(call.arguments()).unwrap_or_default()
}

/// A short form of an endpoint's name. Clients hold these, so the recipe must not change.
pub(crate) fn issuer_number(issuer: &str) -> u32 {
    let mut hasher = FnvHasher::default();
    hasher.write(issuer.as_bytes());
    let hash = hasher.finish();
    (hash ^ (hash >> 32)) as u32
}
