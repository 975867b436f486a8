//! Keeps credentials off plain HTTP to a public address.

use super::expander::Expander;
use super::secrets;
use crate::diagnostic::Diagnostic;
use crate::entry::{Header, Remote};
use crate::template::Text;
use crate::{ConfiguredHeader, OAuthMode, Rendered};
use mcp_host_core::{Endpoint, address};
use std::collections::HashMap;
use url::Url;

impl Expander<'_> {
    /// Whether credentials may go to `endpoint`. If not, an entry that holds one is invalid.
    pub(super) fn allows_credentials(
        &mut self,
        remote: &Remote,
        endpoint: &Endpoint,
        headers: &[ConfiguredHeader],
        oauth: &OAuthMode,
    ) -> bool {
        let (Some(text), Some(url)) = (&remote.url, endpoint.url()) else { return true };
        if remote.allows_insecure_http || !is_exposed(url.expose()) {
            return true;
        }
        let credential = if let Some(name) = credential_header(remote, headers) {
            format!("the header `{name}`")
        } else if names_credential(text) || secrets::url_has_credential(url.expose()) {
            "the credential in the URL".to_owned()
        } else if remote.headers_helper.is_some() {
            "the headers from `headersHelper`".to_owned()
        } else if matches!(oauth, OAuthMode::On(_)) {
            "an OAuth token".to_owned()
        } else {
            return false;
        };
        let problem = Diagnostic::error(format!(
            "plain HTTP to a public address would show {credential} to the network; \
             use `https://`, or set `allow_insecure_http: true` in this entry"
        ));
        self.problems.push(text.about(problem));
        false
    }
}

fn is_exposed(url: &str) -> bool {
    url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http:"))
        && !Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(address::is_nearby))
}

fn names_credential(text: &Text) -> bool {
    text.keys().any(|key| secrets::is_credential_name(key.name()))
}

/// The name of the first header that would carry a credential.
fn credential_header<'r>(remote: &'r Remote, headers: &[ConfiguredHeader]) -> Option<&'r str> {
    let values: HashMap<_, _> = headers.iter().map(|it| (it.name(), it.render(|_| None))).collect();
    let carries_one = |header: &&Header| {
        let is_token = match values.get(&header.name) {
            Some(Rendered::Value(value)) if value.is_empty() => return false,
            Some(Rendered::Value(value)) => value.to_str().is_ok_and(secrets::is_token),
            _ => false,
        };
        is_token
            || secrets::is_credential_name(header.name.as_str())
            || names_credential(&header.value)
    };
    remote.headers.iter().find(carries_one).map(|header| header.name.as_str())
}
