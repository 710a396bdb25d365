//! From the bytes of a successful response to a reply, however the bytes are split.

use std::mem;

use serde_json::Value;

#[cfg(feature = "bedrock")]
use super::converse::Frames;
use super::lenient::undecodable;
use super::partial::{MAX_REPLY_BYTES, PartialReply, Stage, oversized};
use super::sse::Framer;
use super::{Kind, Protocol, Target, classify};
use crate::reply::Written;
use crate::secrets::Secrets;
use crate::{Exchange, Failure, Reason, Reply};

pub(crate) struct Decoder<'a> {
    protocol: &'static dyn Protocol,
    exchange: &'a Exchange<'a>,
    partial: PartialReply<'a>,
    body: Body,
    /// The schema from before its optional fields were made nullable, if they were.
    schema_with_nulls: Option<&'a Value>,
    tap: MaybeTap<'a>,
}

/// Sees each part of a response once it has been decoded without error. `is_cut` says whether the
/// output limit is known to have cut the reply off.
pub(super) trait Tap: Send {
    fn whole(&mut self, body: &str, is_cut: bool);

    /// `text` is the event's, if that is known to be all that it holds.
    fn event(&mut self, data: &str, text: Option<&str>, is_cut: bool) -> Result<(), Failure>;

    /// Gives what is left for the client, or `None` if the response is not fit to be passed on.
    fn finish(self: Box<Self>, reply: &Reply) -> Option<Written>;
}

type MaybeTap<'a> = Option<Box<dyn Tap + 'a>>;

/// How far a reply has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) stage: Stage,
    bytes: usize,
}

enum Body {
    Plain(Vec<u8>),
    Streamed {
        framer: Framer,
        any_bytes: bool,
    },
    #[cfg(feature = "bedrock")]
    Framed(Frames),
}

impl Body {
    fn stream_of(protocol: &dyn Protocol) -> Self {
        match protocol.kind() {
            #[cfg(feature = "bedrock")]
            Kind::Converse => Self::Framed(Frames::new()),
            _ => Self::Streamed {
                framer: Framer::default(),
                any_bytes: false,
            },
        }
    }
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(
        target: &Target,
        exchange: &'a Exchange<'a>,
        secrets: &'a Secrets,
        streamed: bool,
    ) -> Self {
        let decoder = Self {
            protocol: target.host.protocol,
            exchange,
            partial: PartialReply::new(exchange, secrets, target.output_limit(exchange), streamed),
            schema_with_nulls: target.schema_with_nulls(exchange),
            body: if streamed {
                Body::stream_of(target.host.protocol)
            } else {
                Body::Plain(Vec::new())
            },
            tap: None,
        };
        #[cfg(feature = "inbound")]
        if let Some(passage) = super::inbound::Passage::of(target, exchange, secrets, streamed) {
            return decoder.tapped(Box::new(passage));
        }
        decoder
    }

    /// The client gets the text as it was written, so the gate must see it so too.
    #[cfg(feature = "inbound")]
    fn tapped(mut self, tap: Box<dyn Tap + 'a>) -> Self {
        self.partial.opening = super::chat::Opening::verbatim();
        Self {
            schema_with_nulls: None,
            tap: Some(tap),
            ..self
        }
    }

    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        match &mut self.body {
            Body::Plain(body) if body.len() + chunk.len() > MAX_REPLY_BYTES => Err(oversized()),
            Body::Plain(body) => {
                // Some servers send white space to keep the connection open.
                let chunk = if body.is_empty() {
                    chunk.trim_ascii_start()
                } else {
                    chunk
                };
                body.extend_from_slice(chunk);
                if body.starts_with(b"{") {
                    self.exchange.progress().output_bytes = body.len();
                }
                Ok(())
            }
            Body::Streamed { framer, any_bytes } => {
                *any_bytes |= !chunk.is_empty();
                framer.feed(chunk, |data| {
                    event(self.protocol, data, &mut self.partial, &mut self.tap)
                })
            }
            #[cfg(feature = "bedrock")]
            Body::Framed(frames) => frames.feed(chunk, &mut self.partial),
        }
    }

    pub(crate) fn position(&self) -> Position {
        Position {
            stage: self.partial.stage(),
            bytes: self.partial.size(),
        }
    }

    /// Takes the end of the body.
    pub(crate) fn finish(self) -> Result<Reply, Failure> {
        let Self {
            protocol,
            exchange,
            mut partial,
            body,
            schema_with_nulls,
            mut tap,
        } = self;
        match body {
            Body::Plain(body) => whole(protocol, &body, exchange, &mut partial, &mut tap)?,
            Body::Streamed {
                any_bytes: false, ..
            } => return Err(undecodable("the body is empty")),
            Body::Streamed { framer, .. } => end_stream(protocol, framer, &mut partial, &mut tap)?,
            #[cfg(feature = "bedrock")]
            Body::Framed(frames) if frames.is_empty() => {
                return Err(undecodable("the body is empty"));
            }
            #[cfg(feature = "bedrock")]
            Body::Framed(_) => require_an_end(&partial)?,
        }
        protocol.end(&mut partial);
        if let Some(schema) = schema_with_nulls {
            partial.drop_nulls(schema);
        }
        let mut reply = partial.into_reply()?;
        reply.written = tap.and_then(|tap| tap.finish(&reply)).map(Box::new);
        Ok(reply)
    }
}

