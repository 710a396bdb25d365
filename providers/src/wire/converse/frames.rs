//! Bedrock's binary event stream. AWS's own crate finds the frames and checks their sums.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use bytes::BytesMut;
use serde_json::json;

use super::{decode, errors};
use crate::Failure;
use crate::wire::lenient::undecodable;
use crate::wire::{PartialReply, Stage};

pub(in crate::wire) struct Frames {
    decoder: MessageFrameDecoder,
    unread: BytesMut,
    is_empty: bool,
}

impl Frames {
    pub(in crate::wire) fn new() -> Self {
        Self {
            // Without the limits, a frame that claims to be 4 GiB would be waited for.
            decoder: MessageFrameDecoder::new_with_size_limits(),
            unread: BytesMut::new(),
            is_empty: true,
        }
    }

    /// Whether no byte has arrived.
    pub(in crate::wire) fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Reads each frame that `chunk` completes. Whatever follows the last event is ignored.
    pub(in crate::wire) fn feed(
        &mut self,
        chunk: &[u8],
        partial: &mut PartialReply<'_>,
    ) -> Result<(), Failure> {
        self.is_empty &= chunk.is_empty();
        self.unread.extend_from_slice(chunk);
        while partial.stage() != Stage::Closed {
            let frame = self.decoder.decode_frame(&mut self.unread);
            match frame.map_err(undecodable)? {
                DecodedFrame::Complete(frame) => read(&frame, partial)?,
                DecodedFrame::Incomplete => return Ok(()),
            }
            partial.check_size()?;
        }
        self.unread.clear();
        Ok(())
    }
}

fn read(frame: &Message, partial: &mut PartialReply<'_>) -> Result<(), Failure> {
    let payload = || str::from_utf8(frame.payload()).map_err(undecodable);
    match header(frame, ":message-type") {
        "event" => decode::event(header(frame, ":event-type"), payload()?, partial),
        "exception" => {
            let name = header(frame, ":exception-type");
            Err(errors::read(None, name, payload()?))
        }
        "error" => {
            let body = json!({"message": header(frame, ":error-message")}).to_string();
            Err(errors::read(None, header(frame, ":error-code"), &body))
        }
        _ => Err(undecodable("a frame is neither an event nor an error")),
    }
}

/// A header's text, which is empty if there is no such header.
fn header<'a>(frame: &'a Message, name: &str) -> &'a str {
    let mut headers = frame.headers().iter();
    let found = headers.find(|header| header.name().as_str() == name);
    let text = found.and_then(|header| header.value().as_string().ok());
    text.map_or("", |text| text.as_str())
}

/// One frame as Bedrock would send it, for simulated servers. It is empty if a part is too long for
/// a frame.
pub fn write_frame(headers: &[(&str, &str)], payload: &[u8]) -> Vec<u8> {
    let mut frame = Message::new(payload.to_vec());
    for &(name, value) in headers {
        let value = HeaderValue::String(value.to_owned().into());
        frame = frame.add_header(Header::new(name.to_owned(), value));
    }
    let mut bytes = Vec::new();
    match write_message_to(&frame, &mut bytes) {
        Ok(()) => bytes,
        Err(_) => Vec::new(),
    }
}
