//! A reply on its way back to a client of the same protocol: what is sent when.
//!
//! Events wait until the first output, so that a tier can be replaced unseen. From the first call
//! or the end on, they wait until the whole reply is known to be good.

use std::collections::HashSet;
use std::mem;

use super::marks::{Mark, random_word};
use super::{Frames, Inbound, Object, Pass, Stamp, inbound};
use crate::original::Original;
use crate::reply::Written;
use crate::secrets::Secrets;
use crate::wire::decoder::Tap;
use crate::wire::partial::MAX_REPLY_BYTES;
use crate::wire::{Target, oversized};
use crate::{Exchange, Failure, Reply};

/// An event is several times the size of the text in it.
const MAX_HELD_BYTES: usize = 4 * MAX_REPLY_BYTES;

pub(crate) struct Passage<'a> {
    exchange: &'a Exchange<'a>,
    original: &'a Original,
    protocol: &'static dyn Inbound,
    pass: Box<dyn Pass>,
    conduit: Conduit<'a>,
    is_streamed: bool,
    /// A plain reply, once it has come.
    body: Option<String>,
}

/// What an event means for its own release and that of later ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// It goes when those before it have gone.
    Other,
    /// It has text or reasoning to show.
    Output,
    /// It opens a call.
    Call,
    /// It is part of the stream's normal end.
    End,
}

impl Flow {
    /// White space alone is no output, since the reply may yet turn out empty.
    pub(crate) fn of_text(text: &str) -> Self {
        if text.trim().is_empty() {
            Self::Other
        } else {
            Self::Output
        }
    }
}

/// Where a protocol puts the events that it has adapted.
pub(crate) struct Conduit<'a> {
    pub(crate) stamp: Stamp,
    pub(crate) model: String,
    /// Whether the output limit cut the reply off, so that none of its calls may be sent.
    pub(crate) is_cut: bool,
    pub(crate) written: Written,
    pub(crate) frames: Frames,
    secrets: &'a Secrets,
    call_ids: HashSet<String>,
    has_output: bool,
    /// The places in the frames where the calls and the end begin.
    calls_at: Option<usize>,
    end_at: Option<usize>,
    suspect: Option<Suspect>,
}

/// The latest deltas, while their text ends in what may be the start of a key.
struct Suspect {
    at: usize,
    text: String,
}

impl<'a> Passage<'a> {
    /// `None` unless the request was forwarded. A server that streams unasked has its reply
    /// translated too, since events cannot be joined without knowing all their fields.
    pub(crate) fn of(
        target: &Target,
        exchange: &'a Exchange<'a>,
        secrets: &'a Secrets,
        is_streamed: bool,
    ) -> Option<Self> {
        let original = target.original(exchange)?;
        if is_streamed && !original.streams {
            return None;
        }
        // Reasoning may be tied to the messages before it, and the client lacks the gate's.
        let is_returnable = exchange.messages().len() == original.messages;
        let protocol = inbound(original.api);
        Some(Self {
            exchange,
            original,
            protocol,
            pass: protocol.pass(),
            conduit: Conduit {
                stamp: Stamp::new(Mark::new(exchange.issuer, is_returnable)),
                model: target.name().to_owned(),
                is_cut: false,
                written: Written::default(),
                frames: Frames::new(original.wants_usage),
                secrets,
                call_ids: HashSet::new(),
                has_output: false,
                calls_at: None,
                end_at: None,
                suspect: None,
            },
            is_streamed,
            body: None,
        })
    }
}

impl Tap for Passage<'_> {
    fn whole(&mut self, body: &str, is_cut: bool) {
        // An error that was decoded holds a call which its host refused.
        if let Some(mut body) = Object::parse(body).filter(|body| !body.has("error")) {
            self.conduit.is_cut = is_cut;
            self.pass.whole(&mut body, &mut self.conduit);
            self.body = Some(body.to_string());
        }
    }

    fn event(&mut self, data: &str, text: Option<&str>, is_cut: bool) -> Result<(), Failure> {
        self.conduit.is_cut = is_cut;
        if let Some(name) = self.pass.unchanged_text_event()
            && let Some(text) = text.filter(|text| self.conduit.is_clear(text))
        {
            self.conduit.note(Flow::of_text(text));
            self.conduit.frames.named(name, data);
        } else if let Some(mut event) = Object::parse(data).filter(|event| !event.has("error")) {
            self.pass.event(&mut event, &mut self.conduit);
        }
        if self.original.is_live && self.conduit.has_output {
            self.conduit.release(&mut self.exchange.progress().frames);
        }
        if self.conduit.frames.text.len() > MAX_HELD_BYTES {
            return Err(oversized());
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, reply: &Reply) -> Option<Written> {
        let conduit = &mut self.conduit;
        let mut text = if self.is_streamed {
            conduit.drop_calls_if_cut();
            self.pass.end(reply, conduit);
            mem::take(&mut conduit.frames.text)
        } else if self.original.streams {
            let body = Object::parse(self.body.as_deref()?)?;
            self.protocol.rest(&body, false, &mut conduit.frames);
            mem::take(&mut conduit.frames.text)
        } else {
            self.body?
        };
        conduit.secrets.mask(&mut text);
        Some(Written {
            text,
            ..self.conduit.written
        })
    }
}

