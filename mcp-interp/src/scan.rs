//! The one scanner behind one-shot expansion and parsed templates.

use crate::error::Error;
use crate::forms;
use crate::key::{Key, Source};
use crate::search::find_special;
use crate::syntax::Syntax;
use std::ops::Range;

/// How deep brackets that are only text may nest in a default.
const PLAIN_BRACKETS: usize = 1024;

/// Receives the pieces of a text, in order.
pub(crate) trait Visitor<'t> {
    fn text(&mut self, text: &'t str);
    /// `scanner` is for descending into the placeholder's default.
    fn placeholder(&mut self, found: Found<'t>, scanner: &Scanner<'t>) -> Result<(), Error>;
}

pub(crate) struct Found<'t> {
    pub(crate) key: Key<'t>,
    pub(crate) span: Range<usize>,
    pub(crate) modifier: Modifier<'t>,
}

pub(crate) enum Modifier<'t> {
    None,
    Default(Range<usize>),
    Required(&'t str),
}

pub(crate) struct Scanner<'t> {
    /// The whole text up to the end of the part being scanned, so that offsets stay absolute.
    text: &'t str,
    /// Where the text that has not been visited yet starts.
    pending: usize,
    syntax: Syntax,
    depth: usize,
    /// Sorted positions of `{` and of `<` known never to close. They keep the cost linear.
    unclosed: Option<Box<[Vec<usize>; 2]>>,
    /// How deep brackets nest within the latest default.
    brackets_within: usize,
}

impl<'t> Scanner<'t> {
    #[inline]
    pub(crate) fn new(text: &'t str, syntax: Syntax) -> Self {
        Self { text, pending: 0, syntax, depth: 0, unclosed: None, brackets_within: 0 }
    }

    /// Scans the default in `range`.
    pub(crate) fn descend(
        &self,
        range: Range<usize>,
        visitor: &mut impl Visitor<'t>,
    ) -> Result<(), Error> {
        // Each level scans its text again, so a hopeless case is better refused at the first.
        if self.depth >= self.syntax.max_depth
            || self.brackets_within.saturating_sub(PLAIN_BRACKETS) > self.syntax.max_depth
        {
            return Err(Error::too_deep(range, self.syntax.max_depth));
        }
        let mut inner = Self::new(&self.text[..range.end], self.syntax);
        inner.pending = range.start;
        inner.depth = self.depth + 1;
        inner.run(visitor)
    }

    /// Visits everything.
    #[inline(never)]
    pub(crate) fn run(&mut self, visitor: &mut impl Visitor<'t>) -> Result<(), Error> {
        self.run_from(self.find_special(self.pending), visitor)
    }

    /// Visits everything, given the position of the first byte that is not plain text.
    #[inline(always)]
    pub(crate) fn run_from(
        &mut self,
        mut special: Option<usize>,
        visitor: &mut impl Visitor<'t>,
    ) -> Result<(), Error> {
        while let Some(at) = special {
            let next = match self.plain_variable(at) {
                Some(found) => self.emit(found, visitor)?,
                None if self.text.as_bytes()[at] == b'$' => self.dollars(at, visitor)?,
                None => self.brace(at, visitor)?,
            };
            special = self.find_special(next);
        }
        self.flush(self.text.len(), self.text.len(), visitor);
        Ok(())
    }

    #[inline(always)]
    fn find_special(&self, from: usize) -> Option<usize> {
        find_special(&self.text.as_bytes()[from..], self.syntax).map(|offset| from + offset)
    }

