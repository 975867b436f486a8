//! A queue that drops an item if an equal one is still unread.

use std::collections::{HashSet, VecDeque};
use std::hash::Hash;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

pub(crate) struct Mailbox<T>(Mutex<State<T>>);

struct State<T> {
    unread: VecDeque<T>,
    /// The same items, to find repeats by.
    known: HashSet<T>,
    capacity: usize,
    is_closed: bool,
    reader: Option<Waker>,
}

impl<T: Clone + Eq + Hash> Mailbox<T> {
    /// One that drops items once `capacity` different ones are unread.
    pub(crate) fn new(capacity: usize) -> Self {
        let (unread, known) = Default::default();
        Self(Mutex::new(State { unread, known, capacity, is_closed: false, reader: None }))
    }

    pub(crate) fn post(&self, item: T) {
        let mut state = self.0.lock();
        if state.unread.len() < state.capacity && state.known.insert(item.clone()) {
            state.unread.push_back(item);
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
        Poll::Ready(state.unread.pop_front().and_then(|item| state.known.take(&item)))
    }
}
