//! What the gateway remembers of a stdio client, or of a legacy client's HTTP session.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, AbortRegistration};
use mcp_host::protocol::{Message, RequestId};
use mcp_host::{Caller, LogLevel, RawObject, ResourceUpdate, Subscription};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::capabilities::Capabilities;
use super::relay::Answerer;
use super::request::Initialize;
use super::{Failure, Request};

/// Capabilities stay for as long as their session does.
const CAPABILITY_BYTES: usize = 8 << 10;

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
    questions: HashMap<i64, Answerer>,
    cannot_answer: bool,
    subscriptions: HashMap<String, Subscription>,
    /// Ends the one stream that notifications go to.
    stream: Option<CancellationToken>,
    /// Wakes that stream when there is a new subscription to read.
    waker: Option<Waker>,
}

/// A request that the client can cancel, until this is dropped.
pub(super) struct Running {
    session: Arc<Session>,
    id: RequestId,
    serial: i64,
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

    pub(super) fn initialize(&self, request: &Request) -> Result<(), Failure> {
        let params: Initialize = request.params()?;
        let declared = params.capabilities.as_deref();
        if declared.is_some_and(|raw| raw.get().len() > CAPABILITY_BYTES) {
            let message = format!("`capabilities` is larger than {CAPABILITY_BYTES} bytes");
            return Err(Failure::invalid_params(message));
        }
        self.state.lock().capabilities =
            Some(declared.and_then(Capabilities::read).unwrap_or_default());
        Ok(())
    }

    pub(crate) fn is_initialized(&self) -> bool {
        self.state.lock().capabilities.is_some()
    }

    pub(super) fn settings(&self) -> Option<(Capabilities, Option<LogLevel>)> {
        let state = self.state.lock();
        Some((state.capabilities.clone()?, state.log_level))
    }

    pub(super) fn set_log_level(&self, request: &Request) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct SetLevel {
            level: LogLevel,
        }
        self.state.lock().log_level = Some(request.params::<SetLevel>()?.level);
        Ok("{}".into())
    }

    pub(super) fn begin(self: &Arc<Self>, id: &RequestId) -> (Running, AbortRegistration) {
        let (handle, registration) = AbortHandle::new_pair();
        let mut state = self.state.lock();
        let serial = state.next_serial();
        state.running.insert(id.clone(), (serial, handle));
        (Running { session: Arc::clone(self), id: id.clone(), serial }, registration)
    }

    /// Acts on a notification or a response.
    pub(super) fn hear(&self, message: Message) {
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

    /// Returns the id under which the client is to be asked, if it can still answer.
    pub(super) fn expect_answer(&self, answerer: Answerer) -> Option<i64> {
        let mut state = self.state.lock();
        if state.cannot_answer {
            return None;
        }
        let id = state.next_serial();
        state.questions.insert(id, answerer);
        Some(id)
    }

    pub(super) fn withdraw(&self, question: i64) -> Option<Answerer> {
        self.state.lock().questions.remove(&question)
    }

    pub(super) fn keep_subscription(
        &self,
        uri: &str,
        subscription: Subscription,
        limit: usize,
    ) -> Result<(), Failure> {
        let mut state = self.state.lock();
        if state.subscriptions.len() >= limit && !state.subscriptions.contains_key(uri) {
            return Err(super::changes::too_many_subscriptions(limit));
        }
        state.subscriptions.insert(uri.to_owned(), subscription);
        state.waker.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    pub(super) fn unsubscribe(&self, request: &Request) -> Result<String, Failure> {
        self.state.lock().subscriptions.remove(request.subject()?);
        Ok("{}".into())
    }

    /// The next update of any subscription.
    pub(super) fn poll_update(&self, cx: &mut Context<'_>) -> Poll<ResourceUpdate> {
        let mut state = self.state.lock();
        state.waker = Some(cx.waker().clone());
        let mut updates = state.subscriptions.values_mut().map(|s| s.poll_next_unpin(cx));
        let update =
            updates.find_map(|update| if let Poll::Ready(update) = update { update } else { None });
        update.map_or(Poll::Pending, Poll::Ready)
    }

    /// Ends the stream of notifications, and returns what ends the next.
    pub(super) fn replace_stream(&self) -> CancellationToken {
        let next = CancellationToken::new();
        self.state.lock().stream.replace(next.clone()).iter().for_each(CancellationToken::cancel);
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
        state.stream.iter().for_each(CancellationToken::cancel);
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
