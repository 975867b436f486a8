//! Reads parts of raw JSON without parsing the rest.

use std::borrow::Cow;
use std::fmt;

use mcp_host_core::{RawObject, Scrubber};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Error, ErrorKind};

/// Serialises one of this crate's own values, whose keys are all strings.
pub(crate) fn to_raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("maps with string keys always serialise")
}

/// One member of an object, if it reads as a `T`. Of a repeated key, the last counts.
pub(crate) fn member<'a, T: Deserialize<'a>>(object: &'a RawValue, key: &str) -> Option<T> {
    struct Member<'k, T>(&'k str, Option<T>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Member<'_, T> {
        type Value = Option<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Option<T>, A::Error> {
            while let Some(Name(name)) = map.next_key()? {
                if name == self.0 {
                    self.1 = Some(map.next_value()?);
                } else {
                    map.next_value::<IgnoredAny>()?;
                }
            }
            Ok(self.1)
        }
    }
    serde_json::Deserializer::from_str(object.get()).deserialize_map(Member(key, None)).ok()?
}

/// The first `most` elements of an array. The rest are passed over.
pub(crate) fn elements(array: &str, most: usize) -> Option<Vec<&RawValue>> {
    struct Elements(usize);
    impl<'de> Visitor<'de> for Elements {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut all: A) -> Result<Self::Value, A::Error> {
            let mut first = Vec::new();
            while let Some(element) = all.next_element()? {
                if first.len() < self.0 {
                    first.push(element);
                }
            }
            Ok(first)
        }
    }
    serde_json::Deserializer::from_str(array).deserialize_seq(Elements(most)).ok()
}

/// A member's name, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// `value` as a JSON object, with `null` standing for an empty one.
pub(crate) fn object(value: &impl Serialize, what: &str) -> Result<Box<RawValue>, Error> {
    match serde_json::value::to_raw_value(value) {
        Ok(json) if json.get().starts_with('{') => Ok(json),
        Ok(json) if json.get() == "null" => Ok(RawObject::default().to_raw()),
        _ => Err(Error::new(ErrorKind::Usage, format!("{what} must be a JSON object"))),
    }
}

/// Whether `quoted_key` is absent, or has the value `usual` wherever it occurs, at any depth.
///
/// This search is many times faster than parsing, so a large result is parsed only when it fails.
pub(crate) fn is_always(json: &RawValue, quoted_key: &memchr::memmem::Finder, usual: &str) -> bool {
    let text = json.get();
    quoted_key.find_iter(text.as_bytes()).all(|start| {
        let rest = text[start + quoted_key.needle().len()..].trim_start();
        rest.strip_prefix(':').is_none_or(|value| value.trim_start().starts_with(usual))
    })
}

/// The JSON on one line, with secrets replaced. Where a secret was not inside a string, what is
/// left is no longer JSON, and is given as one string.
pub(crate) fn scrubbed(json: &str, scrubber: &Scrubber) -> Box<RawValue> {
    let clean = scrubber.scrub(json).replace(['\r', '\n'], "");
    serde_json::from_str(&clean).unwrap_or_else(|_| to_raw(&clean))
}
