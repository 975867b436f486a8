//! Counts what an array or an object holds, before any memory is spent on it.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Whether `json` has more than `limit` elements or members at its top level.
pub(crate) fn exceeds(json: &str, limit: usize) -> bool {
    if json.len() <= limit {
        return false;
    }
    let mut count = 0;
    // Stopping early is an error to the parser, and so is a scalar. The count holds either way.
    let _ = serde_json::Deserializer::from_str(json).deserialize_any(Counter(&mut count, limit));
    count > limit
}

struct Counter<'c>(&'c mut usize, usize);

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self(count, limit) = self;
        while *count <= limit && items.next_element::<IgnoredAny>()?.is_some() {
            *count += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Self(count, limit) = self;
        while *count <= limit && members.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {
            *count += 1;
        }
        Ok(())
    }
}
