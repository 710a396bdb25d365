//! The lines of a batch. A bad line is a failed job, and costs no other line.

use std::collections::HashSet;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use futures_util::{Stream, stream};
use serde_json::{Map, Value};
use tierline::Error;
use tierline::providers::Content;
use tokio::io::{AsyncBufRead, AsyncBufReadExt as _, AsyncReadExt as _};

use crate::{input, terminal};

const MAX_LINE_BYTES: usize = 16 << 20;
/// Every line may bring new keys, and the memory of them must not grow with the batch.
const MAX_KEYS_WARNED_OF: usize = 1000;

pub(crate) struct Job {
    pub(super) line: u64,
    /// Null if the line has none.
    pub(super) id: Value,
    /// What the line asks for, or what is wrong with it.
    request: Result<Request, String>,
}

#[derive(Clone)]
struct Request {
    prompt: String,
    attach: Vec<PathBuf>,
}

impl Job {
    /// The prompt, with the files that the line attaches.
    pub(crate) async fn input(&self) -> Result<Vec<Content>, Error> {
        let request = self.request.clone().map_err(|fault| self.error(fault))?;
        let input = input::compose(request.prompt, request.attach).await;
        input.map_err(|error| self.error(error))
    }

    pub(super) fn error(&self, fault: impl Display) -> Error {
        Error::bad_input(format!("line {}: {fault}", self.line))
    }
}

/// The jobs in `input`. Cancelling the wait for one loses nothing.
pub(crate) fn read(input: impl AsyncBufRead + Unpin) -> impl Stream<Item = Job> {
    let reader = Reader {
        input,
        line: 0,
        is_broken: false,
        ignored_keys: HashSet::new(),
    };
    stream::unfold(reader, async |mut reader| {
        let job = reader.next().await?;
        Some((job, reader))
    })
}

struct Reader<R> {
    input: R,
    line: u64,
    is_broken: bool,
    ignored_keys: HashSet<String>,
}

enum Line {
    Bytes(Vec<u8>),
    TooLong,
    End,
}

impl<R: AsyncBufRead + Unpin> Reader<R> {
    async fn next(&mut self) -> Option<Job> {
        while !self.is_broken {
            self.line += 1;
            let fields = match self.next_line().await {
                Ok(Line::End) => break,
                Ok(Line::Bytes(bytes)) => match text(&bytes) {
                    Ok("") => continue,
                    text => text.and_then(object),
                },
                Ok(Line::TooLong) => Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)),
                Err(error) => {
                    self.is_broken = true;
                    Err(format!("the input could not be read: {error}"))
                }
            };
            return Some(self.job(fields));
        }
        None
    }

    fn job(&mut self, fields: Result<Map<String, Value>, String>) -> Job {
        let mut id = Value::Null;
        let request = fields.and_then(|mut fields| {
            id = take_id(&mut fields)?;
            let (prompt, attach) = (fields.remove("prompt"), fields.remove("attach"));
            for (key, _) in fields {
                self.ignore(key);
            }
            request(prompt, attach)
        });
        Job {
            line: self.line,
            id,
            request,
        }
    }

    fn ignore(&mut self, key: String) {
        if self.ignored_keys.len() == MAX_KEYS_WARNED_OF || self.ignored_keys.contains(&key) {
            return;
        }
        terminal::warning(format_args!(
            "line {}: the key `{}` is ignored, there and on later lines",
            self.line,
            terminal::excerpt(&key, 80)
        ));
        self.ignored_keys.insert(key);
        if self.ignored_keys.len() == MAX_KEYS_WARNED_OF {
            terminal::warning("any further keys are ignored without a warning");
        }
    }

    async fn next_line(&mut self) -> io::Result<Line> {
        let mut bytes = Vec::new();
        let mut is_too_long = false;
        loop {
            let mut bounded = (&mut self.input).take(MAX_LINE_BYTES as u64 + 1);
            let length = bounded.read_until(b'\n', &mut bytes).await?;
            if length <= MAX_LINE_BYTES || bytes.ends_with(b"\n") {
                break;
            }
            is_too_long = true;
            bytes.clear();
        }
        Ok(if is_too_long {
            Line::TooLong
        } else if bytes.is_empty() {
            Line::End
        } else {
            Line::Bytes(bytes)
        })
    }
}

fn text(line: &[u8]) -> Result<&str, String> {
    match str::from_utf8(line) {
        // UTF-16 can pass for UTF-8, but it is full of zeros.
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').trim()),
        _ => Err("it is not UTF-8: the input must be saved as UTF-8".to_owned()),
    }
}

fn object(text: &str) -> Result<Map<String, Value>, String> {
    match serde_json::from_str(text) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(r#"expected an object with "id" and "prompt""#.to_owned()),
        Err(error) => {
            let cause = error.to_string().replace("line 1 column", "column");
            Err(format!("it is not JSON: {cause}"))
        }
    }
}

fn take_id(fields: &mut Map<String, Value>) -> Result<Value, &'static str> {
    let id = fields.remove("id").unwrap_or_default();
    if id.is_f64() {
        return Err("its `id` is a number that may not come back exactly: write it as a string");
    }
    Ok(id)
}

fn request(prompt: Option<Value>, attach: Option<Value>) -> Result<Request, String> {
    let prompt = match prompt {
        Some(Value::String(prompt)) if !prompt.trim().is_empty() => prompt,
        _ => return Err("`prompt` must be there, and be a string that is not empty".to_owned()),
    };
    let attach = match attach {
        None | Some(Value::Null) => Vec::new(),
        Some(paths) => serde_json::from_value(paths)
            .map_err(|_| r#"`attach` must be a list of paths, such as ["scan.png"]"#)?,
    };
    Ok(Request { prompt, attach })
}
