/// A placeholder form of another program, off unless a [`Syntax`] asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// `$NAME`, an environment variable. Two or more dollars stay as they are.
    Dollar,
    /// `$env:NAME`, an environment variable.
    DollarEnv,
    /// `%NAME%`, an environment variable.
    Percent,
    /// `{env:NAME}` and `{file:path}`.
    Braces,
    /// `{{NAME}}`, an input.
    DoubleBraces,
    /// `${{ secrets.NAME }}`, an environment variable, and `${{ inputs.NAME }}`, an input.
    Expression,
}

/// How a [`Template`](crate::Template) is parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    forms: u8,
    pub(crate) lenient: bool,
    pub(crate) max_depth: usize,
}

impl Syntax {
    /// The standard forms, with a malformed `${` as an error.
    pub const fn new() -> Self {
        Self { forms: 0, lenient: false, max_depth: 64 }
    }

    /// Also reads `form`.
    #[must_use]
    pub const fn with(mut self, form: Form) -> Self {
        self.forms |= 1 << form as u8;
        self
    }

    /// Keeps a malformed `${` as text, for values that may hold shell syntax such as `${1}`.
    #[must_use]
    pub const fn lenient(mut self) -> Self {
        self.lenient = true;
        self
    }

    /// How deep defaults may nest: 64 unless set. Each level costs a few stack frames.
    #[must_use]
    pub const fn max_depth(mut self, levels: usize) -> Self {
        self.max_depth = levels;
        self
    }

    #[inline]
    pub(crate) const fn has(self, form: Form) -> bool {
        self.forms & (1 << form as u8) != 0
    }

    #[inline]
    pub(crate) const fn has_forms(self) -> bool {
        self.forms != 0
    }
}

impl Default for Syntax {
    fn default() -> Self {
        Self::new()
    }
}
