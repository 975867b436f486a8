//! Splits a command line into words before anything is substituted, so a value stays in its word.

use mcp_interp::{Syntax, Template};

/// The words of `line`, which parsed as `whole`. `None` if it has no blank, or a quote is not closed.
///
/// Quotes group. A backslash escapes only a space or a quote, so that Windows paths survive.
pub(super) fn split(line: &str, whole: &Template, syntax: Syntax) -> Option<Vec<Template>> {
    line.contains(char::is_whitespace).then_some(())?;
    let mut placeholders = whole.spans().peekable();
    let mut words = Vec::new();
    let (mut word, mut quote, mut at) = (None::<String>, None, 0);
    while let Some(char) = line[at..].chars().next() {
        if let Some(span) = placeholders.next_if(|span| span.start == at) {
            at = span.end;
            word.get_or_insert_default().push_str(&line[span]);
            continue;
        }
        at += char.len_utf8();
        match (char, quote) {
            ('\\', None | Some('"')) if !cfg!(windows) && escapes(&line[at..], quote) => {
                word.get_or_insert_default().push_str(&line[at..=at]);
                at += 1;
            }
            ('"' | '\'', None) => {
                quote = Some(char);
                word.get_or_insert_default();
            }
            (_, Some(open)) if char == open => quote = None,
            (_, None) if char.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(char),
        }
    }
    words.extend(word);
    quote.is_none().then_some(())?;
    words.iter().map(|word| Template::parse_with(word, syntax).ok()).collect()
}

fn escapes(rest: &str, quote: Option<char>) -> bool {
    rest.starts_with('"') || (quote.is_none() && rest.starts_with([' ', '\'']))
}
