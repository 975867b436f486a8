//! A server's OAuth settings.

use super::expander::{Expander, forbidden};
use crate::OAuthMode;
use crate::diagnostic::Diagnostic;
use crate::dialect::keys::OAuthPart;
use crate::entry::OAuthBlock;
use crate::explain::Part;
use crate::suggest::fold;
use mcp_host_core::{Grant, OAuthSettings, Secret};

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

fn port(value: &str) -> Result<u16, &'static str> {
    value.trim().parse().ok().filter(|port| *port > 0).ok_or("a port from 1 to 65535")
}
