//! Merges the servers' lists, without waiting long for any of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_host::config::ResolvedServer;
use mcp_host::protocol::BoxFuture;
use mcp_host::{Caller, Change, Error, ErrorKind, RawObject, Server};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout};

use super::{CallerKey, Dispatcher, Failure, Method, Request, results, wire};

/// How long a list that came late stands in for a server that is still slow.
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
const LATECOMERS: usize = 10_000;
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
/// A stream that falls further behind than this takes every list to have changed.
const UNHEARD_ARRIVALS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Kind {
    pub(super) fn of(method: Method) -> Option<Self> {
        match method {
            Method::ListTools => Some(Self::Tools),
            Method::ListPrompts => Some(Self::Prompts),
            Method::ListResources => Some(Self::Resources),
            Method::ListTemplates => Some(Self::Templates),
            _ => None,
        }
    }

    fn member(self) -> &'static str {
        match self {
            Self::Templates => "resourceTemplates",
            _ => self.change().capability(),
        }
    }

    fn change(self) -> Change {
        match self {
            Self::Tools => Change::Tools,
            Self::Prompts => Change::Prompts,
            Self::Resources | Self::Templates => Change::Resources,
        }
    }
}

struct Item {
    /// The name or URI that clients know it by.
    key: String,
    definition: Box<RawValue>,
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.definition.get() == other.definition.get()
    }
}

type Items = Arc<[Item]>;
type Fetch = BoxFuture<'static, Result<Items, Error>>;

/// The lists that missed their deadline. Each is waited for once, however often it is asked for.
pub(super) struct Latecomers {
    all: Mutex<HashMap<Key, Latecomer>>,
    swept: Mutex<Instant>,
    /// Tells the clients' streams of each list that arrived and differs from what was served.
    arrivals: broadcast::Sender<(CallerKey, Change)>,
}

/// Hears of one caller's lists that have arrived late.
pub(super) struct Arrivals {
    who: CallerKey,
    all: broadcast::Receiver<(CallerKey, Change)>,
}

type Key = (CallerKey, String, Kind);

struct Latecomer {
    /// A reload may have put another server, perhaps a quick one, under the same name.
    server: Option<ResolvedServer>,
    /// What arrived last time. Without it, a server that is always slow would never be listed.
    items: Items,
    /// `None` while a task is waiting for the server.
    arrived: Option<Instant>,
}

impl Dispatcher {
    pub(super) async fn list(
        self: &Arc<Self>,
        kind: Kind,
        request: &Request,
        caller: &Caller,
    ) -> Result<String, Failure> {
        if request.params::<RawObject>()?.get_as::<String>("cursor").is_some_and(|c| !c.is_empty())
        {
            return Err(Failure::invalid_params("`cursor` is unknown: every list is one page"));
        }
        let (servers, who) = (self.servers(caller)?, CallerKey::of(caller));
        let mut lists = Vec::new();
        for outcome in
            join_all(servers.iter().map(|server| self.list_in_time(kind, server, &who))).await
        {
            match outcome {
                Ok(items) => lists.push(items),
                Err(error)
                    if self.only_server.is_some() || error.kind() == ErrorKind::Overloaded =>
                {
                    return Err(error.into());
                }
                Err(error) => warn(caller.agent_id(), &error),
            }
        }
        let mut keys = HashSet::new();
        let items =
            lists.iter().flat_map(|items| items.iter()).filter(|item| keys.insert(&item.key));
        let definitions: Vec<_> = match kind {
            Kind::Tools if !request.is_modern => {
                items.map(|item| legacy_tool(&item.definition)).collect()
            }
            _ => items.map(|item| item.definition.clone()).collect(),
        };
        let result = wire::text(&HashMap::from([(kind.member(), definitions)]));
        Ok(if request.is_modern { results::own_cacheable(result) } else { result })
    }

    async fn list_in_time(
        self: &Arc<Self>,
        kind: Kind,
        server: &Server,
        who: &CallerKey,
    ) -> Result<Items, Error> {
        let key = (who.clone(), server.id().to_owned(), kind);
        if let Some(items) = self.latecomers.awaited(&key, server) {
            return Ok(items);
        }
        let mut fetch: Fetch = Box::pin(fetch(kind, server.clone(), self.only_server.is_none()));
        if let Ok(outcome) = timeout(self.limits.list_timeout, &mut fetch).await {
            self.latecomers.all.lock().remove(&key);
            return outcome;
        }
        let Some((items, is_first)) = self.latecomers.enter(&key, server) else {
            let (agent, id) = (who.agent.as_deref(), server.id());
            tracing::warn!(agent, "left out of a list: server `{id}` is one of too many slow ones");
            return Ok(Items::default());
        };
        if is_first {
            let (agent, list) = (who.agent.as_deref(), kind.member());
            tracing::warn!(
                agent,
                "server `{}` is slow, so its {list} will be announced later",
                server.id()
            );
            tokio::spawn(Arc::clone(self).await_latecomer(
                key,
                server.clone(),
                fetch,
                items.clone(),
            ));
        }
        Ok(items)
    }

