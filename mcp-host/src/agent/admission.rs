//! Checks what a caller brings, before any I/O and whether the switch is on or off.

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_host_core::headers;
use serde_json::{Map, Value};
use url::Url;

use super::Table;
use crate::identity::{Addressee, CallerHeaders, HeaderSource};
use crate::model::{Error, ErrorKind};

const FORBIDDEN: &str = "010109";
const TOO_LARGE: &str = "010110";
const UNKNOWN_SERVER: &str = "010111";

const GLOBAL: &str = "_mcp_headers";
const BY_SERVER: &str = "_mcp_headers_by_server";
const VALUE_BYTES: usize = 4096;
const TOTAL_BYTES: usize = 16384;

pub(crate) fn from_metadata(table: &Table, metadata: &Value) -> Result<CallerHeaders, Error> {
    let mut admission = Admission { table, bytes: 0 };
    let mut admitted = CallerHeaders::new(HeaderSource::Metadata, table.passthrough);
    object(metadata, "the metadata")?;
    admitted.global = admission.block(&metadata[GLOBAL], GLOBAL)?;
    let blocks = object(&metadata[BY_SERVER], BY_SERVER)?.into_iter().flatten();
    for (key, block) in blocks {
        let block = admission.block(block, "an entry of _mcp_headers_by_server")?;
        admitted.by_server.push((admission.addressee(key)?, block));
    }
    admitted.by_server.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(admitted)
}

pub(crate) fn from_request(table: &Table, request: &HeaderMap) -> Result<CallerHeaders, Error> {
    let mut admission = Admission { table, bytes: 0 };
    let mut admitted = CallerHeaders::new(HeaderSource::Request, table.passthrough);
    for name in request.keys().filter(|&name| name != AUTHORIZATION) {
        if !admission.admits(name) {
            continue;
        }
        let lines: Result<Vec<_>, _> =
            request.get_all(name).iter().map(|value| str::from_utf8(value.as_bytes())).collect();
        let lines =
            lines.map_err(|_| refusal(FORBIDDEN, format!("header `{name}` is not UTF-8")))?;
        let text = lines.join(if name == COOKIE { "; " } else { ", " });
        admitted.global.insert(name, admission.value(name, &text)?);
    }
    Ok(admitted)
}

struct Admission<'a> {
    table: &'a Table,
    bytes: usize,
}

impl Admission<'_> {
    fn admits(&self, name: &HeaderName) -> bool {
        headers::is_standard(name)
            || (self.table.asks_for_header(name) && !belongs_to_protocol(name))
    }

    fn block(&mut self, block: &Value, what: &str) -> Result<HeaderMap, Error> {
        let mut admitted = HeaderMap::new();
        for (name, value) in object(block, what)?.into_iter().flatten() {
            let name = self.name(name)?;
            let not_text = || refusal(FORBIDDEN, format!("header `{name}` must be a string"));
            let value = self.value(&name, value.as_str().ok_or_else(not_text)?)?;
            if admitted.insert(&name, value.clone()).is_some_and(|earlier| earlier != value) {
                return Err(refusal(FORBIDDEN, format!("header `{name}` is given two values")));
            }
        }
        Ok(admitted)
    }

    fn name(&self, name: &str) -> Result<HeaderName, Error> {
        // What is no name may be a value in the wrong place, so it is not repeated.
        let name = HeaderName::try_from(name).ok().filter(|name| name.as_str().len() <= 128);
        let name =
            name.ok_or_else(|| refusal(FORBIDDEN, "a header's name is not an HTTP token"))?;
        if self.admits(&name) {
            return Ok(name);
        }
        let why = if belongs_to_protocol(&name) {
            "is reserved"
        } else {
            "is not admitted: no server lists it in `passthrough` or reads it with a placeholder"
        };
        Err(refusal(FORBIDDEN, format!("header `{name}` {why}")))
    }

    fn value(&mut self, name: &HeaderName, text: &str) -> Result<HeaderValue, Error> {
        self.bytes += text.len();
        if text.len() > VALUE_BYTES {
            let message = format!("header `{name}` is longer than {VALUE_BYTES} bytes");
            return Err(refusal(TOO_LARGE, message));
        }
        if self.bytes > TOTAL_BYTES {
            let message = format!("the headers hold more than {TOTAL_BYTES} bytes in all");
            return Err(refusal(TOO_LARGE, message));
        }
        // Checked before trimming, which would hide a line break at the end.
        let value = headers::sensitive_value(text).filter(|_| !text.contains(char::is_control));
        value
            .ok_or_else(|| refusal(FORBIDDEN, format!("header `{name}` holds a control character")))
    }

    fn addressee(&self, key: &str) -> Result<Addressee, Error> {
        if self.table.get(key).is_some_and(|slot| slot.spec().has_url()) {
            return Ok(Addressee::Name(key.to_owned()));
        }
        let url = Url::parse(key).map_or_else(|_| key.to_owned(), String::from);
        if self.table.has_url(&url) {
            return Ok(Addressee::Url(url));
        }
        // The key is left out of the message, since a URL may hold a secret.
        let message = format!("a key of {BY_SERVER} is not the name or URL of any HTTP server");
        let Some(unresolved) = self.table.slots().find(|slot| slot.lacks_url()) else {
            return Err(refusal(UNKNOWN_SERVER, message));
        };
        tracing::warn!(
            "{message}; it may be that of `{}`, whose URL is unresolved",
            unresolved.id()
        );
        Ok(Addressee::Url(url))
    }
}

fn belongs_to_protocol(name: &HeaderName) -> bool {
    headers::is_reserved(name) || headers::is_content_negotiation(name)
}

fn object<'a>(value: &'a Value, what: &str) -> Result<Option<&'a Map<String, Value>>, Error> {
    match value {
        Value::Object(members) => Ok(Some(members)),
        Value::Null => Ok(None),
        _ => Err(refusal(FORBIDDEN, format!("{what} must be an object"))),
    }
}

fn refusal(code: &'static str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, message).with(|details| details.code = Some(code))
}
