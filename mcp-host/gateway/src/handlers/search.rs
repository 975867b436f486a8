//! Calls of the three tools that stand in for the catalogue.

use mcp_host::{ErrorKind, RawObject, RpcError, Tool, ToolMatch};
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::client::Client;
use super::{call, lists};
use crate::protocol::search_tools::{self, HIGHEST_LIMIT, Named, Query, USUAL_LIMIT};
use crate::protocol::{Failure, ListKind, Request, definitions, results, wire};
use crate::state::Search;

const QUERY_BYTES: usize = 100_000;

pub(super) async fn call(
    search: &Search,
    request: &Request,
    client: &Client,
) -> Result<String, Failure> {
    let outcome = match request.subject()? {
        search_tools::SEARCH => find(search, request, client).await,
        search_tools::DESCRIBE => describe(request, client).await,
        _ => forward(request, client).await,
    };
    // Clients show a model results, and often keep errors from it.
    outcome.or_else(|failure| {
        let message = failure.for_audience(client.is_operator).into_message()?;
        Ok(results::for_model(&results::tool_error(&message), request.version))
    })
}

async fn find(search: &Search, request: &Request, client: &Client) -> Result<String, Failure> {
    let Query { query, limit } = arguments(request)?;
    if query.len() > QUERY_BYTES {
        return Err(Failure::invalid_params(format!("`query` is longer than {QUERY_BYTES} bytes")));
    }
    let limit = limit.unwrap_or(USUAL_LIMIT).min(HIGHEST_LIMIT);
    let broken =
        |_| Failure::of_kind(ErrorKind::Usage, RpcError::INTERNAL_ERROR, "the ranker failed");
    let index =
        search.index(lists::gather(ListKind::Tools, client).await?.lists).await.map_err(broken)?;
    // An application's ranker may run a model.
    let found = spawn_blocking(move || index.search(&query, limit)).await.map_err(broken)?;
    let item = |found: &ToolMatch| {
        let item = wire::raw(found);
        let mut item = RawObject::parse(&item).unwrap_or_default();
        wire::set(&mut item, "name", client.name_of(&found.tool));
        item.to_raw()
    };
    let mut content = RawObject::default();
    wire::set(&mut content, "tools", &Vec::from_iter(found.iter().map(item)));
    Ok(structured(&content, request))
}

async fn describe(request: &Request, client: &Client) -> Result<String, Failure> {
    let Named { name, .. } = arguments(request)?;
    let tool: Tool = match client.sole_server()? {
        Some(server) => server.tool(&name).await?,
        None => client.caller.tool(&name).await?,
    };
    let definition = tool.definition_as(&name);
    let mut definition = RawObject::parse(&definition).unwrap_or_default();
    definitions::mend(ListKind::Tools, &mut definition, &name, request.is_modern());
    Ok(structured(&definition, request))
}

async fn forward(request: &Request, client: &Client) -> Result<String, Failure> {
    let Named { name, arguments } = arguments(request)?;
    call::call(&request.calling(name, arguments), client).await
}

fn arguments<T: DeserializeOwned>(request: &Request) -> Result<T, Failure> {
    serde_json::from_str(request.arguments.as_deref().map_or("{}", RawValue::get))
        .map_err(|error| Failure::invalid_params(format!("the arguments are wrong: {error}")))
}

fn structured(content: &RawObject, request: &Request) -> String {
    let mut result = RawObject::default();
    wire::set(&mut result, "content", &json!([{"type": "text", "text": wire::text(content)}]));
    wire::set(&mut result, "structuredContent", content);
    results::finished(result, request.version)
}