impl Conduit<'_> {
    pub(crate) fn send(&mut self, flow: Flow, event: &Object<'_>) {
        self.suspect = None;
        self.send_delta(flow, event);
    }

    /// Sends an event that has been [screened](Self::screen), and whose text the next may continue.
    pub(crate) fn send_delta(&mut self, flow: Flow, event: &Object<'_>) {
        self.note(flow);
        self.frames.event(event);
    }

    /// Looks for a key that is split between the text in this field and earlier deltas. If there is
    /// one, those deltas are taken back, and the field gets all their text with the key masked.
    pub(crate) fn screen(&mut self, delta: &mut Object<'_>, field: &str) {
        let piece = delta.text(field);
        if self.is_clear(&piece) || piece.is_empty() {
            return;
        }
        let Suspect { at, mut text } = self.suspect.take().unwrap_or(Suspect {
            at: self.frames.text.len(),
            text: String::new(),
        });
        text.push_str(&piece);
        let unmasked = text.clone();
        self.secrets.mask(&mut text);
        if text != unmasked {
            self.frames.text.truncate(at);
            self.calls_at = self.calls_at.map(|calls_at| calls_at.min(at));
            self.end_at = self.end_at.map(|end_at| end_at.min(at));
            delta.set(field, &text);
        }
        if self.secrets.safe_prefix(&text) < text.len() {
            self.suspect = Some(Suspect { at, text });
        }
    }

    /// The id to hand out for the reply's next call. Some servers give none, or the same to all.
    pub(crate) fn call_id(&mut self, bare: &str) -> String {
        if !bare.is_empty() && self.call_ids.insert(bare.to_owned()) {
            self.stamp.id(bare)
        } else {
            self.stamp.id(&random_word(9))
        }
    }

    pub(crate) fn send_before_the_end(&mut self, event: &Object<'_>) {
        let text = &mut self.frames.text;
        let end = text.split_off(self.end_at.unwrap_or(text.len()));
        self.frames.event(event);
        self.end_at = self.end_at.map(|_| self.frames.text.len());
        self.frames.text.push_str(&end);
    }

    /// Keeps an item for later requests to refer to.
    pub(crate) fn remember(&mut self, item: &Object<'_>) {
        let mut json = item.to_string();
        self.secrets.mask(&mut json);
        let id = item.text("id").into_owned();
        self.written.items.push((id, json));
    }

    /// Whether a delta with this text is sure to hold no part of a key.
    fn is_clear(&self, text: &str) -> bool {
        !self.secrets.could_be_in_a_reply()
            || (self.suspect.is_none() && self.secrets.cannot_start_in(text))
    }

    /// Takes note of what the next event means.
    fn note(&mut self, flow: Flow) {
        let at = self.frames.text.len();
        let is_holding = self.calls_at.is_some() || self.end_at.is_some();
        match flow {
            Flow::Other => {}
            Flow::Output => self.has_output |= !is_holding,
            Flow::Call => self.calls_at = self.calls_at.or(Some(at)),
            Flow::End => self.end_at = self.end_at.or(Some(at)),
        }
    }

    /// Moves the events that need not wait to `out`.
    fn release(&mut self, out: &mut String) {
        let suspect_at = self.suspect.as_mut().map(|suspect| &mut suspect.at);
        let mut holds = [self.calls_at.as_mut(), self.end_at.as_mut(), suspect_at];
        let first_hold = holds.iter().flatten().map(|at| **at).min();
        let length = first_hold.unwrap_or(self.frames.text.len());
        for at in holds.iter_mut().flatten() {
            **at -= length;
        }
        let released = self.frames.text.drain(..length);
        if self.secrets.could_be_in_a_reply() {
            let mut released = released.as_str().to_owned();
            self.secrets.mask(&mut released);
            out.push_str(&released);
        } else {
            out.push_str(released.as_str());
        }
    }

    fn drop_calls_if_cut(&mut self) {
        if self.is_cut
            && let (Some(calls_at), Some(end_at)) = (self.calls_at, self.end_at)
            && calls_at < end_at
        {
            self.frames.text.replace_range(calls_at..end_at, "");
            self.end_at = Some(calls_at);
        }
    }
}
