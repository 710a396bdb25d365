//! The facts about a model.

use std::borrow::Cow;

use crate::offers::{self, Offer};
use crate::rules::{self, Rules};
use crate::{Api, Capability, Dynamic, Level, Price};

/// A model as a type, so that the compiler knows its level and can name it in errors.
///
/// The [`catalog`](crate::catalog) has the current hosted models. Implement this for any other.
pub trait Model: 'static {
    /// `TextOnly<Self>`, `SchemaOnly<Self>`, `UnforcedTools<Self>` or `ForcedTools`.
    type Level: Level;

    /// The model's name, limits and price.
    fn spec(&self) -> ModelSpec;
}

/// A model's name, limits and price. By itself it is a [`Model`] whose level is [`Dynamic`].
#[derive(Clone, Debug, PartialEq)]
pub struct ModelSpec {
    pub(crate) name: Cow<'static, str>,
    pub(crate) provider: Cow<'static, str>,
    /// The protocol in which its adapter can pass a client's request on as it is.
    pub(crate) api: Option<Api>,
    pub(crate) capability: Option<Capability>,
    pub(crate) window_tokens: u32,
    pub(crate) max_output_tokens: u32,
    /// The limit that requests are sent with, where an adapter has another than the model's.
    pub(crate) output_limit: Option<u32>,
    /// Whether its adapter's level says that it can be forced, and must not be believed.
    pub(crate) has_unconfirmed_forcing: bool,
    pub(crate) price: Option<Price>,
    pub(crate) images: bool,
    pub(crate) pdfs: bool,
    pub(crate) files_in_results: bool,
    pub(crate) json_schema: bool,
    pub(crate) chat_tools: ChatTools,
    pub(crate) rules: &'static Rules,
    pub(crate) listed: Listed,
}

/// Which facts are still the catalog's, and so hold only on the hosts that it describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listed {
    price: bool,
    images: bool,
    pdfs: bool,
    forcing: bool,
    json_schema: bool,
    limits: bool,
}

impl Listed {
    pub(crate) const ALL: Self = Self {
        price: true,
        images: true,
        pdfs: true,
        forcing: true,
        json_schema: true,
        limits: true,
    };
}

/// When a model takes tools over Chat Completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChatTools {
    Always,
    WithoutReasoning,
    Never,
}

impl ModelSpec {
    /// A model that takes only text and has no known price. `name` is what its provider calls it.
    pub fn new(
        name: impl Into<Cow<'static, str>>,
        window_tokens: u32,
        max_output_tokens: u32,
    ) -> Self {
        Self {
            name: name.into(),
            provider: Cow::Borrowed("custom"),
            api: None,
            capability: None,
            window_tokens,
            max_output_tokens,
            output_limit: None,
            has_unconfirmed_forcing: false,
            price: None,
            images: false,
            pdfs: false,
            files_in_results: false,
            json_schema: false,
            chat_tools: ChatTools::Always,
            rules: &rules::UNKNOWN,
            listed: Listed::default(),
        }
    }

    /// This model, less what the catalog does not say of it on `host`.
    pub(crate) fn on_host(mut self, host: &str) -> Self {
        if self.rules.homes.contains(&host) {
            return self;
        }
        if self.listed.price {
            self.price = None;
        }
        if self.rules.resellers.contains(&host) {
            return self;
        }
        let is_in_the_catalog = !self.rules.homes.is_empty();
        if is_in_the_catalog && let Some(offer) = offers::find(host, &self.name) {
            return self.offered(offer);
        }
        self.rules = &rules::UNKNOWN;
        self.images &= !self.listed.images;
        self.pdfs &= !self.listed.pdfs;
        self.without_listed_forcing()
    }

    fn offered(mut self, Offer { model, id, keeps }: Offer) -> Self {
        if self.name == model {
            self.name = id.into();
        }
        self.pdfs &= keeps.pdfs || !self.listed.pdfs;
        self.json_schema &= keeps.json_schema || !self.listed.json_schema;
        if self.listed.limits {
            let (window, output) = keeps.limits;
            self.window_tokens = self.window_tokens.min(window);
            self.max_output_tokens = self.max_output_tokens.min(output);
        }
        if keeps.forcing {
            self
        } else {
            self.without_listed_forcing()
        }
    }

    fn without_listed_forcing(mut self) -> Self {
        if self.listed.forcing {
            self.capability = self.capability.min(Some(Capability::UnforcedTools));
        }
        self
    }

    /// Declares the capability of a [`Dynamic`] model. Any other level is its own declaration.
    #[must_use]
    pub fn with_capability(mut self, capability: Capability) -> Self {
        self.capability = Some(capability);
        self.listed.forcing = false;
        self
    }

    /// Replaces the window and the output limit.
    #[must_use]
    pub fn with_limits(mut self, window_tokens: u32, max_output_tokens: u32) -> Self {
        self.listed.limits = false;
        Self {
            window_tokens,
            max_output_tokens,
            output_limit: None,
            has_unconfirmed_forcing: false,
            ..self
        }
    }

    /// Sets the price, without which the model's cost is unknown.
    #[must_use]
    pub fn with_price(mut self, price: Price) -> Self {
        self.price = Some(price);
        self.listed.price = false;
        self
    }

    /// Declares whether the model takes images.
    #[must_use]
    pub fn with_images(mut self, images: bool) -> Self {
        self.images = images;
        self.listed.images = false;
        self
    }

    /// Declares whether the model takes PDFs.
    #[must_use]
    pub fn with_pdfs(mut self, pdfs: bool) -> Self {
        self.pdfs = pdfs;
        self.listed.pdfs = false;
        self
    }

    /// Declares whether the adapter sends the [files of tool results](crate::ToolResult::files).
    /// The built-in adapters set this themselves.
    #[must_use]
    pub fn with_files_in_results(self, files_in_results: bool) -> Self {
        Self {
            files_in_results,
            ..self
        }
    }

    /// Declares whether the model can be held to a JSON schema. The level `SchemaOnly` says so too.
    #[must_use]
    pub fn with_json_schema(mut self, json_schema: bool) -> Self {
        self.json_schema = json_schema;
        self.listed.json_schema = false;
        self
    }

    /// Names who serves the model, for telemetry. The built-in adapters set this themselves.
    #[must_use]
    pub fn with_provider(self, provider: impl Into<Cow<'static, str>>) -> Self {
        Self {
            provider: provider.into(),
            ..self
        }
    }

    /// What the provider calls the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Who serves the model.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The declared capability, if there is one.
    pub fn capability(&self) -> Option<Capability> {
        self.capability
    }

    /// The most tokens that a request may hold.
    pub fn window_tokens(&self) -> u32 {
        self.window_tokens
    }

    /// The most tokens that a reply may hold.
    pub fn max_output_tokens(&self) -> u32 {
        self.max_output_tokens
    }

    /// The price, if it is known.
    pub fn price(&self) -> Option<Price> {
        self.price
    }

    /// Whether the model takes images.
    pub fn takes_images(&self) -> bool {
        self.images
    }

    /// Whether the model takes PDFs.
    pub fn takes_pdfs(&self) -> bool {
        self.pdfs
    }

    /// Whether the adapter sends the files of tool results.
    pub fn takes_files_in_results(&self) -> bool {
        self.files_in_results
    }

    /// Whether the model can be held to a JSON schema.
    pub fn takes_json_schema(&self) -> bool {
        self.json_schema || self.capability == Some(Capability::SchemaOnly)
    }
}

impl Model for ModelSpec {
    type Level = Dynamic;

    fn spec(&self) -> ModelSpec {
        self.clone()
    }
}
