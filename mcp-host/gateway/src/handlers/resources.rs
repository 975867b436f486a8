//! Finds the server of a resource. A URI keeps its spelling unless it could be another server's,
//! since texts and other programs refer to it.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_host::{Error, ErrorKind, Server, ServerState, Tool};
use tokio::time::timeout;

use super::client::Client;
use crate::protocol::{Failure, RESOURCE_NOT_FOUND, uris};

/// Why a server may be the one, from the weakest reason to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    None,
    HasResources,
    SameScheme,
    Template,
    Listed,
}

/// The spelling in which a URI from a result leads back to its server, if that is another.
pub(super) fn hand_out(server: &Server, uri: &str, client: &Client) -> Option<String> {
    // A server without resources can only be linking to something elsewhere.
    let is_foreign =
        matches!(server.state(), ServerState::Connected(it) if !it.offers("resources"));
    let state = &client.state;
    if state.only_server.is_some()
        || is_foreign
        || state.uri_owners.claim(&client.caller, server.id(), uri, false)
    {
        return None;
    }
    Some(uris::qualify(server.id(), uri))
}

/// The server of a URI or template, and its own spelling of that.
pub(super) async fn locate<'a>(
    uri: &'a str,
    client: &Client,
) -> Result<(Server, &'a str), Failure> {
    if let Some(server) = client.sole_server()? {
        Ok((server, uri))
    } else if let Some((server_id, own)) = uris::unqualify(uri) {
        Ok((client.caller.server(&server_id)?, own))
    } else if let Some(server_id) = client.state.uri_owners.owner(&client.caller, uri) {
        Ok((client.caller.server(&server_id)?, uri))
    } else {
        Ok((search(uri, client).await?, uri))
    }
}

/// Asks the servers for a URI that this process has not handed out.
async fn search(uri: &str, client: &Client) -> Result<Server, Failure> {
    let mut servers = client.servers()?;
    if servers.len() == 1 {
        return Ok(servers.remove(0));
    }
    let mut claims = vec![None; servers.len()];
    let wait = servers.iter().map(|server| client.list_timeout(server)).max().unwrap_or_default();
    let _ = timeout(wait, collect(&servers, uri, &mut claims)).await;
    let best = claims.iter().flatten().copied().max().unwrap_or(Claim::None);
    let mut claimants = (0..servers.len()).filter(|&index| claims[index] == Some(best));
    // A guess must be the only one, or the URI would be shown to a server that it is not for.
    let may_guess = best > Claim::None && claims.iter().all(Option::is_some);
    match (claimants.next(), claimants.next()) {
        (Some(first), _) if best >= Claim::Template => Ok(servers.swap_remove(first)),
        (Some(only), None) if may_guess => Ok(servers.swap_remove(only)),
        _ => {
            let silent = servers.iter().zip(&claims).filter(|(_, claim)| claim.is_none());
            let silent: String =
                silent.map(|(s, _)| format!("; `{}` could not be asked", s.id())).collect();
            let message = format!("no server lists this resource{silent}");
            Err(Failure::of_kind(ErrorKind::NotFound, RESOURCE_NOT_FOUND, message)
                .with_member("uri", uri))
        }
    }
}

/// Asks all servers, until one has a firm claim that no connected server could beat.
async fn collect(servers: &[Server], uri: &str, claims: &mut [Option<Claim>]) {
    let is_connected = |server: &Server| matches!(server.state(), ServerState::Connected(_));
    let mut awaited: Vec<_> = servers.iter().map(is_connected).collect();
    let ask = |(index, server)| async move { (index, claim(server, uri).await.ok()) };
    let mut answers: FuturesUnordered<_> = servers.iter().enumerate().map(ask).collect();
    while let Some((index, claim)) = answers.next().await {
        (claims[index], awaited[index]) = (claim, false);
        let rivals = match claims.iter().position(|&claim| claim == Some(Claim::Listed)) {
            Some(first) => &awaited[..first],
            None if claims.contains(&Some(Claim::Template)) => &awaited,
            None => continue,
        };
        if !rivals.contains(&true) {
            return;
        }
    }
}

async fn claim(server: &Server, uri: &str) -> Result<Claim, Error> {
    let has_resources = match server.connect().await {
        // The caller may use nothing of it. A denied address only means that it can't be asked.
        Err(error) if error.kind() == ErrorKind::Denied && error.rule() != Some("address") => false,
        connected => connected?.offers("resources"),
    };
    if !has_resources {
        return Ok(Claim::None);
    }
    let resources = server.resources().await?;
    if resources.iter().any(|resource| resource.uri() == uri) {
        return Ok(Claim::Listed);
    }
    let is_view = |tool: &Tool| uris::views(tool.raw()).iter().any(|view| view == uri);
    if uri.starts_with(uris::VIEW_SCHEME) && server.tools().await?.iter().any(is_view) {
        return Ok(Claim::Listed);
    }
    let templates = server.resource_templates().await?;
    let templates = templates.iter().map(|template| template.uri_template());
    let mut known = templates.clone().chain(resources.iter().map(|resource| resource.uri()));
    Ok(if templates.clone().any(|template| template == uri) {
        Claim::Listed
    } else if templates.clone().any(|template| uris::fits(template, uri)) {
        Claim::Template
    } else if known.any(|known| known.split(':').next() == uri.split(':').next()) {
        Claim::SameScheme
    } else {
        Claim::HasResources
    })
}
