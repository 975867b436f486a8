//! Keeps the text of merged lists. Callers whose lists are equal share it, whatever their agents.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use mcp_host::ListVersion;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::protocol::ListKind;

/// Beyond either of these, the lists that were used longest ago are dropped.
const KEPT_BYTES: usize = 64 << 20;
const KEPT_LISTS: usize = 1024;

/// All that a rendering depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ListKey {
    pub(crate) kind: ListKind,
    pub(crate) is_modern: bool,
    pub(crate) versions: Vec<ListVersion>,
    /// The positions in [`Rendered::uris`] of those that are written with their server, in order.
    pub(crate) qualified: Vec<usize>,
}

pub(crate) struct Rendered {
    pub(crate) result: Bytes,
    /// The server and the original spelling of each URI or template in it.
    pub(crate) uris: Vec<(String, String)>,
}

#[derive(Default)]
pub(crate) struct RenderedLists(Mutex<HashMap<ListKey, Entry>>);

struct Entry {
    rendered: Arc<OnceCell<Arc<Rendered>>>,
    used: Instant,
}

impl RenderedLists {
    /// The kept list, or else the one from `render`. Concurrent requests render it once.
    pub(crate) async fn get(
        &self,
        key: ListKey,
        render: impl Future<Output = Rendered>,
    ) -> Arc<Rendered> {
        let cell = {
            let (mut all, used) = (self.0.lock(), Instant::now());
            let entry = all.entry(key).or_insert_with(|| Entry { rendered: Arc::default(), used });
            entry.used = used;
            Arc::clone(&entry.rendered)
        };
        if let Some(kept) = cell.get() {
            return Arc::clone(kept);
        }
        let rendered = Arc::clone(cell.get_or_init(|| async { Arc::new(render.await) }).await);
        self.trim();
        rendered
    }

    fn trim(&self) {
        let mut all = self.0.lock();
        let size = |entry: &Entry| entry.rendered.get().map_or(0, |it| it.result.len());
        let mut newest_first: Vec<_> = all.values().map(|it| (it.used, size(it))).collect();
        newest_first.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        for (position, (used, bytes)) in newest_first.into_iter().enumerate() {
            total += bytes;
            if total > KEPT_BYTES || position == KEPT_LISTS {
                return all.retain(|_, entry| entry.used > used);
            }
        }
    }
}
