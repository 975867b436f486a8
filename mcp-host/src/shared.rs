//! The state that connections share: that of the whole host, and that of one agent.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_host_core::{Authorizer, Connector, ReceiveLimits};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agent::LiveAgent;
use crate::connection::Registry;
use crate::quota::Quota;
use crate::trace::{Sink, TraceEvent, WireRecord};
use crate::watch::Watchers;
use crate::{CleanupError, Error, ErrorKind, Handlers, Limits, LogLevel};

pub(crate) struct Shared {
    pub(crate) connectors: HashMap<String, Arc<dyn Connector>>,
    pub(crate) authorizer: Option<Arc<dyn Authorizer>>,
    pub(crate) handlers: Handlers,
    /// The `clientInfo` object, as JSON.
    pub(crate) client_info: String,
    /// The `_meta` members of a modern request that has no handlers of its own.
    pub(crate) modern_meta: String,
    pub(crate) timeout: Option<Duration>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) trace: Option<Sink<TraceEvent>>,
    pub(crate) wire: Option<Sink<WireRecord>>,
    pub(crate) limits: Limits,
    pub(crate) receiving: ReceiveLimits,
    pub(crate) opening: Semaphore,
    pub(crate) closing: Semaphore,
    pub(crate) calls: Quota,
    pub(crate) lists: Quota,
    pub(crate) lanes: Registry,
    pub(crate) stop: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Shared {
    /// How long a request may take to a server whose entry says `configured`.
    pub(crate) fn timeout_or(&self, configured: Duration) -> Duration {
        self.timeout.unwrap_or(configured)
    }
}

/// What an agent's connections know of it. It stays the same when the agent is reloaded.
pub(crate) struct Tenant {
    pub(crate) shared: Arc<Shared>,
    agent: Weak<LiveAgent>,
    pub(crate) id: Option<String>,
    pub(crate) tasks: TaskTracker,
    pub(crate) watchers: Watchers,
    pub(crate) cleanup: Mutex<CleanupError>,
}

impl Tenant {
    pub(crate) fn new(
        shared: Arc<Shared>,
        agent: Weak<LiveAgent>,
        id: Option<String>,
    ) -> Arc<Self> {
        let ((tasks, watchers), cleanup) = (Default::default(), Mutex::new(CleanupError::empty()));
        Arc::new(Self { shared, agent, id, tasks, watchers, cleanup })
    }

    /// Resolves one entry again, before it is reconnected. If its values differ, that retires its
    /// target.
    pub(crate) fn refresh_server(&self, id: &str) {
        if let Some(agent) = self.agent.upgrade() {
            agent.refresh_server(id);
        }
    }

    /// Starts a task that closing this agent, or shutting the host down, waits for.
    pub(crate) fn spawn(&self, runtime: &Handle, task: impl Future<Output = ()> + Send + 'static) {
        runtime.spawn(self.shared.tasks.track_future(self.tasks.track_future(task)));
    }

    pub(crate) fn report_cleanup(&self, failure: Error) {
        tracing::warn!(agent = self.id.as_deref(), "{failure}");
        self.cleanup.lock().push(failure);
    }
}

/// The runtime on which to start a task for the current request.
pub(crate) fn runtime() -> Result<Handle, Error> {
    Handle::try_current()
        .map_err(|_| Error::new(ErrorKind::Usage, "servers can be used only on a tokio runtime"))
}
