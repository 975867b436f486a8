use std::fmt;

use smol_str::SmolStr;

use crate::suggest::fold;

/// How the names of credentials end, with or without a separator: `PGPASSWORD`, `apiKey`.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    "token", "secret", "password", "passwd", "passphrase", "passcode", "pass", "key", "auth",
    "authorization", "credential", "credentials", "bearer", "cookie",
];
/// These count only as a word of their own.
const WORDS: &[&str] = &["pat", "pin", "pw", "pwd", "jwt"];
const LOOKALIKES: &[&str] =
    &["bypass", "compass", "hotkey", "monkey", "publickey", "idempotencykey"];
/// What may follow such a name, as in `DB_PASSWORD_PROD`.
const QUALIFIERS: &[&str] =
    &["prod", "production", "staging", "dev", "test", "old", "new", "base", "value", "header"];

/// Whether a variable, header, flag or parameter of this name would hold a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let Some(last) = words.rev().find(|word| !QUALIFIERS.contains(word)) else { return false };
    // `PWD` alone is the shell's directory.
    (ENDINGS.iter().any(|ending| last.ends_with(ending))
        || (WORDS.contains(&last) && name != "pwd"))
        && !LOOKALIKES.iter().any(|ending| fold(&name).ends_with(ending))
}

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
