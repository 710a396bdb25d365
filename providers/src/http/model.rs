//! A model on an HTTP provider, and its settings.

use std::fmt;
use std::marker::PhantomData;
use std::sync::OnceLock;

use serde_json::Value;

use super::provider::Account;
use super::sender::Sender;
use crate::model::ChatTools;
use crate::wire::row::{Forcing, Row, SchemaOutput};
use crate::wire::{Kind, Options, Target};
use crate::{
    Adapter, Any, Capability, Effort, Exchange, Failure, Level, Model, ModelSpec, Reason, Reply,
    Setting, SetupError, TakesImages, TakesPdfs, ToolSpec,
};

/// Providers reserve the output limit against rate limits and windows, so the model's own is too
/// much.
const DEFAULT_OUTPUT_LIMIT: u32 = 32_000;

/// The built-in [`Adapter`]: the model `M` at level `L` on a [`Provider`](crate::Provider).
pub struct HttpModel<L, M = Any> {
    account: Account,
    spec: ModelSpec,
    options: Options,
    sender: OnceLock<Result<Sender, SetupError>>,
    level: PhantomData<fn() -> (L, M)>,
}

impl<L: Level, M: Model> HttpModel<L, M> {
    #[expect(
        clippy::needless_pass_by_value,
        reason = "a model is a unit value, written without `&`"
    )]
    pub(super) fn new(account: Account, model: M) -> Self {
        let mut spec = model.spec().with_provider(account.host.name);
        spec.files_in_results = true;
        spec.api = account.host.protocol.kind().api();
        spec.capability = M::Level::CAPABILITY.or(spec.capability);
        let mut spec = spec.on_host(account.host.name);
        spec.pdfs &= account.host.pdfs;
        spec.json_schema =
            spec.takes_json_schema() && account.host.schema_output != SchemaOutput::Never;
        spec.capability = spec
            .capability
            .map(|declared| level_on(account.host, &spec, declared));
        let is_default_limit = spec.max_output_tokens > DEFAULT_OUTPUT_LIMIT;
        let options = Options {
            stream: account.host.protocol.streams_tools(spec.name()),
            max_output_tokens: spec.max_output_tokens.min(DEFAULT_OUTPUT_LIMIT),
            omits_output_limit: is_default_limit && !account.host.default_output_limit,
            ..Options::default()
        };
        Self {
            account,
            spec,
            options,
            sender: OnceLock::new(),
            level: PhantomData,
        }
    }
}

/// What is left of a model's `declared` level on `host`.
fn level_on(host: &Row, spec: &ModelSpec, declared: Capability) -> Capability {
    let ceiling = if host.protocol.kind() == Kind::Chat && spec.chat_tools == ChatTools::Never {
        Capability::SchemaOnly
    } else if host.forcing == Forcing::Never || !host.protocol.forces(spec.name()) {
        Capability::UnforcedTools
    } else {
        Capability::ForcedTools
    };
    match declared.min(ceiling) {
        Capability::SchemaOnly if !spec.json_schema => Capability::TextOnly,
        level => level,
    }
}

