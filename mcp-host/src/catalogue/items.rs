//! The four things that servers list. Each keeps its definition as the server wrote it.

use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use serde_json::value::RawValue;

use super::mirror::Mirrors;
use super::{names, validate};
use crate::RawObject;
use crate::connection::{Cache, Lists};
use crate::json::{member, to_raw};

pub(crate) struct Entry {
    server_id: Arc<str>,
    /// The name of a tool or prompt, or the URI of a resource or template.
    pub(crate) key: String,
    /// Empty for a resource or template, which is known by its URI alone.
    pub(crate) catalogue_name: String,
    pub(crate) definition: Box<RawValue>,
    mirrors: Mirrors,
}

/// How one kind of list is asked for and read.
pub(crate) trait Listed: Clone + Send + Sync + 'static {
    const NOUN: &'static str;
    const METHOD: &'static str;
    /// The member of the result that holds the items.
    const MEMBER: &'static str;
    const CAPABILITY: &'static str;
    /// The member of a definition that identifies it.
    const KEY: &'static str;
    const IS_TOOL: bool = false;
    /// Whether the key is a name, and so has a form for the catalogue.
    const IS_NAMED: bool = false;

    fn wrap(entry: Entry) -> Self;
    fn entry(&self) -> &Entry;
    fn cache(lists: &Lists) -> &Cache<Self>;

    /// Reads one definition. `mirror` says whether the connection honours `x-mcp-header`. The
    /// error says which item is wrong, and how.
    fn parse(server_id: &Arc<str>, definition: &RawValue, mirror: bool) -> Result<Self, String> {
        let (noun, key) = (Self::NOUN, Self::KEY);
        let object = RawObject::parse(definition).ok_or(format!("a {noun} is not an object"))?;
        let name = object.get_as::<String>(key).filter(|name| !name.is_empty());
        let name = name.ok_or(format!("a {noun} has no `{key}`"))?;
        let checked = validate::common(&object).and_then(|()| match Self::IS_TOOL {
            true => validate::tool(&object).and_then(|()| Mirrors::of(&object, mirror)),
            false => Ok(Mirrors::default()),
        });
        Ok(Self::wrap(Entry {
            mirrors: checked.map_err(|problem| format!("{noun} `{name}`: {problem}"))?,
            server_id: Arc::clone(server_id),
            catalogue_name: if Self::IS_NAMED {
                names::write(server_id, &name)
            } else {
                String::new()
            },
            key: name,
            definition: definition.to_owned(),
        }))
    }
}

macro_rules! listed {
    ($(#[$doc:meta])* $name:ident in $cache:ident { $($constants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(Arc<Entry>);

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
            $($constants)*

            fn wrap(entry: Entry) -> Self {
                Self(Arc::new(entry))
            }

            fn entry(&self) -> &Entry {
                &self.0
            }

            fn cache(lists: &Lists) -> &Cache<Self> {
                &lists.$cache
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut item = f.debug_struct(stringify!($name));
                item.field("server_id", &self.server_id());
                // A URI may repeat a secret.
                if Self::IS_NAMED {
                    item.field("name", &self.0.key);
                }
                item.finish_non_exhaustive()
            }
        }
    };
}

listed! {
    /// A tool of one server. Clones are cheap.
    Tool in tools {
        const NOUN: &'static str = "tool";
        const METHOD: &'static str = "tools/list";
        const MEMBER: &'static str = "tools";
        const CAPABILITY: &'static str = "tools";
        const KEY: &'static str = "name";
        const IS_NAMED: bool = true;
        const IS_TOOL: bool = true;
    }
}

listed! {
    /// A prompt of one server. Clones are cheap.
    Prompt in prompts {
        const NOUN: &'static str = "prompt";
        const METHOD: &'static str = "prompts/list";
        const MEMBER: &'static str = "prompts";
        const CAPABILITY: &'static str = "prompts";
        const KEY: &'static str = "name";
        const IS_NAMED: bool = true;
    }
}

listed! {
    /// A resource of one server. Clones are cheap.
    Resource in resources {
        const NOUN: &'static str = "resource";
        const METHOD: &'static str = "resources/list";
        const MEMBER: &'static str = "resources";
        const CAPABILITY: &'static str = "resources";
        const KEY: &'static str = "uri";
    }
}

listed! {
    /// A family of resources of one server. Clones are cheap.
    ResourceTemplate in templates {
        const NOUN: &'static str = "resource template";
        const METHOD: &'static str = "resources/templates/list";
        const MEMBER: &'static str = "resourceTemplates";
        const CAPABILITY: &'static str = "resources";
        const KEY: &'static str = "uriTemplate";
    }
}

impl Entry {
    /// The definition under another name, without the `null` members that strict clients reject.
    fn renamed(&self, name: &str) -> RawObject<'_> {
        let mut definition = RawObject::parse(&self.definition).unwrap_or_default();
        definition.retain(|_, value| value.get() != "null");
        definition.set("name", to_raw(name));
        definition
    }
}

impl Tool {
    /// The name that its server knows it by.
    pub fn name(&self) -> &str {
        &self.0.key
    }

    /// A name that is unique among the agent's tools, and that models' APIs accept:
    /// `SERVER__TOOL`, with a hash behind it where that had to be altered.
    pub fn catalogue_name(&self) -> &str {
        &self.0.catalogue_name
    }

    /// The JSON Schema of its arguments, with `"type": "object"` filled in if it was missing.
    pub fn input_schema(&self) -> Box<RawValue> {
        let schema = member::<&RawValue>(&self.0.definition, "inputSchema");
        let mut schema = schema.and_then(RawObject::parse).unwrap_or_default();
        schema.retain(|key, value| value.get() != "null" || matches!(key, "default" | "const"));
        schema.set("type", to_raw("object"));
        schema.to_raw()
    }

    /// Its definition under `name`, mended so that a strict client accepts it.
    pub fn definition_as(&self, name: &str) -> Box<RawValue> {
        let mut definition = self.0.renamed(name);
        definition.set("inputSchema", self.input_schema());
        definition.to_raw()
    }

    /// The names of all the `Mcp-Param-*` headers that its `x-mcp-header` annotations define.
    pub fn mirrored_names(&self) -> impl Iterator<Item = &HeaderName> {
        self.0.mirrors.names()
    }

    /// The `Mcp-Param-*` headers that its `x-mcp-header` annotations ask for with these arguments.
    pub fn mirrored_headers(&self, arguments: &RawValue) -> HeaderMap {
        self.headers_for(arguments.get())
    }

    pub(crate) fn headers_for(&self, arguments: &str) -> HeaderMap {
        self.0.mirrors.headers(arguments)
    }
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
