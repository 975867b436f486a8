//! Reads the messages that belong to no request.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use mcp_host_core::{Message, Replies, RequestId, TransportError};
use serde_json::value::RawValue;

use super::inbound::Owner;
use super::{Client, Failure, Hook, RELATED_TASK, Signed};
use crate::model::json::member;

/// How many are handled before the reader yields to other tasks.
const BATCH: usize = 1024;

/// The open stream. Whoever polls it leaves the listening task's waker on it.
#[derive(Default)]
pub(super) struct Listener {
    open: Option<(Replies, Waker)>,
    end: Option<Result<(), TransportError>>,
}

/// Closes the stream when listening stops, whichever way.
struct Listening<'a>(&'a Client);

impl Client {
    /// Listens until the stream ends. If it ends without an error, the server offers none.
    pub(crate) async fn listen(self: &Arc<Self>) -> Result<(), Failure> {
        let Signed { headers, signature } = self.sign(self.revision(), &*self.hook).await?;
        let _listening = Listening(self);
        self.listener.lock().open = Some((self.transport.listen(headers), Waker::noop().clone()));
        let end = poll_fn(|cx| {
            let mut listener = self.listener.lock();
            if let Some((_, waker)) = &mut listener.open {
                waker.clone_from(cx.waker());
            }
            self.read_ready(&mut listener);
            listener.end.take().map_or(Poll::Pending, Poll::Ready)
        });
        end.await.map_err(|error| self.attempt(&*self.hook, &signature).failed(error))
    }

    /// Handles what came before a response on the same channel, while its request is still in
    /// flight. Otherwise a log message could be tied to whoever is left.
    pub(super) fn catch_up(self: &Arc<Self>) {
        self.read_ready(&mut self.listener.lock());
    }

    fn read_ready(self: &Arc<Self>, listener: &mut Listener) {
        let Listener { open: Some((messages, waker)), end: end @ None } = listener else { return };
        for _ in 0..BATCH {
            match messages.as_mut().poll_next(&mut Context::from_waker(waker)) {
                Poll::Pending => return,
                Poll::Ready(Some(Ok(message))) => self.overhear(message),
                Poll::Ready(last) => {
                    *end = Some(last.transpose().map(drop));
                    break;
                }
            }
        }
        waker.wake_by_ref();
    }

    fn overhear(self: &Arc<Self>, message: Message) {
        self.note_received(&message, &*self.hook);
        let revision = self.revision();
        match message {
            Message::Notification { method, params } => {
                let params = params.as_deref().unwrap_or(RawValue::NULL);
                let is_log = method == "notifications/message";
                let owner = if is_log { self.inbound.owner_of_log() } else { None };
                self.notified(&method, params, owner.as_deref());
            }
            Message::Request { id, method, params } => {
                match self.inbound.owner_of_question(related_task(params.as_deref()).as_deref()) {
                    Owner::One((hook, questions)) => {
                        self.ask(revision, &hook, &questions, id, method, params)
                    }
                    Owner::Nobody => self.ask_nobody(revision, id, method, params),
                    Owner::Ambiguous => self.decline(revision, &self.hook, id, &method),
                }
            }
            Message::Response { .. } => {}
        }
    }

    /// Hands a notification to the request that it belongs to, if any, and to the connection.
    pub(super) fn notified(&self, method: &str, params: &RawValue, request: Option<&dyn Hook>) {
        if method == "notifications/cancelled"
            && let Some(id) = member::<RequestId>(params, "requestId")
        {
            self.inbound.cancel(&id);
        }
        let task = match method {
            "notifications/progress" => {
                member(params, "progressToken").and_then(|it| self.inbound.note_progress(it))
            }
            _ => None,
        };
        let request = task.as_deref().or(request);
        if let Some(request) = request.filter(|hook| !std::ptr::addr_eq(*hook, &*self.hook)) {
            request.notify(method, params);
        }
        self.hook.notify(method, params);
    }
}

fn related_task(params: Option<&RawValue>) -> Option<String> {
    member(member(member(params?, "_meta")?, RELATED_TASK)?, "taskId")
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        *self.0.listener.lock() = Listener::default();
    }
}
