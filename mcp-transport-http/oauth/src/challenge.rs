use http::StatusCode;
use mcp_host_core::TransportError;
use serde::{Deserialize, Serialize};

use crate::scopes::Scopes;

/// What a server's refusal says about the token that it wants.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Challenge {
    pub(crate) resource_metadata: Option<String>,
    pub(crate) scopes: Scopes,
    /// The token is valid, but does not reach far enough.
    pub(crate) is_step_up: bool,
}

impl Challenge {
    pub(crate) fn of(refusal: &TransportError) -> Self {
        let header = refusal.challenge().map_or("", |header| header.expose());
        let parameters = bearer_parameters(header);
        let get = |wanted: &str| {
            let found = parameters.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.as_str())
        };
        Self {
            resource_metadata: get("resource_metadata").map(str::to_owned),
            scopes: Scopes::from_lists(get("scope")),
            is_step_up: refusal.status() == Some(StatusCode::FORBIDDEN)
                || get("error") == Some("insufficient_scope"),
        }
    }

    /// The scopes without which a new token would be refused again.
    pub(crate) fn demanded_scopes(&self) -> Scopes {
        if self.is_step_up { self.scopes.clone() } else { Scopes::default() }
    }
}

/// The parameters of the `Bearer` challenges in a `WWW-Authenticate` header.
///
/// Strict parsers reject what servers really send: URLs without quotes, and no commas.
fn bearer_parameters(header: &str) -> Vec<(&str, String)> {
    let is_separator = |c: char| c == ',' || c.is_whitespace();
    let mut parameters = Vec::new();
    let mut in_bearer = true;
    let mut rest = header.trim_start_matches(is_separator);
    while !rest.is_empty() {
        let (word, after) =
            rest.split_at(rest.find(|c| c == '=' || is_separator(c)).unwrap_or(rest.len()));
        rest = after.trim_start();
        if let Some(assigned) = rest.strip_prefix('=').map(str::trim_start) {
            let (value, after) = assigned.strip_prefix('"').map(unquote).unwrap_or_else(|| {
                let (value, after) = assigned.split_once(is_separator).unwrap_or((assigned, ""));
                (value.to_owned(), after)
            });
            parameters.extend(in_bearer.then_some((word, value)));
            rest = after;
        } else {
            in_bearer = word.eq_ignore_ascii_case("bearer");
        }
        rest = rest.trim_start_matches(is_separator);
    }
    parameters
}

/// The text up to the closing quote, and what follows it.
fn unquote(text: &str) -> (String, &str) {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => break,
            '\\' => value.extend(chars.next()),
            _ => value.push(c),
        }
    }
    (value, chars.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::bearer_parameters;

    #[test]
    fn parameters_are_found_as_servers_write_them() {
        let expected = [("resource_metadata", "https://h/m?a=b".into()), ("scope", "r".into())];
        for header in [
            r#"Bearer resource_metadata="https://h/m?a=b", scope="r""#,
            r#"bearer resource_metadata=https://h/m?a=b scope = r"#,
            r#"Basic scope="x, Bearer y=z", Bearer resource_metadata="https://h/m?a=b",scope="\r""#,
            r#"Negotiate YQ==, Bearer resource_metadata="https://h/m?a=b", scope=r, DPoP scope=x"#,
        ] {
            assert_eq!(bearer_parameters(header), expected, "{header}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quoted_value_survives_whatever_follows(
            value in r#"[a é=,"\\]{0,12}"#,
            tail in r#"[a é=,"\\]{0,12}"#,
        ) {
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            let header = format!("Bearer scope=\"{quoted}\"{tail}");
            prop_assert_eq!(&bearer_parameters(&header)[0], &("scope", value));
        }
    }
}
