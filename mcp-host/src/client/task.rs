//! What a connection does for a task once the request that made it has been answered.

use std::sync::Arc;

use mcp_host_core::{RawObject, RpcError};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};

use super::{Client, Hook, NOTICE_TIMEOUT, Request, Signature, Timeouts};
use crate::identity::Party;
use crate::model::{Error, TASKS_EXTENSION};

pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// While this is kept, progress under a request's token reaches its hook, also after the response.
pub(crate) struct ProgressRoute {
    pub(super) client: Arc<Client>,
    pub(super) token: i64,
}

impl ProgressRoute {
    pub(crate) fn last_heard(&self) -> Option<Instant> {
        self.client.inbound.last_progress(self.token)
    }
}

impl Drop for ProgressRoute {
    fn drop(&mut self) {
        self.client.inbound.end_progress(self.token);
    }
}

impl Client {
    /// Notes whose a task is, since it may ask and log while none of its requests is in flight.
    pub(crate) fn claim_task(&self, id: &str, party: &Party) {
        if self.revision().has_unsolicited {
            self.inbound.claim_task(id, party);
        }
    }

    /// `capabilities`, or else the connection's, with the Tasks extension.
    pub(crate) fn with_tasks(&self, capabilities: Option<&RawValue>) -> Box<RawValue> {
        let mut all =
            RawObject::parse(capabilities.unwrap_or(&self.capabilities)).unwrap_or_default();
        let mut extensions = all.get_as::<RawObject>("extensions").unwrap_or_default();
        extensions.set(TASKS_EXTENSION, RawObject::default().to_raw());
        all.set("extensions", extensions.to_raw());
        all.to_raw()
    }

    /// The error of a task, as if its call had been answered with it.
    pub(crate) fn task_failed(&self, hook: &dyn Hook, error: &RpcError) -> Error {
        let signature = Signature::default();
        let mut attempt = self.attempt(hook, &signature);
        attempt.method = Some("tools/call");
        attempt.rejected(error).error
    }

    /// Cancels a task from any thread. Closing waits for this as it does for a notification.
    pub(crate) fn cancel_task_later(self: &Arc<Self>, id: String, hook: Arc<dyn Hook>) {
        let client = Arc::clone(self);
        let cancel = async move {
            let (params, capabilities) = (RawObject::default(), client.with_tasks(None));
            let request = Request {
                subject: Some(("taskId", &id)),
                capabilities: Some(&capabilities),
                ..Request::new("tasks/cancel", &params)
            };
            let sent = timeout(NOTICE_TIMEOUT, client.request(&request, hook, Timeouts::NONE));
            if let Some(Ok(Err(failure))) = client.closed.run_until_cancelled(sent).await {
                tracing::debug!("a task was not cancelled: {}", failure.error);
            }
        };
        self.notices.spawn_on(cancel, &self.runtime);
    }
}
