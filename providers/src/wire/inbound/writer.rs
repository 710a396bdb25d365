//! A reply from a tier of another protocol, as its client is sent it.

use std::mem;
use std::sync::Arc;
use std::time::SystemTime;

use super::marks::{Mark, random_word};
use super::parcel::Parcel;
use super::{Complaint, Frames, Inbound, Object, Stamp, inbound};
use crate::original::{Original, custom_input};
use crate::reply::Written;
use crate::{Api, Finish, Reply, ToolCall, Usage};

/// Writes the response to one request.
pub struct Writer {
    original: Arc<Original>,
    protocol: &'static dyn Inbound,
    frames: Frames,
    /// Set once a stream has begun.
    heading: Option<Heading>,
    /// The text that has been sent.
    shown: String,
}

/// What all parts of one response share.
pub(crate) struct Heading {
    /// Letters and digits that no other response has.
    pub(crate) id: String,
    pub(crate) created: u64,
    pub(crate) model: String,
    pub(crate) stamp: Stamp,
}

/// A reply, in the order in which every protocol is sent it.
pub(crate) struct Translation<'a> {
    pub(crate) heading: &'a Heading,
    pub(crate) request: &'a str,
    pub(crate) text: Option<&'a str>,
    pub(crate) parcel: Option<String>,
    pub(crate) calls: Vec<Call<'a>>,
    pub(crate) is_cut: bool,
    pub(crate) usage: Tokens,
}

pub(crate) struct Call<'a> {
    pub(crate) id: String,
    pub(crate) name: &'a str,
    pub(crate) input: Input<'a>,
}

pub(crate) enum Input<'a> {
    Arguments(&'a str),
    /// For a custom tool.
    Text(String),
}

/// A reply's usage. These protocols cannot say that a count is unknown.
#[derive(Default)]
pub(crate) struct Tokens {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cached: u64,
    pub(crate) cache_write: u64,
    pub(crate) reasoning: u64,
}

impl Writer {
    /// A writer for the response to `original`.
    pub fn new(original: Arc<Original>) -> Self {
        Self {
            protocol: inbound(original.api),
            frames: Frames::new(original.wants_usage),
            original,
            heading: None,
            shown: String::new(),
        }
    }

    /// The events for a piece of text from `model` at the endpoint `issuer`.
    pub fn text(&mut self, model: &str, issuer: &str, delta: &str) -> String {
        let heading = self.heading.get_or_insert_with(|| {
            let heading = Heading::new(model, issuer);
            let opening = Translation {
                text: Some(""),
                ..Translation::empty(&heading, &self.original)
            };
            let whole = self.protocol.whole(&opening);
            let whole = Object::parse(&whole).unwrap_or_default();
            self.protocol.begin(&whole, &mut self.frames);
            heading
        });
        self.protocol.text(heading, delta, &mut self.frames);
        self.shown.push_str(delta);
        mem::take(&mut self.frames.text)
    }

    /// The body of a plain reply, or the rest of a stream.
    pub fn finish(&mut self, model: &str, issuer: &str, reply: &Reply, usage: Usage) -> Written {
        let mut text = reply.text();
        let has_begun = self.heading.is_some();
        if let Some(heading) = &self.heading {
            match text.strip_prefix(&self.shown) {
                Some("") => {}
                Some(rest) => self.protocol.text(heading, rest, &mut self.frames),
                // What was sent cannot be taken back.
                None => text = mem::take(&mut self.shown),
            }
        }
        let heading = self.heading.take();
        let heading = heading.unwrap_or_else(|| Heading::new(model, issuer));
        let mut translation = Translation {
            text: (!text.trim().is_empty()).then_some(&text),
            is_cut: reply.finish() == Finish::Length,
            usage: Tokens::of(usage),
            ..Translation::empty(&heading, &self.original)
        };
        if !translation.is_cut {
            let calls = reply.calls().map(|call| self.call(call, &heading));
            translation.calls = calls.collect();
            let parcel = self.original.returns_reasoning.then(|| Parcel::pack(reply));
            translation.parcel = parcel.flatten().map(|it| heading.stamp.signature(&it));
        }

        let body = self.protocol.whole(&translation);
        let whole = Object::parse(&body).unwrap_or_default();
        let items = whole.objects("output").into_iter();
        let items = items.map(|item| (item.text("id").into_owned(), item.to_string()));
        let items = items.collect();
        let text = if self.original.streams {
            self.protocol.rest(&whole, has_begun, &mut self.frames);
            mem::take(&mut self.frames.text)
        } else {
            body
        };
        Written {
            text,
            items,
            has_other_output: false,
        }
    }

    /// Counts events that reached the client by another way.
    pub fn passed(&mut self, frames: &str) {
        if self.original.api == Api::Responses {
            self.frames.count += frames.matches("\n\n").count() as u64;
        }
    }

    /// The events that end a stream in an error.
    pub fn error(&mut self, complaint: &Complaint) -> String {
        complaint.write_events(self.original.api, &mut self.frames);
        mem::take(&mut self.frames.text)
    }

    fn call<'a>(&self, call: &'a ToolCall, heading: &Heading) -> Call<'a> {
        let is_custom = self.original.is_custom(call.name());
        let text = is_custom.then(|| custom_input(call)).flatten();
        Call {
            id: heading.stamp.id(&format!("call_{}", call.id())),
            name: call.name(),
            input: text.map_or(Input::Arguments(call.arguments()), Input::Text),
        }
    }
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Writer").field(&self.original.api).finish()
    }
}

impl Heading {
    fn new(model: &str, issuer: &str) -> Self {
        let age = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            id: random_word(20),
            created: age.as_secs(),
            model: model.to_owned(),
            stamp: Stamp::new(Mark::new(issuer, false)),
        }
    }
}

impl<'a> Translation<'a> {
    fn empty(heading: &'a Heading, original: &'a Original) -> Self {
        Self {
            heading,
            request: &original.body,
            text: None,
            parcel: None,
            calls: Vec::new(),
            is_cut: false,
            usage: Tokens::default(),
        }
    }
}

impl Tokens {
    fn of(usage: Usage) -> Self {
        Self {
            input: usage.input_tokens.unwrap_or_default(),
            output: usage.output_tokens.unwrap_or_default(),
            cached: usage.cached_tokens.unwrap_or_default(),
            cache_write: usage.cache_write_tokens.unwrap_or_default(),
            reasoning: usage.reasoning_tokens.unwrap_or_default(),
        }
    }

    pub(crate) fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}
