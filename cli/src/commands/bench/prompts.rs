//! The file of prompts to replay. It has a batch's lines, and a bad one stops the bench before it spends anything.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use futures_util::{StreamExt as _, TryStreamExt as _};
use tierline::Error;

use crate::commands::batch::jobs;

pub(super) async fn read(path: &Path) -> Result<Vec<String>, Error> {
    let unusable = |fault: &dyn Display| Error::bad_input(format!("{}: {fault}", path.display()));
    let bytes = fs::read(path).map_err(|error| unusable(&error))?;
    // Windows PowerShell's `>` saves UTF-16, with a byte order mark.
    let bytes = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => Some(bytes),
    };
    let bytes = bytes.ok_or_else(|| unusable(&"it begins as UTF-16, and is not"))?;
    let prompts = jobs::read(&bytes[..]).map(|job| job.prompt.clone().map_err(|fault| job.error(&fault)));
    let prompts: Vec<String> = prompts.try_collect().await.map_err(|error| unusable(&error))?;
    if prompts.is_empty() {
        return Err(unusable(&r#"it has no prompts: write one {"prompt": "…"} on each line"#));
    }
    Ok(prompts)
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<Vec<u8>> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok().map(String::into_bytes)
}
