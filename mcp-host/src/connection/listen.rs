//! What a session hears outside any request. Both loops run on the lane's task.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_host_core::{BoxFuture, Message, RpcError};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep, timeout};

use super::askers::Untied;
use super::fault::Attempted;
use super::{Ask, Backoff, Exchange, Fault, Lane, Reply, Session};
use crate::caller::Pass;
use crate::{Change, Question, questions};

/// How long a first listing waits to hear that changes will be announced.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(1);
const OPEN_QUESTIONS: usize = 8;

type Answering = FuturesUnordered<BoxFuture<'static, ()>>;

impl Session {
    /// Reads the messages that belong to no request. It returns only if the session is dead.
    pub(super) async fn listen(&self, lane: &Lane) -> Fault {
        if self.version().is_modern() && self.link.is_streamable() {
            return pending().await;
        }
        let mut backoff = Backoff::default();
        loop {
            let opened = Instant::now();
            // Boxed, so that a session whose server offers no stream holds nothing for one.
            let outcome = Box::pin(self.listen_once(lane)).await;
            // Changes go unheard while there is no stream.
            Change::ALL.into_iter().for_each(|change| self.lists.expire(change));
            let Err(fault) = outcome else {
                self.following.is_deaf.store(true, Ordering::Relaxed);
                return pending().await;
            };
            if fault.is_fatal() {
                return fault;
            }
            tracing::debug!("its stream of notifications broke: {}", fault.error);
            backoff.reset_if_lasted(opened);
            if fault.error.retry_after().is_some() && fault.status().is_none() {
                // The server ended the stream on purpose, and said when to come back.
                backoff = Backoff::default();
            }
            sleep(backoff.next(fault.error.retry_after())).await;
        }
    }

    async fn listen_once(&self, lane: &Lane) -> Result<(), Fault> {
        let pass = lane.session_pass();
        let signed = self.link.sign(self.version(), &pass).await?;
        let mut messages = self.link.listen(signed.headers);
        let mut answering = Answering::new();
        loop {
            let message = tokio::select! {
                message = messages.next() => message,
                Some(()) = answering.next() => continue,
            };
            match message {
                None => return Ok(()),
                Some(Ok(message)) => self.overhear(message, &lane.session_pass(), &mut answering),
                Some(Err(failure)) => {
                    let (target, caller) = (&*self.link.target, &*pass.caller);
                    let attempted = Attempted { target, caller, method: "listen", token: None };
                    return Err(attempted.transport_failed(failure));
                }
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn overhear(&self, message: Message, pass: &Pass, answering: &mut Answering) {
        let callers = self.link.callers.together();
        self.link.log_received(&message, &callers);
        let concerns_a_caller = match &message {
            Message::Request { method, .. } => method != "ping",
            Message::Notification { method, .. } => {
                matches!(method.as_str(), "notifications/message" | "notifications/cancelled")
            }
            Message::Response { .. } => false,
        };
        let untied = match self.askers.as_ref().filter(|_| concerns_a_caller) {
            Some(askers) => askers.tie(message).err(),
            None => Some(Untied::NobodyWaits(message)),
        };
        let (message, nobody_waits) = match untied {
            Some(Untied::NobodyWaits(message)) => (message, true),
            Some(Untied::Ambiguous(message)) => (message, false),
            None => return,
        };
        let (id, method, params) = match message {
            Message::Request { id, method, params } => (id, method, params),
            Message::Notification { method, params } => {
                return self.notice(&method, params.as_deref().unwrap_or(RawValue::NULL), &callers);
            }
            Message::Response { .. } => return,
        };
        let (link, version, pass) = (self.link.clone(), self.version(), pass.clone());
        let respond = move |outcome| {
            link.tell_later(version, Message::Response { id: Some(id), outcome }.to_json(), &pass);
        };
        // Servers ask for roots as soon as they start. Those are the agent's, and no caller's.
        if method == questions::ROOTS && nobody_waits && answering.len() < OPEN_QUESTIONS {
            let target = &self.link.target;
            let answer =
                target.shared().handlers.answer(Question::new(target, None, method, params));
            let answer = timeout(target.timeout(), answer);
            answering.push(Box::pin(async move {
                let late = |_| Err(RpcError::new(RpcError::INTERNAL_ERROR, "no answer in time"));
                respond(answer.await.unwrap_or_else(late));
            }));
        } else {
            respond(questions::unattributed(&method));
        }
    }

    /// Makes sure that a modern server announces changes to its lists from now on.
    pub(crate) async fn follow_changes(&self) {
        if self.want_changes() && !self.following.settled.is_cancelled() {
            let _ = timeout(ACKNOWLEDGEMENT, self.following.settled.cancelled()).await;
            self.following.settled.cancel();
        }
    }

    /// Asks the lane's task to subscribe, and returns whether there is anything to subscribe to.
    pub(super) fn want_changes(&self) -> bool {
        let is_needed = self.version().is_modern() && self.announced().next().is_some();
        if is_needed && !self.following.is_wanted.swap(true, Ordering::Relaxed) {
            // Lists that were fetched for calls may have changed unheard.
            self.announced().for_each(|change| self.lists.expire(change));
            self.following.wanted.notify_one();
        }
        is_needed
    }

    /// Whether a change to the lists of this capability would be heard of.
    pub(super) fn hears_of(&self, capability: &str) -> bool {
        self.info.announces(capability) && !self.following.is_deaf.load(Ordering::Relaxed)
    }

    fn announced(&self) -> impl Iterator<Item = Change> {
        Change::ALL.into_iter().filter(|change| self.info.announces(change.capability()))
    }

    /// Keeps a modern server's subscription open, once it is wanted.
    pub(super) async fn keep_following(&self, lane: &Lane) -> Infallible {
        self.following.wanted.notified().await;
        let (mut backoff, mut is_resumed) = (Backoff::default(), false);
        loop {
            let opened = Instant::now();
            let fault = Box::pin(self.follow_once(lane, is_resumed)).await.err();
            self.following.settled.cancel();
            if fault.as_ref().and_then(Fault::rpc_code) == Some(RpcError::METHOD_NOT_FOUND) {
                self.following.is_deaf.store(true, Ordering::Relaxed);
                return pending().await;
            }
            backoff.reset_if_lasted(opened);
            sleep(backoff.next(fault.and_then(|fault| fault.error.retry_after()))).await;
            is_resumed = true;
        }
    }

    async fn follow_once(&self, lane: &Lane, is_resumed: bool) -> Result<(), Fault> {
        let flag = |change: Change| (format!("{}ListChanged", change.capability()), true.into());
        let filter: Map<String, Value> = self.announced().map(flag).collect();
        let members = format!(r#""notifications":{}"#, Value::Object(filter));
        let pass = lane.session_pass();
        let ask = Ask::new("subscriptions/listen", &members);
        let mut exchange = Exchange::start(&self.link, self.version(), &ask, &pass).await?;
        while let Reply::Other(message) = exchange.reply().await? {
            let Message::Notification { method, params } = message else { continue };
            if method == "notifications/subscriptions/acknowledged" {
                self.following.settled.cancel();
                // Whatever happened while the stream was down went unheard.
                self.announced().filter(|_| is_resumed).for_each(|change| self.changed(change));
            }
            self.notice(
                &method,
                params.as_deref().unwrap_or(RawValue::NULL),
                &self.link.callers.together(),
            );
        }
        Ok(())
    }
}
