//! A model on a host with its settings: all that encoding a request depends on.

use std::borrow::Cow;
use std::slice;
use std::sync::PoisonError;

use bytes::Bytes;
use serde_json::{Map, Value};

#[cfg(feature = "bedrock")]
use super::converse::Habits;
use super::row::{Platform, Row, SchemaOutput};
use super::{Json, Kind, Options, Replay, flat, output, refusals, schema};
use crate::original::Original;
use crate::request::Encoded;
use crate::rules::{Family, Sampling};
use crate::{
    Effort, Exchange, ModelSpec, OutputSchema, Setting, SetupError, ToolChoice, ToolSpec, catalog,
    offers,
};

/// The fields whose replacement would drop the conversation or the tools without anyone noticing.
const RESERVED: [&str; 10] = [
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
    "tools",
    "tool_choice",
    "toolConfig",
    "stream",
];

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) host: &'static Row,
    pub(crate) spec: ModelSpec,
    pub(crate) options: Options,
    pub(super) family: Family,
    #[cfg(feature = "bedrock")]
    pub(super) habits: &'static Habits,
    /// The fields that do not depend on the conversation, and the closing brace.
    tail: String,
}

impl Target {
    pub(crate) fn new(
        host: &'static Row,
        spec: ModelSpec,
        options: Options,
    ) -> Result<Self, SetupError> {
        if let Some(name) = RESERVED
            .iter()
            .find(|name| options.body.contains_key(**name))
        {
            return Err(SetupError::new(format!(
                "the body field `{name}` is tierline's to set"
            )));
        }
        let mut target = Self {
            host,
            family: Family::of(spec.name()),
            #[cfg(feature = "bedrock")]
            habits: Habits::of(spec.name()),
            spec,
            options,
            tail: String::new(),
        };
        if target.options.thinking_budget.is_some() && !target.takes_claudes_fields() {
            return Err(SetupError::new(
                "thinking_budget is only for Claude on `anthropic`, `bedrock` or `vertex-anthropic`",
            ));
        }
        if target.options.served_as.is_some() && target.name().trim().is_empty() {
            return Err(SetupError::new("served_as is empty"));
        }
        target.write_tail();
        Ok(target)
    }

    /// What the host calls the model.
    pub(super) fn name(&self) -> &str {
        let served_as = self.options.served_as.as_deref();
        served_as.unwrap_or(self.spec.name())
    }

    pub(super) fn takes_claudes_fields(&self) -> bool {
        match self.host.protocol.kind() {
            #[cfg(feature = "bedrock")]
            Kind::Converse => self.habits.is_claude(),
            kind => kind == Kind::Messages,
        }
    }

    pub(super) fn flattens_schemas(&self) -> bool {
        match self.host.protocol.kind() {
            #[cfg(feature = "bedrock")]
            Kind::Converse => self.habits.flat_schemas,
            _ => self.host.chat.flat_schemas,
        }
    }

    fn write_tail(&mut self) {
        let mut fields = Value::Object(Map::new());
        merge(&mut fields, &self.host.protocol.fields(self));
        merge(&mut fields, &Value::Object(self.options.body.clone()));
        self.tail = match fields.to_string() {
            none if none == "{}" => "}".to_owned(),
            some => some.replacen('{', ",", 1),
        };
    }

