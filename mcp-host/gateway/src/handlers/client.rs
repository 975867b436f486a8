use std::sync::Arc;

use mcp_host::{Caller, Server, config};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::protocol::Failure;
use crate::state::{Owner, Session, State};

/// Where a message came from.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) state: Arc<State>,
    pub(crate) caller: Caller,
    pub(crate) owner: Arc<Owner>,
    /// A stdio client always has one. An HTTP client has one if it is legacy.
    pub(crate) session: Option<Arc<Session>>,
    /// Takes the messages that go to the client before the response.
    pub(crate) outbox: mpsc::Sender<String>,
    /// Cancelled when the transport takes no new requests.
    pub(crate) draining: Arc<CancellationToken>,
}

impl Client {
    /// The server that is served alone, if one is.
    pub(super) fn sole_server(&self) -> Result<Option<Server>, Failure> {
        Ok(self.state.only_server.as_deref().map(|id| self.caller.server(id)).transpose()?)
    }

    /// The servers that are served and can be connected, in the config's order.
    pub(super) fn servers(&self) -> Result<Vec<Server>, Failure> {
        if let Some(server) = self.sole_server()? {
            return Ok(vec![server]);
        }
        let mut servers = self.caller.servers();
        servers.retain(|server| server.resolution().state() == config::State::Ready);
        Ok(servers)
    }
}
