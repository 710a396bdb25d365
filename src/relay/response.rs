//! What a client is sent.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use tierline_providers::internal::{Original, Writer};

use super::answering::Answer;
use super::pace::Pace;
use super::{ItemCache, RelayError};
use crate::Events;
use crate::chain::{Outlet, Speaker};
use crate::record::{Event, Fallback};

/// The tier that answered a model request, and the fallbacks on the way to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Served {
    /// The tier's id.
    pub tier: Arc<str>,
    /// Each time the chain moved past a tier.
    pub fallbacks: Vec<Fallback>,
    /// What the route's [`may_omit`](super::Route::may_omit) let the translation leave out.
    pub omitted: Vec<String>,
}

/// Turns a reply into a body.
pub(super) struct Response {
    writer: Writer,
    /// Where the reply's items are remembered, unless the client said not to.
    items: Option<ItemCache>,
}

impl Served {
    fn by(speaker: &Speaker, fallbacks: Vec<Fallback>) -> Self {
        Self {
            tier: speaker.tier.clone(),
            fallbacks,
            omitted: speaker.omitted.clone(),
        }
    }
}

impl Response {
    pub(super) fn new(original: Arc<Original>, items: Option<ItemCache>) -> Self {
        Self {
            writer: Writer::new(original),
            items,
        }
    }

    /// All of the body that has not been sent yet.
    pub(super) fn end(
        &mut self,
        ended: Result<Answer, RelayError>,
    ) -> Result<(Served, String), RelayError> {
        let answer = ended?;
        let Speaker { model, issuer, .. } = &*answer.speaker;
        let translate = || {
            self.writer
                .finish(model, issuer, &answer.reply, answer.usage)
        };
        let written = answer.written.unwrap_or_else(translate);
        if let Some(items) = &self.items {
            items.remember(written.items);
        }
        Ok((Served::by(&answer.speaker, answer.fallbacks), written.text))
    }
}

/// The body of a streamed response, as a `Stream`. Each item is a frame: text that holds whole
/// server-sent events. Output that comes within 5 ms of one frame is gathered for the next, and
/// waits for 10 ms at most.
///
/// The work goes on only while this is read, as with [`Events`]. An error is the last item. If the
/// response's status has been sent by then, send [`error_frame`](Self::error_frame) for it.
#[must_use = "nothing happens until the frames are read"]
pub struct Frames {
    /// `None` once the work has ended.
    events: Option<Events<Result<Answer, RelayError>>>,
    ended: Option<Result<Answer, RelayError>>,
    outlet: Arc<Outlet>,
    pace: Pace,
    response: Response,
    fallbacks: Vec<Fallback>,
    served: Option<Served>,
}

impl Frames {
    pub(super) fn new(
        events: Events<Result<Answer, RelayError>>,
        outlet: Arc<Outlet>,
        response: Response,
    ) -> Self {
        Self {
            events: Some(events),
            ended: None,
            outlet,
            pace: Pace::default(),
            response,
            fallbacks: Vec::new(),
            served: None,
        }
    }

    /// The tier that is answering. It is known from the first frame on.
    pub fn served(&self) -> Option<&Served> {
        self.served.as_ref()
    }

    /// The frame that reports `error` in this stream's protocol.
    pub fn error_frame(&mut self, error: &RelayError) -> String {
        self.response.writer.error(&error.complaint)
    }

    /// Takes the work as far as it can go now.
    fn drive(&mut self, cx: &mut Context<'_>) {
        while let Some(events) = &mut self.events {
            match Pin::new(&mut *events).poll_next(cx) {
                Poll::Pending => return,
                Poll::Ready(Some(Event::Fallback(fallback))) => self.fallbacks.push(fallback),
                Poll::Ready(Some(_)) => {}
                Poll::Ready(None) => {
                    let stalled =
                        |error: crate::Error| Err(RelayError::new(408, error.to_string()));
                    self.ended = Some(events.take_result().unwrap_or_else(stalled));
                    self.events = None;
                }
            }
        }
    }

    fn take_output(&mut self) -> Option<String> {
        let (speaker, unsent) = self.outlet.drain()?;
        if self.served.is_none() {
            self.served = Some(Served::by(&speaker, self.fallbacks.clone()));
        }
        let writer = &mut self.response.writer;
        if unsent.frames.is_empty() {
            return Some(writer.text(&speaker.model, &speaker.issuer, &unsent.text));
        }
        writer.passed(&unsent.frames);
        Some(unsent.frames)
    }
}

impl Stream for Frames {
    type Item = Result<String, RelayError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        this.drive(cx);
        if this.events.is_some() {
            match this.outlet.bytes_ready() {
                0 => return Poll::Pending,
                bytes => ready!(this.pace.poll_turn(bytes, cx)),
            }
        }
        if let Some(output) = this.take_output() {
            if let Some(events) = &mut this.events {
                events.leave();
            }
            return Poll::Ready(Some(Ok(output)));
        }
        Poll::Ready(this.ended.take().map(|ended| {
            let (served, rest) = this.response.end(ended)?;
            this.served.get_or_insert(served);
            Ok(rest)
        }))
    }
}

impl fmt::Debug for Frames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frames")
            .field("served", &self.served)
            .finish_non_exhaustive()
    }
}
