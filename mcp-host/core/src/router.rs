use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use futures_core::Stream;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Cause, Delivery, Message, Replies, RequestId, TransportError};

const QUEUED_MESSAGES: usize = 1024;
const QUEUED_BYTES: usize = 16 << 20;

/// Sorts the messages of one shared channel, such as a child's stdout, among the requests that
/// wait on it. Clones share the same state.
///
/// Responses go by id, progress by token and subscribed notifications by subscription id. The rest
/// goes to [`unsolicited`](Self::unsolicited). A reader that falls 1,024 messages or 16 MiB behind
/// loses progress and log messages first, then the oldest of the others, and never its response.
#[derive(Clone, Default)]
pub struct Router(Arc<Mutex<Routes>>);

#[derive(Default)]
struct Routes {
    requests: foldhash::HashMap<i64, Mailbox>,
    unsolicited: Mailbox,
    closed: Option<TransportError>,
}

#[derive(Default)]
struct Mailbox {
    queue: VecDeque<Message>,
    queued_bytes: usize,
    last: Option<Result<Message, TransportError>>,
    waker: Option<Waker>,
}

impl Router {
    /// A router with nothing waiting.
    pub fn new() -> Self {
        Self::default()
    }

    /// The replies to request `id`. Call this before writing the request, and write nothing if it
    /// fails.
    pub fn expect(&self, id: i64) -> Result<Replies, TransportError> {
        let mut routes = self.lock();
        if let Some(error) = &routes.closed {
            return Err(error.clone().with_delivery(Delivery::NotSent));
        }
        let Entry::Vacant(slot) = routes.requests.entry(id) else {
            let message = format!("request id {id} is already in flight");
            return Err(TransportError::new(Delivery::NotSent, Cause::Protocol, message));
        };
        slot.insert(Mailbox::default());
        Ok(Box::pin(Receiver { router: self.clone(), id: Some(id), ended: false }))
    }

    /// The messages that no request waits for, and last the error that closed the router. One such
    /// stream should be read at a time.
    pub fn unsolicited(&self) -> Replies {
        Box::pin(Receiver { router: self.clone(), id: None, ended: false })
    }

    /// Hands a message to whoever waits for it.
    pub fn deliver(&self, message: Message) {
        let addressee = addressee(&message);
        let mut routes = self.lock();
        let Routes { requests, unsolicited, .. } = &mut *routes;
        let waiting = addressee.and_then(|id| requests.get_mut(&id)).filter(|m| m.last.is_none());
        let waker = match waiting {
            Some(mailbox) if matches!(message, Message::Response { .. }) => {
                mailbox.finish(Ok(message))
            }
            Some(mailbox) => mailbox.push(message),
            None => unsolicited.push(message),
        };
        drop(routes);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Fails one request, if it still waits.
    pub fn fail(&self, id: i64, error: TransportError) {
        let waker = self.lock().requests.get_mut(&id).and_then(|m| m.finish(Err(error)));
        waker.into_iter().for_each(Waker::wake);
    }

    /// Fails every waiting request as one whose outcome is unknown, and every later one as not
    /// sent. The first error stands.
    pub fn close(&self, error: TransportError) {
        let mut routes = self.lock();
        let Routes { requests, unsolicited, closed } = &mut *routes;
        let error = closed.get_or_insert(error.with_delivery(Delivery::Unknown));
        let mailboxes = requests.values_mut().chain([unsolicited]);
        let wakers: Vec<_> = mailboxes.filter_map(|m| m.finish(Err(error.clone()))).collect();
        drop(routes);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// The error that closed the router, as it befalls a message not yet sent.
    pub fn closed(&self) -> Option<TransportError> {
        self.lock().closed.clone().map(|error| error.with_delivery(Delivery::NotSent))
    }

    /// How many requests have not yet taken their response.
    pub fn waiting(&self) -> usize {
        self.lock().requests.len()
    }

    fn lock(&self) -> MutexGuard<'_, Routes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router").field("waiting", &self.waiting()).finish()
    }
}

impl Mailbox {
    fn push(&mut self, message: Message) -> Option<Waker> {
        while self.queue.len() >= QUEUED_MESSAGES || self.queued_bytes >= QUEUED_BYTES {
            let expendable = self.queue.iter().position(is_chatter);
            self.take(expendable.unwrap_or(0));
        }
        self.queued_bytes += size(&message);
        self.queue.push_back(message);
        self.waker.take()
    }

    fn take(&mut self, index: usize) -> Option<Message> {
        self.queue.remove(index).inspect(|message| self.queued_bytes -= size(message))
    }

    fn finish(&mut self, last: Result<Message, TransportError>) -> Option<Waker> {
        self.last.get_or_insert(last);
        self.waker.take()
    }
}

fn is_chatter(message: &Message) -> bool {
    matches!(message, Message::Notification { method, .. }
        if method == "notifications/progress" || method == "notifications/message")
}

/// The bytes of every part whose length the peer chooses.
fn size(message: &Message) -> usize {
    let (id, text, payload) = match message {
        Message::Request { id, method, params } => (Some(id), method.as_str(), params.as_deref()),
        Message::Notification { method, params } => (None, method.as_str(), params.as_deref()),
        Message::Response { id, outcome: Ok(result) } => (id.as_ref(), "", Some(&**result)),
        Message::Response { id, outcome: Err(error) } => {
            (id.as_ref(), error.message(), error.data())
        }
    };
    let id = if let Some(RequestId::String(id)) = id { id.len() } else { 0 };
    id + text.len() + payload.map_or(0, |payload| payload.get().len())
}

/// The id of the request that a message belongs to.
fn addressee(message: &Message) -> Option<i64> {
    #[derive(Deserialize)]
    struct Params {
        #[serde(rename = "progressToken")]
        progress_token: Option<RequestId>,
        #[serde(rename = "_meta")]
        meta: Option<Meta>,
    }
    #[derive(Deserialize)]
    struct Meta {
        #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
        subscription_id: Option<RequestId>,
    }
    match message {
        Message::Response { id, .. } => id.as_ref()?.as_number(),
        Message::Request { .. } => None,
        Message::Notification { params, .. } => {
            let params: Params =
                serde_json::from_str(params.as_deref().map(RawValue::get)?).ok()?;
            params.progress_token.or_else(|| params.meta?.subscription_id)?.as_number()
        }
    }
}

struct Receiver {
    router: Router,
    id: Option<i64>,
    ended: bool,
}

impl Stream for Receiver {
    type Item = Result<Message, TransportError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { router, id, ended } = &mut *self;
        if *ended {
            return Poll::Ready(None);
        }
        let mut routes = router.lock();
        let mailbox = match id {
            Some(id) => routes.requests.get_mut(id).expect("removed only when this stream ends"),
            None => &mut routes.unsolicited,
        };
        if let Some(message) = mailbox.take(0) {
            return Poll::Ready(Some(Ok(message)));
        }
        if mailbox.last.is_none() {
            mailbox.waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
            return Poll::Pending;
        }
        *ended = true;
        Poll::Ready(match id {
            Some(id) => routes.requests.remove(id).and_then(|mailbox| mailbox.last),
            None => routes.unsolicited.last.clone(),
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if let (Some(id), false) = (self.id, self.ended) {
            self.router.lock().requests.remove(&id);
        }
    }
}