    /// A short cut for `${NAME}`, by far the commonest form.
    #[inline(always)]
    fn plain_variable(&self, at: usize) -> Option<Found<'t>> {
        let inside = self.text.as_bytes()[at..].strip_prefix(b"${")?;
        let len = forms::name_len(inside);
        (len > 0 && inside.get(len) == Some(&b'}')).then(|| {
            let key = Key::new(Source::Variable, &self.text[at + 2..at + 2 + len]);
            Found { key, span: at..at + len + 3, modifier: Modifier::None }
        })
    }

    /// Visits the pending text up to `end`, and leaves out what lies between there and `resume`.
    #[inline(always)]
    fn flush(&mut self, end: usize, resume: usize, visitor: &mut impl Visitor<'t>) {
        if self.pending < end {
            visitor.text(&self.text[self.pending..end]);
        }
        self.pending = resume;
    }

    #[inline(always)]
    fn emit(&mut self, found: Found<'t>, visitor: &mut impl Visitor<'t>) -> Result<usize, Error> {
        let end = found.span.end;
        self.flush(found.span.start, end, visitor);
        visitor.placeholder(found, self)?;
        Ok(end)
    }

    /// Handles the run of dollars at `start`, and says where to go on.
    #[inline(never)]
    fn dollars(&mut self, start: usize, visitor: &mut impl Visitor<'t>) -> Result<usize, Error> {
        let bytes = self.text.as_bytes();
        let run = 1 + bytes[start + 1..].iter().take_while(|&&byte| byte == b'$').count();
        let open = start + run;
        let brackets = match bytes.get(open) {
            Some(b'{') => (b'{', b'}'),
            Some(b'<') => (b'<', b'>'),
            _ if run == 1 => return self.optional(start, visitor),
            _ => return Ok(open),
        };
        if run > 1 {
            self.flush(start + run / 2, open - run % 2, visitor);
        }
        if run % 2 == 0 {
            return Ok(open + 1);
        }
        match self.bracketed(open, brackets).or_else(|| self.find_optional(open - 1)) {
            Some(found) => self.emit(found, visitor),
            None if brackets.0 == b'<' || self.syntax.lenient => Ok(open + 1),
            None => Err(Error::malformed(open - 1..open + 1)),
        }
    }

    #[inline]
    fn brace(&mut self, start: usize, visitor: &mut impl Visitor<'t>) -> Result<usize, Error> {
        let rest = &self.text[start..];
        if let Some(name) = rest.strip_prefix('{').and_then(forms::agent)
            && rest[name.len() + 3..].starts_with('}')
        {
            let end = start + name.len() + 4;
            self.flush(start, start + 1, visitor);
            self.flush(end - 1, end, visitor);
            return Ok(end);
        }
        let Some(name) = forms::agent(rest) else {
            return self.optional(start, visitor);
        };
        let (key, span) = (Key::new(Source::Agent, name), start..start + name.len() + 2);
        self.emit(Found { key, span, modifier: Modifier::None }, visitor)
    }

    fn optional(&mut self, start: usize, visitor: &mut impl Visitor<'t>) -> Result<usize, Error> {
        match self.find_optional(start) {
            Some(found) => self.emit(found, visitor),
            None => Ok(start + 1),
        }
    }

    fn find_optional(&self, start: usize) -> Option<Found<'t>> {
        self.syntax.has_forms().then_some(())?;
        let (key, len) = forms::optional(&self.text[start..], self.syntax)?;
        Some(Found { key, span: start..start + len, modifier: Modifier::None })
    }

    /// The placeholder whose opening bracket is at `open`, if it is well formed.
    fn bracketed(&mut self, open: usize, brackets: (u8, u8)) -> Option<Found<'t>> {
        let text = self.text;
        let inside = &text[open + 1..];
        let name_len = forms::name_len(inside.as_bytes());
        let (key, len) = match (name_len, &inside.as_bytes()[name_len..]) {
            (0, [b'/', ..]) => (Key::new(Source::Variable, "pathSeparator"), 1),
            (1.., [b':', next, ..]) if !matches!(next, b'-' | b'?') => {
                forms::sourced(inside, name_len, brackets)?
            }
            (1.., _) => (Key::new(Source::Variable, &inside[..name_len]), name_len),
            _ => return None,
        };
        let after = open + 1 + len;
        let (close, modifier) = match text.as_bytes()[after..] {
            [byte, ..] if byte == brackets.1 => (after, Modifier::None),
            [b':', kind @ (b'-' | b'?'), ..] => {
                let close = self.closing(open, brackets)?;
                match kind {
                    b'-' => (close, Modifier::Default(after + 2..close)),
                    _ => (close, Modifier::Required(&text[after + 2..close])),
                }
            }
            _ => return None,
        };
        Some(Found { key, span: open - 1..close + 1, modifier })
    }

    /// The position of the bracket that pairs with the one at `open`.
    fn closing(&mut self, open: usize, brackets: (u8, u8)) -> Option<usize> {
        let kind = usize::from(brackets.0 == b'<');
        if self.unclosed.as_ref().is_some_and(|known| known[kind].binary_search(&open).is_ok()) {
            return None;
        }
        let bytes = self.text.as_bytes();
        let mut inner = Vec::new();
        self.brackets_within = 0;
        for offset in memchr::memchr2_iter(brackets.0, brackets.1, &bytes[open + 1..]) {
            let at = open + 1 + offset;
            if bytes[at] == brackets.0 {
                inner.push(at);
                self.brackets_within = self.brackets_within.max(inner.len());
            } else if inner.pop().is_none() {
                return Some(at);
            }
        }
        self.unclosed.get_or_insert_default()[kind] = inner;
        None
    }
}
