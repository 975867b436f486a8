//! Waits for one response under its deadlines, and deals with what the server sends meanwhile.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use mcp_host_core::{Message, RequestId, RpcError};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};

use super::askers::Asker;
use super::backoff::after;
use super::{Ask, Exchange, Fault, Options, Reply, Session};
use crate::caller::Pass;
use crate::json::member;
use crate::questions::Answer;
use crate::{Caller, ErrorKind, LogMessage, Progress, Question};

/// How many of a server's questions one request works on at once.
const OPEN_QUESTIONS: usize = 32;

struct Conversation<'a> {
    session: &'a Session,
    exchange: Exchange<'a>,
    asker: Option<Asker<'a>>,
    caller: Option<&'a Caller>,
    pass: &'a Pass,
    options: Option<&'a Options>,
    questions: Vec<(RequestId, Answer)>,
}

enum Turn {
    Done(Result<Box<RawValue>, Fault>),
    Heard(Message),
    Answered,
    TimedOut,
}

impl Session {
    /// Sends one request and waits for its result. Without a `caller`, questions are declined.
    pub(crate) async fn request(
        &self,
        ask: &Ask<'_>,
        pass: &Pass,
        caller: Option<&Caller>,
    ) -> Result<Box<RawValue>, Fault> {
        let target = &self.link.target;
        let timeout = ask.options.and_then(|options| options.timeout).unwrap_or(target.timeout());
        let exchange = Exchange::start(&self.link, self.version(), ask, pass).await?;
        let asker = self.askers.as_ref().filter(|_| caller.is_some() && ask.options.is_some());
        let asker = asker.map(|askers| askers.enter(exchange.id(), &pass.caller));
        let (options, questions) = (ask.options, Vec::new());
        let mut talk =
            Conversation { session: self, exchange, asker, caller, pass, options, questions };
        talk.finish(timeout, target.max_timeout(timeout)).await
    }
}

impl Conversation<'_> {
    async fn finish(&mut self, timeout: Duration, max: Duration) -> Result<Box<RawValue>, Fault> {
        let start = Instant::now();
        let mut clock = pin!(sleep_until(after(start, timeout)));
        loop {
            let turn = poll_fn(|cx| match self.poll_turn(cx) {
                Poll::Pending => clock.as_mut().poll(cx).map(|()| Turn::TimedOut),
                ready => ready,
            });
            let restarts_clock = match turn.await {
                Turn::Done(outcome) => {
                    if self.asker.is_some() && self.options.is_some_and(|o| o.on_log.is_some()) {
                        // Lets the lane's task hand over the logs that came just before the result.
                        tokio::task::yield_now().await;
                    }
                    return self.conclude(outcome);
                }
                Turn::Heard(message) => self.hear(message),
                Turn::Answered => true,
                Turn::TimedOut => false,
            };
            let (now, latest) = (Instant::now(), after(start, max));
            if !self.questions.is_empty() {
                // The server is waiting for us, so only the overall limit runs.
                clock.as_mut().reset(latest);
            } else if restarts_clock {
                clock.as_mut().reset(after(now, timeout).min(latest));
            }
            // Checked here too, since a server that never pauses keeps the clock from being polled.
            if now >= clock.deadline() {
                let is_overall = clock.deadline() >= latest && max > timeout;
                let (limit, setting) =
                    if is_overall { (max, "max_timeout") } else { (timeout, "timeout") };
                return Err(self.exchange.attempted().timed_out(limit, setting));
            }
        }
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Turn> {
        if let Poll::Ready(reply) = self.exchange.poll_reply(cx) {
            return Poll::Ready(match reply {
                Ok(Reply::Other(message)) => Turn::Heard(message),
                Ok(Reply::Result(result)) => Turn::Done(Ok(result)),
                Err(fault) => Turn::Done(Err(fault)),
            });
        }
        if let Some(Poll::Ready(message)) = self.asker.as_ref().map(|asker| asker.poll_message(cx))
        {
            return Poll::Ready(Turn::Heard(message));
        }
        for index in 0..self.questions.len() {
            if let Poll::Ready(outcome) = self.questions[index].1.as_mut().poll(cx) {
                self.exchange.answer(self.questions.swap_remove(index).0, outcome);
                return Poll::Ready(Turn::Answered);
            }
        }
        Poll::Pending
    }

    fn conclude(&mut self, outcome: Result<Box<RawValue>, Fault>) -> Result<Box<RawValue>, Fault> {
        let is_answered = outcome.as_ref().err().is_none_or(|f| f.error.kind() == ErrorKind::Rpc);
        let has_served = &self.session.has_served;
        // Read first, so that calls on several threads don't contend for it.
        if is_answered && self.options.is_some() && !has_served.load(Ordering::Relaxed) {
            has_served.store(true, Ordering::Relaxed);
        }
        if let Some(mut asker) = self.asker.take() {
            asker.answered = is_answered;
            for message in asker.drain() {
                self.hear(message);
            }
        }
        outcome
    }

    /// Returns whether the message shows that the request is making headway.
    fn hear(&mut self, message: Message) -> bool {
        let (method, params) = match message {
            Message::Notification { method, params } => (method, params),
            Message::Request { id, method, params } => {
                self.take_question(id, method, params);
                return false;
            }
            Message::Response { .. } => return false,
        };
        let params = params.as_deref().unwrap_or(RawValue::NULL);
        let scrubber = || self.session.link.target.scrubber(&self.pass.caller);
        match (method.as_str(), self.options) {
            ("notifications/progress", options) => {
                if let Some(report) = options.and_then(|options| options.on_progress.as_ref()) {
                    Progress::parse(params, &scrubber()).into_iter().for_each(&**report);
                }
                return true;
            }
            ("notifications/cancelled", _) => {
                let (id, open) = (member::<RequestId>(params, "requestId"), self.questions.len());
                self.questions.retain(|(asked, _)| Some(asked) != id.as_ref());
                return self.questions.len() < open;
            }
            ("notifications/message", Some(Options { on_log: Some(report), log_level, .. })) => {
                let message = LogMessage::parse(params, &scrubber());
                message.filter(|m| Some(m.level()) >= *log_level).into_iter().for_each(&**report);
            }
            _ => {}
        }
        self.session.notice(&method, params, &self.pass.caller);
        false
    }

    fn take_question(&mut self, id: RequestId, method: String, params: Option<Box<RawValue>>) {
        if self.caller.is_none() || self.questions.len() >= OPEN_QUESTIONS {
            return self.exchange.answer(id, crate::questions::unattributed(&method));
        }
        let target = &self.session.link.target;
        let own = self.options.and_then(|options| options.handlers.as_ref());
        let question = Question::new(target, self.caller.cloned(), method, params);
        self.questions.push((id, own.unwrap_or(&target.shared().handlers).answer(question)));
    }
}

impl Drop for Conversation<'_> {
    /// A question may have been another request's of the same caller, which must not wait for ever.
    fn drop(&mut self) {
        for (id, _) in std::mem::take(&mut self.questions) {
            let error =
                RpcError::new(RpcError::INTERNAL_ERROR, "the request it belonged to has ended");
            self.exchange.answer(id, Err(error));
        }
    }
}
