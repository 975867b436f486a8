//! Fetches a list, and leaves out what can't be used or is filtered out.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mcp_config::ResolvedServer;
use mcp_host_core::RpcError;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};

use super::{Connection, Sender};
use crate::client::{Failure, Hook, PageLimits, timed_out};
use crate::model::time::after;
use crate::model::{ErrorKind, Item, ItemKind, List, names};

/// How long a list without `ttlMs` is fresh, from a server that announces changes, and from one
/// that does not.
const ANNOUNCED_TTL: Duration = Duration::from_secs(300);
const UNANNOUNCED_TTL: Duration = Duration::from_secs(10);
/// How many malformed items of one list get a warning of their own.
const NAMED_PROBLEMS: usize = 20;

impl Connection {
    /// The list, and until when it is fresh.
    pub(super) async fn fetch(
        &self,
        kind: ItemKind,
        capabilities: Option<&RawValue>,
        server: &ResolvedServer,
        sender: &Sender,
    ) -> Result<(Arc<List>, Instant), Failure> {
        let (upstream, terms) = (&sender.upstream, kind.terms());
        let (host, timeouts) = (upstream.host(), upstream.own_timeouts());
        let warn = |text: String| {
            tracing::warn!(
                "{}",
                upstream.error(ErrorKind::Protocol, sender.scrubber().excerpt(&text))
            );
        };
        let (server_id, is_mirrored) = (upstream.id().into(), self.client.revision().mirrors_body);
        let (mut items, mut malformed) = (Vec::new(), 0);
        let add = |definition: &RawValue| match host.items.parse(
            kind,
            &server_id,
            definition,
            is_mirrored,
        ) {
            Ok(item) => items.push(item),
            Err(problem) => {
                malformed += 1;
                if malformed <= NAMED_PROBLEMS {
                    warn(format!("left out {problem}"));
                }
            }
        };
        // Some servers have tools without declaring them, so those are always asked for.
        let mut is_declared = self.info.offers(terms.change.capability());
        if !is_declared && kind != ItemKind::Tool {
            is_declared = self.own_info(sender).await?.offers(terms.change.capability());
        }
        let mut pages = Default::default();
        if is_declared || kind == ItemKind::Tool {
            let limits = &host.settings.limits;
            let limits =
                PageLimits { pages: limits.list_pages, bytes: limits.list_bytes, timeouts };
            let read = self.client.read_pages(kind, capabilities, sender.unobserved(), limits, add);
            let late =
                |_| timed_out(upstream.id(), terms.method, timeouts.max_timeout, "max_timeout");
            let has_none = |code| code == RpcError::METHOD_NOT_FOUND || !is_declared;
            let read = timeout(timeouts.max_timeout, read).await.map_err(late)?;
            match read {
                Err(failure) if items.is_empty() && failure.rpc_code().is_some_and(has_none) => {}
                read => pages = read?,
            }
        }
        if malformed > NAMED_PROBLEMS {
            warn(format!("left out {malformed} malformed {}s in all", terms.noun));
        }
        if let Some(why) = &pages.cut_short {
            warn(format!("its {} list may be incomplete: {why}", terms.noun));
        }
        let mut keys = HashSet::new();
        items.retain(|item| keys.insert(item.key.clone()));
        let withheld =
            if kind == ItemKind::Tool { filter_tools(&mut items, server) } else { Vec::new() };
        withheld.iter().for_each(|(_, reason)| warn(reason.clone()));
        let list = host.lists.list(items, pages.cut_short.is_none(), withheld);
        if kind == ItemKind::Tool {
            upstream.agent.tracer.tools_discovered(upstream.id(), &list, || sender.scrubber());
        }
        let unhinted = if self.hears_of(terms.change) { ANNOUNCED_TTL } else { UNANNOUNCED_TTL };
        Ok((list, after(Instant::now(), pages.ttl.unwrap_or(unhinted))))
    }
}

/// Applies the entry's filters. Returns the tools that they only nearly name, with the reasons.
fn filter_tools(tools: &mut Vec<Arc<Item>>, server: &ResolvedServer) -> Vec<(String, String)> {
    let listed: Vec<_> = tools.iter().map(|tool| tool.key.as_str()).collect();
    let withheld = server.withheld_tools(&listed, |tool| names::write(server.id(), tool));
    let withheld: Vec<_> = withheld.into_iter().map(|tool| (tool.name, tool.reason)).collect();
    tools.retain(|tool| {
        server.allows_tool(&tool.key, tool.definition.get())
            && withheld.iter().all(|(name, _)| *name != tool.key)
    });
    withheld
}
