//! What a reader is shown of one attempt.

use std::sync::Arc;

use tierline_providers::internal::{self, Channel, Delta};

use super::request::ChainRequest;
use crate::providers::Reply;
use crate::record::{Event, Offer};

pub(super) struct Shown<'a> {
    asked: &'a ChainRequest<'a>,
    /// The submission tool, if the reply's text stands for a call to it.
    pub(super) by_schema: Option<&'a Offer>,
    has_text: bool,
    has_reasoning: bool,
    /// The calls of which something was shown.
    calls: Vec<usize>,
}

impl ChainRequest<'_> {
    /// Shows a reply that was held back from the reader, or taken back.
    pub(crate) fn show_whole(&self, reply: &Reply) {
        Shown::new(self, false).complete(reply);
    }
}

impl<'a> Shown<'a> {
    pub(super) fn new(asked: &'a ChainRequest<'a>, is_by_schema: bool) -> Self {
        Self {
            asked,
            by_schema: asked.submission.filter(|_| is_by_schema),
            has_text: false,
            has_reasoning: false,
            calls: Vec::new(),
        }
    }

    pub(super) fn show(&mut self, deltas: impl Iterator<Item = Delta>) {
        let log = self.asked.log;
        log.show(deltas.map(|delta| self.event(delta)));
    }

    /// Shows the text and the calls that did not come as deltas.
    pub(super) fn complete(&mut self, reply: &Reply) {
        if !self.asked.log.has_reader() {
            return;
        }
        let mut events = Vec::new();
        if !self.has_text {
            let text = reply.text();
            events.extend((!text.is_empty()).then_some(Event::Text { text }));
        }
        for (index, call) in reply.calls().enumerate() {
            if !self.calls.contains(&index) {
                events.push(self.arguments(index, call.name(), call.arguments().to_owned()));
            }
        }
        self.asked.log.show(events);
    }

    pub(super) fn take_back(&self) {
        if let Some(outlet) = self.asked.outlet {
            outlet.take_back();
        }
        if self.has_text || self.has_reasoning || !self.calls.is_empty() {
            self.asked.log.show([Event::Discard]);
        }
    }

    fn event(&mut self, Delta { channel, text }: Delta) -> Event {
        match (channel, self.by_schema) {
            (Channel::Text, None) => {
                self.has_text = true;
                Event::Text { text }
            }
            (Channel::Reasoning, _) => {
                self.has_reasoning = true;
                Event::Reasoning { text }
            }
            (Channel::Text, Some(submission)) => self.arguments(0, submission.spec.name(), text),
            (Channel::Arguments { index, tool }, _) => self.arguments(index, &tool, text),
        }
    }

    fn arguments(&mut self, index: usize, name: &str, text: String) -> Event {
        if !self.calls.contains(&index) {
            self.calls.push(index);
        }
        let tools = internal::view(self.asked.request).tools;
        let tool = internal::tool_meant(name, tools).map_or(name, |tool| tool.name());
        let submission = self.asked.submission;
        let submission = submission.filter(|offer| offer.spec.name() == tool);
        Event::Arguments {
            tool: Arc::from(tool),
            index,
            text,
            deliverable_at: submission.map(Offer::deliverable_at),
        }
    }
}
