use crate::error::{Error, Gaps, Missing};
use crate::forms;
use crate::key::Key;
use crate::scan::{Found, Modifier, Scanner, Visitor};
use crate::search::find_special;
use crate::syntax::Syntax;
use std::borrow::Cow;

/// Replaces the placeholders in `text` with what `lookup` gives for their keys.
///
/// Text with nothing to replace is borrowed. Keys in a default that is not used are not looked up.
///
/// # Errors
///
/// A malformed `${`, defaults nested more than 64 deep, or keys without a value, all of them.
#[inline(always)]
pub fn expand<'t, V: AsRef<str>>(
    text: &'t str,
    lookup: impl FnMut(Key<'t>) -> Option<V>,
) -> Result<Cow<'t, str>, Error> {
    match find_special(text.as_bytes(), Syntax::new()) {
        None => Ok(Cow::Borrowed(text)),
        Some(first) => expand_from(text, first, lookup),
    }
}

/// Out of line, so that text with nothing to replace costs only the search.
#[inline(never)]
fn expand_from<'t, V: AsRef<str>>(
    text: &'t str,
    first: usize,
    lookup: impl FnMut(Key<'t>) -> Option<V>,
) -> Result<Cow<'t, str>, Error> {
    let mut expander =
        Expander { whole: text, out: String::new(), lookup, missing: Gaps::default() };
    Scanner::new(text, Syntax::new()).run_from(Some(first), &mut expander)?;
    expander.missing.check()?;
    let untouched = expander.out.capacity() == 0;
    Ok(if untouched { Cow::Borrowed(text) } else { Cow::Owned(expander.out) })
}

struct Expander<'t, F> {
    whole: &'t str,
    /// Unallocated until something differs from `whole`.
    out: String,
    lookup: F,
    missing: Gaps,
}

impl<F> Expander<'_, F> {
    #[inline(always)]
    fn push(&mut self, text: &str) {
        if self.out.capacity() == 0 {
            // Room for values a good deal longer than their names, so that one allocation does.
            self.out = String::with_capacity(self.whole.len() + self.whole.len() / 2 + 96);
        }
        self.out.push_str(text);
    }
}

impl<'t, V: AsRef<str>, F: FnMut(Key<'t>) -> Option<V>> Visitor<'t> for Expander<'t, F> {
    #[inline(always)]
    fn text(&mut self, text: &'t str) {
        if text.len() < self.whole.len() {
            self.push(text);
        }
    }

    #[inline(always)]
    fn placeholder(&mut self, found: Found<'t>, scanner: &Scanner<'t>) -> Result<(), Error> {
        let value = (self.lookup)(found.key);
        match (value.as_ref().map(V::as_ref), found.modifier) {
            (None | Some(""), Modifier::Default(range)) => {
                self.push("");
                scanner.descend(range, self)?;
            }
            (None | Some(""), Modifier::Required(message)) => {
                self.missing.push(Missing::new(found.key, found.span, Some(message)));
            }
            (None, Modifier::None) => self.missing.push(Missing::new(found.key, found.span, None)),
            (Some(value), Modifier::Default(range)) => {
                self.push(value);
                scanner.descend(range, &mut Unused)?;
            }
            (Some(value), _) => self.push(value),
        }
        Ok(())
    }
}

/// Checks the syntax of a default that is not used, so that validity does not depend on values.
struct Unused;

impl<'t> Visitor<'t> for Unused {
    fn text(&mut self, _: &'t str) {}

    fn placeholder(&mut self, found: Found<'t>, scanner: &Scanner<'t>) -> Result<(), Error> {
        match found.modifier {
            Modifier::Default(range) => scanner.descend(range, self),
            Modifier::None | Modifier::Required(_) => Ok(()),
        }
    }
}

/// Writes `text` so that expanding the result gives `text` back, and looks nothing up.
///
/// This covers the standard forms, not those that a [`Syntax`] adds.
///
/// ```
/// assert_eq!(mcp_interp::escape("${HOME} of {agent_id}"), "$${HOME} of {{agent_id}}");
/// ```
pub fn escape(text: &str) -> Cow<'_, str> {
    let mut out = String::new();
    let (mut copied, mut from) = (0, 0);
    while let Some(offset) = find_special(&text.as_bytes()[from..], Syntax::new()) {
        let at = from + offset;
        let rest = &text[at..];
        let run = rest.bytes().take_while(|&byte| byte == b'$').count();
        if run > 0 && rest[run..].starts_with(['{', '<']) {
            out.extend([&text[copied..at], &rest[..run]]);
            (copied, from) = (at, at + run + 1);
        } else if let Some(name) = forms::agent(rest) {
            out.extend([&text[copied..at], "{{", name, "}}"]);
            from = at + name.len() + 2;
            copied = from;
        } else {
            from = at + run.max(1);
        }
    }
    if out.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(out + &text[copied..]) }
}
