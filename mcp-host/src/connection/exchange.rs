//! One request on a link: how it is written, and how it is cancelled if nobody waits for its end.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::HeaderValue;
use mcp_host_core::{
    Cause, Delivery, Message, Outgoing, ProtocolVersion, Replies, RequestId, RpcError, Secret,
    TransportError, headers,
};
use serde_json::json;
use serde_json::value::RawValue;

use super::fault::Attempted;
use super::link::Signed;
use super::{Fault, Link};
use crate::caller::Pass;
use crate::json::members_of;
use crate::{Handlers, LogLevel, LogMessage, Progress, Tool};

/// What a user may set on one request.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) timeout: Option<Duration>,
    pub(crate) on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) on_log: Option<Arc<dyn Fn(LogMessage) + Send + Sync>>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) handlers: Option<Handlers>,
    pub(crate) capabilities: Option<String>,
    pub(crate) meta: Option<Box<RawValue>>,
}

/// A request, before it has an id.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub(crate) method: &'static str,
    pub(crate) members: Members<'a>,
    /// The tool, prompt or resource, for `Mcp-Name`.
    pub(crate) name: Option<&'a str>,
    /// The tool and its arguments, for `Mcp-Param-*`.
    pub(crate) tool: Option<(&'a Tool, &'a str)>,
    /// Present for a user's own request, which also asks for progress.
    pub(crate) options: Option<&'a Options>,
}

/// The members of `params` other than `_meta`, as JSON without braces.
#[derive(Clone, Copy)]
pub(crate) enum Members<'a> {
    Whole(&'a str),
    /// This saves a call the copy of its arguments.
    Pieces(&'a [&'a str]),
}

impl<'a> Ask<'a> {
    pub(crate) fn new(method: &'static str, members: &'a str) -> Self {
        Self { method, members: Members::Whole(members), name: None, tool: None, options: None }
    }

    fn opens_connection(&self) -> bool {
        matches!(self.method, "initialize" | "server/discover")
    }
}

/// The `_meta` members that follow the revision in a modern request.
pub(crate) fn modern_meta(client_info: &str, capabilities: &str) -> String {
    format!(
        r#""io.modelcontextprotocol/clientInfo":{client_info},"io.modelcontextprotocol/clientCapabilities":{capabilities}"#
    )
}

/// A request in flight. Dropping it before its response cancels it at the server.
pub(crate) struct Exchange<'a> {
    link: &'a Arc<Link>,
    pass: &'a Pass,
    version: ProtocolVersion,
    method: &'static str,
    id: i64,
    token: Option<Secret>,
    replies: Replies,
    needs_cancelling: bool,
}

/// What came for a request.
pub(crate) enum Reply {
    Result(Box<RawValue>),
    /// A notification, or a request of the server's.
    Other(Message),
}

impl<'a> Exchange<'a> {
    pub(crate) async fn start(
        link: &'a Arc<Link>,
        version: ProtocolVersion,
        ask: &Ask<'_>,
        pass: &'a Pass,
    ) -> Result<Self, Fault> {
        Self::start_with(link, version, ask, pass, |_| {}).await
    }

    /// `before_sending` gets the id just before the server can see the request.
    pub(super) async fn start_with(
        link: &'a Arc<Link>,
        version: ProtocolVersion,
        ask: &Ask<'_>,
        pass: &'a Pass,
        before_sending: impl FnOnce(i64),
    ) -> Result<Self, Fault> {
        let id = link.next_id();
        let mut message = Outgoing::request(id, write_request(link, version, ask, id));
        let mut token = None;
        if link.target.carries_headers() {
            let signed = headers_for(link, version, ask, pass).await?;
            (message, token) = (message.with_headers(signed.headers), signed.token);
        }
        // On modern HTTP, closing the stream is the cancellation.
        let needs_cancelling =
            !(ask.opens_connection() || version.is_modern() && link.is_streamable());
        before_sending(id);
        let replies = link.send(message, &pass.caller);
        Ok(Self { link, pass, version, method: ask.method, id, token, replies, needs_cancelling })
    }

