//! `input_required`: a modern server's way to ask questions, between two rounds of one request.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::json::{is_always, member};
use super::{Error, ErrorKind};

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
}

impl fmt::Debug for InputRequired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputRequired").finish_non_exhaustive()
    }
}

/// Tells a final result from an interim one, as a rule without parsing it.
pub(crate) fn classify(result: Box<RawValue>) -> Result<Step<Box<RawValue>>, Error> {
    static RESULT_TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""resultType""#));
    if !result.get().starts_with('{') {
        return Err(Error::new(ErrorKind::Protocol, "its result is not a JSON object"));
    }
    if is_always(&result, &RESULT_TYPE, r#""complete""#) {
        return Ok(Step::Complete(result));
    }
    match member::<String>(&result, "resultType").as_deref() {
        None | Some("complete") => Ok(Step::Complete(result)),
        Some("input_required") => Ok(Step::InputRequired(InputRequired(result))),
        Some(_) => Err(Error::new(ErrorKind::Protocol, "its result has an unknown `resultType`")),
    }
}
