//! Reading and editing JSON without disturbing the parts that are left alone.

use std::borrow::Cow;
use std::fmt;

use mcp_host_core::Scrubber;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A JSON object taken apart at its top level only. Values stay as written and keys keep their
/// order, so an edit loses no unknown field and no digit of a large number.
///
/// ```
/// # use serde_json::value::RawValue;
/// let raw: &RawValue = serde_json::from_str(r#"{"z":123456789012345678901234,"a":1}"#)?;
/// let mut object = mcp_host::RawObject::parse(raw).unwrap();
/// object.insert("a", "two")?;
/// assert_eq!(object.to_raw().get(), r#"{"z":123456789012345678901234,"a":"two"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct RawObject<'a>(Vec<(Cow<'a, str>, Cow<'a, RawValue>)>);

impl<'a> RawObject<'a> {
    /// The members of `raw`, or `None` if it is not an object.
    pub fn parse(raw: &'a RawValue) -> Option<Self> {
        Self::read(raw.get())
    }

    pub(crate) fn read(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// The value of `key`. Of a repeated key, the last counts.
    pub fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    /// The value of `key`, if it is there and reads as a `T`.
    pub fn get_as<'b, T: Deserialize<'b>>(&'b self, key: &str) -> Option<T> {
        serde_json::from_str(self.get(key)?.get()).ok()
    }

    /// Sets `key`, in its old place if it had one. This fails only if `value` can't be JSON.
    pub fn insert(
        &mut self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), serde_json::Error> {
        self.set(key, serde_json::value::to_raw_value(value)?);
        Ok(())
    }

    pub(crate) fn set(&mut self, key: &str, value: Box<RawValue>) {
        let place = self.0.iter().position(|(name, _)| name == key).unwrap_or(self.0.len());
        self.remove(key);
        self.0.insert(place, (Cow::Owned(key.to_owned()), Cow::Owned(value)));
    }

    /// Removes `key`.
    pub fn remove(&mut self, key: &str) {
        self.retain(|name, _| name != key);
    }

    /// Keeps the members that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &RawValue) -> bool) {
        self.0.retain(|(name, value)| keep(name, value));
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The object put together again.
    pub fn to_raw(&self) -> Box<RawValue> {
        to_raw(self)
    }
}

impl Serialize for RawObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for RawObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = RawObject<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((Name(name), value)) = map.next_entry()? {
                    members.push((name, Cow::Borrowed(value)));
                }
                Ok(RawObject(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

impl fmt::Debug for RawObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawObject").field("members", &self.0.len()).finish()
    }
}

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

/// A member's name, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text between an object's braces.
pub(crate) fn members_of(object: &RawValue) -> &str {
    let text = object.get().trim();
    text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or_default().trim()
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
