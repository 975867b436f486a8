//! Answers the server's own requests, each on a task that ends with its answer.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use mcp_host_core::{Message, RequestId, RpcError};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Client, Hook, Revision};
use crate::identity::{ROOTS, default_answer};

/// How many questions of one request or party are worked on at once. Further ones are declined.
const OPEN_QUESTIONS: usize = 32;

/// The questions of one request, of one party, or of nobody.
#[derive(Default)]
pub(super) struct Questions {
    ended: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: usize,
    answered_at: Option<Instant>,
}

impl Questions {
    /// Gives up those that are still open.
    pub(super) fn end(&self) {
        self.ended.cancel();
    }

    /// The last moment at which one was open.
    pub(super) fn last_open(&self) -> Option<Instant> {
        let state = self.state.lock();
        if state.open > 0 { Some(Instant::now()) } else { state.answered_at }
    }

    fn try_open(&self) -> bool {
        let mut state = self.state.lock();
        let has_room = state.open < OPEN_QUESTIONS;
        state.open += usize::from(has_room);
        has_room
    }

    fn close_one(&self) {
        let mut state = self.state.lock();
        state.open -= 1;
        state.answered_at = Some(Instant::now());
    }
}

impl Client {
    /// Puts a question to `hook`, and sends the answer.
    pub(super) fn ask(
        self: &Arc<Self>,
        revision: Revision,
        hook: &Arc<dyn Hook>,
        questions: &Arc<Questions>,
        id: RequestId,
        method: String,
        params: Option<Box<RawValue>>,
    ) {
        if method == "ping" || !questions.try_open() {
            return self.decline(revision, hook, id, &method);
        }
        let withdrawn = self.inbound.begin_answering(id.clone());
        let (client, hook, questions) = (Arc::clone(self), Arc::clone(hook), Arc::clone(questions));
        self.runtime.spawn(async move {
            let failed = |why| Err(RpcError::new(RpcError::INTERNAL_ERROR, why));
            let answer = AssertUnwindSafe(async { hook.answer(method, params).await }).catch_unwind();
            let outcome = tokio::select! {
                biased;
                () = withdrawn.cancelled() => None,
                () = client.closed.cancelled() => None,
                answer = answer => Some(answer.unwrap_or_else(|_| failed("the handler panicked"))),
                () = questions.ended.cancelled() => Some(failed("the request it belonged to has ended")),
            };
            questions.close_one();
            client.inbound.end_answering(&id);
            if let Some(outcome) = outcome {
                client.tell_later(revision, Message::Response { id: Some(id), outcome }, &hook);
            }
        });
    }

    /// Servers ask for roots as soon as they start, and those go to the connection's hook. Any
    /// other question that no caller waits for is declined.
    pub(super) fn ask_nobody(
        self: &Arc<Self>,
        revision: Revision,
        id: RequestId,
        method: String,
        params: Option<Box<RawValue>>,
    ) {
        if method == ROOTS {
            self.ask(revision, &self.hook, &self.own_questions, id, method, params);
        } else {
            self.decline(revision, &self.hook, id, &method);
        }
    }

    pub(super) fn decline(
        self: &Arc<Self>,
        revision: Revision,
        hook: &Arc<dyn Hook>,
        id: RequestId,
        method: &str,
    ) {
        let response = Message::Response { id: Some(id), outcome: default_answer(method) };
        self.tell_later(revision, response, hook);
    }
}
