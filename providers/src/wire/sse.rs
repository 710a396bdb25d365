//! Server-sent event framing.
//!
//! This is not a crate because it must do three things at once: cap an event's size, lend out an
//! event that lies within one chunk without copying it, and keep the lines that are not fields,
//! where Gemini puts its mid-stream errors.

use std::mem;

use super::partial::{MAX_REPLY_BYTES, oversized};
use crate::Failure;

const MAX_STRAY_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Framer {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// The data of an event whose blank line has not arrived, with a newline after each field.
    data: Vec<u8>,
    stray: Vec<u8>,
    /// Whether the last chunk ended in a carriage return, whose line feed may open the next.
    split_crlf: bool,
}

impl Framer {
    /// Calls `on_event` with the data of each event that `chunk` completes.
    pub(super) fn feed(
        &mut self,
        mut chunk: &[u8],
        mut on_event: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Some(&last) = chunk.last() else {
            return Ok(());
        };
        if mem::replace(&mut self.split_crlf, last == b'\r') {
            chunk = chunk.strip_prefix(b"\n").unwrap_or(chunk);
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) {
            let (line, rest) = chunk.split_at(end);
            chunk = skip_line_end(rest).unwrap_or_default();
            if !self.line.is_empty() {
                let mut whole = mem::take(&mut self.line);
                whole.extend_from_slice(line);
                self.take_line(&whole, &mut on_event)?;
            } else if self.data.is_empty()
                && let Some(data) = data_of(line)
                && let Some(after_blank) = skip_line_end(chunk)
            {
                chunk = after_blank;
                on_event(data)?;
            } else {
                self.take_line(line, &mut on_event)?;
            }
        }
        self.line.extend_from_slice(chunk);
        if self.line.len() + self.data.len() > MAX_REPLY_BYTES {
            Err(oversized())
        } else {
            Ok(())
        }
    }

    /// What is not part of any event, such as an HTML page or a bare JSON error.
    pub(super) fn stray(&self) -> &[u8] {
        self.stray.trim_ascii()
    }

    fn take_line(
        &mut self,
        line: &[u8],
        on_event: &mut impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if line.is_empty() {
            if let Some((_newline, data)) = mem::take(&mut self.data).split_last() {
                on_event(data)?;
            }
        } else if let Some(data) = data_of(line) {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if !is_other_field(line) {
            let room = MAX_STRAY_BYTES.saturating_sub(self.stray.len());
            self.stray.extend(line.iter().chain(b"\n").take(room));
        }
        Ok(())
    }
}

fn skip_line_end(bytes: &[u8]) -> Option<&[u8]> {
    match bytes {
        [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] => Some(rest),
        _ => None,
    }
}

fn data_of(line: &[u8]) -> Option<&[u8]> {
    let value = line.strip_prefix(b"data:")?;
    Some(value.strip_prefix(b" ").unwrap_or(value))
}

fn is_other_field(line: &[u8]) -> bool {
    [&b"event:"[..], b":", b"id:", b"retry:"]
        .iter()
        .any(|name| line.starts_with(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(stream: &str, chunk_size: usize) -> Vec<String> {
        let (mut framer, mut events) = (Framer::default(), Vec::new());
        for chunk in stream.as_bytes().chunks(chunk_size) {
            let keep = |data: &[u8]| {
                events.push(String::from_utf8_lossy(data).into_owned());
                Ok(())
            };
            framer.feed(chunk, keep).unwrap();
        }
        events
    }

    #[test]
    fn any_line_end_and_any_split_frame_alike() {
        let stream =
            "\u{feff}data: é\n\n: ping\n\nevent: x\ndata:a\ndata: b\n\nid: 1\ndata: c\n\ndata: cut";
        for line_end in ["\n", "\r\n", "\r"] {
            for chunk_size in 1..=stream.len() + 20 {
                assert_eq!(
                    events(&stream.replace('\n', line_end), chunk_size),
                    ["é", "a\nb", "c"]
                );
            }
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        for piece in [
            vec![b'x'; 1 << 20],
            [&b"data: "[..], &vec![b'x'; 1 << 20], b"\n"].concat(),
        ] {
            let mut framer = Framer::default();
            let accepted = (0..100)
                .take_while(|_| framer.feed(&piece, |_| Ok(())).is_ok())
                .count();
            assert!(accepted <= 32, "{accepted} MiB were buffered");
        }
    }
}
