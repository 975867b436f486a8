use http::StatusCode;
use mcp_host_core::{AuthError, OAuthSettings, Secret};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::challenge::Challenge;
use crate::record::{Authority, UnknownMembers};
use crate::remote::{Remote, secure_url};
use crate::scopes::Scopes;

const RESOURCE_DOCUMENT: &str = "/.well-known/oauth-protected-resource";
const OAUTH_DOCUMENT: &str = "/.well-known/oauth-authorization-server";
const OPENID_DOCUMENT: &str = "/.well-known/openid-configuration";
const MAX_ISSUERS_TRIED: usize = 4;

/// How to get a token for one MCP server.
pub(crate) struct Discovery {
    pub(crate) authority: Authority,
    pub(crate) metadata: IssuerMetadata,
    /// The scopes that the MCP server lists for basic use.
    pub(crate) scopes: Scopes,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub(crate) struct IssuerMetadata {
    issuer: String,
    token_endpoint: String,
    pub(crate) authorization_endpoint: Option<String>,
    pub(crate) registration_endpoint: Option<String>,
    pub(crate) scopes_supported: Option<Vec<String>>,
    pub(crate) code_challenge_methods_supported: Option<Vec<String>>,
    pub(crate) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) client_id_metadata_document_supported: Option<bool>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
    /// The server publishes no metadata, and these are the default endpoints.
    #[serde(skip)]
    pub(crate) is_assumed: bool,
}

/// Whether a list in the metadata has `item`.
pub(crate) fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

/// Finds the server's authorization server: the configured one, or else `known_issuer` for as long
/// as it is listed, or else the first that has metadata.
pub(crate) async fn discover(
    remote: &mut Remote,
    settings: &OAuthSettings,
    challenge: &Challenge,
    known_issuer: Option<&str>,
) -> Result<Discovery, AuthError> {
    let server = remote.server_url()?;
    let pinned = settings.issuer.as_ref().map(Secret::expose);
    let Some(document) = find_resource(remote, &server, challenge).await? else {
        let resource = server.origin().ascii_serialization() + path_of(&server);
        let metadata = match pinned {
            Some(issuer) => find_issuer(remote, issuer).await?,
            None => find_at_origin(remote, &server).await?,
        };
        return Discovery::new(metadata, resource, Scopes::default());
    };
    if !covers(&document.resource, &server) {
        return Err(AuthError::new(format!(
            "the server's metadata describes the resource `{}`, which its URL is no part of",
            remote.quote(&document.resource)
        )));
    }
    let mut issuers = document.authorization_servers.unwrap_or_default();
    match issuers.iter().find(|issuer| Some(issuer.as_str()) == pinned.or(known_issuer)) {
        Some(issuer) => issuers = vec![issuer.clone()],
        None if pinned.is_some() => {
            return Err(AuthError::new(format!(
                "oauth.issuer is not among the server's authorization servers: `{}`",
                remote.quote(&issuers.join(" "))
            )));
        }
        None => {}
    }
    let scopes = document.scopes_supported.unwrap_or_default();
    let scopes = Scopes::from_lists(scopes.iter().map(String::as_str));
    let mut first_failure = None;
    for issuer in issuers.iter().take(MAX_ISSUERS_TRIED) {
        match find_issuer(remote, issuer).await {
            Ok(metadata) => return Discovery::new(metadata, document.resource, scopes),
            Err(error) => first_failure = first_failure.or(Some(error)),
        }
    }
    Err(first_failure
        .unwrap_or_else(|| AuthError::new("the server's metadata names no authorization server")))
}

impl Discovery {
    fn new(metadata: IssuerMetadata, resource: String, scopes: Scopes) -> Result<Self, AuthError> {
        secure_url("the token endpoint", &metadata.token_endpoint)?;
        let (issuer, token_endpoint) = (metadata.issuer.clone(), metadata.token_endpoint.clone());
        Ok(Self {
            authority: Authority {
                issuer,
                resource,
                token_endpoint,
                unknown: UnknownMembers::new(),
            },
            metadata,
            scopes,
        })
    }
}

/// The protected resource metadata, or `None` if the server neither names nor has any.
async fn find_resource(
    remote: &mut Remote,
    server: &Url,
    challenge: &Challenge,
) -> Result<Option<ResourceMetadata>, AuthError> {
    let mut search = Search::new("the server's resource metadata");
    if let Some(named) = &challenge.resource_metadata {
        search.add("the address in WWW-Authenticate", secure_url(search.what, named)?);
    }
    search.add_well_known(server, &format!("{RESOURCE_DOCUMENT}/PATH"));
    search.add_well_known(server, RESOURCE_DOCUMENT);
    match search.run(remote).await? {
        None if challenge.resource_metadata.is_some() || search.is_unsure => Err(search.failure()),
        found => Ok(found),
    }
}