    /// It ends when the server answers, fails or runs out of its own time.
    async fn await_latecomer(
        self: Arc<Self>,
        key: Key,
        server: Server,
        fetch: Fetch,
        served: Items,
    ) {
        let items = fetch.await.unwrap_or_else(|error| {
            warn(key.0.agent.as_deref(), &error);
            Items::default()
        });
        let (change, has_changed) = (key.2.change(), items != served);
        if let Some(late) = self.latecomers.all.lock().get_mut(&key).filter(|late| late.is(&server))
        {
            (late.items, late.arrived) = (items, Some(Instant::now()));
        }
        if has_changed {
            let _ = self.latecomers.arrivals.send((key.0, change));
        }
    }
}

impl Latecomer {
    fn is(&self, server: &Server) -> bool {
        self.server.as_ref() == server.resolution().server()
    }
}

impl Arrivals {
    /// Waits for the next, and gives `None` if some were missed.
    pub(super) async fn next(&mut self) -> Option<Change> {
        loop {
            let (who, list) = self.all.recv().await.ok()?;
            if who == self.who {
                return Some(list);
            }
        }
    }
}

impl Default for Latecomers {
    fn default() -> Self {
        Self {
            all: Mutex::default(),
            swept: Mutex::new(Instant::now()),
            arrivals: broadcast::Sender::new(UNHEARD_ARRIVALS),
        }
    }
}

impl Latecomers {
    pub(super) fn arrivals(&self, caller: &Caller) -> Arrivals {
        Arrivals { who: CallerKey::of(caller), all: self.arrivals.subscribe() }
    }

    /// What to serve in place of a list that is already being waited for.
    fn awaited(&self, key: &Key, server: &Server) -> Option<Items> {
        let all = self.all.lock();
        let late = all.get(key).filter(|late| late.arrived.is_none() && late.is(server))?;
        Some(late.items.clone())
    }

    /// Returns what to serve meanwhile, and whether it falls to this request to wait.
    /// `None` means that there is no room.
    fn enter(&self, key: &Key, server: &Server) -> Option<(Items, bool)> {
        let (mut all, mut swept) = (self.all.lock(), self.swept.lock());
        if swept.elapsed() >= SWEEP_PERIOD {
            let is_full = all.len() >= LATECOMERS;
            all.retain(|_, late| late.arrived.is_none_or(|at| !is_full && at.elapsed() < KEPT_FOR));
            *swept = Instant::now();
        }
        let known = all.remove(key).filter(|late| late.is(server));
        if all.len() >= LATECOMERS {
            return None;
        }
        let is_first = known.as_ref().is_none_or(|late| late.arrived.is_some());
        let items = known.map(|late| late.items).unwrap_or_default();
        let server = server.resolution().server().cloned();
        all.insert(key.clone(), Latecomer { server, items: items.clone(), arrived: None });
        Some((items, is_first))
    }
}

async fn fetch(kind: Kind, server: Server, is_merged: bool) -> Result<Items, Error> {
    macro_rules! renamed {
        ($item:ident) => {{
            let name = if is_merged { $item.catalogue_name() } else { $item.name() };
            Item { key: name.to_owned(), definition: $item.definition_as(name) }
        }};
    }
    let unchanged = |key: &str, definition: &RawValue| Item {
        key: key.into(),
        definition: definition.to_owned(),
    };
    Ok(match kind {
        Kind::Tools => server.tools().await?.iter().map(|tool| renamed!(tool)).collect(),
        Kind::Prompts => server.prompts().await?.iter().map(|prompt| renamed!(prompt)).collect(),
        Kind::Resources => {
            server.resources().await?.iter().map(|r| unchanged(r.uri(), r.raw())).collect()
        }
        Kind::Templates => {
            let templates = server.resource_templates().await?;
            templates.iter().map(|t| unchanged(t.uri_template(), t.raw())).collect()
        }
    })
}

/// A legacy client rejects the whole list if one tool's output is not an object.
fn legacy_tool(definition: &RawValue) -> Box<RawValue> {
    let mut tool = RawObject::parse(definition).unwrap_or_default();
    let is_object = |schema: &RawValue| {
        RawObject::parse(schema).is_some_and(|s| s.get_as("type") == Some("object"))
    };
    tool.retain(|key, value| key != "outputSchema" || is_object(value));
    tool.to_raw()
}

fn warn(agent: Option<&str>, error: &Error) {
    tracing::warn!(agent, kind = error.kind().as_str(), "left out of a list: {error}");
}
