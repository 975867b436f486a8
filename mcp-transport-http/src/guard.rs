//! Applies an endpoint's guard to the addresses that are dialled.

use std::net::IpAddr;

use mcp_host_core::address::AddressGuard;
use mcp_host_core::{Cause, Delivery, TransportError};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::Url;

/// Checks the hosts that never reach the resolver: those written as addresses.
pub(crate) fn check_spelling(
    guard: &AddressGuard,
    url: &Url,
    proxy: Option<&Url>,
) -> Result<(), TransportError> {
    if literal(url).is_some_and(|address| !guard.allows(address)) {
        return Err(denied(SERVER));
    }
    if proxy.and_then(literal).is_some_and(|address| !guard.allows_proxy(address)) {
        return Err(denied(PROXY));
    }
    Ok(())
}

/// The URL's host, if it is an address.
pub(crate) fn literal(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

const SERVER: &str = "the server's address is not public, and is not among the allowed addresses";
const PROXY: &str = "a proxy hides the server's address, and this one is not among the allowed \
                     addresses; allow it, or exempt the server in NO_PROXY";

fn denied(message: &str) -> TransportError {
    TransportError::new(Delivery::NotSent, Cause::Denied, message)
}

/// Gives only the allowed addresses of a name. Those very addresses are dialled, so a name that
/// changes its answer gains nothing.
pub(crate) struct Resolver {
    guard: AddressGuard,
    proxy_host: Option<String>,
}

impl Resolver {
    pub(crate) fn new(guard: &AddressGuard, proxy: Option<&Url>) -> Self {
        Self { guard: guard.clone(), proxy_host: proxy.and_then(Url::host_str).map(str::to_owned) }
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.guard.clone();
        let is_proxy =
            self.proxy_host.as_ref().is_some_and(|host| host.eq_ignore_ascii_case(name.as_str()));
        Box::pin(async move {
            let allows = if is_proxy { AddressGuard::allows_proxy } else { AddressGuard::allows };
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|found| allows(&guard, found.ip())).collect();
            if allowed.is_empty() {
                return Err(denied(if is_proxy { PROXY } else { SERVER }).into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
