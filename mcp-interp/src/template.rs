use crate::error::{Error, Missing};
use crate::key::{Key, OwnedKey};
use crate::literal::Literal;
use crate::scan::{Found, Modifier, Scanner, Visitor};
use crate::syntax::Syntax;
use smallvec::SmallVec;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

/// Parsed text, ready to be rendered many times.
///
/// `Debug` shows the keys alone, since the text around them may be a secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Template {
    pub(crate) body: Body,
    pub(crate) keys: SmallVec<[OwnedKey; 1]>,
}

/// Text, and then any number of holes, each with the text that follows it.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Body {
    pub(crate) head: Literal,
    pub(crate) holes: Vec<Hole>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Hole {
    pub(crate) slot: usize,
    pub(crate) span: Range<usize>,
    pub(crate) fallback: Fallback,
    pub(crate) tail: Literal,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Fallback {
    None,
    Default(Box<Body>),
    Required(Box<str>),
}

impl Hole {
    /// Whether `value` fills the hole. An empty one does only where there is no modifier.
    #[inline]
    pub(crate) fn accepts(&self, value: &str) -> bool {
        !value.is_empty() || matches!(self.fallback, Fallback::None)
    }

    pub(crate) fn missing(&self, key: Key<'_>) -> Missing {
        let message = match &self.fallback {
            Fallback::Required(message) => Some(&**message),
            Fallback::None | Fallback::Default(_) => None,
        };
        Missing::new(key, self.span.clone(), message)
    }
}

impl Template {
    /// Parses `text` in the standard syntax.
    ///
    /// # Errors
    ///
    /// A malformed `${`, or defaults nested more than 64 deep.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_with(text, Syntax::new())
    }

    /// Parses `text` in `syntax`.
    ///
    /// # Errors
    ///
    /// A malformed `${` unless the syntax is lenient, or defaults nested too deep.
    pub fn parse_with(text: &str, syntax: Syntax) -> Result<Self, Error> {
        let mut builder = Builder::default();
        Scanner::new(text, syntax).run(&mut builder)?;
        Ok(builder.finish())
    }

    /// A template that renders as `text`, whatever it holds.
    pub fn literal(text: &str) -> Self {
        let mut builder = Builder::default();
        builder.push_text(text);
        builder.finish()
    }

    /// What it renders as, if it has no placeholders.
    pub fn as_literal(&self) -> Option<&str> {
        self.body.holes.is_empty().then(|| self.body.head.as_str())
    }

    /// Each distinct key, those in defaults too, in order of appearance. A key's position is its slot.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key<'_>> {
        self.keys.iter().map(OwnedKey::key)
    }

    /// The bytes that each outermost placeholder took in the parsed text.
    pub fn spans(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.body.holes.iter().map(|hole| hole.span.clone())
    }

    /// Renders into a new string.
    ///
    /// # Errors
    ///
    /// Every key that is needed and has no value.
    pub fn render<'t, V: AsRef<str>>(
        &'t self,
        lookup: impl FnMut(Key<'t>) -> Option<V>,
    ) -> Result<String, Error> {
        let mut out = String::new();
        self.render_into(lookup, &mut out)?;
        Ok(out)
    }

    /// Renders into `out`, in place of what it held.
    ///
    /// # Errors
    ///
    /// Every key that is needed and has no value. `out` is then empty.
    #[inline]
    pub fn render_into<'t, V: AsRef<str>>(
        &'t self,
        mut lookup: impl FnMut(Key<'t>) -> Option<V>,
        out: &mut String,
    ) -> Result<(), Error> {
        self.render_by_slot(|slot| lookup(self.keys[slot].key()), out)
    }

    /// Renders into `out`, in place of what it held, with one value for each of [`keys`](Self::keys).
    ///
    /// This is the fastest way: no name is looked at. Slots past the end of `values` are unset.
    ///
    /// # Errors
    ///
    /// Every key that is needed and has no value. `out` is then empty.
    #[inline(always)]
    pub fn render_slots<V: AsRef<str>>(
        &self,
        values: &[Option<V>],
        out: &mut String,
    ) -> Result<(), Error> {
        self.render_by_slot(|slot| values.get(slot)?.as_ref(), out)
    }

    #[inline(always)]
    fn render_by_slot<V: AsRef<str>>(
        &self,
        mut value: impl FnMut(usize) -> Option<V>,
        out: &mut String,
    ) -> Result<(), Error> {
        out.clear();
        if self.body.holes.is_empty() {
            self.body.head.append_to(out);
            return Ok(());
        }
        let mut missing = Vec::new();
        self.write(&self.body, &mut value, out, &mut missing);
        Error::check(missing).inspect_err(|_| out.clear())
    }

    #[inline(always)]
    fn write<V: AsRef<str>>(
        &self,
        body: &Body,
        value: &mut impl FnMut(usize) -> Option<V>,
        out: &mut String,
        missing: &mut Vec<Missing>,
    ) {
        body.head.append_to(out);
        for hole in &body.holes {
            match value(hole.slot) {
                Some(text) if hole.accepts(text.as_ref()) => out.push_str(text.as_ref()),
                _ => self.write_fallback(hole, value, out, missing),
            }
            hole.tail.append_to(out);
        }
    }

    /// Out of line, so that the recursion does not stop `write` from being inlined.
    #[inline(never)]
    fn write_fallback<V: AsRef<str>>(
        &self,
        hole: &Hole,
        value: &mut impl FnMut(usize) -> Option<V>,
        out: &mut String,
        missing: &mut Vec<Missing>,
    ) {
        match &hole.fallback {
            Fallback::Default(body) => self.write(body, value, out, missing),
            _ => missing.push(hole.missing(self.keys[hole.slot].key())),
        }
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template").field("keys", &self.keys).finish_non_exhaustive()
    }
}

