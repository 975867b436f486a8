//! Ties a message that names no request, such as a question on a child's stdout, to one caller.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use mcp_host_core::Message;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::caller::Values;

/// For this long after a request is abandoned, the server may still ask on its behalf.
const LINGER: Duration = Duration::from_secs(5);
const QUEUED_MESSAGES: usize = 256;

#[derive(Default)]
pub(super) struct Askers(Mutex<State>);

#[derive(Default)]
struct State {
    /// By request id, which is also the order in which they were sent.
    waiting: std::collections::BTreeMap<i64, Inbox>,
    abandoned: Option<Abandoned>,
}

struct Inbox {
    caller: Arc<Values>,
    messages: VecDeque<Message>,
    waker: Option<Waker>,
}

struct Abandoned {
    until: Instant,
    /// `None` if several callers abandoned requests.
    caller: Option<Arc<Values>>,
}

/// A request that messages can be tied to, until it is dropped.
pub(super) struct Asker<'a> {
    askers: &'a Askers,
    id: i64,
    pub(super) answered: bool,
}

pub(super) enum Untied {
    NobodyWaits(Message),
    Ambiguous(Message),
}

impl Askers {
    pub(super) fn enter(&self, id: i64, caller: &Arc<Values>) -> Asker<'_> {
        let inbox = Inbox { caller: Arc::clone(caller), messages: VecDeque::new(), waker: None };
        self.0.lock().waiting.insert(id, inbox);
        Asker { askers: self, id, answered: false }
    }

    /// Hands `message` to the latest request, if all that it could be about have one caller.
    pub(super) fn tie(&self, message: Message) -> Result<(), Untied> {
        let mut state = self.0.lock();
        let State { waiting, abandoned } = &mut *state;
        abandoned.take_if(|abandoned| abandoned.until <= Instant::now());
        let mut inboxes = waiting.values_mut();
        let Some(latest) = inboxes.next_back() else { return Err(Untied::NobodyWaits(message)) };
        let is_same = |other: &Arc<Values>| other.is_same_caller(&latest.caller);
        let is_sole = inboxes.all(|inbox| is_same(&inbox.caller))
            && abandoned.as_ref().is_none_or(|gone| gone.caller.as_ref().is_some_and(is_same));
        if !is_sole || latest.messages.len() >= QUEUED_MESSAGES {
            return Err(Untied::Ambiguous(message));
        }
        latest.messages.push_back(message);
        latest.waker.take().into_iter().for_each(Waker::wake);
        Ok(())
    }
}

impl Asker<'_> {
    pub(super) fn poll_message(&self, cx: &mut Context<'_>) -> Poll<Message> {
        let mut state = self.askers.0.lock();
        let Some(inbox) = state.waiting.get_mut(&self.id) else { return Poll::Pending };
        inbox.waker = Some(cx.waker().clone());
        inbox.messages.pop_front().map_or(Poll::Pending, Poll::Ready)
    }

    /// Takes the messages that arrived along with the response.
    pub(super) fn drain(&self) -> VecDeque<Message> {
        let mut state = self.askers.0.lock();
        state.waiting.get_mut(&self.id).map(|i| std::mem::take(&mut i.messages)).unwrap_or_default()
    }
}

impl Drop for Asker<'_> {
    fn drop(&mut self) {
        let mut state = self.askers.0.lock();
        let Some(inbox) = state.waiting.remove(&self.id).filter(|_| !self.answered) else { return };
        let now = Instant::now();
        let earlier = state.abandoned.take().filter(|earlier| earlier.until > now);
        let is_sole =
            earlier.is_none_or(|e| e.caller.is_some_and(|c| c.is_same_caller(&inbox.caller)));
        state.abandoned =
            Some(Abandoned { until: now + LINGER, caller: is_sole.then_some(inbox.caller) });
    }
}
