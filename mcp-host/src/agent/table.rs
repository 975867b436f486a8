//! An agent's servers, as resolved at one moment. A reload makes a new table.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use http::HeaderName;
use mcp_config::{Config, Resolution, Scope, ServerSpec, State};
use mcp_host_core::Scrubber;

use crate::catalogue::names::{self, Address};
use crate::connection::Target;
use crate::shared::Tenant;
use crate::suggest::unknown_name;
use crate::{Agent, Error, ErrorKind, trace};

pub(crate) struct Table {
    pub(crate) agent: Agent,
    pub(crate) slots: Vec<Arc<Slot>>,
    /// The names beyond the standard six that callers may bring.
    pub(crate) extra_headers: HashSet<HeaderName>,
    pub(crate) warned_of_origins: AtomicBool,
    by_id: foldhash::HashMap<String, usize>,
    by_tag: OnceLock<HashMap<u32, Vec<usize>>>,
    urls: OnceLock<HashSet<String>>,
}

/// One entry, and what it resolved to.
pub(crate) struct Slot {
    pub(crate) spec: ServerSpec,
    pub(crate) resolution: Resolution,
    pub(crate) target: Option<Arc<Target>>,
}

impl Table {
    pub(super) fn new(agent: Agent, slots: Vec<Arc<Slot>>) -> Self {
        let specs = || slots.iter().map(|slot| &slot.spec);
        Self {
            agent,
            extra_headers: specs().flat_map(ServerSpec::caller_header_names).cloned().collect(),
            by_id: specs().enumerate().map(|(index, spec)| (spec.id().to_owned(), index)).collect(),
            slots,
            warned_of_origins: AtomicBool::new(false),
            by_tag: OnceLock::new(),
            urls: OnceLock::new(),
        }
    }

    /// The host's entries that `agent` may use, under its own.
    pub(super) fn specs(base: &Config, agent: &Agent) -> Vec<ServerSpec> {
        let allowed: Option<HashSet<&str>> =
            agent.servers.as_ref().map(|ids| ids.iter().map(String::as_str).collect());
        let own = |id: &str| agent.config.as_ref().and_then(|config| config.server(id));
        let hosts = base.servers().iter().filter_map(|spec| {
            let is_allowed = allowed.as_ref().is_none_or(|ids| ids.contains(spec.id()));
            own(spec.id()).or(is_allowed.then_some(spec))
        });
        let added = agent.config.iter().flat_map(|config| config.servers());
        hosts.chain(added.filter(|spec| base.server(spec.id()).is_none())).cloned().collect()
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Arc<Slot>> {
        self.by_id.get(id).map(|&index| &self.slots[index])
    }

    pub(crate) fn require(&self, id: &str) -> Result<&Arc<Slot>, Error> {
        self.get(id).ok_or_else(|| {
            let known = self.slots.iter().map(|slot| slot.spec.id());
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
                let tagged = self.by_tag().get(&server_tag).into_iter().flatten();
                tagged
                    .map(|&index| &self.slots[index])
                    .find(|slot| catalogue_name.starts_with(&names::server_prefix(slot.spec.id())))
            }
            None => None,
        };
        slot.map(|slot| (slot, None)).ok_or_else(|| {
            let unknown = unknown_name(
                "catalogue entry",
                catalogue_name,
                std::iter::empty(),
                &Scrubber::new(),
            );
            Error::new(ErrorKind::NotFound, unknown).and("such names have the form SERVER__NAME")
        })
    }

    fn by_tag(&self) -> &HashMap<u32, Vec<usize>> {
        self.by_tag.get_or_init(|| {
            let mut by_tag: HashMap<_, Vec<_>> = HashMap::new();
            for (index, slot) in self.slots.iter().enumerate() {
                by_tag.entry(names::tag(slot.spec.id())).or_default().push(index);
            }
            by_tag
        })
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.slots.iter().filter_map(|slot| slot.target.as_ref())
    }

    /// Whether some server resolved to this URL, which is in normal form.
    pub(crate) fn has_url(&self, url: &str) -> bool {
        let urls = || self.targets().filter_map(|target| Some(target.url()?.as_str().into()));
        self.urls.get_or_init(|| urls().collect()).contains(url)
    }
}

impl Slot {
    /// Resolves `spec`. This is the only way to a [`Target`], so no path can miss a rule. If the
    /// values are those of `previous`, its connections are kept.
    pub(super) fn resolve(
        tenant: &Arc<Tenant>,
        spec: ServerSpec,
        scope: &Scope,
        previous: Option<&Arc<Self>>,
    ) -> Self {
        let resolution = spec.resolve(scope);
        let target = resolution.server().map(|server| {
            let kept = previous.and_then(|slot| slot.target.as_ref());
            let kept = kept.filter(|target| target.server == *server);
            kept.cloned().unwrap_or_else(|| Target::new(tenant, server.clone()))
        });
        let slot = Self { spec, resolution, target };
        if previous.is_none_or(|previous| !slot.is_same_as(previous)) {
            trace::unavailable(tenant, &slot);
        }
        slot
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        match (&self.target, &other.target) {
            (Some(own), Some(other)) => Arc::ptr_eq(own, other),
            (None, None) => self.resolution.reason() == other.resolution.reason(),
            _ => false,
        }
    }

    /// The server to connect to, or why there is none.
    pub(crate) fn ready(&self) -> Result<&Arc<Target>, Error> {
        self.target.as_ref().ok_or_else(|| {
            let reason = self.resolution.reason().unwrap_or_default();
            let (kind, message) = match self.resolution.state() {
                State::Invalid => (ErrorKind::Config, format!("invalid: {reason}")),
                State::Disabled => (ErrorKind::Skipped, "disabled in its config".to_owned()),
                _ => (ErrorKind::Skipped, format!("skipped: {reason}")),
            };
            Error::of_server(kind, self.spec.id(), message)
                .with(|details| details.missing = self.resolution.missing().to_vec())
        })
    }
}
