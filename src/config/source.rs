//! A file's text, and errors that point into it.

use std::fmt;
use std::path::{self, Path, PathBuf};

use toml::Spanned;

use super::file::File;
use crate::Error;

pub(super) struct Source<'a> {
    pub(super) path: &'a Path,
    pub(super) text: &'a str,
}

impl Source<'_> {
    pub(super) fn read(&self) -> Result<File, Error> {
        let explain = |error: &toml::de::Error, key: Option<String>| {
            let offset = error.span().map_or(0, |span| span.start);
            let key = key
                .or_else(|| self.key_on_line(offset))
                .map(|key| format!("`{key}`: "))
                .unwrap_or_default();
            self.error_at(offset, &format_args!("{key}{}", error.message()))
        };
        let document =
            toml::Deserializer::parse(self.text).map_err(|error| explain(&error, None))?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            let path = error.path().to_string();
            // `Spanned` adds a level of its own to the path.
            let keys: Vec<&str> = path
                .split('.')
                .filter(|key| !key.is_empty() && !key.starts_with("$__"))
                .collect();
            explain(
                error.inner(),
                Some(keys.join(".")).filter(|key| !key.is_empty()),
            )
        })
    }

    pub(super) fn folder(&self) -> Result<PathBuf, Error> {
        let file = path::absolute(self.path).map_err(|error| self.error_at(0, &error))?;
        Ok(file.parent().unwrap_or(&file).to_owned())
    }

    pub(super) fn locate<T>(&self, table: &Spanned<T>, fault: &dyn fmt::Display) -> Error {
        self.error_at(table.span().start, fault)
    }

    pub(super) fn error_at(&self, offset: usize, fault: &dyn fmt::Display) -> Error {
        Error::setup(format!("{}: {fault}", self.place(offset)))
    }

    /// The file and line, as an error begins with them.
    pub(super) fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.lines_before(offset) + 1)
    }

    fn key_on_line(&self, offset: usize) -> Option<String> {
        let (key, _) = self
            .text
            .lines()
            .nth(self.lines_before(offset))?
            .split_once('=')?;
        Some(key.trim().to_owned())
    }

    fn lines_before(&self, offset: usize) -> usize {
        self.text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
    }
}
