use std::fmt;

use smol_str::SmolStr;

/// Text that must not be shown. It has no `Display` or `Serialize`, and its `Debug` is a mask.
///
/// Clones are cheap. Comparison is not constant-time.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(SmolStr);

impl Secret {
    /// The text itself, for the place where it is meant to go.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
