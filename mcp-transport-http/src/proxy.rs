//! The proxy variables.
//!
//! reqwest reads them too, but lets an empty upper-case one hide its lower-case twin, does not
//! apply `NO_PROXY=*` to addresses, and goes direct when it can't use one.

use mcp_host_core::TransportError;
use reqwest::{ClientBuilder, NoProxy, Proxy};
use url::Url;

use crate::failure::unusable;

/// The schemes that reqwest takes for those of a proxy.
const SCHEMES: &[&str] = &["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub(crate) fn configure(builder: ClientBuilder) -> Result<ClientBuilder, TransportError> {
    let exempt = variables("NO_PROXY").map(|(_, value)| value).collect::<Vec<_>>().join(",");
    // Under CGI, a request's `Proxy` header arrives as `HTTP_PROXY`.
    let is_cgi = std::env::var_os("REQUEST_METHOD").is_some();
    if is_cgi || exempt.split(',').any(|entry| entry.trim() == "*") {
        return Ok(builder.no_proxy());
    }
    let proxies = [
        proxy("HTTP_PROXY", Proxy::http)?,
        proxy("HTTPS_PROXY", Proxy::https)?,
        proxy("ALL_PROXY", Proxy::all)?,
    ];
    let proxies =
        proxies.into_iter().flatten().map(|it| it.no_proxy(NoProxy::from_string(&exempt)));
    Ok(proxies.fold(builder, ClientBuilder::proxy))
}

fn proxy(
    name: &str,
    new: fn(Url) -> reqwest::Result<Proxy>,
) -> Result<Option<Proxy>, TransportError> {
    let Some((name, value)) = variables(name).next() else { return Ok(None) };
    // The value is not shown, since it may hold a password.
    let invalid = || unusable(format!("{name} is not a valid proxy URL; correct it, or unset it"));
    parse(value.trim()).and_then(|url| new(url).ok()).map(Some).ok_or_else(invalid)
}

fn parse(text: &str) -> Option<Url> {
    let implied = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{implied}{text}")).ok()?;
    (SCHEMES.contains(&url.scheme()) && url.as_str().parse::<http::Uri>().is_ok()).then_some(url)
}

/// The variable's name and value in upper case, and then in lower case, where it is not blank.
fn variables(name: &str) -> impl Iterator<Item = (String, String)> {
    [name.to_owned(), name.to_ascii_lowercase()].into_iter().filter_map(|name| {
        let value = std::env::var_os(&name)?.to_string_lossy().into_owned();
        (!value.trim().is_empty()).then_some((name, value))
    })
}
