//! A server's OAuth settings.

use super::expander::{Expander, forbidden};
use crate::diagnostic::Diagnostic;
use crate::dialect::keys::OAuthPart;
use crate::entry::OAuthBlock;
use crate::explain::Part;
use crate::suggest::fold;
use crate::{OAuthMode, Rendered, ResolvedServer};
use mcp_host_core::{Grant, Grantee, OAuthSettings, Secret};
use std::collections::BTreeMap;

impl ResolvedServer {
    /// What an authorizer needs to know of this server. It names no agent yet.
    pub fn grantee(&self) -> Grantee {
        let mut grantee = Grantee::new(self.id(), self.endpoint().clone());
        grantee.allow_insecure_http = self.0.allows_insecure_http;
        if let OAuthMode::On(settings) = self.oauth() {
            grantee.settings = settings.clone();
        }
        for header in self.headers() {
            if let Rendered::Value(value) = header.render(|_| None) {
                grantee.headers.insert(header.name().clone(), value);
            }
        }
        grantee
    }
}

impl Expander<'_> {
    pub(super) fn oauth(&mut self, block: &OAuthBlock) -> OAuthMode {
        match block.enabled {
            None => return OAuthMode::Unset,
            Some(false) => return OAuthMode::Off,
            Some(true) => {}
        }
        let mut settings = OAuthSettings::default();
        for (field, text) in &block.fields {
            let value = self.expand(text);
            self.explain(|| Part::Setting(text.field.to_string()), value.as_deref());
            let Some(value) = value.filter(|value| !value.is_empty()) else { continue };
            if *field == OAuthPart::ClientSecret {
                self.scrubber.add("client_secret", value.as_str().into());
            }
            if *field == OAuthPart::Issuer && !self.scope.policy.allows_url(&value) {
                self.problems.push(text.about(forbidden("this URL")));
            }
            if let Err(expected) = apply(&mut settings, *field, &value) {
                self.problems.push(text.about(Diagnostic::error(format!("expected {expected}"))));
            }
        }
        OAuthMode::On(settings)
    }
}

/// Sets `field`, or says what it expected.
fn apply(settings: &mut OAuthSettings, field: OAuthPart, value: &str) -> Result<(), &'static str> {
    match field {
        OAuthPart::ClientId => settings.client_id = Some(value.into()),
        OAuthPart::ClientSecret => settings.client_secret = Some(value.into()),
        OAuthPart::Scopes => settings.scopes.extend(value.split_whitespace().map(Secret::from)),
        OAuthPart::ClientMetadataUrl => settings.client_metadata_url = Some(value.into()),
        OAuthPart::Issuer => settings.issuer = Some(value.into()),
        OAuthPart::TokenUrl => settings.token_url = Some(value.into()),
        OAuthPart::AssumePkce => settings.assume_pkce = true,
        OAuthPart::AuthorizationParams => set_param(&mut settings.authorization_params, value),
        OAuthPart::TokenParams => set_param(&mut settings.token_params, value),
        OAuthPart::Resource => {
            for params in [&mut settings.authorization_params, &mut settings.token_params] {
                params.insert("resource".to_owned(), Some(value.into()));
            }
        }
        OAuthPart::RedirectUri => settings.redirect_uri = Some(value.into()),
        OAuthPart::CallbackPort => settings.callback_port = Some(port(value)?),
        OAuthPart::LocalhostPort => {
            settings.callback_port = Some(port(value)?);
            let implied = format!("http://localhost:{}/callback", port(value)?);
            settings.redirect_uri.get_or_insert(implied.into());
        }
        OAuthPart::Grant => {
            settings.grant = match fold(value).as_str() {
                "authorizationcode" => Grant::AuthorizationCode,
                "clientcredentials" => Grant::ClientCredentials,
                _ => return Err("`authorization_code` or `client_credentials`"),
            };
        }
    }
    Ok(())
}

/// OAuth takes a parameter without a value for one that is left out.
fn set_param(params: &mut BTreeMap<String, Option<Secret>>, assignment: &str) {
    let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
    params.insert(name.to_owned(), if value.is_empty() { None } else { Some(value.into()) });
}

fn port(value: &str) -> Result<u16, &'static str> {
    value.trim().parse().ok().filter(|port| *port > 0).ok_or("a port from 1 to 65535")
}
