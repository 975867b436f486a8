//! A call's outcome, as the model is told of it.

use serde_json::{Value, json};

use super::Provider;
use crate::model::{Error, Part, ToolResult};

impl Provider {
    /// The outcome of the model's call `id` of the tool `name`: a message for OpenAI, a content block
    /// for Anthropic, a part for Gemini. Gemini may give a call no id, so pass an empty one then.
    ///
    /// An error holds no secret, so the model may read it and correct itself. Media that the API does
    /// not take in a result is replaced by a line that says so.
    pub fn result(self, id: &str, name: &str, outcome: Result<&ToolResult, &Error>) -> Value {
        let (parts, is_error) = match outcome {
            Ok(result) => (result.render(), result.is_error()),
            Err(error) => (vec![Part::Text(error.to_string())], true),
        };
        let mut parts: Vec<_> = parts.into_iter().map(|part| self.fit(part)).collect();
        // Anthropic refuses a text block that is blank, and an error with no content.
        parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
        if parts.is_empty() && is_error {
            parts.push(Part::Text("the tool failed".into()));
        }
        match self {
            Self::OpenAi => {
                let content = format!("{}{}", if is_error { "Error: " } else { "" }, text(&parts));
                json!({"role": "tool", "tool_call_id": id, "content": content})
            }
            Self::Anthropic => {
                let content: Vec<_> = parts.iter().map(anthropic_block).collect();
                json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error})
            }
            Self::Gemini => {
                let key = if is_error { "error" } else { "output" };
                let mut response = json!({"name": name, "response": {key: text(&parts)}});
                let media: Vec<_> = parts.iter().filter_map(gemini_media).collect();
                if !media.is_empty() {
                    response["parts"] = media.into();
                }
                if !id.is_empty() {
                    response["id"] = id.into();
                }
                json!({"functionResponse": response})
            }
        }
    }

    fn fit(self, part: Part) -> Part {
        let Part::Media { mime_type, base64 } = part else { return part };
        let essence = mime_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        if self.rules().media_types.contains(&essence.as_str()) {
            return Part::Media { mime_type: essence, base64 };
        }
        let bytes = base64.trim_end_matches('=').len() * 3 / 4;
        Part::Text(format!("[{bytes} bytes of {mime_type}, which can't be shown here]"))
    }
}

fn text(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Media { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn anthropic_block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Media { mime_type, base64 } => json!({
            "type": if mime_type.starts_with("image/") { "image" } else { "document" },
            "source": {"type": "base64", "media_type": mime_type, "data": base64},
        }),
    }
}

fn gemini_media(part: &Part) -> Option<Value> {
    let Part::Media { mime_type, base64 } = part else { return None };
    Some(json!({"inlineData": {"mimeType": mime_type, "data": base64}}))
}
