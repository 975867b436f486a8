//! Finds the server of a resource. URIs keep their spelling, since results link to them.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_host::{Error, ErrorKind, Server, ServerState};
use tokio::time::timeout;

use super::client::Client;
use crate::protocol::{Failure, RESOURCE_NOT_FOUND};

/// Why a server may be the one, from the weakest reason to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    None,
    HasResources,
    SameScheme,
    Template,
    Listed,
}

pub(super) async fn locate(uri: &str, client: &Client) -> Result<Server, Failure> {
    let mut servers = client.servers()?;
    if servers.len() == 1 {
        return Ok(servers.remove(0));
    }
    let mut claims = vec![None; servers.len()];
    let _ = timeout(client.state.limits.list_timeout, collect(&servers, uri, &mut claims)).await;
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
    if !server.connect().await?.offers("resources") {
        return Ok(Claim::None);
    }
    let resources = server.resources().await?;
    if resources.iter().any(|resource| resource.uri() == uri) {
        return Ok(Claim::Listed);
    }
    let templates = server.resource_templates().await?;
    let templates = templates.iter().map(|template| template.uri_template());
    let mut known = templates.clone().chain(resources.iter().map(|resource| resource.uri()));
    Ok(if templates.clone().any(|template| template == uri) {
        Claim::Listed
    } else if templates.clone().any(|template| fits(template, uri)) {
        Claim::Template
    } else if known.any(|known| known.split(':').next() == uri.split(':').next()) {
        Claim::SameScheme
    } else {
        Claim::HasResources
    })
}

/// Whether `uri` has the template's literal parts, with anything in place of its expressions.
fn fits(template: &str, uri: &str) -> bool {
    let mut literals = template.split(['{', '}']).step_by(2);
    let rest = literals.next().and_then(|first| uri.strip_prefix(first));
    let Some(last) = template.rsplit_once('}').map(|(_, last)| last) else {
        return rest == Some("");
    };
    let inner: Vec<_> = literals.collect();
    let rest = rest.and_then(|rest| rest.strip_suffix(last));
    let mut inner = inner.iter().take(inner.len().saturating_sub(1));
    rest.and_then(|rest| inner.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_uri_fits_a_template_by_its_literal_parts() {
        assert!(fits("db://{table}/rows/{id}", "db://users/rows/7"));
        assert!(fits("file:///{+path}", "file:///a/b.txt"));
        assert!(fits("s://q{?page}", "s://q"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/columns/7"));
        assert!(!fits("db://{table}.csv", "db://users.json"));
        assert!(!fits("db://users", "db://users/7"));
        assert!(!fits("ab{x}bc", "abc"));
    }
}
