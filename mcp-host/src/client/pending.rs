//! A request in flight: its replies, its deadline, and its cancellation.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::StreamExt;
use mcp_host_core::{Cause, Delivery, Message, Outgoing, Replies, TransportError};
use serde_json::json;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::time::{Instant, timeout_at};

use super::failure::Attempt;
use super::questions::Questions;
use super::{
    Client, Failure, Hook, ProgressRoute, Request, Revision, Signature, Signed, Timeouts, timed_out,
};
use crate::identity::Party;
use crate::model::json::{member, to_raw};
use crate::model::time::after;
use crate::trace::Channel;

/// Dropping it before its response cancels the request at the server.
pub(crate) struct PendingRequest {
    client: Arc<Client>,
    hook: Arc<dyn Hook>,
    revision: Revision,
    method: SmolStr,
    id: i64,
    signature: Signature,
    party: Option<Party>,
    replies: Replies,
    /// Those that came among its own replies.
    questions: Option<Arc<Questions>>,
    needs_cancelling: bool,
    is_answered: bool,
}

enum Reply {
    Result(Box<RawValue>),
    Notification(String, Box<RawValue>),
    /// A request of the server's, which is being answered.
    Question,
}

impl PendingRequest {
    /// `signed` is what [`Client::sign`] gave for this `hook`.
    pub(crate) fn start(
        client: &Arc<Client>,
        revision: Revision,
        request: &Request<'_>,
        Signed { mut headers, signature }: Signed,
        hook: Arc<dyn Hook>,
    ) -> Self {
        if client.has_headers {
            request.add_headers(&mut headers, revision);
        }
        let id = client.next_id.fetch_add(1, Ordering::Relaxed);
        let json = request.to_json(id, client, revision);
        hook.log(Channel::Sent, &|| json.clone());
        // Before sending, or its question could be taken for another caller's.
        if let Some(party) = request.party.filter(|_| revision.has_unsolicited) {
            client.inbound.enter(id, party, &hook);
        }
        let is_handshake = matches!(request.method, "initialize" | "server/discover");
        Self {
            replies: client.transport.send(Outgoing::request(id, json).with_headers(headers)),
            client: Arc::clone(client),
            hook,
            revision,
            method: request.method.into(),
            id,
            signature,
            party: request.party.cloned(),
            questions: None,
            needs_cancelling: revision.notifies_cancellation && !is_handshake,
            is_answered: false,
        }
    }

    /// A legacy task goes on reporting progress under the token of the request that made it.
    pub(crate) fn keep_progress(&self) -> ProgressRoute {
        self.client.inbound.keep_progress(self.id, &self.hook);
        ProgressRoute { client: Arc::clone(&self.client), token: self.id }
    }

    /// Waits for the response.
    pub(crate) async fn result(&mut self, timeouts: Timeouts) -> Result<Box<RawValue>, Failure> {
        let Timeouts { timeout, max_timeout } = timeouts;
        let start = Instant::now();
        let latest = after(start, max_timeout);
        let restarted = |at| after(at, timeout).min(latest);
        let mut deadline = restarted(start);
        loop {
            match timeout_at(deadline, self.next()).await.ok().transpose()? {
                Some(Reply::Result(result)) => return Ok(result),
                Some(Reply::Notification(method, _)) if method == "notifications/progress" => {
                    deadline = restarted(Instant::now());
                }
                _ => {}
            }
            // After a message too, since a server that never pauses keeps the timer from firing.
            if Instant::now() >= deadline {
                deadline = self.last_waited_for().map_or(deadline, restarted);
            }
            if Instant::now() >= deadline {
                let (limit, setting) = if deadline == latest && max_timeout > timeout {
                    (max_timeout, "max_timeout")
                } else {
                    (timeout, "timeout")
                };
                return Err(timed_out(self.hook.server_id(), &self.method, limit, setting).into());
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// The next notification of a request that stays open, or `None` once the server has ended it.
    pub(crate) async fn notification(
        &mut self,
    ) -> Result<Option<(String, Box<RawValue>)>, Failure> {
        let (client, id) = (Arc::clone(&self.client), self.id);
        loop {
            let reply = tokio::select! {
                biased;
                reply = self.next() => reply?,
                () = client.inbound.cancelled(id) => break,
            };
            match reply {
                Reply::Result(_) => break,
                Reply::Notification(method, params) if method == "notifications/cancelled" => {
                    if member(&params, "requestId") == Some(id) {
                        break;
                    }
                }
                Reply::Notification(method, params) => return Ok(Some((method, params))),
                Reply::Question => {}
            }
        }
        self.needs_cancelling = false;
        Ok(None)
    }

    async fn next(&mut self) -> Result<Reply, Failure> {
        let message = self.replies.next().await.unwrap_or_else(|| {
            let message = "its reply ended without a response";
            Err(TransportError::new(Delivery::Unknown, Cause::Io, message))
        });
        let message = message.map_err(|error| {
            // The server may still be at work on a request whose stream alone broke.
            self.needs_cancelling &=
                error.delivery() == Delivery::Unknown && error.cause() != Cause::Closed;
            self.attempt().failed(error)
        })?;
        self.client.note_received(&message, &*self.hook);
        match message {
            Message::Response { outcome, .. } => {
                (self.needs_cancelling, self.is_answered) = (false, true);
                if !self.revision.has_request_streams {
                    self.client.catch_up();
                }
                outcome.map(Reply::Result).map_err(|error| self.attempt().rejected(&error))
            }
            Message::Notification { method, params } => {
                let params = params.unwrap_or_else(|| RawValue::NULL.to_owned());
                self.client.notified(&method, &params, Some(&*self.hook));
                Ok(Reply::Notification(method, params))
            }
            Message::Request { id, method, params } => {
                if self.party.is_some() {
                    let questions = self.questions.get_or_insert_default();
                    self.client.ask(self.revision, &self.hook, questions, id, method, params);
                } else {
                    self.client.ask_nobody(self.revision, id, method, params);
                }
                Ok(Reply::Question)
            }
        }
    }

    /// The last moment at which the server waited for an answer that this request may depend on.
    fn last_waited_for(&self) -> Option<Instant> {
        let shared = self.party.as_ref().and_then(|party| self.client.inbound.questions_of(party));
        self.questions.iter().chain(&shared).filter_map(|it| it.last_open()).max()
    }

    fn attempt(&self) -> Attempt<'_> {
        Attempt { method: Some(&self.method), ..self.client.attempt(&*self.hook, &self.signature) }
    }
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        if self.party.is_some() && self.revision.has_unsolicited {
            self.client.inbound.leave(self.id, self.is_answered);
        }
        if let Some(questions) = &self.questions {
            questions.end();
        }
        if self.needs_cancelling {
            let params =
                to_raw(&json!({"requestId": self.id, "reason": "the client no longer waits"}));
            let method = "notifications/cancelled".to_owned();
            let notice = Message::Notification { method, params: Some(params) };
            self.client.tell_later(self.revision, notice, &self.hook);
        }
    }
}
