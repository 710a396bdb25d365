//! What a model gets of a server's result.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::facts;

pub(super) fn to_text(result: CallToolResult) -> String {
    // A server should repeat structured content as text, and not every server does.
    let has_text = result.content.iter().any(|block| block.as_text().is_some());
    let mut lines = Vec::new();
    if !has_text && let Some(structured) = result.structured_content {
        lines.push(structured.to_string());
    }
    let blocks = result.content.into_iter().map(|block| match block {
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
    });
    lines.extend(blocks);
    lines.join("\n")
}
