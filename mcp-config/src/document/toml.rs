//! TOML, from the parser's events. Unlike the `toml` crate's tree, this keeps numbers as they were
//! typed, lets the last of two equal keys count, and can stop at a limit before the end.

use super::{Log, Member, Node, Value};
use crate::diagnostic::{Diagnostic, Span};
use smol_str::SmolStr;
use std::collections::HashMap;
use toml_parser::decoder::ScalarKind;
use toml_parser::lexer::{Token, TokenKind};
use toml_parser::parser::{Event, EventKind, ValidateWhitespace, parse_document};
use toml_parser::{Expected, ParseError, Source};

const ROOT: usize = 0;

pub(super) fn read(text: &str, log: &mut Log) -> Result<Node, Diagnostic> {
    let source = Source::new(text);
    let root = Slot::new("".into(), Span::default(), Content::Table { declared: true }, 0);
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
    Ok(reader.node(ROOT))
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
                log.check_values(self.commas, at)?;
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
    key: SmolStr,
    key_at: Span,
    content: Content,
    children: Vec<usize>,
    depth: usize,
}

enum Content {
    Table { declared: bool },
    Array,
    Scalar(Node),
}

impl Slot {
    fn new(key: SmolStr, key_at: Span, content: Content, depth: usize) -> Self {
        Self { key, key_at, content, children: Vec::new(), depth }
    }
}

struct Reader<'a> {
    source: Source<'a>,
    log: &'a mut Log,
    slots: Vec<Slot>,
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

    fn scalar(&mut self, event: &Event) -> Result<Node, Diagnostic> {
        let (mut text, mut error) = (String::new(), None);
        let value = self.source.get(event).map_or(Value::Null, |raw| {
            match raw.decode_scalar(&mut text, &mut error) {
                ScalarKind::String => Value::Text(text.into()),
                _ => Value::Bare(raw.as_str().into()),
            }
        });
        let node = self.log.value(value, span(event.span()));
        check(error).map(|()| node)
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
                Content::Array => self.slots[id].children.last().copied(),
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
        self.by_key.get(&(table, key.clone())).copied()
    }

    fn add(
        &mut self,
        parent: usize,
        (key, at): Key,
        content: Content,
    ) -> Result<usize, Diagnostic> {
        let id = self.slots.len();
        let owner = &mut self.slots[parent];
        owner.children.push(id);
        self.log.element(Some(&*owner.key).filter(|_| parent != ROOT), owner.children.len(), at)?;
        let slot = Slot::new(key.clone(), at, content, owner.depth + 1);
        if !matches!(slot.content, Content::Scalar(_)) {
            self.log.check_depth(slot.depth, at)?;
        }
        if !matches!(owner.content, Content::Array) {
            self.by_key.insert((parent, key), id);
        }
        self.slots.push(slot);
        Ok(id)
    }

    fn node(&self, id: usize) -> Node {
        let slot = &self.slots[id];
        let children = slot.children.iter().copied();
        let member = |id: usize| {
            let Slot { key, key_at, .. } = &self.slots[id];
            Member::new(key.clone(), *key_at, self.node(id))
        };
        let value = match &slot.content {
            Content::Scalar(node) => return node.clone(),
            Content::Array => Value::List(children.map(|id| self.node(id)).collect()),
            Content::Table { .. } => Value::map(children.map(member).collect()),
        };
        Node { value, at: slot.key_at }
    }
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
