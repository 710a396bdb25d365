//! From the file's `[chain]` and `[[tier]]` tables to a chain.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tierline_providers::internal::{self, Codec};

use super::command::Workplace;
use super::file::{ChainTable, EndpointTable, File, Medium, TierTable};
use super::source::Source;
use super::{Maybe as _, UNNAMED, endpoints, key_command};
use crate::providers::host::{AnyHost, OpenAiChat};
use crate::providers::{
    Adapter as _, Capability, Dynamic, HttpModel, Images, Key, ModelSpec, Pdfs, Price, Provider,
    SetupError, catalog,
};
use crate::{Chain, Tier};

type Model = HttpModel<Dynamic, ModelSpec>;

/// Takes the place of an address while something else is checked. Nothing is sent to it.
const STAND_IN_URL: &str = "http://localhost";

/// The chain of the tiers that are sound. If none is, it has a stand-in, so that the tools can
/// still be checked.
pub(super) fn chain(
    file: &File,
    connect_timeout: Option<Duration>,
    workplace: &Arc<Workplace>,
    source: &Source<'_>,
) -> Chain {
    let table = &file.chain;
    if file.tiers.is_empty() {
        source.report(table.offset, "the chain is empty: add a [[tier]]");
    }
    let mut ids = HashSet::new();
    let mut sound = Vec::new();
    for tier in &file.tiers {
        let checked = checked_tier(tier, connect_timeout, workplace, source);
        let Some(id) = &tier.id else { continue };
        if ids.insert(id) {
            sound.extend(checked);
        } else {
            source.report(tier.offset, format_args!("two tiers have the id `{id}`"));
        }
    }
    let mut sound = sound.into_iter();
    let first = sound.next().unwrap_or_else(|| {
        let spec = stand_in_spec(UNNAMED).with_price(Price::new(0.0, 0.0));
        stand_in_provider()
            .model(spec.with_images(true).with_pdfs(true))
            .into()
    });
    let mut chain = Chain::new(table.id.as_deref().unwrap_or("default"), first);
    for tier in sound {
        chain = chain.fallback(tier);
    }
    let chain = with_settings(chain, table);
    if let Err(error) = chain.check(&[]) {
        source.report(table.offset, error);
    }
    check_needs(&chain, table, source);
    chain
}

pub(super) fn check_needs(chain: &Chain, table: &ChainTable, source: &Source<'_>) {
    for medium in &table.needs {
        let checked = match medium {
            Medium::Images => chain.clone().require_media::<Images>(),
            Medium::Pdfs => chain.clone().require_media::<Pdfs>(),
        };
        if let Err(error) = checked {
            source.report(table.offset, error);
        }
    }
}

pub(super) fn with_settings(chain: Chain, table: &ChainTable) -> Chain {
    chain
        .maybe(table.retries, Chain::retries)
        .maybe(table.retry_budget, Chain::retry_budget)
        .maybe(table.backoff, Chain::backoff)
        .maybe(table.max_retry_wait, Chain::max_retry_wait)
        .maybe(table.first_output_timeout, Chain::first_output_timeout)
        .maybe(table.idle_timeout, Chain::idle_timeout)
        .maybe(table.attempt_timeout, Chain::attempt_timeout)
        .maybe(table.reader_timeout, Chain::reader_timeout)
        .maybe(table.breaker_failures, Chain::breaker_failures)
        .maybe(table.breaker_cooldown, Chain::breaker_cooldown)
        .maybe(table.hedge_after, Chain::hedge_after)
        .maybe(
            table.fall_back_on_content_filter,
            Chain::fall_back_on_content_filter,
        )
}

/// The tier, unless it cannot be used. All that is wrong with it is reported.
fn checked_tier(
    table: &TierTable,
    connect_timeout: Option<Duration>,
    workplace: &Arc<Workplace>,
    source: &Source<'_>,
) -> Option<Tier<Dynamic>> {
    let id = table.id.as_deref().unwrap_or(UNNAMED);
    let report = |fault: &str| source.report(table.offset, format_args!("tier `{id}`: {fault}"));
    let spec = spec(table, report);
    if let Some(host) = table.provider {
        let on_host = Provider::new(host).model(spec.clone()).spec();
        if table.supports_json_schema == Some(true) && !on_host.takes_json_schema() {
            report(&format!(
                "supports_json_schema is not possible on `{}`",
                host.name()
            ));
        }
        if table.supports_pdfs == Some(true) && !on_host.takes_pdfs() {
            report(&format!(
                "supports_pdfs is not possible on `{}`",
                host.name()
            ));
        }
        let tier = tier(id, table, host, &spec, connect_timeout, workplace);
        match Chain::new(id, tier.clone()).check(&[]) {
            Ok(()) => return Some(tier),
            Err(error) => source.report(table.offset, error),
        }
    }
    let parts = each_part_alone(table, &spec);
    let checks = parts.iter().map(|part| part.check(&[]));
    for checked in checks.chain([check_settings_alone(table, &spec)]) {
        if let Err(fault) = checked {
            report(&fault.to_string());
        }
    }
    None
}

