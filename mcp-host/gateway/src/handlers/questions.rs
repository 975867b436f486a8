//! Puts a server's question to a legacy client, as a request.

use std::sync::Arc;

use futures_util::FutureExt;
use mcp_host::{Handlers, ProtocolVersion, Question, RawObject};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use crate::protocol::{Line, content, wire};
use crate::state::{Session, Settings, no_answer, relays};

/// The parameters in the client's revision. A modern server gives a URL no id, which the legacy
/// revisions require, so one is made up and returned.
pub(super) fn params(
    question: &Question,
    version: ProtocolVersion,
) -> (Box<RawValue>, Option<String>) {
    let mut params = RawObject::parse(question.params()).unwrap_or_default();
    content::fit_sampling(&mut params, version);
    let mut id = None;
    if params.get_as("mode") == Some("url") && params.get("elicitationId").is_none() {
        wire::set(&mut params, "elicitationId", id.insert(wire::random_id()));
    }
    (params.to_raw(), id)
}

/// Asks a stdio client what servers ask outside its calls, such as the roots when they start.
pub(super) fn outside_calls(
    settings: &Settings,
    session: &Arc<Session>,
    outbox: &mpsc::Sender<Line>,
) -> Handlers {
    // The host keeps the handlers, and must not keep the client's connection open by that.
    let (version, session, outbox) =
        (settings.version, Arc::downgrade(session), outbox.downgrade());
    relays(&settings.capabilities, move |question| {
        let (session, outbox) = (session.upgrade(), outbox.clone());
        let asking = async move {
            let (session, (answerer, answer)) = (session?, oneshot::channel());
            session.ready.cancelled().await;
            let (params, _) = params(&question, version);
            let _open = session.ask(&outbox.upgrade()?, question.method(), params, answerer).await;
            answer.await.ok()
        };
        asking.map(|answer| answer.unwrap_or_else(|| Err(no_answer()))).boxed()
    })
}
