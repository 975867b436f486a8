//! What a client is told of a request's sender, and of its own connection.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mcp_host_core::{BoxFuture, RpcError, Scrubber, Secret};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::accounts::Account;
use super::connection::ConnectionState;
use super::{RequestHeaders, Upstream};
use crate::client::{Hook, Signed};
use crate::identity::{Answer, Handlers, Identity, Question};
use crate::model::json::member;
use crate::model::{Error, LogLevel, LogMessage, Progress};
use crate::trace::Channel;

/// The target of what servers say in `tracing`.
const SERVER: &str = "mcp_host::server";

/// Whoever sends one request.
pub(crate) struct Sender {
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) caller: Identity,
    pub(crate) headers: RequestHeaders,
    pub(super) account: Option<Arc<Account>>,
    /// The token that the last checkout found, or that there was none, for the next message.
    looked_up: Mutex<Option<Option<Secret>>>,
    observer: Observer,
    /// Closing an agent waits for its connections, and so has to be told of a call on a shared one.
    _call: Option<TaskTrackerToken>,
}

type Callback<T> = Arc<dyn Fn(T) + Send + Sync>;

/// Who hears what the server sends during a request.
#[derive(Clone, Default)]
pub(crate) struct Observer {
    pub(crate) on_progress: Option<Callback<Progress>>,
    pub(crate) on_log: Option<(LogLevel, Callback<LogMessage>)>,
    pub(crate) handlers: Option<Arc<Handlers>>,
}

impl Sender {
    pub(crate) fn new(
        upstream: &Arc<Upstream>,
        caller: &Identity,
        observer: Observer,
    ) -> Result<Arc<Self>, Error> {
        let headers = RequestHeaders::new(upstream, caller)?;
        let call = upstream.is_shared().then(|| upstream.agent.tasks.token());
        Ok(Self::with_headers(upstream, caller, headers, observer, call))
    }

    pub(super) fn with_headers(
        upstream: &Arc<Upstream>,
        caller: &Identity,
        headers: RequestHeaders,
        observer: Observer,
        call: Option<TaskTrackerToken>,
    ) -> Arc<Self> {
        let account = headers.key.uses_oauth.then(|| upstream.account(caller));
        let (upstream, caller) = (Arc::clone(upstream), caller.clone());
        Arc::new(Self {
            upstream,
            caller,
            headers,
            account,
            looked_up: Mutex::default(),
            observer,
            _call: call,
        })
    }

    /// The sender of a request that outlasts any call, such as a subscription.
    pub(super) fn lasting(upstream: &Arc<Upstream>, caller: &Identity) -> Arc<Self> {
        let headers = RequestHeaders::for_connection(upstream, caller);
        Self::with_headers(upstream, caller, headers, Observer::default(), None)
    }

    /// The same sender, for a list that others share.
    pub(super) fn unobserved(&self) -> Arc<Self> {
        self.on_behalf_of(&self.upstream)
    }

    /// The same sender, for the handshake of a connection that belongs to `owner`.
    pub(super) fn on_behalf_of(&self, owner: &Arc<Upstream>) -> Arc<Self> {
        Self::with_headers(owner, &self.caller, self.headers.clone(), Observer::default(), None)
    }

    /// What retires the connections of its current login, if it uses OAuth.
    pub(super) async fn check_login(&self) -> Result<Option<Arc<CancellationToken>>, Error> {
        let Some(account) = &self.account else { return Ok(None) };
        let login = self.upstream.current_login(account, &self.caller).await?;
        *self.looked_up.lock() = Some(login.token);
        Ok(Some(login.retired))
    }

    async fn token(&self) -> Result<Option<Secret>, Error> {
        let Some(account) = &self.account else { return Ok(None) };
        let looked_up = self.looked_up.lock().take();
        match looked_up {
            Some(token) => Ok(token),
            None => Ok(self.upstream.current_login(account, &self.caller).await?.token),
        }
    }
}

impl Hook for Sender {
    fn server_id(&self) -> &str {
        self.upstream.id()
    }

