//! Who is asked about a call, and what counts as a yes.

#[cfg(feature = "http")]
mod service;

use std::future::ready;
use std::sync::Arc;

use mcp_host::protocol::ElicitationModes;
use mcp_host::{BoxFuture, Error, ErrorKind, Holder, Invocation, Limiter, RawObject};
use mcp_host_rules::Approval;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::call::Call;

/// Well below the host's bound on intercepted requests, so that those who wait hold up no others.
const WAITING: usize = 256;

/// An approver's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Verdict {
    approved: bool,
    pub(crate) by: Option<String>,
    reason: Option<String>,
}

impl Verdict {
    /// The call goes ahead.
    pub fn approve() -> Self {
        Self { approved: true, by: None, reason: None }
    }

    /// The call is denied.
    pub fn refuse() -> Self {
        Self { approved: false, ..Self::approve() }
    }

    /// Who decided, for the audit log.
    pub fn by(self, by: impl Into<String>) -> Self {
        Self { by: Some(by.into()), ..self }
    }

    /// What a refused caller is told.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// What the caller's answer to the form means.
    pub(crate) fn of_form(answer: Option<&RawValue>) -> Self {
        let answer = answer.and_then(RawObject::parse).unwrap_or_default();
        match answer.get_as::<String>("action").as_deref() {
            Some("accept") => Self::approve().by("client"),
            _ => Self::refuse().reason("the client declined the form, or can't show one"),
        }
    }

    /// Why the call may not go ahead, if it may not.
    pub(crate) fn refusal(&self) -> Option<String> {
        match &self.reason {
            _ if self.approved => None,
            Some(reason) => Some(format!("it was not approved: {reason}")),
            None => Some("it was not approved".to_owned()),
        }
    }
}

type Answer = BoxFuture<'static, Verdict>;

#[derive(Clone)]
pub(crate) struct Approvers {
    pub(crate) handler: Option<Arc<dyn Fn(Call) -> Answer + Send + Sync>>,
    pub(crate) asks_callers: bool,
    waiting: Limiter,
    #[cfg(feature = "http")]
    connector: mcp_host::HttpConnector,
}

impl Default for Approvers {
    fn default() -> Self {
        Self {
            handler: None,
            asks_callers: false,
            waiting: Limiter::new(WAITING),
            #[cfg(feature = "http")]
            connector: mcp_host::HttpConnector::new(),
        }
    }
}

impl Approvers {
    /// Whether the one to ask is the caller, and takes a form back as `input_required`.
    pub(crate) fn can_ask_in_round(&self, invocation: &Invocation, settings: &Approval) -> bool {
        let capabilities = invocation.capabilities().and_then(RawObject::parse).unwrap_or_default();
        let has_form = ElicitationModes::of(&capabilities).form;
        let is_callers = self.asks_callers && self.handler.is_none() && settings.url.is_none();
        is_callers && has_form && invocation.returns_input()
    }

    pub(crate) async fn ask(
        &self,
        invocation: &mut Invocation<'_>,
        call: Call,
        settings: &Approval,
    ) -> Result<Verdict, Error> {
        let caller = format!("{:?} {:?}", call.agent, call.user);
        let _place = self.waiting.try_acquire(Holder::agent(Some(&caller))).ok_or_else(|| {
            let message = format!("too many calls wait for approval; the limit is {WAITING}");
            Error::new(ErrorKind::Overloaded, message)
        })?;
        let deadline = Instant::now() + settings.timeout;
        Ok(match timeout_at(deadline, self.answer(invocation, call, settings)).await {
            // A call that the gateway has parked is not polled, and finds a late answer first.
            Ok(verdict) if Instant::now() <= deadline => verdict,
            _ => {
                let waited = humantime::format_duration(settings.timeout);
                Verdict::refuse().reason(format!("no answer came within {waited}"))
            }
        })
    }

    fn answer(&self, invocation: &Invocation, call: Call, settings: &Approval) -> Answer {
        let refused = |why| Box::pin(ready(Verdict::refuse().reason(why)));
        match (&self.handler, &settings.url) {
            (Some(handler), _) => handler(call),
            #[cfg(feature = "http")]
            (None, Some(url)) => {
                let headers = settings.headers.clone();
                Box::pin(service::ask(self.connector.clone(), url.clone(), headers, call))
            }
            #[cfg(not(feature = "http"))]
            (None, Some(_)) => refused("`approval.url` needs the feature `http`"),
            (None, None)
                if self.asks_callers
                    && let Some(answer) = form(invocation, &call) =>
            {
                answer
            }
            (None, None) => refused("there is nobody to ask"),
        }
    }
}

fn form(invocation: &Invocation, call: &Call) -> Option<Answer> {
    let answer = invocation.ask_form(to_raw_value(&form_params(call)).ok()?)?;
    Some(Box::pin(async { Verdict::of_form(answer.await.ok().as_deref()) }))
}

pub(crate) fn form_params(call: &Call) -> Value {
    json!({"message": call.to_string(), "requestedSchema": {"type": "object", "properties": {}}})
}
