//! The lines of a batch. A bad line is a failed job, and costs no other line.

use std::io;

use futures_util::{Stream, stream};
use serde_json::Value;
use tierline::Error;
use tokio::io::{AsyncBufRead, AsyncBufReadExt as _, AsyncReadExt as _};

const MAX_LINE_BYTES: usize = 16 << 20;

pub(crate) struct Job {
    pub(super) line: u64,
    /// Null if the line has none.
    pub(super) id: Value,
    pub(crate) prompt: Result<String, String>,
}

impl Job {
    pub(crate) fn error(&self, fault: &str) -> Error {
        Error::bad_input(format!("line {}: {fault}", self.line))
    }

    fn failed(line: u64, fault: String) -> Self {
        Self {
            line,
            id: Value::Null,
            prompt: Err(fault),
        }
    }

    /// `None` for a blank line.
    fn parse(line: u64, bytes: &[u8]) -> Option<Self> {
        let text = match str::from_utf8(bytes) {
            Ok(text) => {
                Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty())?
            }
            Err(_) => return Some(Self::failed(line, "it is not UTF-8".to_owned())),
        };
        let mut fields = match serde_json::from_str(text) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => {
                return Some(Self::failed(
                    line,
                    r#"expected an object with "id" and "prompt""#.to_owned(),
                ));
            }
            Err(error) => {
                let cause = error.to_string().replace("line 1 column", "column");
                return Some(Self::failed(line, format!("it is not JSON: {cause}")));
            }
        };
        if fields.get("id").is_some_and(Value::is_f64) {
            let fault = "its `id` is a number that may not come back exactly: write it as a string";
            return Some(Self::failed(line, fault.to_owned()));
        }
        let prompt = match fields.remove("prompt") {
            Some(Value::String(prompt)) if !prompt.trim().is_empty() => Ok(prompt),
            _ => Err("`prompt` must be there, and be a string that is not empty".to_owned()),
        };
        Some(Self {
            line,
            id: fields.remove("id").unwrap_or_default(),
            prompt,
        })
    }
}

pub(crate) fn read(input: impl AsyncBufRead + Unpin) -> impl Stream<Item = Job> {
    stream::unfold(Some((input, 0)), async |state| {
        let (mut input, mut line) = state?;
        loop {
            line += 1;
            let job = match next_line(&mut input).await {
                Ok(Line::End) => return None,
                Ok(Line::Bytes(bytes)) => Job::parse(line, &bytes),
                Ok(Line::TooLong) => Some(Job::failed(
                    line,
                    format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20),
                )),
                Err(error) => {
                    return Some((
                        Job::failed(line, format!("the input could not be read: {error}")),
                        None,
                    ));
                }
            };
            if let Some(job) = job {
                return Some((job, Some((input, line))));
            }
        }
    })
}

enum Line {
    Bytes(Vec<u8>),
    TooLong,
    End,
}

async fn next_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Line> {
    let mut bytes = Vec::new();
    let mut was_too_long = false;
    while (&mut *input)
        .take(MAX_LINE_BYTES as u64 + 1)
        .read_until(b'\n', &mut bytes)
        .await?
        > MAX_LINE_BYTES
        && !bytes.ends_with(b"\n")
    {
        was_too_long = true;
        bytes.clear();
    }
    Ok(match bytes {
        _ if was_too_long => Line::TooLong,
        bytes if bytes.is_empty() => Line::End,
        bytes => Line::Bytes(bytes),
    })
}
