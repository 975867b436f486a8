//! YAML, with aliases and merge keys.

use super::builder::Open;
use super::{Log, Shape, Value, too_deep};
use crate::diagnostic::{Diagnostic, Span};
use crate::limits::size;
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use std::collections::HashMap;

/// What a value weighs beside its text, so that aliases of empty values count too.
const VALUE_BYTES: usize = 32;

pub(super) fn read(text: &str, log: &mut Log) -> Result<Value, Diagnostic> {
    let parser = Parser::new_from_str(text);
    let mut reader =
        Reader { parser, log, anchors: HashMap::new(), weight: 0, aliased: 0, deepest: 0 };
    let mut root = Value::default();
    while let Some((event, at)) = reader.next()? {
        let node = reader.value(event, at, None, 0)?;
        if root.shape == Shape::Null {
            root = node;
        } else if node.shape != Shape::Null {
            return Err(invalid("the file holds a second document", at)
                .with_help("remove the `---` above it"));
        }
    }
    Ok(root)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    log: &'a mut Log,
    anchors: HashMap<usize, Anchor>,
    /// The bytes that the values so far would take with every alias written out.
    weight: usize,
    /// The part of `weight` that aliases brought.
    aliased: usize,
    /// The deepest nesting within the value being read.
    deepest: usize,
}

#[derive(Clone, Copy)]
struct Anchor {
    value: Value,
    weight: usize,
    height: usize,
}

impl<'a> Reader<'a> {
    /// The next event that belongs to a value.
    fn next(&mut self) -> Result<Option<(Event<'a>, Span)>, Diagnostic> {
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|error| self.scan_error(&error))?;
            if matches!(
                event,
                Event::Scalar { .. }
                    | Event::Alias { .. }
                    | Event::MappingStart { .. }
                    | Event::MappingEnd { .. }
                    | Event::SequenceStart { .. }
                    | Event::SequenceEnd { .. }
            ) {
                return Ok(Some((event, (offset(&span.start)..offset(&span.end)).into())));
            }
        }
        Ok(None)
    }

    /// The first event of the next element of a map or list.
    fn element(&mut self) -> Result<Option<(Event<'a>, Span)>, Diagnostic> {
        let next = self.next()?;
        Ok(next.filter(|(event, _)| {
            !matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
        }))
    }

    fn scan_error(&self, error: &ScanError) -> Diagnostic {
        let at = (offset(error.marker())..offset(error.marker())).into();
        let cause = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return too_deep(self.log.limits).at(at),
            ErrorKind::UnexpectedCharacter { .. } => {
                "this character can't start a value".to_owned()
            }
            _ => error.info(),
        };
        invalid(&cause, at).with_help(
            "indent with spaces, and quote a value that holds `: ` or starts with punctuation",
        )
    }

    fn value(
        &mut self,
        event: Event<'a>,
        at: Span,
        key: Option<&str>,
        depth: usize,
    ) -> Result<Value, Diagnostic> {
        let weight_before = self.weight;
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        self.weight += VALUE_BYTES;
        let (node, anchor, tag) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.weight += value.len();
                let is_plain = matches!(style, ScalarStyle::Plain { .. })
                    && tag.as_ref().is_none_or(|tag| tag.suffix() != "str");
                (self.log.scalar(shape(&value, is_plain), &value, at), anchor_id, tag)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                (self.map(at, key, depth)?, anchor_id, tag)
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                (self.list(at, key, depth)?, anchor_id, tag)
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, at, depth)?, 0, None),
            _ => return Err(invalid("expected a value", at)),
        };
        check_tag(tag.as_deref(), at)?;
        if anchor != 0 {
            let (weight, height) = (self.weight - weight_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchor { value: node, weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn alias(&mut self, id: usize, at: Span, depth: usize) -> Result<Value, Diagnostic> {
        let anchor = self.anchors.get(&id).copied();
        let anchor = anchor.ok_or_else(|| invalid("an alias stands inside its own anchor", at))?;
        self.weight += anchor.weight;
        self.aliased += anchor.weight;
        let limits = self.log.limits;
        if self.aliased > limits.config_bytes {
            let limit = size(limits.config_bytes);
            return Err(Diagnostic::error(format!(
                "YAML aliases expand to more than the limit of {limit}"
            ))
            .at(at));
        }
        self.deepest = depth + anchor.height;
        if self.deepest > limits.nesting { Err(too_deep(limits).at(at)) } else { Ok(anchor.value) }
    }

    fn open(&mut self, at: Span, depth: usize) -> Result<Open, Diagnostic> {
        self.deepest = depth + 1;
        self.log.check_depth(depth, at).map(|()| self.log.tree.open())
    }

    fn list(&mut self, at: Span, key: Option<&str>, depth: usize) -> Result<Value, Diagnostic> {
        let open = self.open(at, depth)?;
        while let Some((event, item_at)) = self.element()? {
            self.log.element(key, self.log.tree.count(&open) + 1, item_at)?;
            let item = self.value(event, item_at, Some(""), depth + 1)?;
            self.log.tree.item(item);
        }
        Ok(self.log.tree.close(open, Shape::List, at))
    }

    fn map(&mut self, at: Span, key: Option<&str>, depth: usize) -> Result<Value, Diagnostic> {
        let (open, mut merged) = (self.open(at, depth)?, Vec::new());
        while let Some((event, name_at)) = self.element()? {
            self.log.element(key, self.log.tree.count(&open) + 1, name_at)?;
            let Event::Scalar { value: name, style, .. } = event else {
                let problem = invalid("a key must be a string", name_at);
                return Err(
                    problem.with_help("put quotes around a value that starts with `{` or `[`")
                );
            };
            self.weight += name.len();
            let (event, value_at) =
                self.next()?.ok_or_else(|| invalid("expected a value", name_at))?;
            // Without a value, as in `{word}`, what looks like a key may be a value itself.
            if !matches!(&event, Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if is_null(value))
            {
                self.log.key(name_at);
            }
            let node = self.value(event, value_at, Some(&name), depth + 1)?;
            if name == "<<" && matches!(style, ScalarStyle::Plain { .. }) {
                merged.push(node);
            } else {
                self.log.tree.member(&name, name_at, node);
            }
        }
        if !merged.is_empty() {
            self.log.tree.merge(&open, &merged);
        }
        Ok(self.log.tree.close_map(open, at))
    }
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

fn shape(text: &str, is_plain: bool) -> Shape {
    let is_number = || text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
    if is_plain && is_null(text) {
        Shape::Null
    } else if is_plain && (matches!(text, "true" | "false") || is_number()) {
        Shape::Bare
    } else {
        Shape::Text
    }
}

/// A tag such as `!secret` means something to another program, and its text is not the value.
fn check_tag(tag: Option<&Tag>, at: Span) -> Result<(), Diagnostic> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => {
            Err(invalid("custom tags are not supported", at).with_help(
                "quote a value that starts with `!`, or use a placeholder such as `${NAME}`",
            ))
        }
        _ => Ok(()),
    }
}

fn offset(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(marker.index())
}

fn invalid(cause: &str, at: Span) -> Diagnostic {
    Diagnostic::error(format!("invalid YAML: {cause}")).at(at)
}
