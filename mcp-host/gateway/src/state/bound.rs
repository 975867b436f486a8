use bytes::Bytes;
use mcp_host::{Holder, Limiter, Permit};

use crate::protocol::Failure;

/// One of the gateway's limits, of which each agent gets a share. It refuses and never queues.
#[derive(Clone)]
pub(crate) struct Bound {
    setting: &'static str,
    limit: usize,
    limiter: Limiter,
}

impl Bound {
    pub(crate) fn new(setting: &'static str, limit: usize) -> Self {
        Self { setting, limit, limiter: Limiter::new(limit) }
    }

    pub(crate) fn acquire(&self, agent_id: Option<&str>, amount: usize) -> Result<Permit, Failure> {
        let permit = self.limiter.try_acquire_many(Holder::agent(agent_id), amount);
        permit.ok_or_else(|| Failure::at_limit(self.setting, self.limit))
    }

    /// Counts `bytes` until the transport has written and dropped them.
    pub(crate) fn count(&self, agent_id: Option<&str>, bytes: Bytes) -> Result<Bytes, Failure> {
        let permit = self.acquire(agent_id, bytes.len())?;
        Ok(holding(bytes, permit))
    }

    pub(crate) fn in_use(&self) -> usize {
        self.limiter.in_use()
    }
}

/// The same bytes, which keep `permit` for as long as they live.
pub(super) fn holding(bytes: Bytes, permit: impl Send + 'static) -> Bytes {
    struct Holding<P>(Bytes, P);
    impl<P> AsRef<[u8]> for Holding<P> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Holding(bytes, permit))
}
