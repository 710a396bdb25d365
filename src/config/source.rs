//! A file's text, and the mistakes that are found in it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Read as _;
use std::path::{self, Path, PathBuf};

use toml::de::DeTable;

use crate::Error;

const MAX_FILE_BYTES: u64 = 4 << 20;

pub(super) struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    /// The offset of each line break.
    breaks: Vec<usize>,
    mistakes: RefCell<Vec<Mistake>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Mistake {
    line: usize,
    message: String,
}

/// The text of the file at `path`.
pub(super) fn read(path: &Path) -> Result<String, Error> {
    let unusable = |why: &dyn Display| Error::setup(format!("{}: {why}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let most = MAX_FILE_BYTES >> 20;
        return Err(unusable(&format!("the file is larger than {most} MiB")));
    }
    match String::from_utf8(bytes) {
        // UTF-16 with no byte order mark can pass for UTF-8, but it is full of zeros.
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(unusable(&"the file must be saved as UTF-8, and is not")),
    }
}

impl<'a> Source<'a> {
    pub(super) fn new(path: &'a Path, text: &'a str) -> Self {
        Self {
            path,
            text,
            breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
            mistakes: RefCell::default(),
        }
    }

    /// The top-level table. Nothing can be said of what follows a syntax error, so that is reported
    /// alone.
    pub(super) fn parse(&self) -> Result<DeTable<'a>, Error> {
        let error = match DeTable::parse(self.text) {
            Ok(document) => return Ok(document.into_inner()),
            Err(error) => error,
        };
        let offset = error.span().map_or(0, |span| span.start);
        let (place, message) = (self.place(offset), error.message());
        let line = self.text.lines().nth(self.line(offset) - 1).unwrap_or("");
        let hint = look_alike_hint(line);
        Err(Error::setup(match line.split_once('=') {
            Some((key, _)) => format!("{place}: `{}`: {message}{hint}", key.trim()),
            None => format!("{place}: {message}{hint}"),
        }))
    }

    pub(super) fn folder(&self) -> Result<PathBuf, Error> {
        let file = path::absolute(self.path)
            .map_err(|error| Error::setup(format!("{}: {error}", self.path.display())))?;
        Ok(file.parent().unwrap_or(&file).to_owned())
    }

    pub(super) fn report(&self, offset: usize, mistake: impl Display) {
        self.mistakes.borrow_mut().push(Mistake {
            line: self.line(offset),
            message: mistake.to_string(),
        });
    }

    pub(super) fn has_mistakes(&self) -> bool {
        !self.mistakes.borrow().is_empty()
    }

    /// Every mistake that was reported, once each and in the file's order.
    pub(super) fn verdict(&self) -> Result<(), Error> {
        let mut mistakes = self.mistakes.take();
        mistakes.sort_by_key(|mistake| mistake.line);
        let path = self.path.display();
        let mut seen = HashSet::new();
        let lines: Vec<String> = mistakes
            .iter()
            .filter(|mistake| seen.insert(*mistake))
            .map(|Mistake { line, message }| format!("{path}:{line}: {message}"))
            .collect();
        let list = lines.join("\n");
        match lines.len() {
            0 => Ok(()),
            1 => Err(Error::setup(list)),
            count => Err(Error::setup(format!(
                "{path} has {count} mistakes:\n{list}"
            ))),
        }
    }

    /// The file and line, as an error begins with them.
    pub(super) fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.line(offset))
    }

    fn line(&self, offset: usize) -> usize {
        self.breaks.partition_point(|at| *at < offset) + 1
    }
}

/// Text that was pasted from a web page can hold characters that only look like TOML's own.
fn look_alike_hint(line: &str) -> &'static str {
    if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        ". The line has a space that is not a plain one, such as a no-break space"
    } else if line.contains(['“', '”', '‘', '’']) {
        ". The line has a curly quote, and only straight ones begin or end a string"
    } else {
        ""
    }
}
