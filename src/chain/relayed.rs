//! What is different about a request that a client wrote in a provider's protocol.

use std::sync::Arc;

use tierline_providers::internal::{self, View};

use super::guard;
use super::outlet::Speaker;
use super::tier::{AnyTier, TierEndpoint};
use crate::providers::{
    Exchange, Failure, Finish, Message, Reason, Reply, Request, Setting, ToolChoice,
};
use crate::{Error, ErrorKind};

/// Whether `endpoint` is sent the client's own words.
pub(super) fn passes_through(endpoint: &TierEndpoint, request: View<'_>) -> bool {
    let original = request.original;
    original.is_some_and(|original| original.passes_to(&endpoint.spec))
}

/// All that keeps a client's request from being translated for `endpoint`, its settings aside.
pub(super) fn untranslatable(endpoint: &TierEndpoint, request: View<'_>) -> Vec<String> {
    let Some(original) = request.original else {
        return Vec::new();
    };
    let mut refused = original.untranslatable.clone();
    if let Err(why) = endpoint.adapter.check(request.tools) {
        refused.push(format!("these tools ({why})"));
    }
    refused
}

/// The client's field for `setting`, if the route lets that be left out and `endpoint` needs it so.
pub(super) fn omitted_field(
    endpoint: &TierEndpoint,
    setting: &Setting,
    request: View<'_>,
) -> Option<&'static str> {
    let source = request.original?.source_of(setting)?;
    let is_refused = || guard::check_setting(endpoint, setting, request).is_err();
    (source.may_be_omitted && !passes_through(endpoint, request) && is_refused())
        .then_some(source.field)
}

/// The name by which the sender of `request` knows `setting`.
pub(super) fn name_of(setting: &Setting, request: View<'_>) -> &'static str {
    let source = request.original.and_then(|it| it.source_of(setting));
    source.map_or(setting.name(), |source| source.field)
}

/// The request for a tier that cannot force the tool which a client demands. The gate checks it.
pub(super) fn told(request: &Request, tier: &AnyTier) -> Option<Request> {
    let notice = internal::view(request).original?.demand_notice.as_ref()?;
    if tier.capability().can_force_tool() {
        return None;
    }
    // At the end, it leaves the prompt's cache and the reasoning before it valid.
    let mut told = request.clone().tool_choice(ToolChoice::Auto);
    told.extend([Message::user(notice)]);
    Some(told)
}

/// Whether a reply with no text and no call is what the client asked for.
pub(super) fn may_be_empty(reply: &Reply, exchange: &Exchange<'_>, request: View<'_>) -> bool {
    if request.original.is_none() {
        return false;
    }
    let has_other_output = internal::written(reply).is_some_and(|it| it.has_other_output);
    let is_at_clients_limit = reply.finish() == Finish::Length
        && exchange
            .max_output_tokens()
            .is_some_and(|sent| request.settings.contains(&Setting::MaxOutputTokens(sent)));
    has_other_output || is_at_clients_limit
}

/// Refuses a translated reply that the client's protocol cannot hold. Under a demand the gate does
/// that, and tells the model why.
pub(super) fn check_writable(reply: &Reply, request: View<'_>) -> Result<(), Failure> {
    let has_calls_to_send = reply.finish() != Finish::Length;
    if let Some(original) = request.original
        && original.demand_notice.is_none()
        && has_calls_to_send
        && original.unwritable_call(reply).is_some()
    {
        let why = "a call has arguments that the client's protocol cannot hold";
        return Err(internal::blameless(Failure::new(Reason::BadResponse, why)));
    }
    Ok(())
}

/// The error of a reply that died after a client had been sent some of it.
pub(super) fn broken_off(tier: &str, failure: &Failure) -> Error {
    let kind = match failure.reason {
        Reason::ContentFilter => ErrorKind::Refused,
        _ => ErrorKind::Exhausted,
    };
    let message = format!("the reply of `{tier}` broke off after output was sent ({failure})");
    Error::of(kind, message)
}

pub(super) fn speaker(tier: &Arc<str>, endpoint: &TierEndpoint, request: View<'_>) -> Speaker {
    let mut omitted = Vec::new();
    if let Some(original) = request.original
        && !passes_through(endpoint, request)
    {
        omitted.clone_from(&original.omitted);
        for setting in request.settings {
            omitted.extend(omitted_field(endpoint, setting, request).map(str::to_owned));
        }
        omitted.sort();
        omitted.dedup();
    }
    Speaker {
        tier: tier.clone(),
        model: endpoint.model.clone(),
        issuer: endpoint.issuer.clone(),
        omitted,
    }
}
