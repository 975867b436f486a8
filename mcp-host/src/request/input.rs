//! `input_required`: a modern server's way to ask questions, between two rounds of one request.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use crate::connection::{Options, Target};
use crate::json::{is_always, member, to_raw};
use crate::{Caller, Error, ErrorKind, Question, RawObject};

/// A server that asks nothing is being polled, so each such round waits this much longer.
const POLL_STEP: Duration = Duration::from_millis(50);

/// How far [`Request::step`](crate::Request::step) got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step<T> {
    /// The final result.
    Complete(T),
    /// The server needs input, to be given with [`Request::resume`](crate::Request::resume).
    InputRequired(InputRequired),
}

impl<T> Step<T> {
    /// Converts a final result, and leaves any other step as it is.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Complete(result) => Step::Complete(convert(result)),
            Self::InputRequired(input) => Step::InputRequired(input),
        }
    }
}

/// A server's interim result. It can be stored, and answered later or in another process.
#[derive(Clone)]
pub struct InputRequired(Box<RawValue>);

impl InputRequired {
    /// The questions: an object with `method` and `params` under each key.
    pub fn requests(&self) -> Option<&RawValue> {
        member(&self.0, "inputRequests").flatten()
    }

    /// The server's opaque state, to be handed back unchanged.
    pub fn request_state(&self) -> Option<String> {
        member(&self.0, "requestState")
    }

    /// The whole result, as the server sent it.
    pub fn raw(&self) -> &RawValue {
        &self.0
    }

    /// Asks the handlers, for the `round`th time in this request.
    pub(super) async fn answer(
        &self,
        round: usize,
        target: &Target,
        caller: &Caller,
        options: &Options,
    ) -> Result<Resumption, Error> {
        let limit = target.shared().limits.input_rounds;
        if round > limit {
            let message = format!("it asked for input more than {limit} times (`input_rounds`)");
            return Err(target.error(ErrorKind::Protocol, message));
        }
        let requests = self.requests().and_then(RawObject::parse).unwrap_or_default();
        if requests.iter().next().is_none() {
            sleep(POLL_STEP * (round - 1).min(20) as u32).await;
        }
        let max = target.max_timeout(options.timeout.unwrap_or(target.timeout()));
        let responses =
            timeout(max, ask_each(&requests, target, caller, options)).await.map_err(|_| {
                let message =
                    "its questions were not answered in time; raise `max_timeout` to wait longer";
                target.error(ErrorKind::Timeout, message)
            })??;
        Ok(Resumption::new(self.request_state().as_deref(), Some(responses.get())))
    }
}

async fn ask_each(
    requests: &RawObject<'_>,
    target: &Target,
    caller: &Caller,
    options: &Options,
) -> Result<Box<RawValue>, Error> {
    let handlers = options.handlers.as_ref().unwrap_or(&target.shared().handlers);
    let mut responses = RawObject::default();
    for (key, request) in requests.iter() {
        let method: String = member(request, "method").unwrap_or_default();
        let question =
            Question::new(target, Some(caller.clone()), method.clone(), member(request, "params"));
        let response = handlers.answer(question).await.map_err(|refusal| {
            let message =
                format!("it asked `{method}`, which was not answered: {}", refusal.message());
            target.error(ErrorKind::Unanswered, target.scrubber(caller.values()).excerpt(&message))
        })?;
        responses.set(key, response);
    }
    Ok(responses.to_raw())
}

impl fmt::Debug for InputRequired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputRequired").finish_non_exhaustive()
    }
}

/// The members that a later round adds to the request's parameters, each after a comma.
pub(super) struct Resumption(String);

impl Resumption {
    pub(super) fn new(request_state: Option<&str>, responses: Option<&str>) -> Self {
        let responses = responses.filter(|responses| *responses != "{}");
        let responses = responses.map(|responses| format!(r#","inputResponses":{responses}"#));
        let state = request_state.map(|state| format!(r#","requestState":{}"#, to_raw(state)));
        Self(responses.into_iter().chain(state).collect())
    }

    pub(super) fn members(&self) -> &str {
        &self.0
    }
}

/// Tells a final result from an interim one, as a rule without parsing it.
pub(super) fn classify(
    result: Box<RawValue>,
    target: &Target,
) -> Result<Step<Box<RawValue>>, Error> {
    static RESULT_TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""resultType""#));
    if !result.get().starts_with('{') {
        return Err(target.error(ErrorKind::Protocol, "its result is not a JSON object"));
    }
    if is_always(&result, &RESULT_TYPE, r#""complete""#) {
        return Ok(Step::Complete(result));
    }
    match member::<String>(&result, "resultType").as_deref() {
        None | Some("complete") => Ok(Step::Complete(result)),
        Some("input_required") => Ok(Step::InputRequired(InputRequired(result))),
        Some(_) => Err(target.error(ErrorKind::Protocol, "its result has an unknown `resultType`")),
    }
}