/// Puts a template together from its pieces, for parsing and for binding.
#[derive(Default)]
pub(crate) struct Builder<'t> {
    body: Body,
    keys: SmallVec<[OwnedKey; 1]>,
    /// The slots of the keys beyond the first few, which are searched.
    slots: HashMap<Key<'t>, usize>,
}

impl<'t> Builder<'t> {
    pub(crate) fn push_text(&mut self, text: &str) {
        match self.body.holes.last_mut() {
            Some(hole) => hole.tail.push(text),
            None => self.body.head.push(text),
        }
    }

    pub(crate) fn slot(&mut self, key: Key<'t>) -> usize {
        const FEW: usize = 8;
        let searched = self.keys.iter().take(FEW).position(|known| known.key() == key);
        searched.or_else(|| self.slots.get(&key).copied()).unwrap_or_else(|| {
            let slot = self.keys.len();
            self.keys.push(key.into());
            self.slots.extend((slot >= FEW).then_some((key, slot)));
            slot
        })
    }

    pub(crate) fn push_hole(&mut self, slot: usize, span: Range<usize>, fallback: Fallback) {
        if self.body.holes.is_empty() {
            // Most templates have one, and shrinking the list afterwards would fragment the heap.
            self.body.holes.reserve_exact(1);
        }
        self.body.holes.push(Hole { slot, span, fallback, tail: Literal::default() });
    }

    /// A default, made of whatever `fill` pushes.
    pub(crate) fn default_of<R>(&mut self, fill: impl FnOnce(&mut Self) -> R) -> (Fallback, R) {
        let outer = std::mem::take(&mut self.body);
        let result = fill(self);
        (Fallback::Default(Box::new(std::mem::replace(&mut self.body, outer))), result)
    }

    pub(crate) fn finish(mut self) -> Template {
        self.body.holes.shrink_to_fit();
        Template { body: self.body, keys: self.keys }
    }
}

impl<'t> Visitor<'t> for Builder<'t> {
    fn text(&mut self, text: &'t str) {
        self.push_text(text);
    }

    fn placeholder(&mut self, found: Found<'t>, scanner: &Scanner<'t>) -> Result<(), Error> {
        let slot = self.slot(found.key);
        let fallback = match found.modifier {
            Modifier::None => Fallback::None,
            Modifier::Required(message) => Fallback::Required(message.into()),
            Modifier::Default(range) => {
                let (fallback, scanned) = self.default_of(|inner| scanner.descend(range, inner));
                scanned?;
                fallback
            }
        };
        self.push_hole(slot, found.span, fallback);
        Ok(())
    }
}
