//! The URL and the headers.

use super::entry::Reader;
use crate::Passthrough;
use crate::diagnostic::{Diagnostic, Span};
use crate::document::Node;
use crate::entry::{Header, HeadersHelper};
use crate::template::{Text, Usage};
use http::HeaderName;
use mcp_host_core::headers;
use mcp_interp::{Form, Syntax};
use std::collections::HashSet;

impl Reader<'_> {
    pub(super) fn url(&mut self, node: Node, field: &str, is_http_url: bool) {
        if node.is_empty() || self.stated.http_url {
            return;
        }
        let url = self.text(node, field);
        if let (Some(earlier), Some(url), false) = (&self.remote.url, &url, is_http_url)
            && earlier.template() != url.template()
        {
            let problem = Diagnostic::error("the entry has two different URLs");
            self.report(url.about(problem.with_help("remove one of them")));
        }
        (self.stated.url, self.stated.http_url) = (true, is_http_url);
        self.remote.url = url;
    }

    pub(super) fn headers(
        &mut self,
        node: Node,
        field: &str,
        value: fn(&mut Self, Node, &str) -> Option<Text>,
    ) {
        for (member, field) in self.pairs(node, field) {
            let name = self.header_name(&member.key, member.at, &field);
            if let (Some(name), Some(value)) = (name, value(self, member.node, &field)) {
                self.remote.headers.push(Header { name, written: member.key.into(), value });
            }
        }
    }

    pub(super) fn header_value(&mut self, node: Node, field: &str) -> Option<Text> {
        self.header_value_behind("", node, field)
    }

    fn header_value_behind(&mut self, prefix: &str, node: Node, field: &str) -> Option<Text> {
        let rules = self.origin.dialect.0;
        let style = (rules.header_syntax.unwrap_or(rules.syntax), Usage::Header);
        Text::parse((prefix, node), field, style, self.origin, &mut self.entry.diagnostics)
    }

    fn header_name(&mut self, name: &str, at: Span, field: &str) -> Option<HeaderName> {
        let problem = match HeaderName::try_from(name) {
            Err(_) => Diagnostic::error("this is not a valid header name")
                .with_help("a name has letters, digits and `-`, and no space or colon"),
            Ok(name) if headers::is_reserved(&name) => {
                Diagnostic::error(format!("the header `{name}` is reserved for HTTP or MCP itself"))
                    .with_help("remove it")
            }
            Ok(name) if headers::is_content_negotiation(&name) => Diagnostic::warning(format!(
                "the header `{name}` is ignored, since the protocol sets it"
            ))
            .with_help("remove it"),
            Ok(name) => return Some(name),
        };
        self.report(problem.at(at).in_field(field));
        None
    }

    pub(super) fn bearer(&mut self, node: Node, field: &str) {
        let Some(token) = node.text() else {
            return self.report(node.mismatch("a token").in_field(field));
        };
        let has_scheme = token.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("bearer "));
        let prefix = if has_scheme { "" } else { "Bearer " };
        let value = self.header_value_behind(prefix, node, field);
        self.authorization(value);
    }

    pub(super) fn bearer_variable(&mut self, node: Node, field: &str) {
        let value = self.variable("Bearer ", node, field);
        self.authorization(value);
    }

    fn authorization(&mut self, value: Option<Text>) {
        let header = |value| Header {
            name: http::header::AUTHORIZATION,
            written: "Authorization".into(),
            value,
        };
        self.remote.headers.extend(value.map(header));
    }

    pub(super) fn headers_helper(&mut self, node: Node, field: &str) {
        if node.is_empty() {
            return;
        }
        let syntax = Syntax::new().with(Form::Dollar).lenient();
        if let (Some(text), Some(line)) =
            (self.text_in((syntax, Usage::Shell), node, field), node.text())
        {
            self.remote.headers_helper = Some(Box::new(HeadersHelper { line: line.into(), text }));
        }
    }

    pub(super) fn request_options(&mut self, node: Node, field: &str) {
        let Some(options) = self.map(node, field) else { return };
        if let Some(headers) = options.get("headers") {
            self.headers(headers, &format!("{field}.headers"), Self::header_value);
        }
        if let Some(path) = options.get("caBundlePath").filter(|path| path.text().is_some()) {
            self.remote.ca_file = self.unless_empty(path, &format!("{field}.caBundlePath"));
        }
    }

    pub(super) fn passthrough(&mut self, node: Node, field: &str) {
        self.remote.passthrough = match node.switch() {
            Some(true) => Passthrough::Standard,
            Some(false) => Passthrough::Off,
            None => {
                let items = self.strings(node, field);
                let names = items
                    .iter()
                    .filter_map(|(item, field)| self.header_name(item.text()?, item.at, field));
                Passthrough::Names(unique(names))
            }
        };
    }

    /// Checks the headers as a whole, and notes the caller's headers that the entry names.
    pub(super) fn name_callers(&mut self) {
        let remote = &self.remote;
        let mut named = remote.passthrough.listed().to_vec();
        let mut seen = HashSet::new();
        for Header { name, value, .. } in &remote.headers {
            if !seen.insert(name) {
                let problem = Diagnostic::error(format!("the header `{name}` is set twice"))
                    .with_help("names match whatever their case; remove one of the duplicates");
                self.entry.diagnostics.push(value.about(problem));
            }
            for caller in value.keys().filter_map(|key| remote.caller_header(key)) {
                if headers::is_reserved(&caller) {
                    let problem = Diagnostic::error(format!(
                        "the header `{caller}` is reserved, so no caller has it"
                    ));
                    self.entry.diagnostics.push(value.about(problem));
                } else {
                    named.push(caller);
                }
            }
        }
        self.remote.caller_names = unique(named);
    }
}

fn unique(names: impl IntoIterator<Item = HeaderName>) -> Vec<HeaderName> {
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(name.clone())).collect()
}
