//! The run-time guard: whether a tier can serve what a request really carries. Nothing is ever
//! stripped.

use tierline_providers::internal::View;

use super::tier::{AnyTier, TierEndpoint};
use super::window::Window;
use super::{Chain, relayed};
use crate::providers::{
    Content, Failure, Message, ModelSpec, Reason, Setting, SetupError, ToolChoice,
};

/// Why `tier` must not be sent `request`, if it must not.
pub(super) fn objection(tier: &AnyTier, request: View<'_>) -> Option<Failure> {
    let mut endpoints = tier.endpoints.iter();
    lack(tier, request)
        .or_else(|| endpoints.find_map(|endpoint| endpoint_objection(endpoint, request)))
}

/// What the request needs and the tier's model does not have.
fn lack(tier: &AnyTier, request: View<'_>) -> Option<Failure> {
    let capability = tier.capability();
    let required = Setting::ToolChoice(ToolChoice::Required);
    let demands_a_tool = request.forced.is_some() || request.settings.contains(&required);
    let has_hosted_tools = request.original.is_some_and(|it| it.has_hosted_tools);
    let has_tools = !request.tools.is_empty() || has_hosted_tools;
    let (reason, message) = if has_tools && !capability.supports_tools() {
        (
            Reason::NoToolSupport,
            "the request carries tools, and this tier is text-only",
        )
    } else if demands_a_tool && !capability.can_force_tool() {
        (
            Reason::CannotForce,
            "the request demands a tool, and this tier cannot force one",
        )
    } else if request.load.images && !tier.specs().all(ModelSpec::takes_images) {
        (
            Reason::NoImageSupport,
            "the request has an image, and this tier takes none",
        )
    } else if request.load.pdfs && !tier.specs().all(ModelSpec::takes_pdfs) {
        (
            Reason::NoPdfSupport,
            "the request has a PDF, and this tier takes none",
        )
    } else if request.load.files_in_results && !tier.specs().all(ModelSpec::takes_files_in_results)
    {
        (
            Reason::CannotExpress,
            "a tool's result has a file, and this tier's adapter has not said that it sends those",
        )
    } else {
        return None;
    };
    Some(Failure::new(reason, message))
}

fn endpoint_objection(endpoint: &TierEndpoint, request: View<'_>) -> Option<Failure> {
    let mut refused = Vec::new();
    if !relayed::passes_through(endpoint, request) {
        refused = relayed::untranslatable(endpoint, request);
    }
    for setting in request.settings {
        if let Err(why) = check_setting(endpoint, setting, request)
            && relayed::omitted_field(endpoint, setting, request).is_none()
        {
            refused.push(format!("`{}` ({why})", relayed::name_of(setting, request)));
        }
    }
    if !refused.is_empty() {
        let message = format!("this tier cannot be sent {}", refused.join(", "));
        return Some(Failure::new(Reason::CannotExpress, message));
    }
    let overflow = Window::new(endpoint, request).overflow()?;
    Some(Failure::new(Reason::ContextOverflow, overflow))
}

pub(super) fn check_setting(
    endpoint: &TierEndpoint,
    setting: &Setting,
    request: View<'_>,
) -> Result<(), SetupError> {
    let mut tools = &**request.tools;
    if let Setting::OutputSchema(_) = setting {
        if !endpoint.spec.takes_json_schema() {
            return Err(SetupError::new("it does not declare supports_json_schema"));
        }
        if request
            .settings
            .contains(&Setting::ToolChoice(ToolChoice::None))
        {
            tools = &[];
        }
    }
    // The provider itself judges a request in its own protocol.
    if relayed::passes_through(endpoint, request) {
        return Ok(());
    }
    endpoint.adapter.check_setting(setting, tools)
}

impl Chain {
    /// Whether some tier takes every file in `message`.
    pub(crate) fn takes_files_of(&self, message: &Message) -> bool {
        let (files, are_results): (Vec<&Content>, _) = match message {
            Message::User(content) => (content.iter().collect(), false),
            Message::Tool(results) => (results.iter().flat_map(|it| &it.files).collect(), true),
            _ => return true,
        };
        let takes = |spec: &ModelSpec, file: &Content| {
            let takes_its_place = !are_results || spec.takes_files_in_results();
            match file {
                Content::Image(_) => spec.takes_images() && takes_its_place,
                Content::Pdf(_) => spec.takes_pdfs() && takes_its_place,
                _ => true,
            }
        };
        let takes_all = |spec: &ModelSpec| files.iter().all(|file| takes(spec, file));
        let mut tiers = self.inner.tiers.iter();
        tiers.any(|tier| tier.specs().all(takes_all))
    }
}
