//! What outlasts one request: sessions, their streams, and subscriptions.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use super::call::reserved;
use super::{Engine, Out, Sink, Transport, notification};
use crate::{Event, Received, lock};

/// The key of the one session of a child, or of a server that gives out no ids.
const SHARED: &str = "";

#[derive(Default)]
pub(crate) struct Session {
    pub(super) id: Option<String>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) revision: Option<String>,
    pub(super) capabilities: Value,
    pub(super) initialized: bool,
    pub(super) log_level: Option<String>,
    pub(super) subscribed: HashSet<String>,
    pub(super) questions: HashMap<String, oneshot::Sender<Value>>,
    in_progress: HashMap<String, Arc<Notify>>,
    stream: Option<Sink>,
    /// Notifications from while no stream was open, so that tests need not race the GET.
    backlog: Vec<String>,
}

pub(super) struct Subscription {
    pub(super) id: Value,
    pub(super) filter: Value,
    pub(super) sink: Sink,
    /// Dropping it ends the subscription.
    pub(super) open: oneshot::Sender<()>,
}

impl Session {
    pub(crate) fn stream(&self) -> Option<Sink> {
        lock(&self.state).stream.clone()
    }

    fn attach(&self, sink: &Sink) {
        let mut state = lock(&self.state);
        for message in state.backlog.drain(..) {
            sink.send(Out::Message(message));
        }
        state.stream = Some(sink.clone());
    }

    /// Returns the signal that `notifications/cancelled` gives for this request.
    pub(super) fn begin(&self, request: &Received) -> Arc<Notify> {
        lock(&self.state).in_progress.entry(request.id().to_string()).or_default().clone()
    }

    pub(super) fn end(&self, request: &Received) {
        lock(&self.state).in_progress.remove(&request.id().to_string());
    }

    /// Acts on a notification or a response.
    pub(super) fn take_note(&self, received: &Received) {
        let mut state = lock(&self.state);
        match received.method() {
            Some("notifications/initialized") => state.initialized = state.revision.is_some(),
            Some("notifications/cancelled") => {
                let id = received.params()["requestId"].to_string();
                state.in_progress.get(&id).inspect(|notice| notice.notify_one());
            }
            Some(_) => {}
            None => {
                if let Some(asker) = state.questions.remove(&received.id().to_string()) {
                    let _ = asker.send(received.message.clone());
                }
            }
        }
    }

    fn deliver(&self, method: &str, params: &Value) {
        let mut state = lock(&self.state);
        let wanted = method != "notifications/resources/updated"
            || params["uri"].as_str().is_some_and(|uri| state.subscribed.contains(uri));
        if state.revision.is_some() && wanted {
            let message = notification(method, params.clone());
            if !state.stream.as_ref().is_some_and(|sink| sink.send(Out::Message(message.clone()))) {
                state.backlog.push(message);
            }
        }
    }
}

impl Subscription {
    fn wants(&self, method: &str, params: &Value) -> bool {
        match method.split('/').collect::<Vec<_>>()[..] {
            [_, list, "list_changed"] => self.filter[format!("{list}ListChanged")] == true,
            [_, "resources", "updated"] => self.filter["resourceSubscriptions"]
                .as_array()
                .is_some_and(|uris| uris.contains(&params["uri"])),
            _ => false,
        }
    }
}

impl Engine {
    fn shares_one_session(&self) -> bool {
        match self.transport {
            Transport::Stdio => true,
            Transport::Streamable => !self.script().sessions,
            Transport::Sse => false,
        }
    }

    pub(super) fn open_session(&self) -> Arc<Session> {
        let id = (!self.shares_one_session())
            .then(|| format!("session-{}-{}", std::process::id(), self.next_number()));
        let key = id.clone().unwrap_or(SHARED.into());
        let new = || Arc::new(Session { id, ..Session::default() });
        lock(&self.sessions).entry(key).or_insert_with(new).clone()
    }

    pub(crate) fn session_of(&self, received: &Received) -> Option<Arc<Session>> {
        if self.shares_one_session() {
            return Some(self.open_session());
        }
        lock(&self.sessions).get(received.session.as_ref()?).cloned()
    }

    pub(crate) fn attach_stdout(&self, sink: &Sink) {
        self.open_session().attach(sink);
    }

    pub(crate) fn forget_sessions(&self) {
        for (_, session) in lock(&self.sessions).drain() {
            lock(&session.state).stream = None;
        }
    }

    pub(crate) fn end_streams(&self) {
        lock(&self.subscriptions).clear();
        for session in lock(&self.sessions).values() {
            lock(&session.state).stream = None;
        }
    }

    pub(crate) fn broadcast(&self, method: &str, params: Value) {
        for session in lock(&self.sessions).values() {
            session.deliver(method, &params);
        }
        let mut subscriptions = lock(&self.subscriptions);
        subscriptions.retain(|subscription| !subscription.open.is_closed());
        for subscription in subscriptions.iter().filter(|each| each.wants(method, &params)) {
            let mut params = params.clone();
            params["_meta"] = json!({reserved("subscriptionId"): subscription.id});
            subscription.sink.notify(method, params);
        }
    }

    fn has_streamable_sessions(&self) -> bool {
        let script = self.script();
        self.transport == Transport::Streamable
            && script.sessions
            && script.preferred_legacy().is_some()
    }

    pub(super) async fn open_stream(&self, received: &Received, sink: &Sink) {
        let session = match self.check_accepts_events(received) {
            Ok(()) if self.transport == Transport::Sse => {
                Ok(self.announce_endpoint(received, sink))
            }
            _ if self.transport != Transport::Sse && !self.has_streamable_sessions() => {
                return sink.status(405);
            }
            accepts => accepts.and_then(|()| self.check_legacy(received)),
        };
        let session = match session {
            Ok(session) => session,
            Err(refusal) => return self.refuse(received, refusal, sink),
        };
        sink.send(Out::Open);
        let rest =
            received.header("last-event-id").and_then(|id| lock(&self.cut_streams).remove(id));
        if let Some(mut rest) = rest {
            while let Some(out) = rest.recv().await {
                sink.send(out);
            }
        } else {
            session.attach(sink);
            self.record(Event::Listening(received.clone()));
        }
    }

    fn announce_endpoint(&self, received: &Received, sink: &Sink) -> Arc<Session> {
        let session = self.open_session();
        let script = self.script();
        let endpoint = (script.endpoint)
            .replace("{origin}", &format!("http://{}", received.header("host").unwrap_or_default()))
            .replace("{session}", session.id.as_deref().unwrap_or_default());
        let end = &script.framing.line_end;
        sink.send(Out::Text(format!("event: endpoint{end}data: {endpoint}{end}{end}")));
        session
    }

    pub(super) fn delete_session(&self, received: &Received, sink: &Sink) {
        if !self.has_streamable_sessions() {
            return sink.status(405);
        }
        match self.check_legacy(received) {
            Ok(session) => {
                lock(&self.sessions).remove(session.id.as_deref().unwrap_or(SHARED));
                lock(&session.state).stream = None;
                sink.status(200);
            }
            Err(refusal) => self.refuse(received, refusal, sink),
        }
    }
}
