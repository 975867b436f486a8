//! Turns what a server has answered into what its client is sent.

use mcp_host::{Error, RawObject, RpcError, Server, ServerState};
use serde_json::value::RawValue;

use super::client::Client;
use super::resources;
use crate::protocol::{Failure, Method, RESOURCE_NOT_FOUND, Request, content, results, uris};

pub(super) fn result(
    raw: &RawValue,
    server: &Server,
    request: &Request,
    client: &Client,
) -> String {
    if client.state.is_transparent {
        return raw.get().to_owned();
    }
    let scrubbed;
    let mut result = RawObject::parse(raw).unwrap_or_default();
    // A tool that fails often repeats its request, with the operator's key in it.
    if !client.is_operator && result.get_as("isError") == Some(true) {
        let text = server.scrub(raw.get());
        scrubbed = serde_json::from_str(&text).unwrap_or_else(|_| results::tool_error(&text));
        result = RawObject::parse(&scrubbed).unwrap_or_default();
    }
    let read = request.subject().ok().filter(|_| request.method == Method::ReadResource);
    content::fit_result(&mut result, request.version, |uri| match read {
        Some(read) if read == uri => None,
        Some(read) if uris::qualify(server.id(), uri) == read => Some(read.to_owned()),
        _ => resources::hand_out(server, uri, client),
    });
    match request.method {
        _ if !request.is_modern() => results::for_legacy(result),
        Method::ReadResource => results::cacheable(result),
        _ => results::complete(result),
    }
}

/// Two codes depend on the server's era as well as the client's.
pub(super) fn failure(error: Error, server: &Server, request: &Request) -> Failure {
    let code = error.rpc_error().map(RpcError::code);
    let failure = Failure::from(error);
    let ServerState::Connected(info) = server.state() else { return failure };
    let is_modern = info.protocol_version().is_modern();
    match code {
        Some(code @ RpcError::MISSING_CAPABILITY) if is_modern == request.is_modern() => {
            failure.with_code(code)
        }
        Some(RpcError::INVALID_PARAMS) if is_modern && request.method == Method::ReadResource => {
            failure.with_code(RESOURCE_NOT_FOUND)
        }
        _ => failure,
    }
}
