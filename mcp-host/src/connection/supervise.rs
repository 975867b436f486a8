//! A lane's task. It ends when the lane has been idle for too long, is evicted or retired, or the
//! host stops. Each session that it opened is closed by a task that shutdown waits for.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::attempts::Repairs;
use super::backoff::after;
use super::fault::span;
use super::lane::Phase;
use super::negotiate::Negotiation;
use super::registry::Registered;
use super::{Backoff, Fault, Lane, Session, Target};
use crate::caller::Pass;
use crate::{Change, Error, ErrorKind, trace};

/// How long a lane that is down remembers its failures once nobody uses it.
const FORGET: Duration = Duration::from_secs(120);
/// How long calls that were cut off by a shutdown get to record their results.
const LAST_RESULTS: Duration = Duration::from_millis(250);

pub(super) async fn run(registered: Registered) {
    let lane = &registered.0;
    let target = &lane.target;
    tokio::select! {
        biased;
        () = target.shared().stop.cancelled() => {}
        () = target.retired.cancelled() => {}
        () = keep_connected(lane) => {}
    }
}

async fn keep_connected(lane: &Arc<Lane>) {
    let (mut backoff, mut resume_at, mut is_first) = (Backoff::default(), Instant::now(), true);
    while let Some(pass) = next_attempt(lane, resume_at).await {
        let began = Instant::now();
        // Boxed, so that a connected lane holds nothing of the handshake.
        match Box::pin(connect(lane, pass)).await {
            Ok(session) => {
                let open = Open { lane: Arc::clone(lane), session, runtime: Handle::current() };
                if !publish(lane, Ok(Arc::clone(&open.session)), None) {
                    return;
                }
                Change::ALL
                    .into_iter()
                    .filter(|_| !is_first)
                    .for_each(|c| open.session.announce(c));
                serve(lane, &open.session).await;
                backoff.reset_if_lasted(began);
                // Only a lane that reconnects for a watcher waits. A request never does.
                resume_at = after(Instant::now(), backoff.next(None));
            }
            Err(error) => {
                trace::connection_failed(&lane.target, &error);
                tracing::debug!("{error}");
                resume_at = after(Instant::now(), backoff.next(error.retry_after()));
                let hold =
                    (error.kind() != ErrorKind::Overloaded).then(|| (error.clone(), resume_at));
                publish(lane, Err(error), hold);
            }
        }
        is_first = false;
    }
}

/// Waits until a request or a watcher wants a connection, and gives the pass to open it with.
async fn next_attempt(lane: &Lane, resume_at: Instant) -> Option<Box<Pass>> {
    let target = &lane.target;
    loop {
        let is_watched = target.tenant.watchers.watch(target, &lane.key);
        let wake_at = {
            let (mut state, now) = (lane.lock(), Instant::now());
            let forget_at = after(state.last_used.max(resume_at), FORGET);
            match &mut state.phase {
                Phase::Connecting(_, pass) => return pass.take(),
                Phase::Gone => return None,
                _ if now < resume_at => resume_at,
                _ if is_watched => {
                    state.phase = Phase::Connecting(watch::Sender::new(None), None);
                    drop(state);
                    // If the values have changed, the watchers have been told, and this lane ends.
                    target.tenant.refresh_server(target.id());
                    return (!target.retired.is_cancelled()).then(|| Box::new(lane.session_pass()));
                }
                _ if now < forget_at => forget_at,
                phase => {
                    *phase = Phase::Gone;
                    return None;
                }
            }
        };
        let _ = tokio::time::timeout_at(wake_at, lane.wake.notified()).await;
    }
}

/// Tells the waiting requests how the attempt went. Returns false if the lane is gone.
fn publish(
    lane: &Lane,
    outcome: Result<Arc<Session>, Error>,
    hold: Option<(Error, Instant)>,
) -> bool {
    let mut state = lane.lock();
    let Phase::Connecting(waiting, _) = &state.phase else { return false };
    waiting.send_replace(Some(outcome.clone()));
    state.phase = outcome.map_or(Phase::Down, Phase::Up);
    (state.hold, state.last_used) = (hold, Instant::now());
    true
}

