//! A queue of news in which a repeat of what is still unread is dropped.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

/// Repeats are merged, so only a server that invents endless names can fill this.
const CAPACITY: usize = 4096;

pub(crate) struct Mailbox<T>(Mutex<State<T>>);

struct State<T> {
    unread: VecDeque<T>,
    is_closed: bool,
    reader: Option<Waker>,
}

impl<T: PartialEq> Mailbox<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(State { unread: VecDeque::new(), is_closed: false, reader: None }))
    }

    pub(crate) fn post(&self, news: T) {
        let mut state = self.0.lock();
        if state.unread.len() < CAPACITY && !state.unread.contains(&news) {
            state.unread.push_back(news);
            state.reader.take().into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.reader.take().into_iter().for_each(Waker::wake);
    }

    pub(crate) fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut state = self.0.lock();
        if state.unread.is_empty() && !state.is_closed {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(state.unread.pop_front())
    }
}
