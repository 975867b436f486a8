//! The rules for HTTP headers, shared by configs, callers and the gateway.
//!
//! Which names each `is_…` function accepts is policy, and may change between releases.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue};

/// Names the protocol revision of a request.
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// Names a legacy session.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// Mirrors a modern request's method.
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// Mirrors the tool, prompt or resource that a modern request names.
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// Starts the name of each header that mirrors a tool's parameter.
pub const PARAM_PREFIX: &str = "mcp-param-";

const ENCODED_PREFIX: &str = "=?base64?";
const ENCODED_SUFFIX: &str = "?=";

/// Whether HTTP or MCP owns this header, so that neither a config nor a caller may set it.
pub fn is_reserved(name: &HeaderName) -> bool {
    name.as_str().starts_with(PARAM_PREFIX)
        || matches!(
            name.as_str(),
            "host"
                | "content-length"
                | "connection"
                | "keep-alive"
                | "transfer-encoding"
                | "te"
                | "trailer"
                | "upgrade"
                | "proxy-connection"
                | "proxy-authorization"
                | "proxy-authenticate"
                | "last-event-id"
                | "mcp-session-id"
                | "mcp-protocol-version"
                | "mcp-method"
                | "mcp-name"
        )
}

/// Whether this is `Accept` or `Content-Type`. The transport sets both, but real configs often
/// hold them, so there they are ignored rather than refused.
pub fn is_content_negotiation(name: &HeaderName) -> bool {
    name == ACCEPT || name == CONTENT_TYPE
}

/// Whether this is one of the six headers that any caller may bring.
pub fn is_standard(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "authorization" | "cookie" | "x-tenant-id" | "x-user-id" | "x-request-id" | "x-trace-id"
    )
}

/// Whether this header changes with each request, and so says nothing of who the caller is.
pub fn is_per_request(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "x-request-id" | "x-trace-id" | "traceparent" | "tracestate" | "baggage"
    )
}

/// `text` as a header value, trimmed and marked sensitive, or `None` if it holds a control
/// character. Text beyond ASCII goes as its UTF-8 bytes.
pub fn sensitive_value(text: &str) -> Option<HeaderValue> {
    let text = text.trim();
    if text.contains(char::is_control) {
        return None;
    }
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// `text` as the value of `Mcp-Name` or `Mcp-Param-*`: in Base64 unless it is plain ASCII.
pub fn encode_mirrored(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with(ENCODED_PREFIX) && text.ends_with(ENCODED_SUFFIX));
    let value = if plain {
        HeaderValue::from_str(text)
    } else {
        format!("{ENCODED_PREFIX}{}{ENCODED_SUFFIX}", BASE64_STANDARD.encode(text)).try_into()
    };
    value.expect("printable ASCII is a valid header value")
}

/// Undoes [`encode_mirrored`], or gives `None` for a value that it can't have made.
pub fn decode_mirrored(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?.trim();
    match text.strip_prefix(ENCODED_PREFIX).and_then(|rest| rest.strip_suffix(ENCODED_SUFFIX)) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}
