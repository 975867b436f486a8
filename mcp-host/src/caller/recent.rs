//! The callers who lately used one link. Text that belongs to no request may repeat any of theirs.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::values::{Addressee, Values};

/// They differ only in a renewed token or a request's id, so a few are enough.
const REMEMBERED: usize = 4;

#[derive(Default)]
pub(crate) struct RecentCallers(Mutex<VecDeque<Arc<Values>>>);

impl RecentCallers {
    pub(crate) fn remember(&self, caller: &Arc<Values>) {
        let is_known = |known: &Arc<Values>| {
            Arc::ptr_eq(known, caller)
                || (known.global == caller.global && known.by_server == caller.by_server)
        };
        let mut recent = self.0.lock();
        if !recent.iter().any(is_known) {
            recent.truncate(REMEMBERED - 1);
            recent.push_front(Arc::clone(caller));
        }
    }

    /// All their values, addressed to no server. This is for scrubbing alone.
    pub(crate) fn together(&self) -> Values {
        let mut all = Values::nobody();
        for caller in self.0.lock().iter() {
            let blocks = caller.by_server.iter().map(|(_, block)| block).chain([&caller.global]);
            all.by_server
                .extend(blocks.map(|block| (Addressee::Name(String::new()), block.clone())));
        }
        all
    }
}
