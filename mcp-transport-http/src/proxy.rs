//! The proxy variables.
//!
//! reqwest reads them too, but lets an empty upper-case one hide its lower-case twin, and does not
//! apply `NO_PROXY=*` to addresses.

use reqwest::{ClientBuilder, NoProxy, Proxy};

pub(crate) fn configure(builder: ClientBuilder) -> ClientBuilder {
    let exempt = values("NO_PROXY").collect::<Vec<_>>().join(",");
    // Under CGI, a request's `Proxy` header arrives as `HTTP_PROXY`.
    let is_cgi = std::env::var_os("REQUEST_METHOD").is_some();
    if is_cgi || exempt.split(',').any(|entry| entry.trim() == "*") {
        return builder.no_proxy();
    }
    let proxies = [
        values("HTTP_PROXY").next().map(Proxy::http),
        values("HTTPS_PROXY").next().map(Proxy::https),
        values("ALL_PROXY").next().map(Proxy::all),
    ];
    let usable = proxies.into_iter().flatten().flatten();
    usable
        .map(|proxy| proxy.no_proxy(NoProxy::from_string(&exempt)))
        .fold(builder, ClientBuilder::proxy)
}

/// What the variable holds under its upper-case name, and then under its lower-case one.
fn values(name: &str) -> impl Iterator<Item = String> {
    let names = [name.to_owned(), name.to_ascii_lowercase()];
    names.into_iter().filter_map(|name| std::env::var(name).ok()).filter(|v| !v.trim().is_empty())
}
