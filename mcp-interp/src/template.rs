use crate::error::{Error, Gaps, Missing};
use crate::key::{Key, OwnedKey};
use crate::literal::{Literal, WIDE};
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
    pub(crate) holes: SmallVec<[Hole; 1]>,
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
    #[inline]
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
        mut lookup: impl FnMut(Key<'t>) -> Option<V>,
    ) -> Result<String, Error> {
        if let Some(text) = self.as_literal() {
            return Ok(text.to_owned());
        }
        let mut out = String::with_capacity(2 * WIDE);
        self.render_by_slot(|slot| lookup(self.keys[slot].key()), &mut out)?;
        Ok(out)
    }

    /// Renders with one value for each of [`keys`](Self::keys). Slots past the end of `values` are unset.
    ///
    /// This is the fastest way: no name is looked at, and `buffer` can serve many renderings. Text
    /// without placeholders is not even copied, so use the result and not what `buffer` holds.
    ///
    /// # Errors
    ///
    /// Every key that is needed and has no value. `buffer` is then empty.
    #[inline(always)]
    pub fn render_slots<'a, V: AsRef<str>>(
        &'a self,
        values: &[Option<V>],
        buffer: &'a mut String,
    ) -> Result<&'a str, Error> {
        if let Some(text) = self.as_literal() {
            return Ok(text);
        }
        self.render_by_slot(|slot| values.get(slot)?.as_ref(), buffer)?;
        Ok(buffer)
    }

    #[inline(always)]
    fn render_by_slot<V: AsRef<str>>(
        &self,
        mut value: impl FnMut(usize) -> Option<V>,
        out: &mut String,
    ) -> Result<(), Error> {
        out.clear();
        self.body.head.append_to(out);
        let unfilled = fill(&self.body.holes, &mut value, out);
        if unfilled.is_empty() { Ok(()) } else { self.render_rest(unfilled, value, out) }
    }

    /// Out of line, so that a template whose holes all have values needs none of this.
    #[inline(never)]
    fn render_rest<V: AsRef<str>>(
        &self,
        unfilled: &[Hole],
        mut value: impl FnMut(usize) -> Option<V>,
        out: &mut String,
    ) -> Result<(), Error> {
        let mut missing = Gaps::default();
        self.fall_back(unfilled, &mut value, out, &mut missing);
        missing.check().inspect_err(|_| out.clear())
    }

    /// Writes `holes`, of which the first is known to have no value.
    fn fall_back<V: AsRef<str>>(
        &self,
        mut holes: &[Hole],
        value: &mut impl FnMut(usize) -> Option<V>,
        out: &mut String,
        missing: &mut Gaps,
    ) {
        while let [hole, rest @ ..] = holes {
            if let Fallback::Default(body) = &hole.fallback {
                body.head.append_to(out);
                self.fall_back(fill(&body.holes, value, out), value, out, missing);
            } else {
                missing.push(hole.missing(self.keys[hole.slot].key()));
            }
            hole.tail.append_to(out);
            holes = fill(rest, value, out);
        }
    }
}

/// Writes `holes` as far as they have values, and returns the others.
#[inline(always)]
fn fill<'h, V: AsRef<str>>(
    mut holes: &'h [Hole],
    value: &mut impl FnMut(usize) -> Option<V>,
    out: &mut String,
) -> &'h [Hole] {
    while let [hole, rest @ ..] = holes {
        match value(hole.slot) {
            Some(text) if hole.accepts(text.as_ref()) => out.push_str(text.as_ref()),
            _ => break,
        }
        hole.tail.append_to(out);
        holes = rest;
    }
    holes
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
