//! The four things that servers list. Each keeps its definition as the server wrote it.

use std::fmt;
use std::sync::Arc;

use mcp_host_core::RawObject;
use serde_json::value::RawValue;

use super::json::{member, to_raw};
use super::mirror::Mirrors;
use super::{Change, Interner, names, validate};

/// What a list holds, or a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ItemKind {
    /// A tool, known by its name.
    Tool,
    /// A prompt, known by its name.
    Prompt,
    /// A resource, known by its URI.
    Resource,
    /// A family of resources, known by its URI template.
    ResourceTemplate,
}

/// The protocol's words for one kind of list.
pub(crate) struct Terms {
    pub(crate) noun: &'static str,
    pub(crate) method: &'static str,
    /// The member of the result that holds the items.
    pub(crate) member: &'static str,
    /// The member of a definition that identifies it.
    pub(crate) key: &'static str,
    pub(crate) change: Change,
}

impl ItemKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Tool, Self::Prompt, Self::Resource, Self::ResourceTemplate];

    pub(crate) fn terms(self) -> Terms {
        use Change::{Prompts, Resources, Tools};
        let (noun, method, member, key, change) = match self {
            Self::Tool => ("tool", "tools/list", "tools", "name", Tools),
            Self::Prompt => ("prompt", "prompts/list", "prompts", "name", Prompts),
            Self::Resource => ("resource", "resources/list", "resources", "uri", Resources),
            Self::ResourceTemplate => (
                "resource template",
                "resources/templates/list",
                "resourceTemplates",
                "uriTemplate",
                Resources,
            ),
        };
        Terms { noun, method, member, key, change }
    }

    fn is_named(self) -> bool {
        matches!(self, Self::Tool | Self::Prompt)
    }
}

pub(crate) struct Item {
    kind: ItemKind,
    pub(super) server_id: Arc<str>,
    /// The name of a tool or prompt, or the URI of a resource or template.
    pub(crate) key: String,
    /// Empty for a resource or template, which is known by its URI alone.
    pub(crate) catalogue_name: String,
    pub(crate) definition: Box<RawValue>,
    pub(super) mirrors: Mirrors,
    /// Whether it was read for a connection that honours `x-mcp-header`.
    is_mirrored: bool,
}

impl Item {
    /// Reads one definition. The error says which item is wrong, and how.
    pub(crate) fn parse(
        kind: ItemKind,
        server_id: &Arc<str>,
        definition: &RawValue,
        is_mirrored: bool,
    ) -> Result<Self, String> {
        let Terms { noun, key, .. } = kind.terms();
        let object =
            RawObject::parse(definition).ok_or_else(|| format!("a {noun} is not an object"))?;
        let name = object.get_as::<String>(key).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("a {noun} has no `{key}`"))?;
        let mirrors = validate::common(&object).and_then(|()| match kind {
            ItemKind::Tool => {
                validate::tool(&object).and_then(|()| Mirrors::of(&object, is_mirrored))
            }
            _ => Ok(Mirrors::default()),
        });
        Ok(Self {
            kind,
            mirrors: mirrors.map_err(|problem| format!("{noun} `{name}`: {problem}"))?,
            server_id: Arc::clone(server_id),
            catalogue_name: if kind.is_named() {
                names::write(server_id, &name)
            } else {
                String::new()
            },
            key: name,
            definition: definition.to_owned(),
            is_mirrored,
        })
    }

    /// The definition under another name, without the empty members that strict clients reject.
    pub(super) fn renamed(&self, name: &str) -> RawObject<'_> {
        let mut definition = RawObject::parse(&self.definition).unwrap_or_default();
        definition.retain(|key, value| match key {
            "annotations" | "outputSchema" | "_meta" => !validate::is_absent(value),
            _ => value.get() != "null",
        });
        definition.set("name", to_raw(name));
        definition
    }
}

impl Interner<Item> {
    /// Reads one definition, unless an equal one is in use already.
    pub(crate) fn parse(
        &self,
        kind: ItemKind,
        server_id: &Arc<str>,
        definition: &RawValue,
        is_mirrored: bool,
    ) -> Result<Arc<Item>, String> {
        let key = (kind, server_id, definition.get(), is_mirrored);
        let is_equal =
            |it: &Item| (it.kind, &it.server_id, it.definition.get(), it.is_mirrored) == key;
        if let Some(known) = self.get(&key, is_equal) {
            return Ok(known);
        }
        let item = Arc::new(Item::parse(kind, server_id, definition, is_mirrored)?);
        self.keep(&key, &item);
        Ok(item)
    }
}

/// The public form of an [`Item`].
pub(crate) trait Listed: Clone + Send + 'static {
    const KIND: ItemKind;

    fn wrap(item: Arc<Item>) -> Self;
}

macro_rules! listed {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(pub(crate) Arc<Item>);

        impl $name {
            /// The server that offers it.
            pub fn server_id(&self) -> &str {
                &self.0.server_id
            }

            /// Its description.
            pub fn description(&self) -> Option<String> {
                member(&self.0.definition, "description")
            }

            /// Its definition, exactly as the server sent it.
            pub fn raw(&self) -> &RawValue {
                &self.0.definition
            }
        }

        impl Listed for $name {
            const KIND: ItemKind = ItemKind::$name;

            fn wrap(item: Arc<Item>) -> Self {
                Self(item)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut item = f.debug_struct(stringify!($name));
                item.field("server_id", &self.server_id());
                // A URI may repeat a secret.
                if Self::KIND.is_named() {
                    item.field("name", &self.0.key);
                }
                item.finish_non_exhaustive()
            }
        }
    };
}

listed! {
    /// A tool of one server. Clones are cheap.
    Tool
}

listed! {
    /// A prompt of one server. Clones are cheap.
    Prompt
}

listed! {
    /// A resource of one server. Clones are cheap.
    Resource
}

listed! {
    /// A family of resources of one server. Clones are cheap.
    ResourceTemplate
}

impl Prompt {
    /// The name that its server knows it by.
    pub fn name(&self) -> &str {
        &self.0.key
    }

    /// A name that is unique among the agent's prompts, formed as a tool's is.
    pub fn catalogue_name(&self) -> &str {
        &self.0.catalogue_name
    }

    /// Its definition under `name`, mended so that a strict client accepts it.
    pub fn definition_as(&self, name: &str) -> Box<RawValue> {
        self.0.renamed(name).to_raw()
    }
}

impl Resource {
    /// The URI to read it by.
    pub fn uri(&self) -> &str {
        &self.0.key
    }
}

impl ResourceTemplate {
    /// The RFC 6570 template of its resources' URIs.
    pub fn uri_template(&self) -> &str {
        &self.0.key
    }
}
