//! Looks for a document at its well-known addresses.

use http::StatusCode;
use mcp_host_core::AuthError;
use serde::de::DeserializeOwned;
use url::Url;

use crate::fetch::HttpClient;

pub(super) const RESOURCE_DOCUMENT: &str = "/.well-known/oauth-protected-resource";
const OAUTH_DOCUMENT: &str = "/.well-known/oauth-authorization-server";
const OPENID_DOCUMENT: &str = "/.well-known/openid-configuration";

/// The places where a document may be, in order. Messages show their forms, never their URLs.
pub(super) struct Search {
    what: &'static str,
    places: Vec<(String, Url)>,
    pub(super) misses: Vec<String>,
    /// A place failed in a way that does not show the document to be absent.
    pub(super) is_unsure: bool,
}

impl Search {
    pub(super) fn new(what: &'static str) -> Self {
        Self { what, places: Vec::new(), misses: Vec::new(), is_unsure: false }
    }

    pub(super) fn for_issuer(issuer: &Url) -> Self {
        let mut search = Self::new("the authorization server's metadata");
        search.add_well_known(issuer, &format!("{OAUTH_DOCUMENT}/PATH"));
        search.add_well_known(issuer, &format!("{OPENID_DOCUMENT}/PATH"));
        search.add_well_known(issuer, &format!("/PATH{OPENID_DOCUMENT}"));
        search
    }

    pub(super) fn add(&mut self, form: &str, url: Url) {
        if self.places.iter().all(|(_, known)| *known != url) {
            self.places.push((form.to_owned(), url));
        }
    }

    /// Adds `form` at the origin of `base`, with the path of `base` in place of `/PATH`.
    pub(super) fn add_well_known(&mut self, base: &Url, form: &str) {
        let mut url = base.clone();
        url.set_query(None);
        url.set_path(&form.replace("/PATH", path_of(base)));
        let form = if path_of(base).is_empty() { url.path() } else { form }.to_owned();
        self.add(&form, url);
    }

    pub(super) async fn run<T: DeserializeOwned>(
        &mut self,
        http: &mut HttpClient,
    ) -> Result<Option<T>, AuthError> {
        for (form, url) in &self.places {
            let response = http.get(self.what, url).await?;
            let status = response.status;
            let miss = match T::deserialize(&response.json) {
                Ok(document) if status.is_success() => return Ok(Some(document)),
                Err(error) if status.is_success() && response.json.is_object() => {
                    http.quote(&error.to_string())
                }
                _ if status.is_success() => "not a JSON object".to_owned(),
                _ if status.is_redirection() => http.explain(&response),
                _ => format!("HTTP {status}"),
            };
            self.is_unsure |= status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            self.misses.push(format!("{form} ({miss})"));
        }
        Ok(None)
    }

    pub(super) fn failure(&self) -> AuthError {
        AuthError::new(format!("can't find {}; tried {}", self.what, self.misses.join(", ")))
    }
}

pub(super) fn path_of(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}
