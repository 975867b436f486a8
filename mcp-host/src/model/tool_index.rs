//! Search over a host's tools.

use mcp_host_search::{Document, Index, Ranker};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Tool;

/// Finds the best of a fixed list of tools for a query.
///
/// Making one reads every definition, so keep it for as long as the
/// [versions](crate::Listing::version) of its lists stay the same.
#[derive(Debug)]
pub struct ToolIndex {
    tools: Vec<Tool>,
    index: Index,
}

/// A tool that a search has found. It serialises to one item of the JSON of `mcp-host search`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolMatch {
    /// The tool.
    pub tool: Tool,
    /// Higher is better. It compares only with the other scores of the same search.
    pub score: f32,
}

impl ToolIndex {
    /// An index that ranks by the words of each tool's server, name, title, description and parameters.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        Self::with_ranker(tools, mcp_host_search::Bm25::new)
    }

    /// An index that ranks with what `make` makes of the tools' text.
    pub fn with_ranker<R: Ranker>(
        tools: impl IntoIterator<Item = Tool>,
        make: impl FnOnce(&[Document]) -> R,
    ) -> Self {
        let tools = Vec::from_iter(tools);
        let read = |it: &Tool| Document::new(it.server_id(), it.catalogue_name(), it.raw().get());
        let documents: Vec<_> = tools.iter().map(read).collect();
        Self { index: Index::with_ranker(&documents, make(&documents)), tools }
    }

    /// At most `limit` matches, best first. A tool whose name is the query comes before all others,
    /// and equal scores keep the tools' order.
    pub fn search(&self, query: &str, limit: usize) -> Vec<ToolMatch> {
        let hits = self.index.search(query, limit).into_iter();
        hits.map(|it| ToolMatch { tool: self.tools[it.position].clone(), score: it.score })
            .collect()
    }
}

impl Serialize for ToolMatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("server", self.tool.server_id())?;
        map.serialize_entry("tool", self.tool.name())?;
        map.serialize_entry("name", self.tool.catalogue_name())?;
        map.serialize_entry("description", &self.tool.description().unwrap_or_default())?;
        map.serialize_entry("inputSchema", &self.tool.input_schema())?;
        map.serialize_entry("score", &self.score)?;
        map.end()
    }
}
