//! Keeps web pages out: one may not send requests here, nor point a name of its own at loopback.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::dispatch::Failure;

/// The origins and host names that are accepted beside the loopback ones.
#[derive(Debug, Default)]
pub(crate) struct Trusted {
    pub(crate) origins: Vec<String>,
    pub(crate) hosts: Vec<String>,
}

impl Trusted {
    pub(super) fn check(&self, headers: &HeaderMap, is_loopback: bool) -> Result<(), Failure> {
        let text = |value: &'_ HeaderValue| value.to_str().unwrap_or_default().to_owned();
        let refuse = |name| {
            Err(Failure::refusal(StatusCode::FORBIDDEN, format!("this `{name}` is not allowed")))
        };
        if !headers
            .get_all(ORIGIN)
            .iter()
            .all(|origin| self.allows_origin(&text(origin), is_loopback))
        {
            return refuse("Origin");
        }
        if is_loopback && !headers.get(HOST).is_some_and(|host| self.allows_host(host.as_bytes())) {
            return refuse("Host");
        }
        Ok(())
    }

    fn allows_origin(&self, origin: &str, is_loopback: bool) -> bool {
        let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        let name = authority.and_then(|authority| name_in(authority.as_bytes()));
        (is_loopback && name.is_some_and(|name| names_loopback(name.host())))
            || self.origins.iter().any(|o| o.trim_end_matches('/').eq_ignore_ascii_case(origin))
    }

    fn allows_host(&self, host: &[u8]) -> bool {
        name_in(host).is_some_and(|name| {
            names_loopback(name.host())
                || self.hosts.iter().any(|h| h.eq_ignore_ascii_case(name.host()))
        })
    }
}

fn name_in(authority: &[u8]) -> Option<Authority> {
    Authority::try_from(authority).ok().filter(|_| !authority.contains(&b'@'))
}

fn names_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}

pub(super) fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) =
        headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}
