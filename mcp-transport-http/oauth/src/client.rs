use mcp_host_core::{AuthError, OAuthSettings, Secret};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::discovery::{IssuerMetadata, lists};
use crate::record::{Stored, UnknownMembers};
use crate::remote::{Remote, secure_url};
use crate::scopes::Scopes;

/// Who we are to an authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) id: Stored,
    /// Only a secret from dynamic registration. A configured one is never stored.
    pub(crate) secret: Option<Stored>,
    pub(crate) auth_method: AuthMethod,
    #[serde(flatten)]
    unknown: UnknownMembers,
}

/// How a client proves itself at the token endpoint.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum AuthMethod {
    #[serde(rename = "none")]
    Public,
    #[serde(rename = "client_secret_basic")]
    Basic,
    #[serde(rename = "client_secret_post")]
    Post,
}

impl AuthMethod {
    pub(crate) fn is_offered(self, metadata: &IssuerMetadata) -> bool {
        let name = json!(self);
        lists(&metadata.token_endpoint_auth_methods_supported, name.as_str().unwrap_or_default())
    }

    fn first_offered(choices: &[Self], metadata: &IssuerMetadata) -> Option<Self> {
        choices.iter().copied().find(|method| method.is_offered(metadata))
    }

    /// For a client that has a secret. Basic is the default of a server that lists nothing.
    fn for_secret(metadata: &IssuerMetadata) -> Self {
        Self::first_offered(&[Self::Basic, Self::Post, Self::Public], metadata)
            .unwrap_or(Self::Basic)
    }
}

/// What dynamic registration says about us.
pub(crate) struct Registration<'a> {
    pub(crate) name: &'a str,
    pub(crate) redirect_uri: &'a str,
    pub(crate) scopes: &'a Scopes,
}

impl Client {
    fn new(id: Secret, secret: Option<Secret>, auth_method: AuthMethod) -> Self {
        Self {
            id: Stored(id),
            secret: secret.map(Stored),
            auth_method,
            unknown: UnknownMembers::new(),
        }
    }

    /// The client that was registered beforehand, if the config names one.
    pub(crate) fn configured(settings: &OAuthSettings, metadata: &IssuerMetadata) -> Option<Self> {
        let auth_method = match settings.client_secret {
            Some(_) => AuthMethod::for_secret(metadata),
            None => AuthMethod::Public,
        };
        Some(Self::new(settings.client_id.clone()?, None, auth_method))
    }

    /// The configured client, or else the metadata document, or else a new registration.
    ///
    /// A registration is not reused for a later login: servers forget clients without telling them,
    /// and tie each to one callback port and one set of scopes.
    pub(crate) async fn for_login(
        remote: &mut Remote,
        settings: &OAuthSettings,
        metadata: &IssuerMetadata,
        registration: Registration<'_>,
    ) -> Result<Self, AuthError> {
        if let Some(client) = Self::configured(settings, metadata) {
            return Ok(client);
        }
        let takes_documents = metadata.client_id_metadata_document_supported == Some(true);
        match (&settings.client_metadata_url, &metadata.registration_endpoint) {
            (Some(document), _) if takes_documents => Self::from_document(document),
            (_, Some(endpoint)) => register(remote, endpoint, metadata, registration).await,
            _ => Err(AuthError::new(format!(
                "the authorization server does not register clients by itself; register one, with \
                 a redirect URI such as http://127.0.0.1:8765/callback, and set oauth.client_id \
                 and oauth.redirect_uri{}",
                if takes_documents { ", or set oauth.client_metadata_url" } else { "" }
            ))),
        }
    }

    fn from_document(address: &Secret) -> Result<Self, AuthError> {
        let url = url::Url::parse(address.expose());
        if !url.is_ok_and(|url| url.scheme() == "https" && url.path() != "/") {
            return Err(AuthError::new("oauth.client_metadata_url must be HTTPS and have a path"));
        }
        Ok(Self::new(address.clone(), None, AuthMethod::Public))
    }
}

async fn register(
    remote: &mut Remote,
    endpoint: &str,
    metadata: &IssuerMetadata,
    Registration { name, redirect_uri, scopes }: Registration<'_>,
) -> Result<Client, AuthError> {
    use AuthMethod::{Basic, Post, Public};
    const WHAT: &str = "the registration endpoint";

    let asked = AuthMethod::first_offered(&[Public, Post, Basic], metadata).unwrap_or(Public);
    let mut request = json!({
        "client_name": name,
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": asked,
    });
    if let Some(scope) = scopes.parameter() {
        request["scope"] = scope.into();
    }
    let answer = remote.post_json(WHAT, &secure_url(WHAT, endpoint)?, &request).await?;
    let text = |key| answer.json[key].as_str().filter(|text| !text.is_empty()).map(Secret::from);
    let secret = text("client_secret");
    remote.conceal("client_secret", &secret);
    let Some(id) = text("client_id").filter(|_| answer.status.is_success()) else {
        return Err(AuthError::new(if metadata.is_assumed && answer.status.is_client_error() {
            format!(
                "the server does not seem to offer OAuth: it has no metadata, and /register gave \
                 HTTP {}; it may want a key in `headers` instead",
                answer.status
            )
        } else {
            format!(
                "the authorization server registered no client ({}); register one yourself and \
                 set oauth.client_id",
                remote.explain(&answer)
            )
        }));
    };
    let auth_method = match AuthMethod::deserialize(&answer.json["token_endpoint_auth_method"]) {
        _ if secret.is_none() => Public,
        Ok(granted) => granted,
        Err(_) if asked == Public => AuthMethod::for_secret(metadata),
        Err(_) => asked,
    };
    Ok(Client::new(id, secret, auth_method))
}
