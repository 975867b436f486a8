//! Reads a list page by page, within limits.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::RawObject;
use serde_json::value::RawValue;

use super::{Client, Failure, Hook, Request, Timeouts};
use crate::model::json::elements;
use crate::model::{Error, ErrorKind, ItemKind};

/// A page of tiny items would otherwise take many times its size in memory.
const PAGE_ITEMS: usize = 1_000_000;

pub(crate) struct PageLimits {
    pub(crate) pages: usize,
    pub(crate) bytes: usize,
    pub(crate) timeouts: Timeouts,
}

#[derive(Default)]
pub(crate) struct Pages {
    /// The shortest `ttlMs` of any page.
    pub(crate) ttl: Option<Duration>,
    /// Why the list was not read to its end.
    pub(crate) cut_short: Option<String>,
}

impl Client {
    /// Hands each definition of a list to `each`.
    pub(crate) async fn read_pages(
        self: &Arc<Self>,
        kind: ItemKind,
        capabilities: Option<&RawValue>,
        hook: Arc<dyn Hook>,
        limits: PageLimits,
        mut each: impl FnMut(&RawValue),
    ) -> Result<Pages, Failure> {
        let (method, member) = (kind.terms().method, kind.terms().member);
        let malformed = || {
            let message = format!("its answer to `{method}` holds no list of `{member}`");
            Error::of_server(ErrorKind::Protocol, hook.server_id(), message)
        };
        let (mut pages, mut params, mut bytes) = (Pages::default(), RawObject::default(), 0);
        let (mut cursors, mut contents) = (HashSet::new(), HashSet::new());
        while pages.cut_short.is_none() {
            // An empty cursor is valid, but some servers write one where there is no next page.
            let may_be_done = params.get_as("cursor") == Some("");
            let request = Request { capabilities, ..Request::new(method, &params) };
            let page = match self.request(&request, Arc::clone(&hook), limits.timeouts).await {
                Err(failure) if may_be_done && is_refusal(&failure) => break,
                page => page?,
            };
            bytes += page.get().len();
            let page = RawObject::parse(&page).ok_or_else(malformed)?;
            // Go writes an empty list as null, or leaves it out.
            let items = page.get(member).unwrap_or(RawValue::NULL).get();
            if !contents.insert(contents.hasher().hash_one(items)) && may_be_done {
                break;
            }
            let items = match items {
                "null" => Vec::new(),
                items => elements(items, PAGE_ITEMS + 1).ok_or_else(malformed)?,
            };
            if items.len() > PAGE_ITEMS {
                let message = format!("its answer to `{method}` has more than {PAGE_ITEMS} items");
                return Err(Error::of_server(ErrorKind::Protocol, hook.server_id(), message).into());
            }
            for definition in &items {
                each(definition);
                // A long list takes a while, and must not hold up other tasks.
                tokio::task::coop::consume_budget().await;
            }
            if let Some(millis) = page.get_as::<f64>("ttlMs") {
                let ttl = Duration::from_millis(millis as u64);
                pages.ttl = Some(pages.ttl.map_or(ttl, |shortest| shortest.min(ttl)));
            }
            let Some(cursor) = page.get("nextCursor").filter(|it| it.get() != "null") else {
                break;
            };
            params.set("cursor", cursor.to_owned());
            if !cursors.insert(cursor.get().to_owned()) {
                if may_be_done && items.is_empty() {
                    break;
                }
                pages.cut_short = Some("it gave the same cursor twice".to_owned());
            } else if cursors.len() >= limits.pages {
                pages.cut_short =
                    Some(format!("it reached the limit of {} pages (`list_pages`)", limits.pages));
            } else if bytes >= limits.bytes {
                pages.cut_short =
                    Some(format!("it reached the limit of {} bytes (`list_bytes`)", limits.bytes));
            }
        }
        Ok(pages)
    }
}

fn is_refusal(failure: &Failure) -> bool {
    failure.rpc_code().is_some() || (failure.status() == Some(400) && !failure.is_fatal())
}