    pub(super) fn attempted(&self) -> Attempted<'_> {
        let (target, caller) = (&*self.link.target, &*self.pass.caller);
        Attempted { target, caller, method: self.method, token: self.token.as_ref() }
    }

    pub(super) fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<Reply, Fault>> {
        let message = ready!(self.replies.as_mut().poll_next(cx)).unwrap_or_else(|| {
            let message = "its reply ended without a response";
            Err(TransportError::new(Delivery::Unknown, Cause::Io, message))
        });
        Poll::Ready(match message {
            Ok(message) => self.read(message),
            Err(failure) => {
                // The server may still be at work on a request whose stream alone broke.
                self.needs_cancelling &=
                    failure.delivery() == Delivery::Unknown && failure.cause() != Cause::Closed;
                Err(self.attempted().transport_failed(failure))
            }
        })
    }

    fn read(&mut self, message: Message) -> Result<Reply, Fault> {
        self.link.log_received(&message, &self.pass.caller);
        let Message::Response { outcome, .. } = message else { return Ok(Reply::Other(message)) };
        self.needs_cancelling = false;
        outcome.map(Reply::Result).map_err(|error| self.attempted().rejected(&error))
    }

    pub(crate) async fn reply(&mut self) -> Result<Reply, Fault> {
        std::future::poll_fn(|cx| self.poll_reply(cx)).await
    }

    /// The result of a request that no caller stands behind, with no deadline of its own.
    pub(super) async fn result(mut self) -> Result<Box<RawValue>, Fault> {
        loop {
            match self.reply().await? {
                Reply::Result(result) => return Ok(result),
                Reply::Other(Message::Request { id, method, .. }) => {
                    self.answer(id, crate::questions::unattributed(&method));
                }
                Reply::Other(_) => {}
            }
        }
    }

    /// Answers a request that the server made during this one.
    pub(super) fn answer(&self, id: RequestId, outcome: Result<Box<RawValue>, RpcError>) {
        let response = Message::Response { id: Some(id), outcome };
        self.link.tell_later(self.version, response.to_json(), self.pass);
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if self.needs_cancelling {
            let params = json!({"requestId": self.id, "reason": "the client no longer waits"});
            let notice =
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
            self.link.tell_later(self.version, notice.to_string(), self.pass);
        }
    }
}

async fn headers_for(
    link: &Link,
    version: ProtocolVersion,
    ask: &Ask<'_>,
    pass: &Pass,
) -> Result<Signed, Fault> {
    let mut signed = link.sign(version, pass).await?;
    if ask.method == "initialize" {
        // No revision is agreed yet, and some servers refuse one that they don't know.
        signed.headers.remove(headers::PROTOCOL_VERSION);
    }
    if version.is_modern() {
        signed.headers.insert(headers::METHOD, HeaderValue::from_static(ask.method));
        if let Some(name) = ask.name {
            signed.headers.insert(headers::NAME, headers::encode_mirrored(name));
        }
        if let Some((tool, arguments)) = ask.tool {
            signed.headers.extend(tool.headers_for(arguments));
        }
    }
    Ok(signed)
}

/// Written by hand, since this is the hot path and every part is JSON already.
fn write_request(link: &Link, version: ProtocolVersion, ask: &Ask<'_>, id: i64) -> String {
    let shared = link.target.shared();
    let members = match &ask.members {
        Members::Whole(members) => std::slice::from_ref(members),
        Members::Pieces(pieces) => pieces,
    };
    let size: usize = members.iter().map(|piece| piece.len()).sum();
    let mut json = String::with_capacity(size + shared.modern_meta.len() + 192);
    let mut digits = itoa::Buffer::new();
    let id = digits.format(id);
    json.extend([r#"{"jsonrpc":"2.0","id":"#, id, r#","method":""#, ask.method]);
    json.push_str(r#"","params":{"#);
    json.extend(members.iter().copied().filter(|piece| !piece.is_empty()));
    if version.is_modern() || ask.options.is_some() {
        separate(&mut json).push_str(r#""_meta":{"#);
        if let Some(options) = ask.options {
            json.extend(options.meta.as_deref().map(members_of));
            separate(&mut json).extend([r#""progressToken":"#, id]);
        }
        if version.is_modern() {
            write_modern_meta(separate(&mut json), link, version, ask.options);
        }
        json.push('}');
    }
    json.push_str("}}");
    json
}

fn write_modern_meta(
    json: &mut String,
    link: &Link,
    version: ProtocolVersion,
    options: Option<&Options>,
) {
    let shared = link.target.shared();
    json.extend([r#""io.modelcontextprotocol/protocolVersion":""#, version.as_str(), "\","]);
    let handled = options.and_then(|options| options.handlers.as_ref()).map(Handlers::capabilities);
    match options
        .and_then(|options| options.capabilities.as_deref())
        .or(handled.as_deref().map(RawValue::get))
    {
        Some(capabilities) => json.push_str(&modern_meta(&shared.client_info, capabilities)),
        None => json.push_str(&shared.modern_meta),
    }
    if let Some(level) = options.and_then(|options| options.log_level) {
        json.extend([r#","io.modelcontextprotocol/logLevel":""#, level.as_str(), "\""]);
    }
}

/// Adds a comma, unless an object has only just been opened.
fn separate(json: &mut String) -> &mut String {
    if !json.ends_with('{') {
        json.push(',');
    }
    json
}
