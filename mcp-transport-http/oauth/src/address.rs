//! Which addresses OAuth may use.

use std::net::IpAddr;
use std::time::Duration;

use mcp_host_core::address::{is_nearby, is_public};
use url::{Host, Url};

/// Behind a proxy, this machine may have no resolver that answers.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// The parser alone would drop line breaks in silence.
pub(crate) fn parse(text: &str) -> Option<Url> {
    if text.contains(char::is_control) { None } else { Url::parse(text).ok() }
}

/// Whether the network can't read what is sent to `url`.
pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether the server at `referrer` may send us to `target`: a public one only to public addresses.
///
/// A name can resolve differently when we connect. That gains its owner nothing over HTTPS, since
/// no inner service has a certificate for that name.
pub(crate) async fn may_refer<F: Future<Output = Vec<IpAddr>>>(
    referrer: &Url,
    target: &Url,
    resolve: impl Fn(String) -> F,
) -> bool {
    let [from, to] = [referrer, target].map(|url| url.host_str().unwrap_or_default());
    if from == to || is_nearby(from) {
        return true;
    }
    if !is_nearby(to) && resolve(to.to_owned()).await.into_iter().all(is_public) {
        return true;
    }
    // A company's server may have a public name and a private address. But whoever owns a name
    // decides what it resolves to, so that never opens plain HTTP.
    if target.scheme() != "https" {
        return false;
    }
    let addresses = resolve(from.to_owned()).await;
    !addresses.is_empty() && !addresses.into_iter().any(is_public)
}

/// The addresses of a URL's host. A name that only a proxy can resolve has none.
pub(crate) async fn resolve(host: String) -> Vec<IpAddr> {
    let lookup = tokio::net::lookup_host((host.trim_matches(['[', ']']), 0));
    match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        Ok(Ok(found)) => found.map(|address| address.ip()).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_and_loopback_are_secure() {
        let secure = |text| parse(text).is_some_and(|url| is_secure(&url));
        for url in ["https://a.invalid/", "http://LOCALHOST:1", "http://127.0.0.1", "http://[::1]"]
        {
            assert!(secure(url), "{url}");
        }
        for url in [
            "http://a.invalid/",
            "http://localhost.invalid/",
            "http://127.0.0.1@a.invalid/",
            "https://a.invalid/\n",
            "file://localhost/page",
            "/token",
        ] {
            assert!(!secure(url), "{url}");
        }
    }

    /// Nothing is looked up or contacted.
    async fn table(host: String) -> Vec<IpAddr> {
        let addresses: &[&str] = match host.as_str() {
            "crm.example" | "id.example" => &["8.8.8.8"],
            "crm.corp.example" | "id.corp.example" => &["10.0.0.1"],
            "both.example" => &["8.8.8.8", "::1"],
            _ => &[],
        };
        addresses.iter().map(|address| address.parse().unwrap()).collect()
    }

    #[tokio::test]
    async fn a_public_server_refers_only_to_public_addresses() {
        for (referrer, target, expected) in [
            ("crm.example", "https://id.example", true),
            ("crm.example", "https://known-to-the-proxy.example", true),
            ("crm.example", "http://localhost:9", false),
            ("crm.example", "https://0x7f.1", false),
            ("crm.example", "https://[::ffff:10.0.0.1]", false),
            ("crm.example", "https://keycloak", false),
            ("crm.example", "https://id.corp.example", false),
            ("crm.example", "https://both.example", false),
            ("both.example", "https://id.corp.example", false),
            ("known-to-the-proxy.example", "https://10.0.0.1", false),
            ("crm.corp.example", "https://id.corp.example", true),
            ("crm.corp.example", "http://127.0.0.1:9", false),
            ("192.168.0.2", "http://127.0.0.1:9", true),
        ] {
            let from = parse(&format!("https://{referrer}/mcp")).unwrap();
            let allowed = may_refer(&from, &parse(target).unwrap(), table).await;
            assert_eq!(allowed, expected, "{referrer} to {target}");
        }
    }

    #[tokio::test]
    async fn a_host_is_resolved_as_a_url_spells_it() {
        assert_eq!(resolve("[::1]".to_owned()).await, [std::net::Ipv6Addr::LOCALHOST]);
        assert!(resolve("localhost".to_owned()).await[0].is_loopback());
    }
}
