//! A tier's endpoints: what each takes from the tier's own, and where their secrets are.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use tierline_providers::internal;

use super::Maybe as _;
use super::file::{EndpointTable, File, TierTable};
use crate::providers::host::AnyHost;
use crate::providers::{Auth, Key, Provider};

/// The tier's own endpoint, then the others.
pub(super) fn of(tier: &TierTable) -> impl Iterator<Item = EndpointTable> {
    let own = &tier.own_endpoint;
    let others = tier.other_endpoints.iter();
    iter::once(own.clone()).chain(others.map(|other| completed(other.clone(), own)))
}

/// Where a tier's requests go, and as whom. Its health is about this.
#[derive(PartialEq)]
pub(super) struct Destination {
    endpoints: Vec<EndpointTable>,
    headers: BTreeMap<String, String>,
}

/// Each tier's destination, by its id.
pub(super) fn destinations(file: &File) -> BTreeMap<String, Destination> {
    let destination = |tier: &TierTable| Destination {
        endpoints: of(tier)
            .map(|it| EndpointTable { weight: 1, ..it })
            .collect(),
        headers: tier.headers.clone(),
    };
    let tiers = file.tiers.iter();
    tiers
        .filter_map(|tier| Some((tier.id.clone()?, destination(tier))))
        .collect()
}

/// An endpoint without an address shares the tier's, and then its credentials too, unless it has
/// some of its own.
fn completed(mut other: EndpointTable, own: &EndpointTable) -> EndpointTable {
    other.region = other.region.or_else(|| own.region.clone());
    other.project = other.project.or_else(|| own.project.clone());
    if other.has_key() && own.auth == Some(Auth::Bearer) {
        other.auth = other.auth.or(own.auth);
    }
    if other.base_url.is_some() {
        return other;
    }
    other.base_url = own.base_url.clone();
    if other.has_key() || matches!(other.auth, Some(Auth::Aws | Auth::Google)) {
        return other;
    }
    EndpointTable {
        auth: other.auth.or(own.auth),
        api_key_env: own.api_key_env.clone(),
        api_key_command: own.api_key_command.clone(),
        api_key_ttl: own.api_key_ttl,
        ..other
    }
}

/// The endpoint's account at `host`, without its key.
pub(super) fn provider(host: AnyHost, endpoint: EndpointTable) -> Provider<AnyHost> {
    Provider::new(host)
        .maybe(endpoint.base_url, Provider::base_url)
        .maybe(endpoint.region, Provider::region)
        .maybe(endpoint.project, Provider::project)
        .maybe(endpoint.auth, Provider::auth)
}

/// The same, with a stand-in if it has a key. Whether it has one decides which other credentials
/// are needed.
pub(super) fn provider_to_check(host: AnyHost, endpoint: EndpointTable) -> Provider<AnyHost> {
    let key = endpoint.has_key().then(|| Key::new("stand-in"));
    provider(host, endpoint).maybe(key, Provider::key)
}

/// Every variable that a tier's key, an MCP server's token or a client's key may be in.
pub(super) fn key_variables(file: &File) -> BTreeSet<String> {
    let mut variables = BTreeSet::new();
    for tier in &file.tiers {
        variables.extend(of(tier).filter_map(|endpoint| endpoint.api_key_env));
        if let Some(usual) = tier.provider.and_then(|host| host.key_variable()) {
            variables.insert(usual.to_owned());
        }
    }
    for server in &file.servers {
        variables.extend(server.api_key_env.clone());
    }
    variables.extend(file.clients.iter().map(|client| client.key_env.clone()));
    variables
}

/// Every variable that leads to cloud credentials which a tier uses.
pub(super) fn cloud_variables(file: &File) -> BTreeSet<&'static str> {
    let mut variables = BTreeSet::new();
    for tier in &file.tiers {
        let Some(host) = tier.provider else { continue };
        for endpoint in of(tier) {
            let provider = provider_to_check(host, endpoint);
            variables.extend(internal::credential_variables(&provider));
        }
    }
    variables
}
