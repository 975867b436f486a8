//! Merges the servers' lists, without waiting long for any of them.

use std::collections::HashSet;

use futures_util::TryFutureExt;
use futures_util::future::join_all;
use mcp_host::{Error, ErrorKind, RawObject, Server};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::client::Client;
use crate::protocol::{Failure, ListKind, Request, results, wire};
use crate::state::{CallerKey, Item, Items};

pub(super) async fn list(
    kind: ListKind,
    request: &Request,
    client: &Client,
) -> Result<String, Failure> {
    if request.params::<RawObject>()?.get_as::<String>("cursor").is_some_and(|c| !c.is_empty()) {
        return Err(Failure::invalid_params("`cursor` is unknown: every list is one page"));
    }
    let (servers, mut lists) = (client.servers()?, Vec::new());
    for outcome in join_all(servers.iter().map(|server| in_time(kind, server, client))).await {
        match outcome {
            Ok(items) => lists.push(items),
            Err(error)
                if client.state.only_server.is_some() || error.kind() == ErrorKind::Overloaded =>
            {
                return Err(error.into());
            }
            Err(error) => warn(client.caller.agent_id(), &error),
        }
    }
    let (mut keys, mut definitions) = (HashSet::new(), Vec::new());
    for (key, definition) in lists.iter().flat_map(|items| items.iter()) {
        let mut definition: RawObject = serde_json::from_str(definition).unwrap_or_default();
        // A legacy client rejects the whole list if one tool's output is not an object.
        definition
            .retain(|key, value| request.is_modern || key != "outputSchema" || is_object(value));
        if keys.insert(key) {
            definitions.push(definition);
        }
    }
    let mut result = RawObject::default();
    wire::set(&mut result, kind.member(), &definitions);
    Ok(if request.is_modern { results::cacheable(result) } else { wire::text(&result) })
}

async fn in_time(kind: ListKind, server: &Server, client: &Client) -> Result<Items, Error> {
    let (state, key) =
        (&client.state, (CallerKey::of(&client.caller), server.id().to_owned(), kind));
    if let Some(items) = state.slow_lists.awaited(&key, server) {
        return Ok(items);
    }
    let mut fetch = Box::pin(fetch(kind, server.clone(), state.only_server.is_none()));
    if let Ok(outcome) = timeout(state.limits.list_timeout, &mut fetch).await {
        state.slow_lists.forget(&key);
        return outcome;
    }
    let agent = key.0.agent.clone();
    let fetch = fetch.unwrap_or_else(move |error| {
        warn(agent.as_deref(), &error);
        Items::default()
    });
    Ok(state.slow_lists.wait_for(key, server, fetch))
}

async fn fetch(kind: ListKind, server: Server, is_merged: bool) -> Result<Items, Error> {
    let item = |key: &str, definition: &RawValue| -> Item { (key.into(), definition.get().into()) };
    macro_rules! renamed {
        ($item:ident) => {{
            let name = if is_merged { $item.catalogue_name() } else { $item.name() };
            item(name, &$item.definition_as(name))
        }};
    }
    Ok(match kind {
        ListKind::Tools => server.tools().await?.iter().map(|tool| renamed!(tool)).collect(),
        ListKind::Prompts => server.prompts().await?.iter().map(|it| renamed!(it)).collect(),
        ListKind::Resources => {
            server.resources().await?.iter().map(|r| item(r.uri(), r.raw())).collect()
        }
        ListKind::Templates => {
            let templates = server.resource_templates().await?;
            templates.iter().map(|t| item(t.uri_template(), t.raw())).collect()
        }
    })
}

fn is_object(schema: &RawValue) -> bool {
    RawObject::parse(schema).is_some_and(|schema| schema.get_as("type") == Some("object"))
}

fn warn(agent: Option<&str>, error: &Error) {
    tracing::warn!(agent, kind = error.kind().as_str(), "left out of a list: {error}");
}