async fn find_issuer(remote: &mut Remote, issuer: &str) -> Result<IssuerMetadata, AuthError> {
    let mut search = Search::for_issuer(&secure_url("the authorization server", issuer)?);
    let metadata: IssuerMetadata = search.run(remote).await?.ok_or_else(|| search.failure())?;
    if metadata.issuer != issuer {
        return Err(AuthError::new(format!(
            "the server names the issuer `{}`, but the metadata found there is for `{}`",
            remote.quote(issuer),
            remote.quote(&metadata.issuer)
        )));
    }
    Ok(metadata)
}

/// Revision 2025-03-26 has no resource metadata: the server's origin is the authorization server.
async fn find_at_origin(remote: &mut Remote, server: &Url) -> Result<IssuerMetadata, AuthError> {
    let origin = server.origin().ascii_serialization();
    let mut search = Search::for_issuer(&secure_url("the server's URL", &origin)?);
    match search.run::<IssuerMetadata>(remote).await? {
        Some(metadata) if metadata.issuer.trim_end_matches('/') == origin => Ok(metadata),
        Some(metadata) => Err(AuthError::new(format!(
            "the authorization metadata at the server's origin is for another issuer, `{}`",
            remote.quote(&metadata.issuer)
        ))),
        None if search.is_unsure => Err(search.failure()),
        None => Ok(IssuerMetadata {
            authorization_endpoint: Some(format!("{origin}/authorize")),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: Some(vec!["S256".to_owned()]),
            issuer: origin,
            is_assumed: true,
            ..IssuerMetadata::default()
        }),
    }
}

/// The places where a document may be, in order. Messages show their forms, never their URLs.
struct Search {
    what: &'static str,
    places: Vec<(String, Url)>,
    misses: Vec<String>,
    /// A place failed in a way that does not show the document to be absent.
    is_unsure: bool,
}

impl Search {
    fn new(what: &'static str) -> Self {
        Self { what, places: Vec::new(), misses: Vec::new(), is_unsure: false }
    }

    fn for_issuer(issuer: &Url) -> Self {
        let mut search = Self::new("the authorization server's metadata");
        search.add_well_known(issuer, &format!("{OAUTH_DOCUMENT}/PATH"));
        search.add_well_known(issuer, &format!("{OPENID_DOCUMENT}/PATH"));
        search.add_well_known(issuer, &format!("/PATH{OPENID_DOCUMENT}"));
        search
    }

    fn add(&mut self, form: &str, url: Url) {
        if self.places.iter().all(|(_, known)| *known != url) {
            self.places.push((form.to_owned(), url));
        }
    }

    /// Adds `form` at the origin of `base`, with the path of `base` in place of `/PATH`.
    fn add_well_known(&mut self, base: &Url, form: &str) {
        let mut url = base.clone();
        url.set_query(None);
        url.set_path(&form.replace("/PATH", path_of(base)));
        let form = if path_of(base).is_empty() { url.path() } else { form }.to_owned();
        self.add(&form, url);
    }

    async fn run<T: DeserializeOwned>(
        &mut self,
        remote: &mut Remote,
    ) -> Result<Option<T>, AuthError> {
        for (form, url) in &self.places {
            let answer = remote.get(self.what, url).await?;
            let status = answer.status;
            let miss = match T::deserialize(&answer.json) {
                Ok(document) if status.is_success() => return Ok(Some(document)),
                Err(error) if status.is_success() && answer.json.is_object() => {
                    remote.quote(&error.to_string())
                }
                _ if status.is_success() => "not a JSON object".to_owned(),
                _ if status.is_redirection() => remote.explain(&answer),
                _ => format!("HTTP {status}"),
            };
            self.is_unsure |= status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            self.misses.push(format!("{form} ({miss})"));
        }
        Ok(None)
    }

    fn failure(&self) -> AuthError {
        AuthError::new(format!("can't find {}; tried {}", self.what, self.misses.join(", ")))
    }
}

fn path_of(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

/// Whether `server` is `resource` or lies under it.
fn covers(resource: &str, server: &Url) -> bool {
    secure_url("the resource", resource).is_ok_and(|resource| {
        let below = path_of(server).strip_prefix(path_of(&resource));
        resource.origin() == server.origin()
            && resource.fragment().is_none()
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_resource_covers_whole_segments_of_its_own_origin() {
        let server = "https://srv.invalid/v1/mcp?key=k".parse().unwrap();
        for path in ["", "/", "/v1", "/v1/mcp", "/v1/mcp/", ":443/v1"] {
            assert!(covers(&format!("https://SRV.invalid{path}"), &server), "{path}");
        }
        for path in ["/v", "/v1/mcp/x", "/v2", ":8443/v1", ".invalid/v1", "/v1#x"] {
            assert!(!covers(&format!("https://srv.invalid{path}"), &server), "{path}");
        }
    }
}
