//! Fits a result to the client's era. A search of the text nearly always shows what to do, so a
//! large result is seldom parsed, and never below its top level.

use std::sync::LazyLock;

use mcp_host::RawObject;
use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::wire::into_text;

macro_rules! server_info {
    () => {
        concat!(r#"{"name":"mcp-host","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#)
    };
}

pub(super) const SERVER_INFO: &str = server_info!();

const COMPLETE: &str = r#""resultType":"complete""#;
const SIGNATURE: &str =
    concat!(r#""_meta":{"io.modelcontextprotocol/serverInfo":"#, server_info!(), "}");

static RESULT_TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""resultType""#));
static META: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""_meta""#));
static STRUCTURED: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""structuredContent""#));

/// A result of the gateway's own, for a modern client. The host has the cache, and knows when a
/// list changes, so the client is told to keep nothing.
pub(super) fn own_cacheable(object: String) -> String {
    with_members(&[COMPLETE, r#""ttlMs":0,"cacheScope":"private""#, SIGNATURE], object)
}

/// A server's final result, for a modern client.
pub(super) fn complete(result: Box<RawValue>) -> String {
    let text = result.get();
    let has_type = text.get(1..).is_some_and(|members| members.starts_with(COMPLETE))
        || (RESULT_TYPE.find(text.as_bytes()).is_some()
            && RawObject::parse(&result).is_some_and(|o| o.get("resultType").is_some()));
    match (has_type, META.find(text.as_bytes()).is_some()) {
        (true, true) => into_text(result),
        (true, false) => with_members(&[SIGNATURE], into_text(result)),
        (false, true) => with_members(&[COMPLETE], into_text(result)),
        (false, false) => with_members(&[COMPLETE, SIGNATURE], into_text(result)),
    }
}

/// A resource's contents, for a modern client. What a server calls public may still depend on
/// the agent or the caller, whom only the gateway knows.
pub(super) fn cacheable(result: Box<RawValue>) -> String {
    let Some(mut object) = RawObject::parse(&result) else { return into_text(result) };
    let ttl = object.get_as::<f64>("ttlMs").unwrap_or(0.0) as u64;
    object.retain(|key, _| key != "ttlMs" && key != "cacheScope");
    with_members(&[&format!(r#""ttlMs":{ttl},"cacheScope":"private""#)], complete(object.to_raw()))
}

/// A tool's result, for a legacy client, which rejects structured content that is no object.
pub(super) fn for_legacy(result: Box<RawValue>) -> String {
    let text = result.get();
    let is_object = |start: usize| {
        let rest = text[start + STRUCTURED.needle().len()..].trim_start();
        rest.strip_prefix(':').is_none_or(|value| value.trim_start().starts_with('{'))
    };
    if STRUCTURED.find_iter(text.as_bytes()).all(is_object) {
        return into_text(result);
    }
    let mut object = RawObject::parse(&result).unwrap_or_default();
    object.retain(|key, value| key != "structuredContent" || value.get().starts_with('{'));
    into_text(object.to_raw())
}

fn with_members(members: &[&str], object: String) -> String {
    let Some(rest) = object.strip_prefix('{') else { return object };
    let separator = if rest.trim_start().starts_with('}') { "" } else { "," };
    ["{", &members.join(","), separator, rest].concat()
}
