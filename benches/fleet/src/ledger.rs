//! The tools' own record of what they did. It is a file, so it owes nothing to the store.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Failure;

/// A write that took effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) turn: String,
    pub(crate) tool: String,
    pub(crate) cents: u32,
}

/// One appending write, so that the lines of several processes do not mix.
pub(crate) fn append(ledger: &Path, line: &Line) -> Result<(), Failure> {
    let text = serde_json::to_string(line)? + "\n";
    let mut file = File::options().append(true).create(true).open(ledger)?;
    Ok(file.write_all(text.as_bytes())?)
}

pub(crate) fn read(ledger: &Path) -> Result<Vec<Line>, Failure> {
    let text = fs::read_to_string(ledger)?;
    let lines = text.lines().map(serde_json::from_str);
    Ok(lines.collect::<Result<_, _>>()?)
}
