//! An agent's servers, as resolved at one moment. A table that is in use never changes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use http::HeaderName;
use indexmap::IndexMap;
use mcp_config::{Resolution, ResolvedServer, Scope, ServerSpec, State};
use mcp_host_core::Scrubber;
use smol_str::SmolStr;
use url::Url;

use crate::model::names::{self, Address};
use crate::model::{Error, ErrorKind, unknown_name};
use crate::upstream::{AgentContext, Forwarding, Upstream};

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub(super) passthrough: bool,
    slots: IndexMap<SmolStr, Arc<Slot>, foldhash::fast::RandomState>,
    /// How many entries each origin has.
    origins: HashMap<String, usize>,
    /// Built on first use, since most agents never need it.
    index: OnceLock<Index>,
}

#[derive(Clone)]
struct Index {
    /// The names beyond the standard six that callers may bring.
    extra_headers: HashSet<HeaderName>,
    by_tag: HashMap<u32, Vec<usize>>,
    urls: HashSet<String>,
}

/// One entry, and what it resolved to.
pub(crate) struct Slot {
    pub(crate) resolution: Resolution,
    pub(crate) upstream: Option<Arc<Upstream>>,
}

impl Table {
    pub(super) fn new(passthrough: bool) -> Self {
        Self { passthrough, ..Self::default() }
    }

    /// Returns the slot whose place it takes.
    pub(super) fn insert(&mut self, slot: Arc<Slot>) -> Option<Arc<Slot>> {
        if let Some(origin) = slot.origin() {
            *self.origins.entry(origin).or_default() += 1;
        }
        let replaced = self.slots.insert(slot.id().into(), slot);
        self.forget(replaced)
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Arc<Slot>> {
        let removed = self.slots.shift_remove(id);
        self.forget(removed)
    }

    fn forget(&mut self, slot: Option<Arc<Slot>>) -> Option<Arc<Slot>> {
        self.index.take();
        if let Some(origin) = slot.as_deref().and_then(Slot::origin) {
            match self.origins.get_mut(&origin) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.origins.remove(&origin)),
            }
        }
        slot
    }

    pub(super) fn forwarding(&self) -> Forwarding {
        Forwarding { passthrough: self.passthrough, has_several_origins: self.origins.len() > 1 }
    }

    /// In the config's order.
    pub(crate) fn slots(&self) -> impl Iterator<Item = &Arc<Slot>> {
        self.slots.values()
    }

    pub(crate) fn upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.slots().filter_map(|slot| slot.upstream.as_ref())
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Arc<Slot>> {
        self.slots.get(id)
    }

    pub(crate) fn require(&self, id: &str) -> Result<&Arc<Slot>, Error> {
        self.get(id).ok_or_else(|| {
            let known = self.slots.keys().map(SmolStr::as_str);
            Error::new(ErrorKind::NotFound, unknown_name("server", id, known, &Scrubber::new()))
        })
    }

    /// The server that a catalogue name belongs to. No server has to be asked. If the name is
    /// plain, this also gives the item's own.
    pub(crate) fn locate<'n>(
        &self,
        catalogue_name: &'n str,
    ) -> Result<(&Arc<Slot>, Option<&'n str>), Error> {
        let slot = match names::read(catalogue_name) {
            Some(Address::Plain { server, item }) => {
                return Ok((self.require(server)?, Some(item)));
            }
            Some(Address::Altered { server_tag }) => {
                let tagged = self.index().by_tag.get(&server_tag).into_iter().flatten();
                tagged
                    .map(|&at| &self.slots[at])
                    .find(|slot| catalogue_name.starts_with(&names::server_prefix(slot.id())))
            }
            None => None,
        };
        slot.map(|slot| (slot, None)).ok_or_else(|| {
            let unknown = unknown_name("catalogue entry", catalogue_name, [], &Scrubber::new());
            Error::new(ErrorKind::NotFound, unknown).and("such names have the form SERVER__NAME")
        })
    }

    pub(super) fn asks_for_header(&self, name: &HeaderName) -> bool {
        self.index().extra_headers.contains(name)
    }

    /// Whether some entry resolved to this URL, which is in normal form.
    pub(super) fn has_url(&self, url: &str) -> bool {
        self.index().urls.contains(url)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut by_tag: HashMap<_, Vec<_>> = HashMap::new();
            for (at, id) in self.slots.keys().enumerate() {
                by_tag.entry(names::tag(id)).or_default().push(at);
            }
            Index {
                extra_headers: self
                    .slots()
                    .flat_map(|slot| slot.spec().caller_header_names())
                    .cloned()
                    .collect(),
                by_tag,
                urls: self.slots().filter_map(|slot| slot.url()).map(String::from).collect(),
            }
        })
    }
}

impl Slot {
    /// Resolves `spec`. This is the only way to an [`Upstream`], so no path can miss a rule. That of
    /// `previous` is kept if its connections will do.
    pub(super) fn resolve(
        agent: &Arc<AgentContext>,
        spec: &ServerSpec,
        scope: &Scope,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let resolution = spec.resolve(scope);
        let upstream = resolution.server().map(|server| {
            let kept =
                previous.and_then(|slot| slot.upstream.as_ref()).filter(|it| it.can_serve(server));
            kept.cloned().unwrap_or_else(|| Upstream::new(agent, server))
        });
        Arc::new(Self { resolution, upstream })
    }

    pub(crate) fn id(&self) -> &str {
        self.spec().id()
    }

    pub(crate) fn spec(&self) -> &ServerSpec {
        self.resolution.spec()
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let (own, other) = (&self.resolution, &other.resolution);
        (own.server(), own.reason(), own.url()) == (other.server(), other.reason(), other.url())
    }

    fn url(&self) -> Option<Url> {
        Url::parse(self.resolution.url()?.expose()).ok()
    }

    /// Whether it is an HTTP server whose URL is not known.
    pub(super) fn lacks_url(&self) -> bool {
        self.spec().has_url()
            && self.resolution.url().is_none()
            && self.resolution.state() != State::Disabled
    }

    /// An entry that can't be used counts too, or switching one off would send its callers'
    /// credentials to the one that is left. An unknown origin differs from all others.
    fn origin(&self) -> Option<String> {
        let known = self.url().map(|url| url[..url::Position::BeforePath].to_owned());
        self.spec().has_url().then(|| known.unwrap_or_else(|| format!("that of {}", self.id())))
    }

    /// The server to connect to, or why there is none.
    pub(crate) fn ready(&self) -> Result<(&Arc<Upstream>, &ResolvedServer), Error> {
        self.upstream.as_ref().zip(self.resolution.server()).ok_or_else(|| {
            let reason = self.resolution.reason().unwrap_or_default();
            let (kind, message) = match self.resolution.state() {
                State::Invalid => (ErrorKind::Config, format!("invalid: {reason}")),
                State::Disabled => (ErrorKind::Skipped, "disabled in its config".to_owned()),
                _ => (ErrorKind::Skipped, format!("skipped: {reason}")),
            };
            Error::of_server(kind, self.id(), message)
                .with(|it| it.missing = self.resolution.missing().to_vec())
        })
    }
}
