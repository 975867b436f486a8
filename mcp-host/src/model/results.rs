//! Results stay as the server wrote them. Each accessor parses what it needs when it is called.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::json::{is_always, member, object, to_raw};
use super::{Content, Error};

macro_rules! result {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It serialises to exactly what the server sent. `Debug` shows only its size.
        #[derive(Clone)]
        pub struct $name(Box<RawValue>);

        impl $name {
            pub(crate) fn from_raw(raw: Box<RawValue>) -> Self {
                Self(raw)
            }

            /// The whole result, as the server sent it.
            pub fn raw(&self) -> &RawValue {
                &self.0
            }

            /// The whole result, without a copy.
            pub fn into_raw(self) -> Box<RawValue> {
                self.0
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.0.serialize(serializer)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("bytes", &self.0.get().len()).finish()
            }
        }
    };
}

result! {
    /// What a tool returned.
    ToolResult
}

result! {
    /// What reading a resource returned.
    ResourceResult
}

result! {
    /// A prompt with its arguments filled in.
    PromptResult
}

result! {
    /// A server's suggestions for an argument.
    Completion
}

result! {
    /// What a server answered to [`Server::request`](crate::Server::request).
    RawResult
}

impl ToolResult {
    /// A result as a server would send it, for a fake in your tests. It must be an object.
    pub fn new(result: impl Serialize) -> Result<Self, Error> {
        object(&result, "a result").map(Self)
    }

    /// A result with one text block.
    pub fn from_text(text: &str) -> Self {
        Self(to_raw(&serde_json::json!({"content": [{"type": "text", "text": text}]})))
    }

    /// Whether the tool reports that it failed.
    pub fn is_error(&self) -> bool {
        reports_error(&self.0)
    }

    /// The content blocks, also those of a type that no revision defines.
    pub fn content(&self) -> Vec<Content<'_>> {
        blocks(&self.0, "content")
    }

    /// The text of the text blocks and of the embedded resources, joined by line feeds.
    pub fn text(&self) -> String {
        joined_text(&self.0, "content")
    }

    /// The `structuredContent`, for you to deserialise.
    pub fn structured_content(&self) -> Option<&RawValue> {
        member(&self.0, "structuredContent").flatten()
    }
}

pub(crate) fn reports_error(result: &RawValue) -> bool {
    static IS_ERROR: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""isError""#));
    !is_always(result, &IS_ERROR, "false") && member(result, "isError") == Some(true)
}

impl ResourceResult {
    /// The contents: one item, or several for something like a directory.
    pub fn contents(&self) -> Vec<Content<'_>> {
        blocks(&self.0, "contents")
    }

    /// The text contents, joined by line feeds.
    pub fn text(&self) -> String {
        joined_text(&self.0, "contents")
    }
}

impl PromptResult {
    /// The prompt's description.
    pub fn description(&self) -> Option<String> {
        member(&self.0, "description")
    }

    /// The messages, less any that lacks a role or content.
    pub fn messages(&self) -> Vec<PromptMessage<'_>> {
        let messages: Vec<&RawValue> = member(&self.0, "messages").unwrap_or_default();
        messages.into_iter().filter_map(PromptMessage::parse).collect()
    }
}

/// One message of a prompt.
#[derive(Clone)]
pub struct PromptMessage<'a> {
    role: String,
    content: Content<'a>,
    raw: &'a RawValue,
}

impl<'a> PromptMessage<'a> {
    fn parse(raw: &'a RawValue) -> Option<Self> {
        Some(Self { role: member(raw, "role")?, content: Content(member(raw, "content")?), raw })
    }

    /// Who speaks: `user` or `assistant`.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// What is said.
    pub fn content(&self) -> Content<'a> {
        self.content
    }

    /// The message as the server sent it.
    pub fn raw(&self) -> &'a RawValue {
        self.raw
    }
}

impl fmt::Debug for PromptMessage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PromptMessage").field("bytes", &self.raw.get().len()).finish()
    }
}

impl Completion {
    /// The suggested values, best first.
    pub fn values(&self) -> Vec<String> {
        self.part("values").unwrap_or_default()
    }

    /// Whether there are more than those.
    pub fn has_more(&self) -> bool {
        self.part("hasMore").unwrap_or_default()
    }

    fn part<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        member(member(&self.0, "completion")?, key)
    }
}

fn blocks<'a>(result: &'a RawValue, key: &str) -> Vec<Content<'a>> {
    member::<Vec<&RawValue>>(result, key).unwrap_or_default().into_iter().map(Content).collect()
}

fn joined_text(result: &RawValue, key: &str) -> String {
    #[derive(Deserialize)]
    struct Text {
        text: String,
    }
    let join = |all: String, text: String| all + "\n" + &text;
    // Most results hold nothing but text, and are read in one pass.
    match member::<Vec<Text>>(result, key) {
        Some(blocks) => blocks.into_iter().map(|block| block.text).reduce(join),
        None => blocks(result, key).iter().filter_map(Content::text).reduce(join),
    }
    .unwrap_or_default()
}
