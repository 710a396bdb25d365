//! Images and documents: their blocks, and how many a request may hold.

use crate::wire::Json;
use crate::{Content, Exchange, Media, Message, SetupError};

const MOST_IMAGES: usize = 20;
const MOST_DOCUMENTS: usize = 5;

pub(super) fn image(out: &mut Json, image: &Media) {
    // An image of no known format has failed `check`.
    out.next(r#"{"image":{"#)
        .field("format", format_of(image).unwrap_or_default());
    source(out, image);
}

pub(super) fn document(out: &mut Json, name: &str, pdf: &Media) {
    out.next(r#"{"document":{"format":"pdf""#)
        .field("name", name);
    source(out, pdf);
}

fn source(out: &mut Json, file: &Media) {
    out.next(r#""source":{"#)
        .field("bytes", file.base64())
        .raw("}}}");
}

fn format_of(image: &Media) -> Option<&'static str> {
    match image.media_type().to_ascii_lowercase().as_str() {
        "image/png" => Some("png"),
        "image/jpeg" | "image/jpg" => Some("jpeg"),
        "image/gif" => Some("gif"),
        "image/webp" => Some("webp"),
        _ => None,
    }
}

pub(super) fn check(exchange: &Exchange<'_>) -> Result<(), SetupError> {
    let load = exchange.request.load;
    if !load.images && !load.pdfs {
        return Ok(());
    }
    let (mut images, mut documents) = (0, 0);
    for piece in exchange.messages().iter().flat_map(contents) {
        match piece {
            Content::Image(image) if format_of(image).is_none() => {
                return Err(SetupError::new(format!(
                    "`bedrock` takes PNG, JPEG, GIF and WebP images, and one is {:?}",
                    image.media_type()
                )));
            }
            Content::Image(_) => images += 1,
            Content::Pdf(_) => documents += 1,
            Content::Text(_) => {}
        }
    }
    if images > MOST_IMAGES || documents > MOST_DOCUMENTS {
        return Err(SetupError::new(format!(
            "`bedrock` takes {MOST_IMAGES} images and {MOST_DOCUMENTS} PDFs at most, and the \
             conversation has {images} and {documents}"
        )));
    }
    Ok(())
}

fn contents(message: &Message) -> Vec<&Content> {
    match message {
        Message::User(content) => content.iter().collect(),
        Message::Tool(results) => results.iter().flat_map(|result| &result.files).collect(),
        Message::Assistant(_) => Vec::new(),
    }
}
