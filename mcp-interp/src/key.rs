use smol_str::SmolStr;
use std::fmt;

/// Where a placeholder asks for its value to come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// No source is written: `${NAME}`.
    Variable,
    /// `${env:NAME}`.
    Env,
    /// `${header:Name}`.
    Header,
    /// `${input:id}`.
    Input,
    /// `${file:path}`.
    File,
    /// `{agent_id}`, `{agent_address}` or `{agent_dir}`, which is also the name.
    Agent,
    /// Any other source. The name includes it: `command:pick`. A source that gets a variant of its own
    /// later is recognised only behind a new [`Form`](crate::Form), so you can serve your own here.
    Other,
}

/// What a placeholder asks for.
///
/// It displays as a variable's bare name, or with its source: `TOKEN`, `input:key`, `agent_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    source: Source,
    name: &'a str,
}

impl<'a> Key<'a> {
    /// The key for `name` in `source`.
    #[inline]
    pub const fn new(source: Source, name: &'a str) -> Self {
        Self { source, name }
    }

    /// Where the value comes from.
    #[inline]
    pub const fn source(self) -> Source {
        self.source
    }

    /// The name within the source.
    #[inline]
    pub const fn name(self) -> &'a str {
        self.name
    }

    /// The name, for `${NAME}` and `${env:NAME}` only.
    #[inline]
    pub const fn variable(self) -> Option<&'a str> {
        match self.source {
            Source::Variable | Source::Env => Some(self.name),
            _ => None,
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.source {
            Source::Header => "header:",
            Source::Input => "input:",
            Source::File => "file:",
            Source::Variable | Source::Env | Source::Agent | Source::Other => "",
        };
        write!(f, "{prefix}{}", self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OwnedKey {
    source: Source,
    name: SmolStr,
}

impl OwnedKey {
    #[inline]
    pub(crate) fn key(&self) -> Key<'_> {
        Key::new(self.source, &self.name)
    }
}

impl From<Key<'_>> for OwnedKey {
    fn from(key: Key<'_>) -> Self {
        Self { source: key.source, name: key.name.into() }
    }
}
