//! A link whose revision is agreed, with what has been learnt over it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use mcp_host_core::ProtocolVersion;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::askers::Askers;
use super::{Link, Lists};
use crate::caller::{LaneKey, Values};
use crate::json::member;
use crate::subscription::Subscribers;
use crate::{Change, LogMessage, ServerInfo};

pub(crate) struct Session {
    pub(crate) link: Arc<Link>,
    pub(crate) info: ServerInfo,
    pub(crate) lists: Lists,
    pub(crate) subscribers: Subscribers,
    /// Cancelled once no new request should use this session.
    pub(crate) ended: CancellationToken,
    /// Counts the requests that closing waits for.
    pub(super) leases: TaskTracker,
    /// Kept only where a message without a request can come.
    pub(super) askers: Option<Askers>,
    pub(super) following: Following,
    /// Set once a call, read, prompt or completion has been answered.
    pub(super) has_served: AtomicBool,
    /// Set by the first request that the server died under.
    pub(super) has_crashed: AtomicBool,
    key: LaneKey,
}

/// Whether we hear of changes to the lists. A modern server is asked only once someone cares,
/// since on HTTP that takes a connection for each caller.
#[derive(Default)]
pub(super) struct Following {
    pub(super) is_wanted: AtomicBool,
    pub(super) wanted: Notify,
    /// Set if the server turns out to offer no stream for them.
    pub(super) is_deaf: AtomicBool,
    /// Cancelled once the first attempt to follow has succeeded, failed or taken too long.
    pub(super) settled: CancellationToken,
}

impl Session {
    pub(super) fn new(link: Arc<Link>, info: ServerInfo, key: LaneKey) -> Self {
        let has_loose_messages = !(info.protocol_version().is_modern() && link.is_streamable());
        Self {
            askers: has_loose_messages.then(Askers::default),
            link,
            info,
            lists: Lists::default(),
            subscribers: Subscribers::default(),
            ended: CancellationToken::new(),
            leases: TaskTracker::new(),
            following: Following::default(),
            has_served: AtomicBool::new(false),
            has_crashed: AtomicBool::new(false),
            key,
        }
    }

    pub(crate) fn version(&self) -> ProtocolVersion {
        self.info.protocol_version()
    }

    /// Acts on a notification that concerns the session, on whichever stream it came.
    pub(crate) fn notice(&self, method: &str, params: &RawValue, caller: &Values) {
        let target = &self.link.target;
        match method {
            "notifications/tools/list_changed" => self.changed(Change::Tools),
            "notifications/prompts/list_changed" => self.changed(Change::Prompts),
            "notifications/resources/list_changed" => self.changed(Change::Resources),
            "notifications/resources/updated" => {
                member::<String>(params, "uri")
                    .iter()
                    .for_each(|uri| self.subscribers.updated(uri));
            }
            "notifications/message" => LogMessage::trace(params, target, caller),
            _ => {}
        }
    }

    pub(super) fn changed(&self, change: Change) {
        self.lists.forget(change);
        self.announce(change);
    }

    pub(super) fn announce(&self, change: Change) {
        let target = &self.link.target;
        target.tenant.watchers.announce(target, &self.key, change);
    }
}
