//! Ties a message that names no request, such as a question on a child's stdout, to one caller.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use mcp_host_core::{Message, RequestId};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::caller::Values;
use crate::questions::Answer;

/// For this long after a request is abandoned, the server may still ask on its behalf.
const LINGER: Duration = Duration::from_secs(5);
const QUEUED_MESSAGES: usize = 256;

#[derive(Default)]
pub(super) struct Askers(Mutex<State>);

#[derive(Default)]
struct State {
    /// By request id, which is also the order in which they were sent.
    waiting: foldhash::HashMap<i64, Inbox>,
    abandoned: Option<Abandoned>,
}

struct Inbox {
    caller: Arc<Values>,
    mail: VecDeque<Mail>,
    waker: Option<Waker>,
    /// Whether a handler is working on a question that was tied to this request.
    is_asking: bool,
    /// When such work last ended, for any request of this caller.
    asked_until: Option<Instant>,
}

/// What concerns a caller, but perhaps not the request that gets it.
pub(super) enum Mail {
    Message(Message),
    /// A question that was still open when another request of the caller ended.
    Open(RequestId, Answer),
}

struct Abandoned {
    until: Instant,
    /// `None` if several callers abandoned requests.
    caller: Option<Arc<Values>>,
}

/// A request that messages can be tied to, until it [leaves](Self::leave).
pub(super) struct Asker<'a> {
    askers: &'a Askers,
    id: i64,
}

pub(super) enum Untied {
    NobodyWaits(Message),
    Ambiguous(Message),
}

impl Askers {
    pub(super) fn enter(&self, id: i64, caller: &Arc<Values>) -> Asker<'_> {
        let inbox = Inbox {
            caller: Arc::clone(caller),
            mail: VecDeque::new(),
            waker: None,
            is_asking: false,
            asked_until: None,
        };
        self.0.lock().waiting.insert(id, inbox);
        Asker { askers: self, id }
    }

    /// Hands `message` to the latest request, if all that it could be about have one caller.
    pub(super) fn tie(&self, message: Message) -> Result<(), Untied> {
        let mut state = self.0.lock();
        let State { waiting, abandoned } = &mut *state;
        abandoned.take_if(|abandoned| abandoned.until <= Instant::now());
        let Some(any) = waiting.values().next() else { return Err(Untied::NobodyWaits(message)) };
        let is_same = |other: &Arc<Values>| other.is_same_caller(&any.caller);
        let is_sole = waiting.values().all(|inbox| is_same(&inbox.caller))
            && abandoned.as_ref().is_none_or(|gone| gone.caller.as_ref().is_some_and(is_same));
        match latest(waiting.iter_mut()).filter(|it| is_sole && it.mail.len() < QUEUED_MESSAGES) {
            Some(inbox) => inbox.post(Mail::Message(message)),
            None => return Err(Untied::Ambiguous(message)),
        }
        Ok(())
    }

    /// Hands what a request of `caller` left unfinished to another of theirs, if one waits.
    pub(super) fn hand_over(&self, caller: &Values, mail: Mail) -> Result<(), Mail> {
        let mut state = self.0.lock();
        match latest(state.of(caller).filter(|(_, heir)| heir.mail.len() < QUEUED_MESSAGES)) {
            Some(heir) => heir.post(mail),
            None => return Err(mail),
        }
        Ok(())
    }
}

impl State {
    fn of(&mut self, caller: &Values) -> impl Iterator<Item = (&i64, &mut Inbox)> {
        self.waiting.iter_mut().filter(|(_, inbox)| inbox.caller.is_same_caller(caller))
    }

    fn end_asking(&mut self, caller: &Values) {
        let now = Instant::now();
        self.of(caller).for_each(|(_, inbox)| inbox.asked_until = Some(now));
    }
}

fn latest<'a>(inboxes: impl Iterator<Item = (&'a i64, &'a mut Inbox)>) -> Option<&'a mut Inbox> {
    inboxes.max_by_key(|(id, _)| **id).map(|(_, inbox)| inbox)
}

impl Inbox {
    fn post(&mut self, mail: Mail) {
        self.mail.push_back(mail);
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Asker<'_> {
    pub(super) fn poll_mail(&self, cx: &mut Context<'_>) -> Poll<Mail> {
        let mut state = self.askers.0.lock();
        let Some(inbox) = state.waiting.get_mut(&self.id) else { return Poll::Pending };
        inbox.waker = Some(cx.waker().clone());
        inbox.mail.pop_front().map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn set_asking(&self, is_asking: bool) {
        let mut state = self.askers.0.lock();
        let Some(inbox) = state.waiting.get_mut(&self.id) else { return };
        inbox.is_asking = is_asking;
        if !is_asking {
            let caller = Arc::clone(&inbox.caller);
            state.end_asking(&caller);
        }
    }

    /// The last moment at which the server waited for an answer that this request may depend on.
    pub(super) fn asked_until(&self) -> Option<Instant> {
        let mut state = self.askers.0.lock();
        let own = state.waiting.get(&self.id)?;
        let (caller, ended) = (Arc::clone(&own.caller), own.asked_until);
        state.of(&caller).any(|(_, inbox)| inbox.is_asking).then(Instant::now).or(ended)
    }

    /// Stops waiting, and returns the mail that has not been read.
    pub(super) fn leave(self, is_answered: bool) -> VecDeque<Mail> {
        let mut state = self.askers.0.lock();
        let Some(inbox) = state.waiting.remove(&self.id) else { return VecDeque::new() };
        if inbox.is_asking {
            state.end_asking(&inbox.caller);
        }
        if !is_answered {
            let now = Instant::now();
            let earlier = state.abandoned.take().filter(|earlier| earlier.until > now);
            let is_sole =
                earlier.is_none_or(|e| e.caller.is_some_and(|c| c.is_same_caller(&inbox.caller)));
            state.abandoned =
                Some(Abandoned { until: now + LINGER, caller: is_sole.then_some(inbox.caller) });
        }
        inbox.mail
    }
}
