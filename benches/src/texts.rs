//! Texts with placeholders, in the syntax that every compared library reads alike.

use std::borrow::Cow;
use std::collections::HashMap;

use mcp_interp::Template;
use regex::Regex;

const VARIABLES: [(&str, &str); 4] = [
    ("TOKEN", "0123456789abcdef0123456789abcdef01234567"),
    ("HOST", "crm.example.com"),
    ("PORT", "8443"),
    ("TENANT", "northwind"),
];

/// 256 bytes of prose and JSON, with two placeholders.
const PARAGRAPH: &str = "Look up the open invoices of ${TENANT} and list those that are overdue, \
    oldest first. Answer as {\"invoices\": [], \"total\": 0} and leave out the drafts. The ledger \
    is at https://${HOST}/ledger, and amounts are in cents, unless a line names its own currency.\n";

/// A text, and what it must expand to.
#[derive(Debug)]
pub struct Case {
    /// What reports call it.
    pub name: &'static str,
    /// The text with its placeholders.
    pub text: String,
    /// The text with their values.
    pub expected: String,
}

impl Case {
    fn new(name: &'static str, text: &str) -> Self {
        let fill = |text: String, (name, value): &(&str, &str)| {
            text.replace(&format!("${{{name}}}"), value)
        };
        Self { name, text: text.to_owned(), expected: VARIABLES.iter().fold(text.to_owned(), fill) }
    }

    /// Prose and JSON of this size, with eight placeholders to the KiB.
    pub fn mixed(kib: usize) -> Self {
        Self::new("mixed", &PARAGRAPH.repeat(kib * 1024 / PARAGRAPH.len()))
    }
}

/// A plain string, a header, a URL and 4 KiB of mixed text.
pub fn cases() -> [Case; 4] {
    [
        Case::new("plain", "@modelcontextprotocol/server-filesystem"),
        Case::new("bearer", "Bearer ${TOKEN}"),
        Case::new("url", "https://${HOST}:${PORT}/tenants/${TENANT}/mcp"),
        Case::mixed(4),
    ]
}

/// The variables that the texts read.
pub fn variables() -> HashMap<&'static str, &'static str> {
    VARIABLES.into()
}

/// The values of a template's slots.
pub fn slots(template: &Template) -> Vec<Option<&'static str>> {
    let variables = variables();
    template.keys().map(|key| variables.get(key.variable()?).copied()).collect()
}

/// Expansion written on regex. It uses no capture groups, which would be several times slower.
#[derive(Debug)]
pub struct RegexExpander(Regex);

impl Default for RegexExpander {
    fn default() -> Self {
        Self(Regex::new(r"\$\{[A-Za-z_][A-Za-z0-9_.-]*\}").expect("the pattern is valid"))
    }
}

impl RegexExpander {
    /// `text` with its placeholders replaced, unless one has no value.
    pub fn expand<'t>(&self, text: &'t str, values: &HashMap<&str, &str>) -> Option<Cow<'t, str>> {
        let mut matches = self.0.find_iter(text).peekable();
        if matches.peek().is_none() {
            return Some(Cow::Borrowed(text));
        }
        let (mut out, mut copied) = (String::with_capacity(text.len() * 2 + 64), 0);
        for found in matches {
            out.push_str(&text[copied..found.start()]);
            out.push_str(values.get(&text[found.start() + 2..found.end() - 1])?);
            copied = found.end();
        }
        Some(Cow::Owned(out + &text[copied..]))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn mixed_text_has_the_size_asked_for() {
        assert_eq!(super::Case::mixed(4).text.len(), 4096);
    }
}
