//! What a user says in a turn: a prompt, and the files that are attached to it.

use std::fmt::Display;
use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use tierline::Error;
use tierline::providers::Content;
use tokio::task::spawn_blocking;

const MAX_ATTACHMENT_BYTES: u64 = 32 << 20;

pub(crate) async fn compose(prompt: String, attach: Vec<PathBuf>) -> Result<Vec<Content>, Error> {
    let mut input = vec![Content::text(prompt)];
    for path in attach {
        let read = spawn_blocking(move || attachment(&path)).await;
        input.push(read.map_err(|error| Error::bad_input(error.to_string()))??);
    }
    Ok(input)
}

fn attachment(path: &Path) -> Result<Content, Error> {
    let extension = path.extension().unwrap_or_default();
    match &*extension.to_string_lossy().to_lowercase() {
        "pdf" => Ok(Content::pdf(read(path)?)),
        "jpg" | "jpeg" => Ok(Content::image("image/jpeg", read(path)?)),
        kind @ ("png" | "gif" | "webp") => {
            Ok(Content::image(&format!("image/{kind}"), read(path)?))
        }
        _ => Err(unusable(
            path,
            "expected a .png, .jpg, .gif, .webp or .pdf file",
        )),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_ATTACHMENT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(path, error))?;
    if bytes.len() as u64 > MAX_ATTACHMENT_BYTES {
        let most = MAX_ATTACHMENT_BYTES >> 20;
        return Err(unusable(
            path,
            format!("the file is larger than {most} MiB"),
        ));
    }
    Ok(bytes)
}

/// The error for a file that the user named.
pub(crate) fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::bad_input(format!("{}: {cause}", path.display()))
}
