use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

/// A JSON object taken apart at its top level only. Values stay as written and keys keep their
/// order, so an edit loses no unknown field and no digit of a large number.
///
/// ```
/// # use serde_json::value::RawValue;
/// let raw: &RawValue = serde_json::from_str(r#"{"z":123456789012345678901234,"a":1}"#)?;
/// let mut object = mcp_host_core::RawObject::parse(raw).unwrap();
/// object.insert("a", "two")?;
/// assert_eq!(object.to_raw().get(), r#"{"z":123456789012345678901234,"a":"two"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct RawObject<'a>(Vec<(Cow<'a, str>, Cow<'a, RawValue>)>);

impl<'a> RawObject<'a> {
    /// The members of `raw`, or `None` if it is not an object.
    pub fn parse(raw: &'a RawValue) -> Option<Self> {
        serde_json::from_str(raw.get()).ok()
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
        self.set(key.to_owned(), to_raw_value(value)?);
        Ok(())
    }

    /// As [`insert`](Self::insert), for a value that is JSON already.
    pub fn set(&mut self, key: impl Into<Cow<'a, str>>, value: Box<RawValue>) {
        let key = key.into();
        let place = self.0.iter().position(|(name, _)| *name == key).unwrap_or(self.0.len());
        self.remove(&key);
        self.0.insert(place, (key, Cow::Owned(value)));
    }

    /// Adds the members of `other`, in place of any with their keys.
    pub fn merge(&mut self, other: RawObject<'a>) {
        let keys: HashSet<&str> = other.iter().map(|(key, _)| key).collect();
        self.retain(|key, _| !keys.contains(key));
        self.0.extend(other.0);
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

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same object, no longer borrowed from the text that it was read from.
    pub fn into_owned(self) -> RawObject<'static> {
        let owned = |(name, value): (Cow<str>, Cow<RawValue>)| {
            (Cow::Owned(name.into_owned()), Cow::Owned(value.into_owned()))
        };
        RawObject(self.0.into_iter().map(owned).collect())
    }

    /// The object put together again.
    pub fn to_raw(&self) -> Box<RawValue> {
        to_raw_value(self).expect("strings and raw JSON always serialise")
    }
}

impl<'a> FromIterator<(&'a str, &'a RawValue)> for RawObject<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a RawValue)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.into(), Cow::Borrowed(value))).collect())
    }
}

impl Serialize for RawObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawObject<'a> {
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
        let object: RawObject<'de> = deserializer.deserialize_map(Members)?;
        Ok(object)
    }
}

impl fmt::Debug for RawObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawObject").field("members", &self.0.len()).finish()
    }
}

/// A member's name, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
