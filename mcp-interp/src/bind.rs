use crate::error::{Error, Gaps};
use crate::key::Key;
use crate::template::{Body, Builder, Fallback, Hole, Template};

/// The answer for one key in [`Template::bind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding<V> {
    /// The key has this value.
    Value(V),
    /// The key has no value.
    Unset,
    /// The key stays in the template.
    Later,
}

impl<V> From<Option<V>> for Binding<V> {
    fn from(value: Option<V>) -> Self {
        value.map_or(Self::Unset, Self::Value)
    }
}

impl Template {
    /// Fills in the keys that are known now, and keeps the others. Values are not scanned.
    ///
    /// An unset key in the default of a kept one is kept too, since that default may never be used.
    ///
    /// ```
    /// use mcp_interp::{Binding, Source, Template};
    ///
    /// let template = Template::parse("${REALM}/${header:X-User-Id}")?;
    /// let bound = template.bind(|key| match key.source() {
    ///     Source::Header => Binding::Later,
    ///     _ => Binding::Value("${staff}"),
    /// })?;
    /// assert_eq!(bound.render(|_| Some("u1"))?, "${staff}/u1");
    /// # Ok::<(), mcp_interp::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Every key that is certain to be needed, and is unset.
    pub fn bind<'t, V: AsRef<str>>(
        &'t self,
        lookup: impl FnMut(Key<'t>) -> Binding<V>,
    ) -> Result<Self, Error> {
        let mut binder = Binder { template: self, lookup, missing: Gaps::default() };
        let mut builder = Builder::default();
        binder.body(&self.body, true, &mut builder);
        binder.missing.check()?;
        Ok(builder.finish())
    }
}

struct Binder<'t, F> {
    template: &'t Template,
    lookup: F,
    missing: Gaps,
}

impl<'t, V: AsRef<str>, F: FnMut(Key<'t>) -> Binding<V>> Binder<'t, F> {
    fn body(&mut self, body: &Body, needed: bool, out: &mut Builder<'t>) {
        out.push_text(body.head.as_str());
        for hole in &body.holes {
            let key = self.template.keys[hole.slot].key();
            match ((self.lookup)(key), &hole.fallback) {
                (Binding::Value(value), _) if hole.accepts(value.as_ref()) => {
                    out.push_text(value.as_ref())
                }
                (Binding::Later, _) => self.keep(key, hole, out),
                (_, Fallback::Default(default)) => self.body(default, needed, out),
                _ if needed => self.missing.push(hole.missing(key)),
                _ => self.keep(key, hole, out),
            }
            out.push_text(hole.tail.as_str());
        }
    }

    fn keep(&mut self, key: Key<'t>, hole: &Hole, out: &mut Builder<'t>) {
        let slot = out.slot(key);
        let fallback = match &hole.fallback {
            Fallback::Default(body) => out.default_of(|inner| self.body(body, false, inner)).0,
            other => other.clone(),
        };
        out.push_hole(slot, hole.span.clone(), fallback);
    }
}