async fn connect(lane: &Lane, pass: Box<Pass>) -> Result<Arc<Session>, Error> {
    let (target, session_pass) = (&lane.target, lane.session_pass());
    let mut repairs = Repairs::default();
    loop {
        let turn = target.shared().opening.acquire().await;
        let mut negotiation = Negotiation::new(target, &pass, &session_pass);
        let fault = match within_connect_timeout(target, negotiation.run()).await {
            Ok((link, info)) => {
                let session = Session::new(link, info, lane.key.clone());
                trace::connection_initialized(&session);
                return Ok(Arc::new(session));
            }
            Err(fault) => fault,
        };
        // A login may wait for a person, so it has neither a turn nor the clock of an attempt.
        drop((negotiation, turn));
        repairs.authorize(target, &pass, fault).await?;
    }
}

pub(super) async fn within_connect_timeout<T>(
    target: &Target,
    attempt: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let limit = target.server.connect_timeout();
    let late = || {
        // It may have been replaced by a server that ignores what the old one spoke.
        *target.era.lock() = None;
        let message = format!("not connected within {}", span(limit));
        target.error(ErrorKind::Timeout, message).and("raise `connect_timeout` to wait longer")
    };
    timeout(limit, attempt).await.map_err(|_| late())?.map_err(|mut fault| {
        // No request of the user's was answered, so this is no error of theirs.
        if fault.error.kind() == ErrorKind::Rpc {
            fault.error = fault.error.with(|d| (d.kind, d.rpc) = (ErrorKind::Connect, None));
        }
        fault
    })
}

/// Returns when the session is dead, or its lane is gone.
async fn serve(lane: &Lane, session: &Session) {
    let fault = tokio::select! {
        fault = session.listen(lane) => fault,
        never = session.keep_following(lane) => match never {},
        () = session.ended.cancelled() => return,
        () = until_idle(lane) => return,
    };
    tracing::debug!("the connection has ended: {}", fault.error);
    session.link.note(&fault);
}

async fn until_idle(lane: &Lane) {
    let idle = lane.target.server.idle_timeout().unwrap_or(Duration::MAX);
    loop {
        let is_watched = lane.target.tenant.watchers.watch(&lane.target, &lane.key);
        let wake_at = {
            let (mut state, now) = (lane.lock(), Instant::now());
            let is_busy = state.users > 0 || is_watched;
            match state.phase {
                Phase::Up(_) if is_busy => after(now, idle.max(Duration::from_millis(100))),
                Phase::Up(_) if now < after(state.last_used, idle) => after(state.last_used, idle),
                Phase::Up(_) => return state.phase = Phase::Gone,
                _ => return,
            }
        };
        tokio::select! {
            () = sleep_until(wake_at) => {}
            () = lane.wake.notified() => {}
        }
    }
}

/// A session that is closed, after its calls, whichever way the lane's task leaves it.
struct Open {
    lane: Arc<Lane>,
    session: Arc<Session>,
    runtime: Handle,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.lane.abandon(&self.session);
        let (lane, session) = (Arc::clone(&self.lane), Arc::clone(&self.session));
        let pass = lane.session_pass();
        // Without a runtime the task is dropped, and dropping the transport ends a child at once.
        self.lane.target.tenant.spawn(&self.runtime, async move {
            session.leases.close();
            lane.target.shared().stop.run_until_cancelled(finish_calls(&lane, &session)).await;
            session.link.close(&pass).await;
            let _ = timeout(LAST_RESULTS, session.leases.wait()).await;
            trace::connection_closed(&session);
        });
    }
}

async fn finish_calls(lane: &Lane, session: &Session) {
    // On a shared channel, their questions arrive only while someone listens.
    if !session.link.is_streamable() {
        tokio::select! {
            biased;
            () = session.leases.wait() => {}
            _ = session.listen(lane) => {}
        }
    }
    session.leases.wait().await;
}
