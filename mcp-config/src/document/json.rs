//! JSON with comments and trailing commas.

use super::{Log, Shape, Value};
use crate::diagnostic::{Diagnostic, Span};
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

const USE_QUOTES: &str = "write keys and strings in straight double quotes";

pub(super) fn read(text: &str, log: &mut Log) -> Result<Value, Diagnostic> {
    Reader::new(text, None, log).document()
}

/// Reads JSON that stands in a string at `at`, which becomes the place of everything in it.
pub(super) fn read_embedded(text: &str, at: Span, log: &mut Log) -> Result<Value, Diagnostic> {
    Reader::new(text, Some(at), log).document().map_err(|problem| problem.at(at))
}

struct Reader<'a> {
    scanner: Scanner<'a>,
    embedded_at: Option<Span>,
    log: &'a mut Log,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, embedded_at: Option<Span>, log: &'a mut Log) -> Self {
        let options = ScannerOptions {
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        Self { scanner: Scanner::new(text, &options), embedded_at, log }
    }

    fn document(&mut self) -> Result<Value, Diagnostic> {
        let Some(first) = self.next()? else {
            return Ok(Value::default());
        };
        // A string may hold any list, and not only one of servers.
        let root = self.value(first, self.embedded_at.map(|_| ""), 0)?;
        match self.next()? {
            None => Ok(root),
            Some(_) => Err(self
                .error("text follows the end of the document")
                .with_help("look for a `}` too many above, or a `{` missing at the very start")),
        }
    }

    fn at(&self) -> Span {
        self.embedded_at.unwrap_or((self.scanner.token_start()..self.scanner.token_end()).into())
    }

    fn error(&self, cause: &str) -> Diagnostic {
        let place = if self.embedded_at.is_some() { " in this string" } else { "" };
        Diagnostic::error(format!("invalid JSON{place}: {cause}")).at(self.at())
    }

    fn scan_error(&self, error: &ParseError) -> Diagnostic {
        let problem = match error.kind() {
            // These can quote the text.
            ParseErrorKind::String(_) => {
                self.error("a string has a bad escape, or is not closed").with_help(
                    "close it with `\"`, and write each backslash twice, as in `C:\\\\tools`",
                )
            }
            kind => self.error(&kind.to_string().to_lowercase()).with_help(USE_QUOTES),
        };
        problem.at((error.range().start..error.range().end).into())
    }

    fn next(&mut self) -> Result<Option<Token<'a>>, Diagnostic> {
        loop {
            match self.scanner.scan().map_err(|error| self.scan_error(&error))? {
                Some(Token::CommentLine(_) | Token::CommentBlock(_)) => {}
                token => return Ok(token),
            }
        }
    }

    /// The next token of the map or list that opened at `open`.
    fn inside(&mut self, open: Span) -> Result<Token<'a>, Diagnostic> {
        self.next()?.ok_or_else(|| {
            let problem = self.error("this bracket is never closed").at(open);
            problem.with_help("add the closing bracket; the file may have been cut short")
        })
    }

    fn value(
        &mut self,
        token: Token<'a>,
        key: Option<&str>,
        depth: usize,
    ) -> Result<Value, Diagnostic> {
        let at = self.at();
        let (shape, text) = match &token {
            Token::OpenBrace => return self.map(key, depth),
            Token::OpenBracket => return self.list(key, depth),
            Token::String(text) => (Shape::Text, &**text),
            Token::Number(text) => (Shape::Bare, *text),
            Token::Boolean(on) => (Shape::Bare, if *on { "true" } else { "false" }),
            Token::Null => (Shape::Null, ""),
            _ => return Err(self.error("expected a value").with_help(USE_QUOTES)),
        };
        Ok(self.log.scalar(shape, text, at))
    }

    fn map(&mut self, key: Option<&str>, depth: usize) -> Result<Value, Diagnostic> {
        let (at, open) = (self.at(), self.log.tree.open());
        self.each(&Token::CloseBrace, key, depth, |reader, token| {
            let Token::String(name) = token else {
                return Err(reader.error("expected a key or `}`").with_help(USE_QUOTES));
            };
            let name_at = reader.at();
            if reader.inside(at)? != Token::Colon {
                return Err(reader.error("expected `:` after the key"));
            }
            reader.log.key(name_at);
            let token = reader.inside(at)?;
            let value = reader.value(token, Some(&name), depth + 1)?;
            reader.log.tree.member(&name, name_at, value);
            Ok(())
        })?;
        Ok(self.log.tree.close_map(open, at))
    }

    fn list(&mut self, key: Option<&str>, depth: usize) -> Result<Value, Diagnostic> {
        let (at, open) = (self.at(), self.log.tree.open());
        self.each(&Token::CloseBracket, key, depth, |reader, token| {
            let value = reader.value(token, Some(""), depth + 1)?;
            reader.log.tree.item(value);
            Ok(())
        })?;
        Ok(self.log.tree.close(open, Shape::List, at))
    }

    /// Hands the first token of each element to `element`, until `close`.
    fn each(
        &mut self,
        close: &Token<'a>,
        key: Option<&str>,
        depth: usize,
        mut element: impl FnMut(&mut Self, Token<'a>) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let open = self.at();
        self.log.check_depth(depth, open)?;
        for count in 1.. {
            let token = self.inside(open)?;
            if token == *close {
                break;
            }
            let at = self.at();
            self.log.element(key, count, at)?;
            element(self, token)?;
            match self.inside(open)? {
                Token::Comma => {}
                token if token == *close => break,
                _ => {
                    let problem = self.error(&format!("expected `,` or `{}`", close.as_str()));
                    return Err(problem.with_help("a comma or a quote may be missing before this"));
                }
            }
        }
        Ok(())
    }
}
