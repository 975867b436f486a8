//! TOML, from the parser's events. Unlike the `toml` crate's tree, this keeps numbers as they were
//! typed, lets the last of two equal keys count, and can stop at a limit before the end.

use super::{Log, Shape, Value, check_values};
use crate::diagnostic::{Diagnostic, Span};
use crate::positions::FEW_KEYS;
use smol_str::SmolStr;
use std::collections::HashMap;
use std::iter::successors;
use toml_parser::decoder::ScalarKind;
use toml_parser::lexer::{Token, TokenKind};
use toml_parser::parser::{Event, EventKind, ValidateWhitespace, parse_document};
use toml_parser::{Expected, ParseError, Source};

const ROOT: usize = 0;

pub(super) fn read(text: &str, log: &mut Log) -> Result<Value, Diagnostic> {
    let source = Source::new(text);
    let root = Slot::new(Span::default(), Span::default(), Content::Table { declared: true }, 0);
    let mut reader = Reader { source, log, slots: vec![root], by_key: HashMap::new(), table: ROOT };
    let (mut statement, mut guard) = (Vec::new(), Guard::default());
    for token in source.lex() {
        guard.see(token, text, reader.log)?;
        statement.push(token);
        if token.kind() == TokenKind::Eof
            || (token.kind() == TokenKind::Newline && guard.open.is_empty())
        {
            // In a broken statement, what was taken for a key may be a value.
            let marked = reader.log.marks.len();
            reader.statement(&statement).inspect_err(|_| reader.log.marks.truncate(marked))?;
            statement.clear();
        }
    }
    Ok(reader.value(ROOT))
}

/// Watches the limits within a statement, since one statement can be the whole file.
#[derive(Default)]
struct Guard<'t> {
    /// For each open bracket, the key before it and the commas in it so far.
    open: Vec<(&'t str, usize)>,
    word: &'t str,
    dots: usize,
    commas: usize,
}

impl<'t> Guard<'t> {
    fn see(&mut self, token: Token, text: &'t str, log: &Log) -> Result<(), Diagnostic> {
        let at = span(token.span());
        match token.kind() {
            TokenKind::Whitespace => return Ok(()),
            TokenKind::Atom | TokenKind::BasicString | TokenKind::LiteralString => {
                self.word = text.get(at.range()).unwrap_or_default().trim_matches(['"', '\'']);
                return Ok(());
            }
            TokenKind::Dot => {
                self.dots += 1;
                return log.check_depth(self.dots - 1, at);
            }
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                log.check_depth(self.open.len(), at)?;
                self.open.push((std::mem::take(&mut self.word), 0));
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => _ = self.open.pop(),
            TokenKind::Comma => {
                self.commas += 1;
                check_values(self.commas, log.limits, at)?;
                if let Some((key, commas)) = self.open.last_mut() {
                    *commas += 1;
                    log.check_count(Some(key), *commas, at)?;
                }
            }
            _ => {}
        }
        self.dots = 0;
        Ok(())
    }
}

/// A value under construction. Tables stay open to the end, since any header may add to them.
struct Slot {
    /// In the tree's texts.
    key: Span,
    key_at: Span,
    content: Content,
    /// The children form a chain. The root is nobody's child, so its number ends one.
    first_child: u32,
    last_child: u32,
    next: u32,
    children: u32,
    depth: u16,
}

#[derive(Clone, Copy)]
enum Content {
    Table { declared: bool },
    Array,
    Scalar(Value),
}

impl Slot {
    fn new(key: Span, key_at: Span, content: Content, depth: u16) -> Self {
        Self { key, key_at, content, first_child: 0, last_child: 0, next: 0, children: 0, depth }
    }
}

struct Reader<'a> {
    source: Source<'a>,
    log: &'a mut Log,
    slots: Vec<Slot>,
    /// The members of each table beyond its first few, which are searched.
    by_key: HashMap<(usize, SmolStr), usize>,
    /// The table of the latest header.
    table: usize,
}

type Key = (SmolStr, Span);

