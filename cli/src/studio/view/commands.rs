//! The commands that the page offers to be pasted into a shell.

use std::path::{self, Path, PathBuf};

use tierline::Error;

use crate::args::Places;
use crate::terminal::quoted;

pub(crate) struct Commands {
    /// They name the file and the store by absolute paths, since the shell may be in any folder.
    flags: String,
}

impl Commands {
    pub(crate) fn new(places: &Places) -> Result<Self, Error> {
        let has_file = places.config.is_some() || places.config_path().exists();
        let config = has_file.then(|| absolute(places.config_path()));
        let store = match places.sqlite_path()? {
            Some(file) => Some(absolute(file)?.to_string_lossy().into_owned()),
            None => places.store.clone(),
        };
        let anywhere = Places {
            config: config.transpose()?,
            store,
        };
        Ok(Self {
            flags: anywhere.flags(),
        })
    }

    pub(super) fn approve(&self, turn: &str, call: &str) -> String {
        self.line("approve", &[turn, call], "")
    }

    pub(super) fn deny(&self, turn: &str, call: &str) -> String {
        self.line("deny", &[turn, call], " --reason ")
    }

    pub(super) fn supply(&self, turn: &str, call: &str) -> String {
        self.line("supply", &[turn, call], " --result ")
    }

    pub(super) fn resume(&self, turn: &str) -> String {
        self.line("resume", &[turn], "")
    }

    /// `options` lack their values, so that a command which is pasted unfinished is refused.
    fn line(&self, command: &str, ids: &[&str], options: &str) -> String {
        let flags = &self.flags;
        let looks_like_a_flag = ids.iter().any(|id| id.starts_with('-'));
        let ids = Vec::from_iter(ids.iter().map(|id| quoted(id))).join(" ");
        if looks_like_a_flag {
            format!("tierline {command}{flags}{options} -- {ids}")
        } else {
            format!("tierline {command} {ids}{flags}{options}")
        }
    }
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    path::absolute(path).map_err(|error| Error::bad_input(format!("{}: {error}", path.display())))
}
