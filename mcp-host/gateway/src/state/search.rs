//! The search over tools. Callers whose lists are equal share an index, whatever their agents.

use std::fmt;
use std::sync::Arc;

use mcp_host::{ListVersion, Tool, ToolIndex};
use tokio::task::{JoinError, spawn_blocking};

use super::list::List;
use super::memo::{Memo, Size};

type MakeIndex = Arc<dyn Fn(Vec<Tool>) -> ToolIndex + Send + Sync>;

pub(crate) struct Search {
    /// The tools that are listed all the same.
    pub(crate) pins: Vec<String>,
    pub(crate) make_index: MakeIndex,
    indexes: Memo<Vec<ListVersion>, Indexed>,
}

struct Indexed {
    index: Arc<ToolIndex>,
    /// Those of the definitions, which an index is about as large as.
    bytes: usize,
}

impl Size for Indexed {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Default for Search {
    fn default() -> Self {
        Self { pins: Vec::new(), make_index: Arc::new(ToolIndex::new), indexes: Memo::default() }
    }
}

impl Search {
    /// It fails if the application's ranker panics.
    pub(crate) async fn index(&self, lists: Vec<List>) -> Result<Arc<ToolIndex>, JoinError> {
        let (versions, make) =
            (lists.iter().map(List::version).collect(), Arc::clone(&self.make_index));
        let indexing = move || {
            let tools: Vec<_> = lists.iter().flat_map(List::tools).cloned().collect();
            let bytes = tools.iter().map(|tool| tool.raw().get().len()).sum();
            Indexed { index: Arc::new(make(tools)), bytes }
        };
        let indexed = self.indexes.get(versions, async { spawn_blocking(indexing).await }).await?;
        Ok(Arc::clone(&indexed.index))
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search").field("pins", &self.pins).finish_non_exhaustive()
    }
}