impl<L: Level, M: 'static> HttpModel<L, M> {
    /// Sets the name that the host knows this model by: an Azure deployment, or a Bedrock inference
    /// profile or ARN. All else that is known of the model still holds.
    #[must_use]
    pub fn served_as(self, name: impl Into<String>) -> Self {
        self.with(|options| options.served_as = Some(name.into()))
    }

    /// Whether replies are streamed, which is the default for all but Llama 4 on Bedrock. A plain
    /// reply shows no output until it is whole.
    #[must_use]
    pub fn stream(self, stream: bool) -> Self {
        self.with(|options| options.stream = stream)
    }

    /// Limits each reply. The default is the model's own limit, or 32,000 tokens if that is lower.
    /// Groq is sent no limit in place of that 32,000.
    #[must_use]
    pub fn max_output_tokens(self, tokens: u32) -> Self {
        self.with(|options| options.limit_output(tokens))
    }

    /// Sets the sampling temperature. Many reasoning models reject it.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        self.with(|options| options.temperature = Some(temperature))
    }

    /// Sets nucleus sampling. Many reasoning models reject it.
    #[must_use]
    pub fn top_p(self, top_p: f64) -> Self {
        self.with(|options| options.top_p = Some(top_p))
    }

    /// Sets how hard the model reasons.
    #[must_use]
    pub fn reasoning(self, effort: Effort) -> Self {
        self.with(|options| options.effort = Some(effort))
    }

    /// Turns on Claude's manual thinking. That rules out forcing, so the level drops.
    pub fn thinking_budget(mut self, tokens: u32) -> HttpModel<L::WithoutForcing<M>, M> {
        self.spec.capability = self
            .spec
            .capability
            .map(|declared| declared.min(Capability::UnforcedTools));
        self.with(|options| options.thinking_budget = Some(tokens))
    }

    /// Whether Claude, or Nova on Bedrock, is asked to cache the prompt. By default it is for
    /// requests with tools, which usually have a next step. Other models that cache do so unasked.
    #[must_use]
    pub fn prompt_caching(self, on: bool) -> Self {
        self.with(|options| options.prompt_caching = Some(on))
    }

    /// Adds a field to every request body. An object is merged into one that tierline sends, and
    /// `null` removes a field. The fields that carry the conversation and the tools cannot be set.
    #[must_use]
    pub fn body_field(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with(|options| {
            options.body.insert(name.into(), value.into());
        })
    }

    fn with<To>(self, change: impl FnOnce(&mut Options)) -> HttpModel<To, M> {
        let Self {
            account,
            spec,
            mut options,
            ..
        } = self;
        change(&mut options);
        HttpModel {
            account,
            spec,
            options,
            sender: OnceLock::new(),
            level: PhantomData,
        }
    }

    /// Whether its type says that it can be forced, which the catalog knows only of another host.
    /// That is no fault until an agent relies on it.
    fn has_unconfirmed_forcing(&self) -> bool {
        L::CAPABILITY == Some(Capability::ForcedTools)
            && self.spec.capability == Some(Capability::UnforcedTools)
            && self.account.host.protocol.forces(self.spec.name())
    }

    fn sender(&self) -> Result<&Sender, SetupError> {
        let prepare = || {
            if L::CAPABILITY > self.spec.capability && !self.has_unconfirmed_forcing() {
                let (name, host) = (self.spec.name(), self.account.host.name);
                return Err(SetupError::new(match L::CAPABILITY {
                    Some(Capability::SchemaOnly) => {
                        format!("`{host}` cannot hold `{name}` to a schema")
                    }
                    _ if !self.account.host.protocol.forces(name) => format!(
                        "`{host}` cannot force `{name}`: use the model's `spec()`, whose level is \
                         found at run time"
                    ),
                    _ => format!("`{name}` takes tools only through the host `OpenAi`"),
                }));
            }
            Sender::new(&self.account, self.target()?)
        };
        self.sender
            .get_or_init(prepare)
            .as_ref()
            .map_err(Clone::clone)
    }
}

impl<L, M> HttpModel<L, M> {
    pub(crate) fn target(&self) -> Result<Target, SetupError> {
        Target::new(self.account.host, self.spec.clone(), self.options.clone())
    }
}

impl<L: Level, M: 'static> Adapter for HttpModel<L, M> {
    type Level = L;

    fn spec(&self) -> ModelSpec {
        let options = &self.options;
        let mut spec = self.spec.clone();
        spec.output_limit = (!options.omits_output_limit).then_some(options.max_output_tokens);
        spec.has_unconfirmed_forcing = self.has_unconfirmed_forcing();
        if let Some(name) = &options.served_as {
            spec.name = name.clone().into();
        }
        spec
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Reply, Failure> {
        let sender = self
            .sender()
            .map_err(|error| Failure::new(Reason::BadRequest, error.to_string()))?;
        sender.send(exchange).await
    }

    fn check(&self, tools: &[ToolSpec]) -> Result<(), SetupError> {
        self.sender()?.target.check(tools)
    }

    fn check_setting(&self, setting: &Setting, tools: &[ToolSpec]) -> Result<(), SetupError> {
        self.sender()?.target.check_setting(setting, tools)
    }

    fn for_key(&self, key: &str) -> Option<Self> {
        Some(Self {
            account: self.account.for_key(key),
            spec: self.spec.clone(),
            options: self.options.clone(),
            sender: OnceLock::new(),
            level: PhantomData,
        })
    }

    fn redact(&self, text: &mut String) {
        if let Ok(sender) = self.sender() {
            sender.secrets().mask(text);
        }
    }
}

impl<L, M: TakesImages> TakesImages for HttpModel<L, M> {}
impl<L, M: TakesPdfs> TakesPdfs for HttpModel<L, M> {}

impl<L, M> fmt::Debug for HttpModel<L, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpModel")
            .field("spec", &self.spec)
            .finish_non_exhaustive()
    }
}
