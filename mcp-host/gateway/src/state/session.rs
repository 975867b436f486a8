//! What the gateway remembers of a stdio client, or of a legacy client's HTTP session.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, AbortRegistration};
use mcp_host::protocol::{Message, RequestId};
use mcp_host::{Caller, LogLevel, Question, RawObject, ResourceUpdate, Subscription};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::questions::Answer;
use crate::protocol::{Capabilities, wire};

pub(crate) struct Session {
    number: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Known once the client has sent `initialize`.
    capabilities: Option<Capabilities>,
    log_level: Option<LogLevel>,
    /// Numbers the requests in flight and the questions.
    serial: i64,
    running: HashMap<RequestId, (i64, AbortHandle)>,
    questions: HashMap<i64, oneshot::Sender<Answer>>,
    cannot_answer: bool,
    subscriptions: HashMap<String, Subscription>,
    /// Ends the one stream that notifications go to.
    stream: Option<CancellationToken>,
    /// Wakes that stream when there is a new subscription to read.
    waker: Option<Waker>,
}

/// A request that the client can cancel, until this is dropped.
pub(crate) struct Running {
    session: Arc<Session>,
    id: RequestId,
    serial: i64,
}

/// A question that the client has been asked. Dropping it withdraws one that is still open.
pub(crate) struct OpenQuestion {
    id: i64,
    session: Arc<Session>,
    outbox: mpsc::WeakSender<String>,
}

impl Session {
    pub(crate) fn new() -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { number: NEXT.fetch_add(1, Ordering::Relaxed), state: Mutex::default() })
    }

    /// Marks `caller` as this client, so that a question from a shared child can be tied to it.
    pub(crate) fn claim(&self, caller: &Caller) -> Caller {
        caller.with_conversation(self.number.to_string())
    }

    pub(crate) fn initialize(&self, capabilities: Capabilities) {
        self.state.lock().capabilities = Some(capabilities);
    }

    pub(crate) fn is_initialized(&self) -> bool {
        self.state.lock().capabilities.is_some()
    }

    pub(crate) fn settings(&self) -> Option<(Capabilities, Option<LogLevel>)> {
        let state = self.state.lock();
        Some((state.capabilities.clone()?, state.log_level))
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = Some(level);
    }

    pub(crate) fn begin(self: &Arc<Self>, id: &RequestId) -> (Running, AbortRegistration) {
        let (handle, registration) = AbortHandle::new_pair();
        let mut state = self.state.lock();
        let serial = state.next_serial();
        state.running.insert(id.clone(), (serial, handle));
        (Running { session: Arc::clone(self), id: id.clone(), serial }, registration)
    }

    /// Acts on a notification or a response.
    pub(crate) fn receive(&self, message: Message) {
        match message {
            Message::Notification { method, params: Some(params) }
                if method == "notifications/cancelled" =>
            {
                let id = RawObject::parse(&params).and_then(|params| params.get_as("requestId"));
                if let Some((_, request)) = id.and_then(|id| self.state.lock().running.remove(&id))
                {
                    request.abort();
                }
            }
            Message::Response { id: Some(id), outcome } => {
                if let Some(answerer) = id.as_number().and_then(|id| self.withdraw(id)) {
                    let _ = answerer.send(outcome);
                }
            }
            _ => {}
        }
    }

    /// Puts a server's question to the client, as a request. If the client can't be asked,
    /// `answerer` is dropped, which fails the question.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        outbox: &mpsc::Sender<String>,
        question: &Question,
        answerer: oneshot::Sender<Answer>,
    ) -> Option<OpenQuestion> {
        let mut params = RawObject::parse(question.params()).unwrap_or_default();
        // Only the legacy revisions have this member, and they require it.
        if params.get_as("mode") == Some("url") && params.get("elicitationId").is_none() {
            wire::set(&mut params, "elicitationId", &wire::random_id());
        }
        let (method, params) = (question.method().to_owned(), Some(params.to_raw()));
        let place = outbox.reserve().await.ok()?;
        let mut state = self.state.lock();
        if state.cannot_answer {
            return None;
        }
        let id = state.next_serial();
        state.questions.insert(id, answerer);
        place.send(wire::message(&Message::Request { id: RequestId::Number(id), method, params }));
        Some(OpenQuestion { id, session: Arc::clone(self), outbox: outbox.downgrade() })
    }

    fn withdraw(&self, question: i64) -> Option<oneshot::Sender<Answer>> {
        self.state.lock().questions.remove(&question)
    }

    /// Keeps a subscription, unless the client has `limit` others.
    pub(crate) fn subscribe(&self, uri: &str, subscription: Subscription, limit: usize) -> bool {
        let mut state = self.state.lock();
        if state.subscriptions.len() >= limit && !state.subscriptions.contains_key(uri) {
            return false;
        }
        state.subscriptions.insert(uri.to_owned(), subscription);
        if let Some(stream) = state.waker.take() {
            stream.wake();
        }
        true
    }

    pub(crate) fn unsubscribe(&self, uri: &str) {
        self.state.lock().subscriptions.remove(uri);
    }

    /// The next update of any subscription.
    pub(crate) fn poll_update(&self, cx: &mut Context<'_>) -> Poll<ResourceUpdate> {
        let mut state = self.state.lock();
        state.waker = Some(cx.waker().clone());
        let mut updates = state.subscriptions.values_mut().map(|s| s.poll_next_unpin(cx));
        let update =
            updates.find_map(|update| if let Poll::Ready(update) = update { update } else { None });
        update.map_or(Poll::Pending, Poll::Ready)
    }

    /// Ends the stream of notifications, and returns what ends the next.
    pub(crate) fn replace_stream(&self) -> CancellationToken {
        let next = CancellationToken::new();
        if let Some(earlier) = self.state.lock().stream.replace(next.clone()) {
            earlier.cancel();
        }
        next
    }

    /// Fails open and later questions, since the client can no longer answer.
    pub(crate) fn stop_asking(&self) {
        let mut state = self.state.lock();
        state.cannot_answer = true;
        state.questions.clear();
    }

    /// Cancels everything that the client has started.
    pub(crate) fn end(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        state.running.values().for_each(|(_, request)| request.abort());
        if let Some(stream) = state.stream {
            stream.cancel();
        }
    }
}

impl State {
    fn next_serial(&mut self) -> i64 {
        self.serial += 1;
        self.serial
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let running = &mut self.session.state.lock().running;
        // A careless client may have used the id again meanwhile.
        if running.get(&self.id).is_some_and(|(serial, _)| *serial == self.serial) {
            running.remove(&self.id);
        }
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        if self.session.withdraw(self.id).is_some()
            && let Some(outbox) = self.outbox.upgrade()
        {
            let params = json!({"requestId": self.id});
            let _ = outbox.try_send(wire::notification("notifications/cancelled", &params));
        }
    }
}
