use std::fmt;

use serde_json::value::RawValue;

use super::json::member;

/// A content block, or the contents of a resource. An embedded resource is read through.
#[derive(Clone, Copy)]
pub struct Content<'a>(pub(super) &'a RawValue);

impl<'a> Content<'a> {
    /// Its `type`, such as `text`, `image` or `resource_link`. A resource's contents have none.
    pub fn kind(&self) -> Option<String> {
        member(self.0, "type")
    }

    /// Its text.
    pub fn text(&self) -> Option<String> {
        self.field("text")
    }

    /// Its binary data, in standard Base64. Servers also send the URL-safe alphabet, line breaks,
    /// no padding or a `data:` URL, and those are mended.
    pub fn base64(&self) -> Option<String> {
        let written = self.field("data").or_else(|| self.field("blob"))?;
        let digits = written.rsplit_once(";base64,").map_or(&*written, |(_, digits)| digits);
        let mut standard: String = digits
            .chars()
            .filter(|c| !c.is_ascii_whitespace())
            .map(|c| match c {
                '-' => '+',
                '_' => '/',
                other => other,
            })
            .collect();
        while !standard.len().is_multiple_of(4) {
            standard.push('=');
        }
        Some(standard)
    }

    /// Its media type.
    pub fn mime_type(&self) -> Option<String> {
        self.field("mimeType")
    }

    /// The resource that it holds or links to.
    pub fn uri(&self) -> Option<String> {
        self.field("uri")
    }

    /// The block as the server sent it.
    pub fn raw(&self) -> &'a RawValue {
        self.0
    }

    pub(super) fn field(&self, key: &str) -> Option<String> {
        member(self.0, key).or_else(|| member(member(self.0, "resource")?, key))
    }
}

impl fmt::Debug for Content<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Content").field("bytes", &self.0.get().len()).finish()
    }
}
