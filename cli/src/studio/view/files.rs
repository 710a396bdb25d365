//! A turn's images and PDFs. A view names each, and the page fetches those that it shows.

use std::hash::{DefaultHasher, Hasher as _};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use tierline::providers::{Content, Media, Message};
use tierline::record::Change;
use tierline::{Event, Record};

use super::{label, shown};

/// A browser runs no script from these. It would from an SVG.
const SAFE_IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PDF: &str = "application/pdf";

#[derive(Serialize)]
pub(super) struct File {
    id: String,
    media_type: String,
    bytes: usize,
    is_image: bool,
}

/// A user's message.
#[derive(Default, Serialize)]
pub(super) struct Said {
    pub(super) text: String,
    pub(super) files: Vec<File>,
}

pub(crate) struct Download {
    pub(crate) media_type: &'static str,
    pub(crate) disposition: &'static str,
    pub(crate) bytes: Vec<u8>,
}

pub(super) fn files(content: &[Content]) -> Vec<File> {
    let describe = |media: &Media| File {
        id: id_of(media),
        media_type: label(media.media_type()),
        bytes: media.base64().trim_end_matches('=').len() * 3 / 4,
        is_image: SAFE_IMAGES.contains(&media.media_type()),
    };
    let all = content.iter().filter_map(Content::as_file);
    all.map(describe).collect()
}

pub(super) fn said(content: &[Content]) -> Said {
    let texts = Vec::from_iter(content.iter().filter_map(Content::as_text));
    Said {
        text: shown(&texts.join("\n")),
        files: files(content),
    }
}

/// A message's own content, or the files of its results.
pub(super) fn content_of(message: &Message) -> Vec<Content> {
    match message {
        Message::User(content) => content.clone(),
        Message::Tool(results) => results.iter().flat_map(|it| it.files.clone()).collect(),
        _ => Vec::new(),
    }
}

/// The file with this id, wherever the record holds it.
pub(crate) fn download(record: &Record, id: &str) -> Option<Download> {
    let entries = record.entries().iter();
    let all: Vec<Content> = entries.flat_map(|entry| content_in(&entry.event)).collect();
    // The turn's own files are the likeliest, and come after its history's.
    let mut latest_first = all.iter().rev().filter_map(Content::as_file);
    let media = latest_first.find(|media| id_of(media) == id)?;
    let safe_image = SAFE_IMAGES.into_iter().find(|it| *it == media.media_type());
    let (media_type, disposition) = match safe_image {
        Some(image) => (image, "inline"),
        None if media.media_type() == PDF => (PDF, "attachment; filename=document.pdf"),
        None => ("application/octet-stream", "attachment; filename=file"),
    };
    Some(Download {
        media_type,
        disposition,
        bytes: BASE64.decode(media.base64()).ok()?,
    })
}

fn content_in(event: &Event) -> Vec<Content> {
    match event {
        Event::Started(start) => {
            let messages = start.history.iter().chain([&start.input]);
            messages.flat_map(content_of).collect()
        }
        Event::Settled { files, .. } => files.clone(),
        Event::Compacted(compaction) => compaction.messages().flat_map(content_of).collect(),
        Event::Hooked(intervention) => match &intervention.change {
            Change::Input { input, .. } => content_of(input),
            Change::Result { was, .. } => was.clone(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// It has only to tell apart the files of one turn, for as long as this process runs.
fn id_of(media: &Media) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(media.media_type().as_bytes());
    hasher.write(media.base64().as_bytes());
    format!("{:016x}", hasher.finish())
}
