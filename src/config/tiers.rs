//! From the file's `[chain]` and `[[tier]]` tables to a chain.

use std::time::Duration;

use super::Maybe as _;
use super::file::{ChainTable, EndpointTable, File, PriceTable, TierTable};
use super::source::Source;
use crate::providers::{
    Adapter as _, Capability, Dynamic, HttpModel, Key, ModelSpec, Price, Provider, catalog,
};
use crate::{Chain, Error, Tier};

pub(super) fn chain(file: &File, source: &Source<'_>) -> Result<Chain, Error> {
    let defaults = ChainTable::default();
    let table = file
        .chain
        .as_ref()
        .map_or(&defaults, |table| table.get_ref());
    let mut chain: Option<Chain> = None;
    for located in &file.tier {
        let in_tier = |fault: String| {
            source.locate(
                located,
                &format_args!("tier `{}`: {fault}", located.get_ref().id),
            )
        };
        let tier = tier(located.get_ref(), table.connect_timeout).map_err(in_tier)?;
        let longer = match chain {
            Some(chain) => chain.fallback(tier),
            None => Chain::new(table.id.as_deref().unwrap_or("default"), tier),
        };
        // Checking as the chain grows puts each fault at its own tier's line.
        longer
            .check(&[])
            .map_err(|error| source.locate(located, &error))?;
        chain = Some(longer);
    }
    let in_table = |fault: &str| {
        source.error_at(
            file.chain.as_ref().map_or(0, |table| table.span().start),
            &fault,
        )
    };
    let chain = chain
        .ok_or_else(|| in_table("the chain is empty: add a [[tier]]"))?
        .maybe(table.retries, Chain::retries)
        .maybe(table.retry_budget, Chain::retry_budget)
        .maybe(table.backoff, Chain::backoff)
        .maybe(table.max_retry_wait, Chain::max_retry_wait)
        .maybe(table.first_output_timeout, Chain::first_output_timeout)
        .maybe(table.idle_timeout, Chain::idle_timeout)
        .maybe(table.attempt_timeout, Chain::attempt_timeout)
        .maybe(table.breaker_failures, Chain::breaker_failures)
        .maybe(table.breaker_cooldown, Chain::breaker_cooldown)
        .maybe(table.hedge_after, Chain::hedge_after)
        .maybe(
            table.fall_back_on_content_filter,
            Chain::fall_back_on_content_filter,
        );
    chain
        .check(&[])
        .map_err(|error| in_table(&error.to_string()))?;
    Ok(chain)
}

/// Every variable that a tier's key may be in.
pub(super) fn key_variables(file: &File) -> Vec<String> {
    let of_tier = |tier: &TierTable| {
        let named = endpoints(tier)
            .into_iter()
            .filter_map(|endpoint| endpoint.api_key_env);
        named.chain(tier.provider.key_variable().map(str::to_owned))
    };
    file.tier
        .iter()
        .flat_map(|tier| of_tier(tier.get_ref()))
        .collect()
}

/// The tier's own endpoint, then the others. One without an address shares the tier's, and then its
/// key too.
fn endpoints(tier: &TierTable) -> Vec<EndpointTable> {
    let own = EndpointTable {
        base_url: tier.base_url.clone(),
        api_key_env: tier.api_key_env.clone(),
        weight: tier.weight,
    };
    let others = tier
        .endpoint
        .iter()
        .cloned()
        .map(|other| match other.base_url {
            Some(_) => other,
            None => EndpointTable {
                api_key_env: other.api_key_env.or(own.api_key_env.clone()),
                weight: other.weight,
                ..own.clone()
            },
        });
    [own.clone()].into_iter().chain(others).collect()
}