    /// This target as a request with these settings has it.
    fn with_settings(&self, settings: &[Setting]) -> Cow<'_, Self> {
        if settings.is_empty() {
            return Cow::Borrowed(self);
        }
        let mut target = self.clone();
        for setting in settings {
            target.options.apply(setting);
        }
        target.write_tail();
        Cow::Owned(target)
    }

    /// This target as `exchange` has it. A choice among no tools is not sent.
    fn for_exchange(&self, exchange: &Exchange<'_>) -> Cow<'_, Self> {
        let mut target = self.with_settings(exchange.settings());
        if exchange.tools().is_empty() && target.options.tool_choice != ToolChoice::Auto {
            let target = target.to_mut();
            target.options.tool_choice = ToolChoice::Auto;
            target.write_tail();
        }
        target
    }

    /// The client's request, if that is what this target is sent.
    pub(crate) fn original<'a>(&self, exchange: &Exchange<'a>) -> Option<&'a Original> {
        let original = exchange.request.original.as_deref()?;
        original.passes_to(&self.spec).then_some(original)
    }

    /// Whether `exchange` asks for a stream.
    pub(crate) fn streams(&self, exchange: &Exchange<'_>) -> bool {
        let original = self.original(exchange);
        self.options.stream && original.is_none_or(|original| original.streams)
    }

    /// The output limit that `exchange` is sent with.
    pub(super) fn output_limit(&self, exchange: &Exchange<'_>) -> u32 {
        exchange
            .max_output_tokens()
            .unwrap_or(self.options.max_output_tokens)
    }

    pub(crate) fn check_setting(
        &self,
        setting: &Setting,
        tools: &[ToolSpec],
    ) -> Result<(), SetupError> {
        let target = self.with_settings(slice::from_ref(setting));
        let Some(field) = self.host.protocol.field_of(&target, setting) else {
            let host = self.host.name;
            return Err(SetupError::new(format!("`{host}` has no such setting")));
        };
        if self.options.body_sets(field) {
            return Err(SetupError::new(format!("a body field fixes `{field}`")));
        }
        if let Setting::OutputSchema(output) = setting {
            self.check_output_schema(output, tools)?;
        }
        // Another of the request's settings may turn reasoning off. `check_exchange` will see.
        if !is_sampling(setting) || self.spec.rules.sampling != Sampling::WithoutReasoning {
            refusals::check(&target)?;
        }
        self.host.protocol.check(&target, tools)
    }

    /// Finds what only a whole request shows: settings that the model refuses together, and files
    /// that the host does not take.
    pub(crate) fn check_exchange(&self, exchange: &Exchange<'_>) -> Result<(), SetupError> {
        if self.original(exchange).is_some() {
            return Ok(());
        }
        let settings = exchange.settings();
        if settings.iter().any(is_sampling) {
            refusals::check(&self.with_settings(settings))?;
        }
        self.host.protocol.check_files(exchange)
    }

    pub(super) fn reasons(&self) -> bool {
        match self.options.effort {
            Some(effort) => effort != Effort::None,
            None => self.spec.rules.thinks_unasked,
        }
    }

    /// Whether to ask for a summary of the reasoning, in the object at this dotted path. Without
    /// one, a model that thinks for long looks like one that hangs.
    pub(super) fn wants_thoughts(&self, object: &str) -> bool {
        self.options.stream && self.reasons() && !self.options.body_sets(object)
    }

    fn check_output_schema(
        &self,
        output: &OutputSchema,
        tools: &[ToolSpec],
    ) -> Result<(), SetupError> {
        let fault = if !tools.is_empty() && self.host.schema_output != SchemaOutput::BesideTools {
            "takes none beside tools"
        } else if self.is_openais() && self.host.plain_root && output.schema()["type"] != "object" {
            "takes one only if its root is an object"
        } else {
            return Ok(());
        };
        Err(SetupError::new(format!("`{}` {fault}", self.host.name)))
    }

    fn is_openais(&self) -> bool {
        matches!(self.host.protocol.kind(), Kind::Chat | Kind::Responses)
    }

    /// The exchange's schema, if the model was made to write `null` for a field that it left out.
    pub(super) fn schema_with_nulls<'a>(&self, exchange: &'a Exchange<'_>) -> Option<&'a Value> {
        let schema = exchange.output_schema().filter(|_| self.is_openais())?;
        output::fills_in_nulls(self.host, schema).then(|| schema.schema())
    }

    /// Several hosts refuse a schema beside tools, so those that cannot be called are left out.
    fn sends_tools(&self) -> bool {
        self.options.output_schema.is_none()
            || self.options.tool_choice != ToolChoice::None
            || self.host.protocol.history_needs_tools()
    }

    /// A cloud has only the models that it lists, where any other host may serve one by any name.
    fn check_is_offered(&self) -> Result<(), SetupError> {
        let (host, name) = (self.host.name, self.name());
        if self.host.platform != Platform::Standalone
            && self.options.served_as.is_none()
            && let Some(listed) = catalog::find(name)
            && !listed.rules.resellers.contains(&host)
            && offers::find(host, name).is_none()
        {
            return Err(SetupError::new(format!(
                "the catalog does not list `{name}` on `{host}`: choose another provider, or give \
                 the model's id there in served_as"
            )));
        }
        Ok(())
    }

    pub(crate) fn check(&self, tools: &[ToolSpec]) -> Result<(), SetupError> {
        self.check_is_offered()?;
        refusals::check(self)?;
        let Row {
            name, most_tools, ..
        } = *self.host;
        if tools.len() > most_tools {
            let offered = tools.len();
            return Err(SetupError::new(format!(
                "`{name}` takes {most_tools} tools at most, and there are {offered}"
            )));
        }
        if self.host.plain_root {
            tools.iter().try_for_each(schema::require_plain_root)?;
        }
        if self.flattens_schemas() {
            for tool in tools {
                flat::schema_of(tool)?;
            }
        }
        self.host.protocol.check(self, tools)
    }

    /// The request's body. Messages that this endpoint was sent before are neither encoded nor
    /// copied again.
    pub(crate) fn encode(&self, exchange: &Exchange<'_>) -> Bytes {
        #[cfg(feature = "inbound")]
        if let Some(original) = self.original(exchange) {
            return super::inbound::forward(original, self, exchange).into();
        }
        let protocol = self.host.protocol;
        let mut cache = exchange
            .request
            .encoded
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let earlier = cache
            .iter()
            .position(|encoded| encoded.issuer == *exchange.issuer);
        let (mut out, settled) = match earlier.map(|at| cache.swap_remove(at)) {
            Some(earlier) => {
                let mut body = Vec::from(earlier.body);
                body.truncate(earlier.settled_bytes);
                (Json(body), earlier.messages)
            }
            None => {
                let mut out = Json(Vec::with_capacity(self.likely_size(exchange)));
                protocol.open(out.raw("{"), self, exchange);
                (out, 0)
            }
        };
        let count = exchange.messages().len();
        let mut messages = count;
        let mut settled_bytes = out.0.len();
        for index in settled..count {
            let Some(message) = Replay::of(exchange, index) else {
                continue;
            };
            if index + 1 == count && protocol.last_message(&mut out, self, exchange, message) {
                messages = index;
            } else {
                protocol.message(&mut out, self, exchange, message);
                settled_bytes = out.0.len();
            }
        }
        protocol.close(&mut out, self, exchange);
        let target = self.for_exchange(exchange);
        if !exchange.tools().is_empty() && target.sends_tools() {
            protocol.tools(&mut out, &target, exchange);
        }
        out.raw(&target.tail);
        let body = Bytes::from(out.0);
        cache.push(Encoded {
            issuer: exchange.issuer.clone(),
            body: body.clone(),
            settled_bytes,
            messages,
        });
        body
    }

    /// Writes `tools` as the elements of an array.
    pub(super) fn write_tools<'a>(
        &self,
        out: &mut Json,
        tools: impl IntoIterator<Item = &'a ToolSpec>,
    ) {
        out.raw("[");
        for tool in tools {
            out.next(self.encoded(tool));
        }
        out.raw("]");
    }

    fn encoded<'a>(&self, tool: &'a ToolSpec) -> &'a str {
        let encodings = &tool.0.encoded;
        let slot = match self.host.protocol.kind() {
            Kind::Chat if self.flattens_schemas() => &encodings.flat_chat,
            Kind::Chat => &encodings.chat,
            Kind::Responses => &encodings.responses,
            Kind::Messages => &encodings.messages,
            Kind::GenerateContent => &encodings.generate_content,
            Kind::Converse if self.flattens_schemas() => &encodings.flat_converse,
            Kind::Converse => &encodings.converse,
        };
        slot.get_or_init(|| self.host.protocol.tool(self, tool).to_string())
    }

    fn likely_size(&self, exchange: &Exchange<'_>) -> usize {
        let tools: usize = exchange
            .tools()
            .iter()
            .map(|tool| self.encoded(tool).len())
            .sum();
        self.tail.len() + exchange.system().len() + exchange.request.load.text_bytes + tools + 1024
    }
}

fn is_sampling(setting: &Setting) -> bool {
    matches!(setting, Setting::Temperature(_) | Setting::TopP(_))
}

/// JSON Merge Patch (RFC 7396): objects merge, null removes, and anything else replaces.
pub(super) fn merge(into: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        *into = patch.clone();
        return;
    };
    if !into.is_object() {
        *into = Value::Object(Map::new());
    }
    let Value::Object(fields) = into else { return };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
}
