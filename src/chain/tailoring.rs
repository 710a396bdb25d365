//! One request, as one tier is sent it.

use tierline_providers::internal::{self, View};
use tracing::warn;

use super::request::{ChainRequest, Showing};
use super::routing::Remedy;
use super::tier::{AnyTier, TierEndpoint};
use super::window::Window;
use super::{by_schema, guard, relayed};
use crate::providers::{Capability, Exchange, Failure, ModelSpec, Reason, Request, Setting};

pub(super) struct Tailored<'a> {
    asked: &'a ChainRequest<'a>,
    tier: &'a AnyTier,
    remedies: &'a [Remedy],
    /// What is sent in the request's place, if the tier is held to the deliverable's schema.
    by_schema: Option<Box<Request>>,
    /// What is sent in its place, if the tier cannot force the tool that a client demands.
    told: Option<Box<Request>>,
}

impl<'a> Tailored<'a> {
    /// The request with only those changes that the tier cannot do without.
    pub(super) fn least(asked: &'a ChainRequest<'a>, tier: &'a AnyTier) -> Self {
        let request = internal::view(asked.request);
        let by_schema = asked
            .submission
            .filter(|_| tier.capability() == Capability::SchemaOnly && request.tools.len() == 1)
            .map(|submission| Box::new(by_schema::without_tools(request, &submission.spec)));
        Self {
            asked,
            tier,
            remedies: &[],
            by_schema,
            told: relayed::told(asked.request, tier).map(Box::new),
        }
    }

    pub(super) fn new(
        asked: &'a ChainRequest<'a>,
        tier: &'a AnyTier,
        remedies: &'a [Remedy],
    ) -> Self {
        let mut tailored = Self {
            remedies,
            ..Self::least(asked, tier)
        };
        if tailored.by_schema.is_none() {
            tailored.by_schema = tailored.schema_for_forcing();
        }
        tailored
    }

    /// A recovery round under the schema, for a tier that has that and cannot force a tool.
    fn schema_for_forcing(&self) -> Option<Box<Request>> {
        let Self { asked, tier, .. } = *self;
        let submission = asked.submission.filter(|_| asked.force.is_some())?;
        if tier.capability() != Capability::UnforcedTools
            || !tier.specs().all(ModelSpec::takes_json_schema)
        {
            return None;
        }
        let request = by_schema::beside_tools(internal::view(asked.request), &submission.spec);
        let why_not = match guard::objection(tier, internal::view(&request)) {
            Some(objection) => objection.message,
            None if self.remedies.contains(&Remedy::DropSchema) => "it was refused".to_owned(),
            None => return Some(Box::new(request)),
        };
        warn!(
            "tier `{}` is told to deliver, with no schema: {why_not}",
            tier.id
        );
        None
    }

    pub(super) fn is_by_schema(&self) -> bool {
        self.by_schema.is_some()
    }

    pub(super) fn view(&self) -> View<'_> {
        internal::view(self.request())
    }

    fn request(&self) -> &Request {
        let substitute = self.by_schema.as_deref().or(self.told.as_deref());
        substitute.unwrap_or(self.asked.request)
    }

    /// Opens an attempt, with the output limit that fits this endpoint.
    pub(super) fn exchange<'e>(&'e self, endpoint: &'e TierEndpoint) -> Exchange<'e> {
        let Self { asked, tier, .. } = *self;
        let window = Window::new(endpoint, self.view());
        let mut limit = window.output_limit();
        if self.remedies.contains(&Remedy::LowerOutputLimit) {
            limit = window.last_resort().or(limit);
        }
        let mut settings = self.view().settings.to_vec();
        settings.retain(|setting| {
            !matches!(setting, Setting::MaxOutputTokens(_))
                && relayed::omitted_field(endpoint, setting, self.view()).is_none()
        });
        settings.extend(limit.map(Setting::MaxOutputTokens));

        let forced = asked.force.filter(|_| tier.capability().can_force_tool());
        let is_live = asked.has_reader()
            && asked.showing == Showing::Live
            && !relayed::passes_through(endpoint, self.view());
        let exchange = internal::exchange(self.request(), forced, &endpoint.issuer, is_live);
        internal::with_settings(exchange, settings)
    }

    /// The change that may get the request past this failure.
    pub(super) fn remedy(&self, endpoint: &TierEndpoint, failure: &Failure) -> Option<Remedy> {
        match failure.reason {
            Reason::Unavailable if internal::was_on_an_old_connection(failure) => {
                Some(Remedy::Reconnect)
            }
            Reason::ContextOverflow => Window::new(endpoint, self.view())
                .last_resort()
                .map(|_| Remedy::LowerOutputLimit),
            Reason::BadRequest
                if self.is_by_schema() && self.tier.capability().supports_tools() =>
            {
                Some(Remedy::DropSchema)
            }
            _ => None,
        }
    }
}