impl Reader<'_> {
    /// Reads one header, or one `key = value`.
    fn statement(&mut self, tokens: &[Token]) -> Result<(), Diagnostic> {
        let (mut events, mut error) = (Vec::<Event>::new(), None);
        parse_document(tokens, &mut ValidateWhitespace::new(&mut events, self.source), &mut error);
        let mut keys = Vec::new();
        let mut open = vec![self.table];
        check(error)?;
        for event in &events {
            let inside = open.last().copied().unwrap_or(ROOT);
            let at = span(event.span());
            match event.kind() {
                EventKind::SimpleKey => keys.push(self.key(event)?),
                EventKind::StdTableClose => self.header(&mut keys, at)?,
                EventKind::ArrayTableClose => self.array_header(&mut keys, at)?,
                EventKind::InlineTableOpen => {
                    open.push(self.put(inside, &mut keys, Content::Table { declared: true }, at)?)
                }
                EventKind::ArrayOpen => {
                    open.push(self.put(inside, &mut keys, Content::Array, at)?)
                }
                EventKind::InlineTableClose | EventKind::ArrayClose => drop(open.pop()),
                EventKind::Scalar => {
                    let scalar = Content::Scalar(self.scalar(event)?);
                    self.put(inside, &mut keys, scalar, at)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn key(&mut self, event: &Event) -> Result<Key, Diagnostic> {
        let (mut key, mut error) = (String::new(), None);
        if let Some(raw) = self.source.get(event) {
            raw.decode_key(&mut key, &mut error);
        }
        check(error)?;
        self.log.key(span(event.span()));
        Ok((key.into(), span(event.span())))
    }

    fn scalar(&mut self, event: &Event) -> Result<Value, Diagnostic> {
        let (mut text, mut error) = (String::new(), None);
        let (shape, text) = self.source.get(event).map_or((Shape::Null, ""), |raw| {
            match raw.decode_scalar(&mut text, &mut error) {
                ScalarKind::String => (Shape::Text, text.as_str()),
                _ => (Shape::Bare, raw.as_str()),
            }
        });
        let value = self.log.scalar(shape, text, span(event.span()));
        check(error).map(|()| value)
    }

    fn header(&mut self, keys: &mut Vec<Key>, at: Span) -> Result<(), Diagnostic> {
        let (parent, key) = self.parent(ROOT, keys, at)?;
        let implied = self
            .child(parent, &key)
            .filter(|&id| matches!(self.slots[id].content, Content::Table { declared: false }));
        self.table = match implied {
            Some(id) => id,
            None => self.add(parent, key, Content::Table { declared: true })?,
        };
        self.slots[self.table].content = Content::Table { declared: true };
        Ok(())
    }

    fn array_header(&mut self, keys: &mut Vec<Key>, at: Span) -> Result<(), Diagnostic> {
        let (parent, key) = self.parent(ROOT, keys, at)?;
        let key_at = key.1;
        let array = match self
            .child(parent, &key)
            .filter(|&id| matches!(self.slots[id].content, Content::Array))
        {
            Some(id) => id,
            None => self.add(parent, key, Content::Array)?,
        };
        self.table = self.add(array, ("".into(), key_at), Content::Table { declared: true })?;
        Ok(())
    }

    /// Puts a value under the dotted `keys`, or at the end of an array.
    fn put(
        &mut self,
        inside: usize,
        keys: &mut Vec<Key>,
        content: Content,
        at: Span,
    ) -> Result<usize, Diagnostic> {
        let (parent, key) = self.parent(inside, keys, at)?;
        self.add(parent, key, content)
    }

    /// Takes the dotted `keys`, and gives the last one with the table that it belongs in.
    fn parent(
        &mut self,
        mut table: usize,
        keys: &mut Vec<Key>,
        at: Span,
    ) -> Result<(usize, Key), Diagnostic> {
        let last = keys.pop().unwrap_or(("".into(), at));
        for key in keys.drain(..) {
            let existing = self.child(table, &key).and_then(|id| match self.slots[id].content {
                Content::Array => link(self.slots[id].last_child),
                _ => Some(id),
            });
            table = match existing
                .filter(|&id| matches!(self.slots[id].content, Content::Table { .. }))
            {
                Some(id) => id,
                None => self.add(table, key, Content::Table { declared: false })?,
            };
        }
        Ok((table, last))
    }

    fn child(&self, table: usize, (key, _): &Key) -> Option<usize> {
        let has_many = self.slots[table].children as usize > FEW_KEYS;
        let hashed = has_many.then(|| self.by_key.get(&(table, key.clone())).copied()).flatten();
        let has_key = |&id: &usize| self.log.tree.stored(self.slots[id].key) == key;
        hashed.or_else(|| self.children(table).take(FEW_KEYS).filter(has_key).last())
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        successors(link(self.slots[parent].first_child), |&id| link(self.slots[id].next))
    }

    fn add(
        &mut self,
        parent: usize,
        (key, at): Key,
        content: Content,
    ) -> Result<usize, Diagnostic> {
        let (id, stored) = (self.slots.len(), self.log.tree.store(&key));
        let owner = &mut self.slots[parent];
        owner.children += 1;
        let count = owner.children as usize;
        self.log.count_value(at)?;
        let owner_key = (parent != ROOT).then(|| self.log.tree.stored(owner.key));
        self.log.check_count(owner_key, count, at)?;
        let slot = Slot::new(stored, at, content, owner.depth + 1);
        if !matches!(slot.content, Content::Scalar(_)) {
            self.log.check_depth(slot.depth.into(), at)?;
        }
        if count > FEW_KEYS && !matches!(owner.content, Content::Array) {
            self.by_key.insert((parent, key), id);
        }
        // There are fewer slots than bytes in the text.
        match link(std::mem::replace(&mut owner.last_child, id as u32)) {
            Some(previous) => self.slots[previous].next = id as u32,
            None => owner.first_child = id as u32,
        }
        self.slots.push(slot);
        Ok(id)
    }

    fn value(&mut self, id: usize) -> Value {
        let Slot { content, key_at: at, first_child, .. } = self.slots[id];
        if let Content::Scalar(value) = content {
            return value;
        }
        let (open, mut next) = (self.log.tree.open(), first_child);
        while let Some(child) = link(next) {
            let (value, slot) = (self.value(child), &self.slots[child]);
            self.log.tree.member_with_stored(slot.key, slot.key_at, value);
            next = slot.next;
        }
        match content {
            Content::Array => self.log.tree.close(open, Shape::List, at),
            _ => self.log.tree.close_map(open, at),
        }
    }
}

fn link(id: u32) -> Option<usize> {
    Some(id as usize).filter(|&id| id != ROOT)
}

fn span(span: toml_parser::Span) -> Span {
    (span.start()..span.end()).into()
}

fn check(error: Option<ParseError>) -> Result<(), Diagnostic> {
    let Some(error) = error else { return Ok(()) };
    let at = error.unexpected().or(error.context()).map(span).unwrap_or_default();
    let problem = Diagnostic::error(format!("invalid TOML: {}", error.description())).at(at);
    let expected =
        error.expected().unwrap_or_default().iter().filter_map(|expected| match expected {
            Expected::Literal(text) => Some(format!("`{text}`")),
            Expected::Description(text) => Some((*text).to_owned()),
            _ => None,
        });
    let expected = expected.collect::<Vec<_>>().join(" or ");
    Err(if expected.is_empty() {
        problem
    } else {
        problem.with_help(format!("expected {expected}"))
    })
}