    fn headers(&self) -> BoxFuture<'_, Result<Signed, Error>> {
        Box::pin(async { self.upstream.sign(&self.headers, self.token().await?).await })
    }

    fn scrubber(&self) -> Scrubber {
        self.upstream.scrubber(&self.caller)
    }

    fn log(&self, channel: Channel, text: &dyn Fn() -> String) {
        log(&self.upstream, self, channel, text);
    }

    fn notify(&self, method: &str, params: &RawValue) {
        match (method, &self.observer) {
            ("notifications/progress", Observer { on_progress: Some(report), .. }) => {
                if let Some(progress) = Progress::parse(params, &self.scrubber()) {
                    report(progress);
                }
            }
            ("notifications/message", Observer { on_log: Some((level, report)), .. }) => {
                if let Some(message) = LogMessage::parse(params, &self.scrubber())
                    && message.level() >= *level
                {
                    // It may run on the connection's task or on another caller's.
                    let _ = catch_unwind(AssertUnwindSafe(|| report(message)));
                }
            }
            _ => {}
        }
    }

    fn answer(&self, method: String, params: Option<Box<RawValue>>) -> Answer {
        let handlers =
            self.observer.handlers.as_deref().unwrap_or(self.upstream.handlers(&self.caller));
        handlers.answer(Question::new(self.caller.clone(), self.server_id(), method, params))
    }
}

impl Hook for ConnectionState {
    fn server_id(&self) -> &str {
        self.upstream.id()
    }

    fn headers(&self) -> BoxFuture<'_, Result<Signed, Error>> {
        Box::pin(async {
            let (headers, caller) = self.own_headers();
            let token = match &self.account {
                Some(account) => self.upstream.current_login(account, &caller).await?.token,
                None => None,
            };
            // Its session must not see the token of a later login.
            self.upstream.sign(&headers, token.filter(|_| !self.is_logged_out())).await
        })
    }

    fn scrubber(&self) -> Scrubber {
        let callers = self.callers.lock().clone();
        let mut scrubber = self.upstream.scrubber(&callers[0]);
        callers.iter().skip(1).for_each(|caller| caller.details().headers.add_to(&mut scrubber));
        scrubber
    }

    fn log(&self, channel: Channel, text: &dyn Fn() -> String) {
        log(&self.upstream, self, channel, text);
    }

    fn notify(&self, method: &str, params: &RawValue) {
        if method == "notifications/message" {
            // A server's troubles are not the host's, so even its errors are only information.
            let level = || member(params, "level").unwrap_or(LogLevel::Info).as_str();
            let text = || {
                let data = member::<&RawValue>(params, "data").map_or("", RawValue::get);
                self.scrubber().excerpt(&serde_json::from_str(data).unwrap_or(data.to_owned()))
            };
            tracing::info!(target: SERVER, server = self.server_id(), level = level(), "{}", text());
        }
        if method == "notifications/elicitation/complete" {
            let caller = self.asked();
            let notice = Question::new(
                caller.clone(),
                self.server_id(),
                method.into(),
                Some(params.to_owned()),
            );
            self.upstream.handlers(&caller).url_completed(notice);
        }
        self.notified(method, params);
    }

    fn answer(&self, method: String, params: Option<Box<RawValue>>) -> Answer {
        let (upstream, asked) = (&self.upstream, self.asked());
        let answer = upstream.handlers(&asked).answer(Question::new(
            asked.clone(),
            self.server_id(),
            method,
            params,
        ));
        let answer = tokio::time::timeout(upstream.own_timeouts().timeout, answer);
        let late = |_| Err(RpcError::new(RpcError::INTERNAL_ERROR, "no answer in time"));
        Box::pin(async move { answer.await.unwrap_or_else(late) })
    }
}

impl ConnectionState {
    /// Whom a message outside any request is for: no more than all who share the connection have in
    /// common, unless they have handlers of their own.
    fn asked(&self) -> Identity {
        let (caller, agent) = (self.latest_caller(), &self.upstream.agent.identity);
        if caller.details().handlers.is_some() {
            caller
        } else if self.key.user.is_some() {
            agent.with(|details| details.user = caller.user().cloned())
        } else {
            agent.clone()
        }
    }
}

impl Upstream {
    /// Who answers this caller's questions, unless a request brings its own handlers.
    pub(crate) fn handlers<'a>(&'a self, caller: &'a Identity) -> &'a Handlers {
        caller.details().handlers.as_ref().unwrap_or(&self.host().settings.handlers)
    }
}

fn log(upstream: &Upstream, hook: &dyn Hook, channel: Channel, text: &dyn Fn() -> String) {
    let (server, tracer) = (upstream.id(), &upstream.agent.tracer);
    if tracer.logs_wire() {
        tracer.wire(server, channel, &text(), &hook.scrubber());
    }
    if matches!(channel, Channel::Stderr | Channel::Stray) {
        tracing::debug!(target: SERVER, server, channel = channel.as_str(), "{}", hook.scrubber().excerpt(&text()));
    }
}
