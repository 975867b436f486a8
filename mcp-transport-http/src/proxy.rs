//! Which proxy a URL goes through.
//!
//! reqwest reads the variables too, but lets an empty upper-case one hide its lower-case twin, does
//! not apply `NO_PROXY=*` to addresses, goes direct when it can't use one, and proxies loopback.

use hyper_util::client::proxy::matcher::Matcher;
use mcp_host_core::TransportError;
use url::Url;

use crate::failure::unusable;
use crate::guard::literal;

/// The schemes that reqwest takes for those of a proxy.
const SCHEMES: &[&str] = &["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub(crate) fn for_url(url: &Url) -> Result<Option<Url>, TransportError> {
    choose(url, |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
}

fn choose(url: &Url, env: impl Fn(&str) -> Option<String>) -> Result<Option<Url>, TransportError> {
    // A name in upper case and then in lower case, where its value is not blank.
    let variables = |name: &str| {
        let names = [name.to_owned(), name.to_ascii_lowercase()].into_iter();
        names.filter_map(|name| env(&name).filter(|it| !it.trim().is_empty()).map(|it| (name, it)))
    };
    let exempt = variables("NO_PROXY").map(|(_, value)| value).collect::<Vec<_>>().join(",");
    // Under CGI, a request's `Proxy` header arrives as `HTTP_PROXY`.
    let is_cgi = env("REQUEST_METHOD").is_some();
    if is_loopback(url) || is_cgi || exempt.split(',').any(|entry| entry.trim() == "*") {
        return Ok(None);
    }
    let origin = url.origin().ascii_serialization().parse();
    let origin = origin.map_err(|_| unusable("the URL's host is not valid"))?;
    // Only the verdict counts, so any proxy serves for the question.
    if Matcher::builder().all("http://proxy").no(exempt).build().intercept(&origin).is_none() {
        return Ok(None);
    }
    let own = if url.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let Some((name, value)) = variables(own).chain(variables("ALL_PROXY")).next() else {
        let system = Matcher::from_system().intercept(&origin);
        return Ok(system.and_then(|proxy| parse(&proxy.uri().to_string())));
    };
    match parse(value.trim()) {
        Some(proxy) => Ok(Some(proxy)),
        // The value is not shown, since it may hold a password.
        None => Err(unusable(format!("{name} is not a valid proxy URL; correct it, or unset it"))),
    }
}

/// A proxy would take these for its own machine, and see what was meant to stay on this one.
fn is_loopback(url: &Url) -> bool {
    if let Some(address) = literal(url).map(|address| address.to_canonical()) {
        return address.is_loopback() || address.is_unspecified();
    }
    let name = url.host_str().unwrap_or_default().trim_end_matches('.');
    name == "localhost" || name.ends_with(".localhost")
}

fn parse(text: &str) -> Option<Url> {
    let implied = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{implied}{text}")).ok()?;
    (SCHEMES.contains(&url.scheme()) && url.as_str().parse::<http::Uri>().is_ok()).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Result<Option<Url>, TransportError> {
        let env = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        choose(&url.parse().unwrap(), env)
    }

    #[test]
    fn variables_count_in_either_case() {
        for (url, name, others, is_proxied) in [
            ("http://a.test", "HTTP_PROXY", &[("ALL_PROXY", "other")][..], true),
            ("http://a.test", "http_proxy", &[("HTTP_PROXY", "")], true),
            ("https://a.test", "https_proxy", &[("HTTP_PROXY", "other")], true),
            ("https://a.test", "all_proxy", &[("HTTP_PROXY", "other")], true),
            ("http://a.test", "HTTP_PROXY", &[("NO_PROXY", "other.test")], true),
            ("http://b.a.test", "HTTP_PROXY", &[("no_proxy", "other.test, .a.test")], false),
            ("http://10.1.2.3", "http_proxy", &[("NO_PROXY", "10.0.0.0/8")], false),
            ("http://a.test", "HTTP_PROXY", &[("NO_PROXY", ""), ("no_proxy", "a.test")], false),
            ("http://10.1.2.3", "HTTP_PROXY", &[("NO_PROXY", "*")], false),
            ("http://a.test", "HTTP_PROXY", &[("REQUEST_METHOD", "GET")], false),
        ] {
            let proxy = chosen(url, &[others, &[(name, "proxy:3128")]].concat()).unwrap();
            let expected = is_proxied.then_some("http://proxy:3128/");
            assert_eq!(proxy.as_ref().map(Url::as_str), expected, "{name} {others:?}");
        }
    }

    #[test]
    fn loopback_is_never_proxied_however_it_is_spelled() {
        let chosen = |host| chosen(&format!("http://{host}"), &[("ALL_PROXY", "proxy")]).unwrap();
        for host in ["LocalHost.", "a.localhost", "127.9", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"]
        {
            assert_eq!(chosen(host), None, "{host}");
        }
        assert!(chosen("localhost.test").is_some());
    }

    #[test]
    fn a_malformed_variable_is_named_without_its_value() {
        for value in ["http://ann:secret@proxy:1a", "proxy:1a", "htp://proxy"] {
            let error = chosen("http://a.test", &[("http_proxy", value)]).unwrap_err().to_string();
            assert_eq!(error, "http_proxy is not a valid proxy URL; correct it, or unset it");
        }
    }
}
