//! The host's handlers for servers' questions, which the gateway's clients answer.

use std::future::ready;

use mcp_host::protocol::BoxFuture;
use mcp_host::{Handlers, Question, RpcError};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::protocol::Capabilities;

pub(crate) type Answer = Result<Box<RawValue>, RpcError>;

/// Hands `ask` the questions that the client can answer, and refuses the others.
pub(crate) fn relays(
    can: &Capabilities,
    ask: impl Fn(Question) -> BoxFuture<'static, Answer> + Clone + Send + Sync + 'static,
) -> Handlers {
    let mut handlers = refusals();
    if can.form {
        handlers = handlers.form(ask.clone());
    }
    if can.url {
        handlers = handlers.url(ask.clone());
    }
    if can.sampling {
        handlers = handlers.sampling(ask.clone());
    }
    if can.roots {
        handlers = handlers.roots(ask);
    }
    handlers
}

pub(crate) fn no_answer() -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, "the client gave no answer")
}

/// Answers for a client that can't. A legacy server is told of every capability, because its
/// session begins before the gateway knows which clients will use it.
pub(crate) fn refusals() -> Handlers {
    let decline = |_| ready(Ok(json!({"action": "decline"})));
    let no_model =
        || RpcError::new(RpcError::METHOD_NOT_FOUND, "the client does not offer sampling");
    Handlers::new()
        .form(decline)
        .url(decline)
        .sampling(move |_| ready(Err::<Value, _>(no_model())))
        .roots(|_| ready(Ok(json!({"roots": []}))))
}
