//! The run-time guard: whether a tier can serve what a request really carries. Nothing is ever
//! stripped.

use tierline_providers::internal::View;

use super::tier::AnyTier;
use crate::providers::{Failure, ModelSpec, Reason};

/// Real text has about four bytes to a token. Counting six keeps the estimate below the truth, so
/// that only a request that is clearly too large is skipped.
const MOST_BYTES_PER_TOKEN: usize = 6;

/// Why `tier` must not be sent `request`, if it must not.
pub(super) fn objection(tier: &AnyTier, request: View<'_>) -> Option<Failure> {
    let capability = tier.capability();
    let least_tokens = (request.system.len() + request.load.text_bytes) / MOST_BYTES_PER_TOKEN;
    let window = tier
        .specs()
        .map(ModelSpec::window_tokens)
        .min()
        .unwrap_or_default();
    let (reason, message) = if !request.tools.is_empty() && !capability.supports_tools() {
        (
            Reason::NoToolSupport,
            "the request carries tools, and this tier is text-only".to_owned(),
        )
    } else if request.forced.is_some() && !capability.can_force_tool() {
        (
            Reason::CannotForce,
            "the request demands a tool, and this tier cannot force one".to_owned(),
        )
    } else if request.load.images && !tier.specs().all(ModelSpec::takes_images) {
        (
            Reason::NoImageSupport,
            "the request has an image, and this tier takes none".to_owned(),
        )
    } else if request.load.pdfs && !tier.specs().all(ModelSpec::takes_pdfs) {
        (
            Reason::NoPdfSupport,
            "the request has a PDF, and this tier takes none".to_owned(),
        )
    } else if least_tokens > window as usize {
        (
            Reason::ContextOverflow,
            format!("the request has at least {least_tokens} tokens, and the window is {window}"),
        )
    } else {
        return None;
    };
    Some(Failure::new(reason, message))
}