fn tier(table: &TierTable, connect_timeout: Option<Duration>) -> Result<Tier<Dynamic>, String> {
    let spec = spec(table)?;
    let mut models = endpoints(table).into_iter().map(|endpoint| {
        let provider = Provider::new(table.provider)
            .maybe(endpoint.base_url, Provider::base_url)
            .maybe(
                endpoint.api_key_env.as_deref().map(Key::from_env),
                Provider::key,
            )
            .maybe(connect_timeout, Provider::connect_timeout);
        let provider = table
            .headers
            .iter()
            .fold(provider, |provider, (name, value)| {
                provider.header(name, value)
            });
        (
            endpoint.weight.unwrap_or(1),
            configure(provider.model(spec.clone()), table),
        )
    });
    let (weight, first) = models.next().ok_or("it has no endpoint")?;
    let is_declared = table.supports_tools == Some(true) || table.can_force_tool == Some(true);
    if let Some(lowered) = first
        .spec()
        .capability()
        .filter(|level| is_declared && Some(*level) < spec.capability())
    {
        tracing::warn!(
            "tier `{}` counts as {lowered}: its provider or its settings allow no more",
            table.id
        );
    }
    Ok(models
        .fold(
            Tier::weighted(&*table.id, weight, first),
            |tier, (weight, model)| tier.endpoint(weight, model),
        )
        .maybe(table.max_concurrency, Tier::max_concurrency)
        .maybe(table.max_queue_wait, Tier::max_queue_wait)
        .maybe(table.max_wait, Tier::max_wait))
}

fn configure(
    model: HttpModel<Dynamic, ModelSpec>,
    table: &TierTable,
) -> HttpModel<Dynamic, ModelSpec> {
    let model = model
        .maybe(table.stream, HttpModel::stream)
        .maybe(table.max_output_tokens, HttpModel::max_output_tokens)
        .maybe(table.temperature, HttpModel::temperature)
        .maybe(table.top_p, HttpModel::top_p)
        .maybe(table.reasoning, HttpModel::reasoning)
        .maybe(table.thinking_budget, HttpModel::thinking_budget)
        .maybe(table.prompt_caching, HttpModel::prompt_caching);
    table.body.iter().fold(model, |model, (name, value)| {
        model.body_field(name, value.clone())
    })
}

fn spec(table: &TierTable) -> Result<ModelSpec, String> {
    let known = catalog::find(&table.model).map_or_else(|| declared(table), Ok)?;
    let usual = known.capability().unwrap_or(Capability::TextOnly);
    let capability = match (
        table.supports_tools.unwrap_or(usual.supports_tools()),
        table.can_force_tool,
    ) {
        (false, Some(true)) => return Err("can_force_tool needs supports_tools".to_owned()),
        (false, _) => Capability::TextOnly,
        (true, forces) if forces.unwrap_or(usual.can_force_tool()) => Capability::ForcedTools,
        (true, _) => Capability::UnforcedTools,
    };
    let window = table.window_tokens.unwrap_or(known.window_tokens());
    let output = table.max_output_tokens.unwrap_or(known.max_output_tokens());
    Ok(known
        .with_capability(capability)
        .with_limits(window, output)
        .maybe(table.price.map(price), ModelSpec::with_price)
        .maybe(table.supports_images, ModelSpec::with_images)
        .maybe(table.supports_pdfs, ModelSpec::with_pdfs))
}

/// A model that the catalog does not know. Nothing about it is guessed.
fn declared(table: &TierTable) -> Result<ModelSpec, String> {
    let keys = [
        ("supports_tools", table.supports_tools.is_some()),
        ("can_force_tool", table.can_force_tool.is_some()),
        ("window_tokens", table.window_tokens.is_some()),
        ("max_output_tokens", table.max_output_tokens.is_some()),
    ];
    let missing: Vec<&str> = keys
        .into_iter()
        .filter(|(_, is_set)| !is_set)
        .map(|(key, _)| key)
        .collect();
    match (table.window_tokens, table.max_output_tokens) {
        _ if table.model.trim().is_empty() => Err("model is empty".to_owned()),
        (Some(window), Some(output)) if missing.is_empty() => {
            Ok(ModelSpec::new(table.model.clone(), window, output))
        }
        _ => Err(format!(
            "the catalog does not know the model `{}`, so it needs {}",
            table.model,
            missing.join(", ")
        )),
    }
}

fn price(
    PriceTable {
        input,
        output,
        cached_input,
        cache_write,
    }: PriceTable,
) -> Price {
    Price::new(input, output)
        .with_cache(cached_input.unwrap_or(input), cache_write.unwrap_or(input))
}
