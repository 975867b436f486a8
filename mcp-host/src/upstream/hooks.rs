//! What a client is told of a request's sender, and of its own connection.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mcp_host_core::{BoxFuture, RpcError, Scrubber};
use serde_json::value::RawValue;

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
    pub(super) upstream: Arc<Upstream>,
    pub(crate) caller: Identity,
    pub(crate) headers: RequestHeaders,
    pub(super) observer: Observer,
}

type Callback<T> = Arc<dyn Fn(T) + Send + Sync>;

/// Who hears what the server sends during a request.
#[derive(Clone, Default)]
pub(crate) struct Observer {
    pub(crate) on_progress: Option<Callback<Progress>>,
    pub(crate) on_log: Option<(LogLevel, Callback<LogMessage>)>,
    pub(crate) handlers: Option<Handlers>,
}

impl Sender {
    pub(crate) fn new(
        upstream: &Arc<Upstream>,
        caller: &Identity,
        observer: Observer,
    ) -> Result<Arc<Self>, Error> {
        let headers = RequestHeaders::new(upstream, caller)?;
        Ok(Arc::new(Self {
            upstream: Arc::clone(upstream),
            caller: caller.clone(),
            headers,
            observer,
        }))
    }

    /// The sender of a request that outlasts any call, such as a subscription.
    pub(super) fn lasting(upstream: &Arc<Upstream>, caller: &Identity) -> Arc<Self> {
        let (headers, observer) =
            (RequestHeaders::for_connection(upstream, caller), Observer::default());
        Arc::new(Self { upstream: Arc::clone(upstream), caller: caller.clone(), headers, observer })
    }

    /// The same sender, for a handshake or a list that others share.
    pub(super) fn unobserved(&self) -> Arc<Self> {
        Arc::new(Self {
            upstream: Arc::clone(&self.upstream),
            caller: self.caller.clone(),
            headers: self.headers.clone(),
            observer: Observer::default(),
        })
    }
}

impl Hook for Sender {
    fn server_id(&self) -> &str {
        self.upstream.id()
    }

    fn headers(&self) -> BoxFuture<'_, Result<Signed, Error>> {
        Box::pin(self.upstream.sign(&self.headers, &self.caller))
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
            self.observer.handlers.as_ref().unwrap_or(self.upstream.handlers(&self.caller));
        handlers.answer(Question::new(self.caller.clone(), self.server_id(), method, params))
    }
}

impl Hook for ConnectionState {
    fn server_id(&self) -> &str {
        self.upstream.id()
    }

    fn headers(&self) -> BoxFuture<'_, Result<Signed, Error>> {
        Box::pin(async {
            if self.key.uses_oauth {
                self.upstream.current_login(&self.latest_caller()).await?;
            }
            let (headers, caller) = self.own_headers();
            self.upstream.sign(&headers, &caller).await
        })
    }

    fn scrubber(&self) -> Scrubber {
        let mut scrubber = self.upstream.scrubber(&self.upstream.agent.identity);
        self.callers
            .lock()
            .iter()
            .for_each(|caller| caller.details().headers.add_to(&mut scrubber));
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
        let answer = tokio::time::timeout(upstream.timeouts(None).timeout, answer);
        let late = |_| Err(RpcError::new(RpcError::INTERNAL_ERROR, "no answer in time"));
        Box::pin(async move { answer.await.unwrap_or_else(late) })
    }
}

impl ConnectionState {
    /// Whom a message outside any request is for. Callers share the connection, unless they have
    /// handlers of their own.
    fn asked(&self) -> Identity {
        let caller = self.latest_caller();
        if caller.details().handlers.is_some() {
            caller
        } else {
            self.upstream.agent.identity.clone()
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
