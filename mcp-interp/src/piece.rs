use crate::key::Key;
use crate::template::{Body, Fallback, Template};

/// A part of a [`Template`], for a program that writes it in another form.
#[derive(Clone, PartialEq, Eq)]
#[allow(missing_debug_implementations, reason = "its text may be a secret")]
pub enum Piece<'a> {
    /// Text, with its escapes undone.
    Text(&'a str),
    /// A placeholder without an ending.
    Plain(Key<'a>),
    /// A placeholder with `:-`, and its default.
    Default(Key<'a>, Vec<Piece<'a>>),
    /// A placeholder with `:?`, and its message.
    Required(Key<'a>, &'a str),
}

impl Template {
    /// Its text and placeholders, in order.
    ///
    /// ```
    /// use mcp_interp::{Key, Piece, Source, Template};
    ///
    /// let template = Template::parse("Bearer $<TOKEN>")?;
    /// let token = Key::new(Source::Variable, "TOKEN");
    /// assert!(template.pieces() == [Piece::Text("Bearer "), Piece::Plain(token)]);
    /// # Ok::<(), mcp_interp::Error>(())
    /// ```
    pub fn pieces(&self) -> Vec<Piece<'_>> {
        self.pieces_of(&self.body)
    }

    fn pieces_of<'a>(&'a self, body: &'a Body) -> Vec<Piece<'a>> {
        let mut pieces = vec![Piece::Text(body.head.as_str())];
        for hole in &body.holes {
            let key = self.keys[hole.slot].key();
            pieces.push(match &hole.fallback {
                Fallback::None => Piece::Plain(key),
                Fallback::Default(body) => Piece::Default(key, self.pieces_of(body)),
                Fallback::Required(message) => Piece::Required(key, message),
            });
            pieces.push(Piece::Text(hole.tail.as_str()));
        }
        pieces.retain(|piece| *piece != Piece::Text(""));
        pieces
    }
}
