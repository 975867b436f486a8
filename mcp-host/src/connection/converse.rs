//! Waits for one response under its deadlines, and deals with what the server sends meanwhile.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use mcp_host_core::{Message, RequestId, RpcError};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};

use super::askers::{Asker, Mail};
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
    questions: Vec<OpenQuestion>,
    /// What the asker was last told of loose questions being open.
    is_asking: bool,
}

struct OpenQuestion {
    id: RequestId,
    answer: Answer,
    /// Whether it came outside this request's replies, and so may be another's of the caller.
    is_loose: bool,
}

enum Turn {
    Done(Result<Box<RawValue>, Fault>),
    Heard(Message),
    Mail(Mail),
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
        let askers = self.askers.as_ref().filter(|_| caller.is_some() && ask.options.is_some());
        let mut asker = None;
        // If it entered after sending, its question could be taken for another caller's.
        let enter = |id| asker = askers.map(|askers| askers.enter(id, &pass.caller));
        let exchange = Exchange::start_with(&self.link, self.version(), ask, pass, enter).await?;
        let mut talk = Conversation {
            session: self,
            exchange,
            asker,
            caller,
            pass,
            options: ask.options,
            questions: Vec::new(),
            is_asking: false,
        };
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
                Turn::Heard(message) => self.hear(message, false),
                Turn::Mail(Mail::Message(message)) => self.hear(message, true),
                Turn::Mail(Mail::Open(id, answer)) => {
                    self.questions.push(OpenQuestion { id, answer, is_loose: true });
                    false
                }
                Turn::Answered => true,
                Turn::TimedOut => false,
            };
            self.report_asking();
            let (now, latest) = (Instant::now(), after(start, max));
            if !self.questions.is_empty() {
                // The server is waiting for us, so only the overall limit runs.
                clock.as_mut().reset(latest);
            } else if restarts_clock {
                clock.as_mut().reset(after(now, timeout).min(latest));
            } else if now >= clock.deadline()
                && let Some(asked_until) = self.asker.as_ref().and_then(Asker::asked_until)
            {
                // The question that another request of this caller holds may be this one's.
                let deadline = after(asked_until, timeout).max(clock.deadline());
                clock.as_mut().reset(deadline.min(latest));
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

    fn report_asking(&mut self) {
        let is_asking = self.questions.iter().any(|question| question.is_loose);
        if std::mem::replace(&mut self.is_asking, is_asking) != is_asking {
            self.asker.iter().for_each(|asker| asker.set_asking(is_asking));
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
        if let Some(Poll::Ready(mail)) = self.asker.as_ref().map(|asker| asker.poll_mail(cx)) {
            return Poll::Ready(Turn::Mail(mail));
        }
        for index in 0..self.questions.len() {
            if let Poll::Ready(outcome) = self.questions[index].answer.as_mut().poll(cx) {
                self.exchange.answer(self.questions.swap_remove(index).id, outcome);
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
        for mail in self.asker.take().into_iter().flat_map(|asker| asker.leave(is_answered)) {
            match mail {
                Mail::Message(notice @ Message::Notification { .. }) => {
                    self.hear(notice, true);
                }
                question => self.hand_over(question),
            }
        }
        outcome
    }

    /// Leaves a loose question to another request of the caller, since it may be that one's.
    fn hand_over(&self, mail: Mail) {
        let Some(askers) = &self.session.askers else { return };
        if let Err(Mail::Open(id, _) | Mail::Message(Message::Request { id, .. })) =
            askers.hand_over(&self.pass.caller, mail)
        {
            self.give_up(id);
        }
    }

    fn give_up(&self, question: RequestId) {
        let error = RpcError::new(RpcError::INTERNAL_ERROR, "the request it belonged to has ended");
        self.exchange.answer(question, Err(error));
    }

    /// Returns whether the message shows that the request is making headway.
    fn hear(&mut self, message: Message, is_loose: bool) -> bool {
        let (method, params) = match message {
            Message::Notification { method, params } => (method, params),
            Message::Request { id, method, params } => {
                self.take_question(id, method, params, is_loose);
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
                self.questions.retain(|question| Some(&question.id) != id.as_ref());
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

    fn take_question(
        &mut self,
        id: RequestId,
        method: String,
        params: Option<Box<RawValue>>,
        is_loose: bool,
    ) {
        if self.caller.is_none() || self.questions.len() >= OPEN_QUESTIONS {
            return self.exchange.answer(id, crate::questions::unattributed(&method));
        }
        let target = &self.session.link.target;
        let own = self.options.and_then(|options| options.handlers.as_ref());
        let question = Question::new(target, self.caller.cloned(), method, params);
        let answer = own.unwrap_or(&target.shared().handlers).answer(question);
        self.questions.push(OpenQuestion { id, answer, is_loose });
    }
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        for mail in self.asker.take().into_iter().flat_map(|asker| asker.leave(false)) {
            self.hand_over(mail);
        }
        for OpenQuestion { id, answer, is_loose } in std::mem::take(&mut self.questions) {
            if is_loose { self.hand_over(Mail::Open(id, answer)) } else { self.give_up(id) }
        }
    }
}
