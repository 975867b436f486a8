//! A tool's result in the two forms that models read: text and media.

use serde_json::Value;

use super::{Content, ToolResult};

/// One part of a [rendered](ToolResult::render) result.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(String),
    /// An image, audio, or another binary file.
    Media {
        /// Such as `image/png`.
        mime_type: String,
        /// The data, in standard Base64.
        base64: String,
    },
}

impl ToolResult {
    /// All that the result holds, for a model. Links and blocks of an unknown type become their
    /// JSON, an embedded resource is preceded by its URI, and structured content is added unless a
    /// text block repeats it. Pass [`is_error`](Self::is_error) on beside it.
    pub fn render(&self) -> Vec<Part> {
        let mut parts: Vec<_> = self.content().into_iter().flat_map(render_block).collect();
        if let Some(structured) = self.structured_content() {
            let parse = |json: &str| serde_json::from_str::<Value>(json).ok();
            let value = parse(structured.get());
            let repeats = |part: &Part| matches!(part, Part::Text(text) if parse(text) == value);
            if value.is_none() || !parts.iter().any(repeats) {
                parts.push(Part::Text(structured.get().to_owned()));
            }
        }
        parts
    }
}

fn render_block(block: Content<'_>) -> Vec<Part> {
    let kind = block.kind().unwrap_or_default();
    let media = |base64| {
        let mime_type = block.mime_type().unwrap_or("application/octet-stream".to_owned());
        Part::Media { mime_type, base64 }
    };
    let body = block.text().map(Part::Text).or_else(|| block.base64().map(media));
    match (kind.as_str(), body, block.uri()) {
        ("resource", Some(body), Some(uri)) => vec![Part::Text(format!("Resource {uri}:")), body],
        ("text" | "image" | "audio" | "resource", Some(body), _) => vec![body],
        _ => vec![Part::Text(block.raw().get().to_owned())],
    }
}

/// It shows only the size, as a result's does.
impl std::fmt::Debug for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (name, bytes) = match self {
            Self::Text(text) => ("Text", text.len()),
            Self::Media { base64, .. } => ("Media", base64.len()),
        };
        f.debug_struct(name).field("bytes", &bytes).finish()
    }
}