fn tier(
    id: &str,
    table: &TierTable,
    host: AnyHost,
    spec: &ModelSpec,
    connect_timeout: Option<Duration>,
    workplace: &Arc<Workplace>,
) -> Tier<Dynamic> {
    let model_at = |endpoint: EndpointTable| {
        let key = key(&endpoint, workplace);
        let mut provider = endpoints::provider(host, endpoint)
            .maybe(key, Provider::key)
            .maybe(connect_timeout, Provider::connect_timeout);
        for (name, value) in &table.headers {
            provider = provider.header(name, value);
        }
        let mut model = with_model_settings(provider.model(spec.clone()), table);
        for (name, value) in &table.body {
            model = model.body_field(name, value.clone());
        }
        model
    };
    let first = model_at(table.own_endpoint.clone());
    let claims_tools = table.supports_tools == Some(true) || table.can_force_tool == Some(true);
    if let Some(level) = first.spec().capability()
        && claims_tools
        && Some(level) < spec.capability()
    {
        tracing::warn!("tier `{id}` counts as {level}: its provider or its settings allow no more");
    }
    let mut tier = Tier::weighted(id, table.own_endpoint.weight, first);
    for endpoint in endpoints::of(table).skip(1) {
        tier = tier.endpoint(endpoint.weight, model_at(endpoint));
    }
    tier.maybe(table.max_concurrency, Tier::max_concurrency)
        .maybe(table.requests_per_minute, Tier::requests_per_minute)
        .maybe(table.tokens_per_minute, Tier::tokens_per_minute)
        .maybe(table.max_queue_wait, Tier::max_queue_wait)
        .maybe(table.max_wait, Tier::max_wait)
}

fn key(endpoint: &EndpointTable, workplace: &Arc<Workplace>) -> Option<Key> {
    match &endpoint.api_key_command {
        Some(words) => Some(key_command::key(
            workplace.command(words)?,
            endpoint.api_key_ttl,
        )),
        None => endpoint.api_key_env.as_deref().map(Key::from_env),
    }
}

/// A model's check stops at its first fault. These models have one part of the tier each, so
/// together they show them all.
fn each_part_alone(table: &TierTable, spec: &ModelSpec) -> Vec<Model> {
    let mut parts = Vec::new();
    for variable in endpoints::of(table).filter_map(|endpoint| endpoint.api_key_env) {
        let provider = stand_in_provider().key(Key::from_env(&variable));
        parts.push(provider.model(spec.clone()));
    }
    for (name, value) in &table.headers {
        parts.push(stand_in_provider().header(name, value).model(spec.clone()));
    }
    for (name, value) in &table.body {
        let model = stand_in_provider().model(spec.clone());
        parts.push(model.body_field(name, value.clone()));
    }
    let Some(host) = table.provider else {
        return parts;
    };
    for endpoint in endpoints::of(table) {
        parts.push(endpoints::provider_to_check(host, endpoint).model(spec.clone()));
    }
    parts
}

fn check_settings_alone(table: &TierTable, spec: &ModelSpec) -> Result<(), SetupError> {
    let Some(host) = table.provider else {
        return Ok(());
    };
    let model = Provider::new(host).model(spec.clone());
    Codec::of(&with_model_settings(model, table))?.check()
}

fn with_model_settings(model: Model, table: &TierTable) -> Model {
    model
        .maybe(table.served_as.clone(), HttpModel::served_as)
        .maybe(table.stream, HttpModel::stream)
        .maybe(table.max_output_tokens, HttpModel::max_output_tokens)
        .maybe(table.temperature, HttpModel::temperature)
        .maybe(table.top_p, HttpModel::top_p)
        .maybe(table.reasoning, HttpModel::reasoning)
        .maybe(table.thinking_budget, HttpModel::thinking_budget)
        .maybe(table.prompt_caching, HttpModel::prompt_caching)
}

fn spec(table: &TierTable, report: impl Fn(&str)) -> ModelSpec {
    let find = |model: &str| {
        catalog::find(model).or_else(|| internal::find_on_host(model, table.provider?.name()))
    };
    let base = match &table.model {
        Some(model) => find(model).unwrap_or_else(|| {
            check_declared(model, table, &report);
            stand_in_spec(model)
        }),
        None => stand_in_spec(UNNAMED),
    };
    let base = match table.provider {
        Some(host) => internal::on_host(base, host.name()),
        None => base,
    };
    let usual = base.capability().unwrap_or(Capability::TextOnly);
    let supports_tools = table.supports_tools.unwrap_or(usual.supports_tools());
    if !supports_tools && table.can_force_tool == Some(true) {
        report("can_force_tool needs supports_tools");
    }
    let json_schema = table
        .supports_json_schema
        .unwrap_or(base.takes_json_schema());
    let capability = if !supports_tools && json_schema {
        Capability::SchemaOnly
    } else if !supports_tools {
        Capability::TextOnly
    } else if table.can_force_tool.unwrap_or(usual.can_force_tool()) {
        Capability::ForcedTools
    } else {
        Capability::UnforcedTools
    };
    let window = table.window_tokens.unwrap_or(base.window_tokens());
    let output = table.max_output_tokens.unwrap_or(base.max_output_tokens());
    base.with_capability(capability)
        .with_json_schema(json_schema)
        .with_limits(window, output)
        .maybe(table.price, ModelSpec::with_price)
        .maybe(table.supports_images, ModelSpec::with_images)
        .maybe(table.supports_pdfs, ModelSpec::with_pdfs)
}

/// Nothing is guessed about a model that the catalog does not know.
fn check_declared(model: &str, table: &TierTable, report: impl Fn(&str)) {
    if model.trim().is_empty() {
        report("model is empty");
    } else if !table.undeclared.is_empty() {
        let missing = table.undeclared.join(", ");
        report(&format!(
            "the catalog does not know the model `{model}`, so it needs {missing}. If that is \
             your name for a catalog model, put it in served_as"
        ));
    }
}

/// A model that can do everything, so that it causes no mistake of its own. A sound tier replaces
/// all of it but the name.
fn stand_in_spec(name: &str) -> ModelSpec {
    ModelSpec::new(name.to_owned(), u32::MAX, u32::MAX).with_capability(Capability::ForcedTools)
}

fn stand_in_provider() -> Provider<OpenAiChat> {
    Provider::new(OpenAiChat).base_url(STAND_IN_URL)
}
