//! The output of a command with `output = "content"`: text, and the paths of images and PDFs.

use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::facts;
use crate::providers::Content;
use crate::tool::{MAX_RESULT_BYTES, Output};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Piece {
    Text(String),
    Image(PathBuf),
    Pdf(PathBuf),
}

/// Reads the files that `printed` names, from `folder`. This blocks.
pub(super) fn take_in(printed: &str, folder: &Path) -> Result<Output, String> {
    if printed.len() > MAX_RESULT_BYTES {
        return Err(facts::oversized_result(MAX_RESULT_BYTES));
    }
    let pieces: Vec<Piece> = serde_json::from_str(printed).map_err(|error| {
        format!("its output was not a JSON array of text, image and pdf ({error})")
    })?;
    let mut bytes_left = MAX_RESULT_BYTES;
    let mut read = |path: &Path| {
        let bytes = read_at_most(&folder.join(path), bytes_left)
            .map_err(|why| format!("its file {path:?} could not be taken in ({why})"))?;
        bytes_left -= bytes.len();
        Ok::<_, String>(bytes)
    };
    let mut content = Vec::new();
    for piece in pieces {
        content.push(match piece {
            Piece::Text(text) => Content::text(text),
            Piece::Image(path) => Content::image(image_type(&path)?, read(&path)?),
            Piece::Pdf(path) => Content::pdf(read(&path)?),
        });
    }
    Ok(content.into())
}

fn image_type(path: &Path) -> Result<&'static str, String> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("png") => Ok("image/png"),
        Some("jpg" | "jpeg") => Ok("image/jpeg"),
        Some("gif") => Ok("image/gif"),
        Some("webp") => Ok("image/webp"),
        _ => Err(format!(
            "its image {path:?} was not a .png, .jpg, .gif or .webp file"
        )),
    }
}

fn read_at_most(path: &Path, limit: usize) -> Result<Vec<u8>, String> {
    // To open a pipe would block for ever.
    if !path
        .metadata()
        .map_err(|error| error.to_string())?
        .is_file()
    {
        return Err("it is not a regular file".to_owned());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > limit {
        return Err(facts::oversized_result(MAX_RESULT_BYTES));
    }
    Ok(bytes)
}
