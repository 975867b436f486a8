use std::net::SocketAddr;
use std::sync::Arc;

use mcp_host::Host;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::{self, Endpoints, Trusted};
use crate::state::State;

/// A gateway on one address.
pub(crate) struct HttpState {
    pub(super) host: Host,
    pub(super) state: Arc<State>,
    pub(super) endpoints: Arc<Endpoints>,
    pub(super) trusted: Arc<Trusted>,
    pub(super) is_loopback: bool,
    /// The connections, and the legacy requests, which outlive theirs.
    pub(super) tasks: TaskTracker,
    pub(super) draining: Arc<CancellationToken>,
    /// Ends the tasks, when draining is out of time.
    pub(super) stopped: CancellationToken,
}

impl HttpState {
    pub(crate) fn new(
        host: Host,
        state: Arc<State>,
        endpoints: Arc<Endpoints>,
        trusted: Arc<Trusted>,
        address: SocketAddr,
    ) -> Self {
        let is_loopback = auth::is_loopback(address.ip());
        let (tasks, draining, stopped) = Default::default();
        Self { host, state, endpoints, trusted, is_loopback, tasks, draining, stopped }
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        // A token of its own, since each poll takes the token's lock.
        self.tasks.spawn(self.stopped.child_token().run_until_cancelled_owned(task))
    }
}
