//! What a model gets of a server's result.

use base64::Engine as _;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::facts;
use crate::providers::Content;
use crate::tool::Output;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The result's text, with a note in the place of each thing that is left out. Images and PDFs are
/// among those unless it `passes_files`.
pub(super) fn read(result: CallToolResult, passes_files: bool) -> Output {
    // A server should repeat structured content as text, and not every server does.
    let has_text = result.content.iter().any(|block| block.as_text().is_some());
    let mut pieces = Vec::new();
    if !has_text && let Some(structured) = result.structured_content {
        pieces.push(Content::text(structured.to_string()));
    }
    for block in result.content {
        let file = if passes_files { file_in(&block) } else { None };
        pieces.push(file.unwrap_or_else(|| Content::text(text_of(block))));
    }
    pieces.into()
}

fn text_of(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(image) => facts::left_out(&image.mime_type),
        ContentBlock::Audio(audio) => facts::left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => link.uri,
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, .. } => facts::left_out(&uri),
            _ => facts::left_out("a resource"),
        },
        _ => facts::left_out("of an unknown kind"),
    }
}

/// The block as an image or a PDF, if it is one that models take.
fn file_in(block: &ContentBlock) -> Option<Content> {
    let (media_type, encoded) = match block {
        ContentBlock::Image(image) => (&image.mime_type, &image.data),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::BlobResourceContents {
                mime_type, blob, ..
            } => (mime_type.as_ref()?, blob),
            _ => return None,
        },
        _ => return None,
    };
    // Some encoders break their output into lines.
    let bytes = BASE64.decode(encoded.replace(['\r', '\n'], "")).ok()?;
    let file = match media_type.split(';').next()?.trim().to_lowercase().as_str() {
        "application/pdf" => Content::pdf(bytes),
        "image/jpg" => Content::image("image/jpeg", bytes),
        other => Content::image(other, bytes),
    };
    let is_sound = Output::from(vec![file.clone()]).fault().is_none();
    is_sound.then_some(file)
}
