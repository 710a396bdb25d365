//! How one request's prompt and reply share one endpoint's window.

use tierline_providers::internal::{self, View};

use super::estimate::BYTES_PER_TOKEN;
use super::tier::TierEndpoint;
use crate::providers::{Setting, Usage};
use crate::record::Amount;

/// Real text has about four bytes to a token. Counting six keeps the estimate below the truth, so
/// that only a request that is clearly too large is skipped.
const MOST_BYTES_PER_TOKEN: usize = 6;
/// What a chat template adds to each message, and once more for the system prompt and the reply.
const TOKENS_PER_MESSAGE: usize = 32;
/// The most that a provider adds to a prompt to explain its tools.
const TOKENS_FOR_TOOLS: usize = 1024;
const SHORTEST_USEFUL_REPLY: u32 = 256;

pub(super) struct Window<'a> {
    endpoint: &'a TierEndpoint,
    request: View<'a>,
    tokens: u32,
    prompt_bytes: usize,
    /// The tier's output limit, or the caller's if that is lower.
    limit: u32,
    is_callers_limit: bool,
}

impl<'a> Window<'a> {
    pub(super) fn new(endpoint: &'a TierEndpoint, request: View<'a>) -> Self {
        let own = internal::output_limit(&endpoint.spec);
        let callers = request.settings.iter().find_map(|setting| match setting {
            Setting::MaxOutputTokens(tokens) => Some(*tokens),
            _ => None,
        });
        Self {
            endpoint,
            request,
            tokens: endpoint.spec.window_tokens(),
            prompt_bytes: request.prompt_bytes(),
            limit: callers.map_or(own, |callers| callers.min(own)),
            is_callers_limit: callers.is_some(),
        }
    }

    /// Why the request clearly does not fit, if it does not.
    pub(super) fn overflow(&self) -> Option<String> {
        let prompt = self.prompt_bytes / MOST_BYTES_PER_TOKEN;
        let (window, reply) = (self.tokens, self.least_limit());
        let size =
            || format!("the request has at least {prompt} tokens, and the window is {window}");
        if prompt > window as usize {
            Some(size())
        } else if self.left_by(prompt) < reply && self.takes(reply) {
            Some(format!("{}, of which a reply needs {reply}", size()))
        } else {
            None
        }
    }

    /// The output limit to set on an attempt. With `None` the endpoint uses its own.
    pub(super) fn output_limit(&self) -> Option<u32> {
        let room = self.left_by(self.prompt_bytes / BYTES_PER_TOKEN + self.template_tokens());
        let lowered = room.max(self.least_limit());
        if lowered < self.limit && self.takes(lowered) {
            return Some(lowered);
        }
        self.is_callers_limit.then_some(self.limit)
    }

    /// A lower limit than [`output_limit`](Self::output_limit), for when the provider has called
    /// that an overflow. There is none if the limit cannot have been the cause.
    pub(super) fn last_resort(&self) -> Option<u32> {
        let sent = self.output_limit().unwrap_or(self.limit);
        let least = self.least_limit();
        // No text has more tokens than bytes, but the tokens of a file are not estimated.
        let load = self.request.load;
        let may_be_cause = load.images || load.pdfs || self.left_by(self.prompt_bytes) < sent;
        (may_be_cause && least < sent && self.takes(least)).then_some(least)
    }

    /// The most that an attempt can use.
    pub(super) fn worst_case(&self) -> Amount {
        let View {
            load,
            tools,
            original,
            ..
        } = self.request;
        // No text has more tokens than bytes. A file, or a hosted tool's work, may have any number.
        let has_hosted_tools = original.is_some_and(|original| original.has_hosted_tools);
        let input = if load.images || load.pdfs || has_hosted_tools {
            u64::from(self.tokens)
        } else {
            let for_tools = if tools.is_empty() {
                0
            } else {
                TOKENS_FOR_TOOLS
            };
            let as_written = original.map_or(0, |original| original.body.len());
            let most = self.prompt_bytes.max(as_written) + self.template_tokens() + for_tools;
            u64::from(self.tokens).min(most as u64)
        };
        let fresh = Usage::new(input, self.limit.into());
        let mut cached = fresh;
        cached.cache_write_tokens = Some(input);
        let price = self.endpoint.spec.price();
        let cost = |usage| {
            price
                .and_then(|price| price.cost(usage))
                .unwrap_or_default()
        };
        Amount {
            tokens: input + u64::from(self.limit),
            cost: cost(&fresh).max(cost(&cached)),
        }
    }

    fn template_tokens(&self) -> usize {
        TOKENS_PER_MESSAGE * (self.request.messages.len() + 2)
    }

    /// The least room that is worth sending a request for.
    fn least_limit(&self) -> u32 {
        let useful = SHORTEST_USEFUL_REPLY.max(self.tokens / 16);
        useful.min(self.tokens.div_ceil(2)).min(self.limit)
    }

    fn left_by(&self, prompt_tokens: usize) -> u32 {
        let prompt_tokens = u32::try_from(prompt_tokens).unwrap_or(u32::MAX);
        self.tokens.saturating_sub(prompt_tokens)
    }

    /// An adapter that cannot be told a limit is sent any prompt that fits its window.
    fn takes(&self, limit: u32) -> bool {
        let setting = Setting::MaxOutputTokens(limit);
        let adapter = &self.endpoint.adapter;
        adapter.check_setting(&setting, self.request.tools).is_ok()
    }
}
