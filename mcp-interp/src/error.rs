use crate::key::{Key, OwnedKey};
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

/// Why text could not be parsed or rendered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A `${` does not open a well-formed placeholder.
    Malformed,
    /// Defaults are nested deeper than [`Syntax::max_depth`](crate::Syntax::max_depth).
    TooDeep,
    /// Some placeholders have no value: see [`Error::missing`].
    Missing,
}

/// A failure to parse or render. It holds names and positions, and never a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Cause>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    Malformed(Range<usize>),
    TooDeep(Range<usize>, usize),
    Missing(Vec<Missing>),
}

impl Error {
    #[cold]
    pub(crate) fn malformed(span: Range<usize>) -> Self {
        Self(Box::new(Cause::Malformed(span)))
    }

    #[cold]
    pub(crate) fn too_deep(span: Range<usize>, limit: usize) -> Self {
        Self(Box::new(Cause::TooDeep(span, limit)))
    }

    #[cold]
    fn each_once(mut missing: Vec<Missing>) -> Self {
        // A `:?` use says more than a plain use of the same key, so it is the one to keep.
        missing.sort_by_key(|use_| use_.message.is_none());
        let mut seen = HashSet::new();
        missing.retain(|use_| seen.insert(use_.key().to_string()));
        missing.sort_by_key(|use_| use_.span.start);
        Self(Box::new(Cause::Missing(missing)))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        match *self.0 {
            Cause::Malformed(_) => ErrorKind::Malformed,
            Cause::TooDeep(..) => ErrorKind::TooDeep,
            Cause::Missing(_) => ErrorKind::Missing,
        }
    }

    /// The bytes of the text at fault: for missing values, the first such placeholder.
    pub fn span(&self) -> Range<usize> {
        match &*self.0 {
            Cause::Malformed(span) | Cause::TooDeep(span, _) => span.clone(),
            Cause::Missing(missing) => missing.first().map(Missing::span).unwrap_or_default(),
        }
    }

    /// Every key without a value, once each, in the order of the text.
    pub fn missing(&self) -> &[Missing] {
        match &*self.0 {
            Cause::Missing(missing) => missing,
            Cause::Malformed(_) | Cause::TooDeep(..) => &[],
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Malformed(_) => f.write_str("`${` does not open a well-formed placeholder"),
            Cause::TooDeep(_, limit) => {
                write!(f, "defaults are nested deeper than the limit of {limit}")
            }
            Cause::Missing(missing) => {
                let names: Vec<_> = missing.iter().map(Missing::to_string).collect();
                write!(f, "no value for {}", names.join(", "))
            }
        }
    }
}

impl std::error::Error for Error {}

/// The placeholders that were found to have no value. Without any, it is one word and free to drop.
#[derive(Default)]
#[expect(clippy::box_collection, reason = "the size of this type is on the hot path")]
pub(crate) struct Gaps(Option<Box<Vec<Missing>>>);

impl Gaps {
    #[cold]
    pub(crate) fn push(&mut self, missing: Missing) {
        self.0.get_or_insert_default().push(missing);
    }

    /// Succeeds if there are none.
    #[inline(always)]
    pub(crate) fn check(self) -> Result<(), Error> {
        match self.0 {
            None => Ok(()),
            Some(missing) => Err(Error::each_once(*missing)),
        }
    }
}

/// A placeholder that has no value. It displays as its key, with the `:?` text if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    key: OwnedKey,
    span: Range<usize>,
    message: Option<Box<str>>,
}

impl Missing {
    #[cold]
    pub(crate) fn new(key: Key<'_>, span: Range<usize>, message: Option<&str>) -> Self {
        Self { key: key.into(), span, message: message.map(Box::from) }
    }

    /// What was asked for.
    pub fn key(&self) -> Key<'_> {
        self.key.key()
    }

    /// The placeholder's bytes in the text that was parsed.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The text of `${NAME:?text}`, which may be empty. `None` for other forms.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            None | Some("") => self.key().fmt(f),
            Some(message) => write!(f, "{} ({message})", self.key()),
        }
    }
}
