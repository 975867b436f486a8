//! The connection that one set of caller values has to one target, through its ups and downs.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use mcp_host_core::{Cause, Delivery};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::backoff::{after, capped};
use super::fault::{Attempted, span};
use super::{Backoff, Fault, Session, Target};
use crate::caller::{LaneKey, Pass, Values};
use crate::{Error, ErrorKind, ServerState};

/// How an attempt to connect ended. A closed channel means that the lane went away first.
type Connected = Option<Result<Arc<Session>, Error>>;

pub(crate) struct Lane {
    pub(super) target: Arc<Target>,
    pub(super) key: LaneKey,
    state: Mutex<State>,
    /// Tells the lane's task that the phase has changed.
    pub(super) wake: Notify,
}

pub(super) struct State {
    pub(super) phase: Phase,
    /// The latest caller. Under an identity key, its values are the renewed ones.
    caller: Arc<Values>,
    /// The last failure, and until when requests get it at once.
    pub(super) hold: Option<(Error, Instant)>,
    /// Present since a session died before it had served, until one does serve.
    crashes: Option<Backoff>,
    /// The requests that are in flight or waiting for the connection.
    pub(super) users: usize,
    pub(super) last_used: Instant,
}

pub(super) enum Phase {
    /// Never connected.
    New,
    /// The pass is that of the request that asked, until the task takes it.
    Connecting(watch::Sender<Connected>, Option<Box<Pass>>),
    Up(Arc<Session>),
    Down,
    /// Evicted, idle for too long, or retired. Whoever finds it asks the target for a new one.
    Gone,
}

/// Where a request stands with a lane.
pub(super) enum Standing {
    Ready(Lease),
    Waiting(User, watch::Receiver<Connected>),
    /// A new attempt is due, and its entry should be resolved again first.
    Due,
    Held(Error),
    Gone,
}

/// Keeps a lane from counting as idle.
pub(super) struct User(Arc<Lane>);

/// The right to use a session. A session that is being retired waits for its leases.
pub(crate) struct Lease {
    session: Arc<Session>,
    user: User,
    _counted: TaskTrackerToken,
}

impl Lane {
    pub(super) fn new(target: &Arc<Target>, pass: &Pass) -> Arc<Self> {
        let (caller, last_used) = (Arc::clone(&pass.caller), Instant::now());
        let state = Mutex::new(State {
            phase: Phase::New,
            caller,
            hold: None,
            crashes: None,
            users: 0,
            last_used,
        });
        Arc::new(Self {
            target: Arc::clone(target),
            key: pass.key.clone(),
            state,
            wake: Notify::new(),
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn enter(self: &Arc<Self>, pass: &Pass, is_resolved_afresh: bool) -> Standing {
        let mut state = self.lock();
        if pass.key.has_identity() && !Arc::ptr_eq(&state.caller, &pass.caller) {
            self.renew_caller(&mut state, pass);
        }
        if let Some(error) = state.held() {
            return Standing::Held(error);
        }
        let user = |state: &mut State| {
            state.users += 1;
            User(Arc::clone(self))
        };
        match &state.phase {
            Phase::Up(session) => {
                Standing::Ready(Lease::new(Arc::clone(session), user(&mut state)))
            }
            Phase::Connecting(attempt, _) => {
                let attempt = attempt.subscribe();
                Standing::Waiting(user(&mut state), attempt)
            }
            Phase::Down if !is_resolved_afresh => Standing::Due,
            Phase::New | Phase::Down => {
                let (sender, attempt) = watch::channel(None);
                state.phase = Phase::Connecting(sender, Some(Box::new(pass.clone())));
                self.wake.notify_one();
                Standing::Waiting(user(&mut state), attempt)
            }
            Phase::Gone => Standing::Gone,
        }
    }

    /// A refusal of the caller's old token says nothing about a new one.
    fn renew_caller(&self, state: &mut State, pass: &Pass) {
        let lasting = |caller| Pass::for_session(&self.target, caller, &self.key).headers;
        state.hold.take_if(|(error, _)| {
            error.kind() == ErrorKind::Auth && lasting(&state.caller) != lasting(&pass.caller)
        });
        state.caller = Arc::clone(&pass.caller);
    }

    /// The headers for the session's own GET, DELETE and subscription.
    pub(super) fn session_pass(&self) -> Pass {
        let caller = Arc::clone(&self.lock().caller);
        Pass::for_session(&self.target, &caller, &self.key)
    }

    /// Takes `session` out of use, so that the next request connects again.
    pub(super) fn abandon(&self, session: &Session) {
        let mut state = self.lock();
        if matches!(&state.phase, Phase::Up(current) if std::ptr::eq(&**current, session)) {
            state.phase = Phase::Down;
        }
        if session.has_served.load(Ordering::Relaxed) {
            state.crashes = None;
        }
        drop(state);
        session.ended.cancel();
    }

    /// Backs off from a server that completes its handshake and then dies under a request, from
    /// the second time in a row.
    pub(super) fn note_crash(&self, session: &Session, fault: &Fault) {
        let Some(failure) = &fault.transport else { return };
        if (failure.cause(), failure.delivery()) != (Cause::Closed, Delivery::Unknown)
            || session.has_served.load(Ordering::Relaxed)
            || session.has_crashed.swap(true, Ordering::Relaxed)
        {
            return;
        }
        // Later calls are not sent at all, so they get the cause without this one's outcome.
        let (target, caller) = (&*self.target, &session.link.callers.together());
        let attempted = Attempted { target, caller, method: "connect", token: None };
        let error = attempted.transport_failed(failure.clone()).error;
        let mut state = self.lock();
        match &mut state.crashes {
            Some(backoff) => {
                let until = after(Instant::now(), backoff.next(None));
                state.hold = Some((error.and("it keeps ending before it answers"), until));
            }
            None => state.crashes = Some(Backoff::default()),
        }
    }

    /// Honours a server's request to wait.
    pub(super) fn hold_off(&self, error: &Error) {
        if let Some(wait) = error.retry_after() {
            // Later calls are not sent at all, so nothing about them is unknown.
            let pause =
                self.target.error(ErrorKind::Connect, "it is rate limiting, or asked for a pause");
            self.lock().hold = Some((pause, after(Instant::now(), capped(wait))));
        }
    }

    pub(super) fn forgive(&self) {
        self.lock().hold.iter_mut().for_each(|(_, until)| *until = Instant::now());
    }

    pub(crate) fn server_state(&self) -> ServerState {
        let state = self.lock();
        match (&state.phase, &state.hold) {
            (Phase::Up(session), _) => ServerState::Connected(session.info.clone()),
            (Phase::Connecting(..), _) => ServerState::Connecting,
            (Phase::Down, Some((error, _))) => ServerState::Failed(error.clone()),
            _ => ServerState::Ready,
        }
    }
}

impl State {
    fn held(&mut self) -> Option<Error> {
        let (error, until) = self.hold.as_ref()?;
        let wait = until.saturating_duration_since(Instant::now());
        if wait.is_zero() {
            self.hold.take_if(|_| matches!(self.phase, Phase::Up(_)));
            return None;
        }
        let error = error.clone().and(format_args!("not trying again for {}", span(wait)));
        Some(error.with(|details| details.retry_after = Some(wait)))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.users -= 1;
        if state.users == 0 {
            state.last_used = Instant::now();
        }
    }
}

impl Lease {
    pub(super) fn new(session: Arc<Session>, user: User) -> Self {
        Self { _counted: session.leases.token(), session, user }
    }

    pub(super) fn lane(&self) -> &Lane {
        &self.user.0
    }
}

impl Deref for Lease {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}
