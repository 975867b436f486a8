//! The cookies of one transport. Balancers use them to keep a session on one replica.

use std::sync::Mutex;

use cookie_store::CookieStore;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::lock;

/// What RFC 6265, section 6.1, asks a client to hold for one domain.
const COOKIES: usize = 50;
const COOKIE_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Cookies(Mutex<CookieStore>);

impl Cookies {
    /// Adds those that fit `url` to the request's own, which win over them.
    pub(crate) fn attach(&self, url: &Url, headers: &mut HeaderMap) {
        let store = lock(&self.0);
        if store.iter_any().next().is_none() {
            return;
        }
        let own = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
        let mut line = own.collect::<Vec<_>>().join(&b"; "[..]);
        let own_length = line.len();
        for (name, value) in store.get_request_values(url) {
            let start = format!("{name}=");
            let mut own = line[..own_length].split(|byte| *byte == b';');
            if !own.any(|pair| pair.trim_ascii().starts_with(start.as_bytes())) {
                let gap = if line.is_empty() { "" } else { "; " };
                line.extend(format!("{gap}{start}{value}").bytes());
            }
        }
        if line.len() > own_length
            && let Ok(mut line) = HeaderValue::from_bytes(&line)
        {
            line.set_sensitive(true);
            headers.insert(COOKIE, line);
        }
    }

    /// Keeps what a reply sets. Past the limit the expired cookies go, and then any.
    pub(crate) fn keep(&self, url: &Url, headers: &HeaderMap) {
        for cookie in headers.get_all(SET_COOKIE).iter().filter(|it| it.len() <= COOKIE_BYTES) {
            let Ok(cookie) = cookie.to_str() else { continue };
            let mut store = lock(&self.0);
            if store.parse(cookie, url).is_ok() && store.iter_any().count() > COOKIES {
                let kept = store.iter_unexpired().take(COOKIES).cloned().map(Ok::<_, ()>);
                *store = CookieStore::from_cookies(kept, false).unwrap_or_default();
            }
        }
    }
}
