use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, StatusCode, Uri};
use mcp_host_core::{AuthError, Endpoint, Grantee, Scrubber, Secret};
use mcp_transport_http::HttpConnector;
use serde_json::Value;
use url::{Host, Url};

use crate::OAuth;

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Talks to the servers behind one grant, and makes what they say fit to be shown.
#[derive(Clone)]
pub(crate) struct Remote {
    oauth: OAuth,
    endpoint: Endpoint,
    scrubber: Scrubber,
}

/// A server's answer. `json` is null if the body is not JSON.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) json: Value,
    body: Vec<u8>,
}

impl Remote {
    pub(crate) fn new(oauth: &OAuth, Grantee { endpoint, settings, .. }: &Grantee) -> Self {
        let mut remote =
            Self { oauth: oauth.clone(), endpoint: endpoint.clone(), scrubber: Scrubber::new() };
        remote.conceal("oauth.client_id", &settings.client_id);
        remote.conceal("oauth.client_secret", &settings.client_secret);
        remote.conceal("oauth.issuer", &settings.issuer);
        remote.conceal("url", endpoint.url());
        if let Some(url) = endpoint.url().and_then(|url| Url::parse(url.expose()).ok()) {
            remote.conceal("url", &[url.path().into()]);
            url.query_pairs().for_each(|(_, value)| remote.conceal("url", &[(*value).into()]));
        }
        remote
    }

    /// Keeps `secrets` out of everything that is quoted from now on.
    pub(crate) fn conceal<'a>(
        &mut self,
        name: &str,
        secrets: impl IntoIterator<Item = &'a Secret>,
    ) {
        for secret in secrets {
            self.scrubber.add(name, secret.clone());
            // A server may echo the form that it was sent.
            let in_form = url::form_urlencoded::byte_serialize(secret.expose().as_bytes());
            self.scrubber.add(name, in_form.collect::<String>().into());
        }
    }

    /// Text from outside, fit for a message.
    pub(crate) fn quote(&self, text: &str) -> String {
        self.scrubber.excerpt(text)
    }

    /// The MCP server's own URL.
    pub(crate) fn server_url(&self) -> Result<Url, AuthError> {
        secure_url("the server's URL", self.endpoint.url().map_or("", Secret::expose))
    }

    pub(crate) async fn get(&mut self, what: &str, url: &Url) -> Result<Answer, AuthError> {
        self.send(what, Request::get(url.as_str()).body(Vec::new())).await
    }

    pub(crate) async fn post_json(
        &mut self,
        what: &str,
        url: &Url,
        body: &Value,
    ) -> Result<Answer, AuthError> {
        let request = Request::post(url.as_str()).header(CONTENT_TYPE, "application/json");
        self.send(what, request.body(body.to_string().into_bytes())).await
    }

    /// Sends one request. `what` names its target in messages, since a URL may hold a secret.
    pub(crate) async fn send(
        &mut self,
        what: &str,
        request: http::Result<Request<Vec<u8>>>,
    ) -> Result<Answer, AuthError> {
        let mut request = request.map_err(|_| AuthError::new(format!("{what} has a bad URL")))?;
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(credentials) = headers.get_mut(AUTHORIZATION) {
            credentials.set_sensitive(true);
        }
        self.scrubber.add_headers(headers);

        let limit = self.oauth.options().request_timeout;
        let exchange =
            self.connector_for(request.uri()).exchange(request, &self.endpoint, MAX_ANSWER_BYTES);
        let response = tokio::time::timeout(limit, exchange)
            .await
            .map_err(|_| AuthError::new(format!("{what} did not answer in {limit:?}")))?
            .map_err(|error| {
                let detail = error.detail().map(|text| format!(": {}", self.quote(text.expose())));
                AuthError::new(format!("can't reach {what}: {error}{}", detail.unwrap_or_default()))
            })?;
        let (status, body) = (response.status(), response.into_body());
        tracing::debug!(status = status.as_u16(), "{what} answered");
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        Ok(Answer { status, json: serde_json::from_slice(json).unwrap_or_default(), body })
    }

    /// HTTP is allowed on loopback because it stays on this machine, which a proxy would undo. A
    /// remote server gets no such way around an egress proxy, whatever addresses it names.
    fn connector_for(&self, target: &Uri) -> &HttpConnector {
        let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_loopback(&url));
        let server = self.endpoint.url().map_or("", Secret::expose);
        if is_local(server) && is_local(&target.to_string()) {
            self.oauth.direct_connector()
        } else {
            &self.oauth.options().connector
        }
    }

    /// Why an answer is no success, in the server's own words.
    pub(crate) fn explain(&self, Answer { status, json, body }: &Answer) -> String {
        if status.is_redirection() {
            return format!("HTTP {status}, and redirects are never followed");
        }
        // Of JSON only these are shown: other members may be tokens that we do not know yet.
        let members = ["error", "error_description", "message", "detail"];
        let said = match json {
            Value::Null if !status.is_success() => String::from_utf8_lossy(body).into_owned(),
            _ => members.iter().filter_map(|key| json[key].as_str()).collect::<Vec<_>>().join(": "),
        };
        match self.quote(&said).as_str() {
            "" => format!("HTTP {status}"),
            said => format!("HTTP {status}: {said}"),
        }
    }
}

/// Parses a URL that tokens, codes or a person's browser will be sent to.
pub(crate) fn secure_url(what: &str, text: &str) -> Result<Url, AuthError> {
    let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_control));
    let url = url.ok_or_else(|| AuthError::new(format!("{what} is not a valid URL")))?;
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
        return Ok(url);
    }
    Err(AuthError::new(format!("{what} is not HTTPS, which OAuth requires except on loopback")))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::secure_url;

    #[test]
    fn only_https_and_loopback_are_secure() {
        for url in ["https://a.invalid/", "http://LOCALHOST:1", "http://127.0.0.1", "http://[::1]"]
        {
            assert!(secure_url("it", url).is_ok(), "{url}");
        }
        for url in [
            "http://a.invalid/",
            "http://localhost.invalid/",
            "http://127.0.0.1@a.invalid/",
            "https://a.invalid/\n",
            "file://localhost/page",
            "/token",
        ] {
            assert!(secure_url("it", url).is_err(), "{url}");
        }
    }
}
