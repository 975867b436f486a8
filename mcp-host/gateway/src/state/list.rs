use mcp_host::{Error, ListVersion, Listing, Prompt, Resource, ResourceTemplate, Server, Tool};
use serde_json::value::RawValue;

use crate::protocol::ListKind;

/// One server's list, of any kind. The items are shared with the host's cache.
#[derive(Clone)]
pub(crate) enum List {
    Tools(Listing<Tool>),
    Prompts(Listing<Prompt>),
    Resources(Listing<Resource>),
    Templates(Listing<ResourceTemplate>),
}

impl List {
    pub(crate) async fn fetch(kind: ListKind, server: Server) -> Result<Self, Error> {
        Ok(match kind {
            ListKind::Tools => Self::Tools(server.tools().await?),
            ListKind::Prompts => Self::Prompts(server.prompts().await?),
            ListKind::Resources => Self::Resources(server.resources().await?),
            ListKind::Templates => Self::Templates(server.resource_templates().await?),
        })
    }

    pub(crate) fn version(&self) -> ListVersion {
        match self {
            Self::Tools(list) => list.version(),
            Self::Prompts(list) => list.version(),
            Self::Resources(list) => list.version(),
            Self::Templates(list) => list.version(),
        }
    }

    /// Its tools. A list of another kind has none.
    pub(crate) fn tools(&self) -> &[Tool] {
        if let Self::Tools(list) = self { list } else { &[] }
    }

    /// Each item's server, the name or URI that clients know it by, and its definition under that.
    pub(crate) fn items(&self, is_merged: bool) -> Vec<(&str, &str, Box<RawValue>)> {
        macro_rules! named {
            ($item:ident) => {{
                let name = if is_merged { $item.catalogue_name() } else { $item.name() };
                ($item.server_id(), name, $item.definition_as(name))
            }};
        }
        match self {
            Self::Tools(list) => list.iter().map(|it| named!(it)).collect(),
            Self::Prompts(list) => list.iter().map(|it| named!(it)).collect(),
            Self::Resources(list) => {
                list.iter().map(|it| (it.server_id(), it.uri(), it.raw().to_owned())).collect()
            }
            Self::Templates(list) => list
                .iter()
                .map(|it| (it.server_id(), it.uri_template(), it.raw().to_owned()))
                .collect(),
        }
    }
}
