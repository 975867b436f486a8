//! Puts a server's question to a legacy client, as a request.

use std::sync::Arc;

use mcp_host::protocol::{Message, RequestId};
use mcp_host::{Question, RawObject};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::relay::Answerer;
use super::{Client, Session, wire};

/// Hands an [`Asked`] to the handler that waits for the answer. So a question stays open for as
/// long as the host wants it, which may be past the end of the request that relayed it.
pub(super) type Keeper = oneshot::Sender<Asked>;

/// A question that the client has been asked. Dropping it withdraws one that is still open.
pub(super) struct Asked {
    id: i64,
    session: Arc<Session>,
    outbox: mpsc::WeakSender<String>,
}

/// If the client can't be asked, `answerer` is dropped, which fails the question.
pub(super) async fn ask(client: &Client, question: &Question, answerer: Answerer) -> Option<Asked> {
    let mut params = RawObject::parse(question.params()).unwrap_or_default();
    // Only the legacy revisions have this member, and they require it.
    if params.get_as("mode") == Some("url") && params.get("elicitationId").is_none() {
        params.insert("elicitationId", &wire::unguessable().ok()?).ok()?;
    }
    let (method, params) = (question.method().to_owned(), Some(params.to_raw()));
    let (session, place) = (client.session.clone()?, client.outbox.reserve().await.ok()?);
    let id = session.expect_answer(answerer)?;
    place.send(wire::message(&Message::Request { id: RequestId::Number(id), method, params }));
    Some(Asked { id, session, outbox: client.outbox.downgrade() })
}

impl Drop for Asked {
    fn drop(&mut self) {
        if self.session.withdraw(self.id).is_some()
            && let Some(outbox) = self.outbox.upgrade()
        {
            let params = json!({"requestId": self.id});
            let _ = outbox.try_send(wire::notification("notifications/cancelled", &params));
        }
    }
}