fn whole(
    protocol: &dyn Protocol,
    body: &[u8],
    exchange: &Exchange<'_>,
    partial: &mut PartialReply<'_>,
    tap: &mut MaybeTap<'_>,
) -> Result<(), Failure> {
    let body = str::from_utf8(body).map_err(undecodable)?;
    // The body's size stands for its output only if it cannot be read.
    let body_bytes = mem::take(&mut exchange.progress().output_bytes);
    protocol.whole(body, partial).inspect_err(|failure| {
        if failure.reason == Reason::BadResponse {
            exchange.progress().output_bytes = body_bytes;
        }
    })?;
    if let Some(tap) = tap {
        tap.whole(body, partial.is_cut());
    }
    Ok(())
}

fn event(
    protocol: &dyn Protocol,
    data: &[u8],
    partial: &mut PartialReply<'_>,
    tap: &mut MaybeTap<'_>,
) -> Result<(), Failure> {
    let data = data.trim_ascii();
    if data.is_empty() || partial.stage() == Stage::Closed {
        return Ok(());
    }
    if data == b"[DONE]" {
        // Gateways add this to every protocol, but only in Chat Completions does it make a reply
        // whole.
        if protocol.kind() == Kind::Chat {
            partial.close();
        }
        return Ok(());
    }
    let data = str::from_utf8(data).map_err(undecodable)?;
    let text = partial.template.text_of(data);
    match text {
        Some(text) => protocol.text(text, partial),
        None => protocol.event(data, partial)?,
    }
    partial.check_size()?;
    match tap {
        Some(tap) => tap.event(data, text, partial.is_cut()),
        None => Ok(()),
    }
}

fn end_stream(
    protocol: &dyn Protocol,
    mut framer: Framer,
    partial: &mut PartialReply<'_>,
    tap: &mut MaybeTap<'_>,
) -> Result<(), Failure> {
    // A last event may lack its blank line. If it is not whole JSON, that is where the stream was
    // cut.
    framer.feed(b"\n\n", |data| {
        let whole =
            data == b"[DONE]" || serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok();
        if whole {
            event(protocol, data, partial, tap)
        } else {
            Ok(())
        }
    })?;
    let stray = String::from_utf8_lossy(framer.stray());
    // Vertex may wrap an error in a list.
    let is_json = stray.starts_with(['{', '[']);
    if partial.stage() == Stage::Closed && !stray.starts_with('{') {
        Ok(())
    } else if is_json && stray.contains("\"error\"") {
        Err(classify(None, &stray))
    } else if !stray.is_empty() && !"data:".starts_with(&*stray) && !"event:".starts_with(&*stray) {
        Err(undecodable(format_args!("this is not an event: {stray}")))
    } else {
        require_an_end(partial)
    }
}

fn require_an_end(partial: &PartialReply<'_>) -> Result<(), Failure> {
    if partial.stage() == Stage::Open {
        let why = "the stream ended before the reply was complete";
        return Err(Failure::new(Reason::Unavailable, why));
    }
    Ok(())
}
