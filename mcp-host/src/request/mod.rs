//! Calls, reads, prompts and completions: the requests that take options, and during which a server
//! may ask for input.

mod input;
mod send;

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;
use std::time::Duration;

pub use input::{InputRequired, Step};
use mcp_host_core::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::input::Resumption;
use self::send::{Job, Kind, Subject};
use crate::caller::admission;
use crate::{
    Caller, Completion, Error, ErrorKind, Handlers, LogLevel, LogMessage, Progress, PromptResult,
    RawObject, ResourceResult, Server, Tool, ToolResult,
};

/// A request that is sent when it is awaited. Dropping its future cancels it at the server.
///
/// It borrows nothing, so it can be spawned.
#[must_use = "a request is sent only when it is awaited"]
pub struct Request<T> {
    job: Job,
    wrap: fn(Box<RawValue>) -> T,
}

impl Request<ToolResult> {
    pub(crate) fn call(server: &Server, tool: &str, arguments: &impl Serialize) -> Self {
        let job = Job::new(Kind::Call, &server.caller, Subject::on(server, tool), arguments);
        Self { job, wrap: ToolResult::new }
    }

    pub(crate) fn composed_by<A: Serialize, E: fmt::Display>(
        mut self,
        compose: impl FnOnce(&Tool) -> Result<A, E> + Send + 'static,
    ) -> Self {
        *self.job.composer.get_mut() = Some(Box::new(|tool| {
            let unusable =
                |why: E| Error::of_server(ErrorKind::Usage, tool.server_id(), why.to_string());
            object(&compose(tool).map_err(unusable)?, "the arguments")
        }));
        self
    }

    pub(crate) fn call_in_catalogue(
        caller: &Caller,
        name: &str,
        arguments: &impl Serialize,
    ) -> Self {
        let job = Job::new(Kind::Call, caller, Subject::in_catalogue(caller, name), arguments);
        Self { job, wrap: ToolResult::new }
    }
}

impl Request<ResourceResult> {
    pub(crate) fn read(server: &Server, uri: &str) -> Self {
        let job = Job::new(Kind::Read, &server.caller, Subject::on(server, uri), &());
        Self { job, wrap: ResourceResult::new }
    }
}

impl Request<PromptResult> {
    pub(crate) fn prompt(server: &Server, prompt: &str, arguments: &impl Serialize) -> Self {
        let job = Job::new(Kind::Prompt, &server.caller, Subject::on(server, prompt), arguments);
        Self { job, wrap: PromptResult::new }
    }
}

impl Request<Completion> {
    pub(crate) fn complete(server: &Server, params: &impl Serialize) -> Self {
        let job = Job::new(Kind::Complete, &server.caller, Subject::on(server, ""), params);
        Self { job, wrap: Completion::new }
    }
}

impl<T> Request<T> {
    /// Makes the request for the caller in `metadata`, as
    /// [`AgentHandle::caller`](crate::AgentHandle::caller) would admit it. A refusal then becomes
    /// this request's error, and is traced under the tool's name. Only the headers are replaced:
    /// an identity or conversation that the request was made with stays.
    pub fn for_caller(mut self, metadata: &Value) -> Self {
        let admitted = admission::from_metadata(&self.job.caller.live().table(), metadata);
        if let Some(values) = self.job.check(admitted) {
            let caller = &mut self.job.caller;
            *caller = caller.with_values(values.known_as(caller.values()));
        }
        self
    }

    /// Overrides the server's `timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.job.options.timeout = Some(timeout);
        self
    }

    /// Reports the server's progress to `report`, which must not block.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.job.options.on_progress = Some(Arc::new(report));
        self
    }

    /// Reports the server's log messages about this request, from `level` up, to `report`, which
    /// must not block. A legacy server has one level for its whole session, which
    /// [`server_log_level`](crate::HostBuilder::server_log_level) sets.
    pub fn on_log(
        mut self,
        level: LogLevel,
        report: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> Self {
        self.job.options.log_level = Some(level);
        self.job.options.on_log = Some(Arc::new(report));
        self
    }

    /// Answers this request's questions with `handlers`, in place of the host's. A legacy server
    /// asks only what the host's handlers declared when its session began.
    pub fn handlers(mut self, handlers: Handlers) -> Self {
        self.job.options.handlers = Some(handlers);
        self
    }

    /// Declares these client capabilities to a modern server, in place of those of the handlers.
    /// This is for use with [`step`](Self::step), where someone else answers.
    pub fn capabilities(mut self, capabilities: impl Serialize) -> Self {
        self.job.options.capabilities = self.job.check(object(&capabilities, "the capabilities"));
        self
    }

    /// Adds members to the request's `_meta`, such as `traceparent`. The host's own, which are
    /// `progressToken` and those under `io.modelcontextprotocol/`, are left out.
    pub fn meta(mut self, meta: impl Serialize) -> Self {
        self.job.options.meta = self.job.check(object(&meta, "`_meta`")).map(|meta| {
            let mut meta = RawObject::read(&meta).unwrap_or_default();
            meta.retain(|key, _| {
                key != "progressToken" && !key.starts_with("io.modelcontextprotocol/")
            });
            meta.to_raw()
        });
        self
    }

    /// Continues after [`Step::InputRequired`]. The rest of the request must be as it was.
    /// `responses` is an object with a result under each key that was asked for, or `null`.
    pub fn resume(mut self, request_state: Option<&str>, responses: impl Serialize) -> Self {
        let responses = self.job.check(object(&responses, "the input responses"));
        self.job.resumption = Some(Resumption::new(request_state, responses.as_deref()));
        self
    }

    /// Sends the request, and hands `input_required` back rather than asking the handlers. A legacy
    /// server's questions still go to the handlers, since they can't be put off.
    pub async fn step(mut self) -> Result<Step<T>, Error> {
        Ok(self.job.run(false).await?.map(self.wrap))
    }
}

impl<T: 'static> IntoFuture for Request<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.job.run(true).await? {
                Step::Complete(result) => Ok((self.wrap)(result)),
                Step::InputRequired(_) => unreachable!("the handlers answer every round"),
            }
        })
    }
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.job.kind.method()).finish_non_exhaustive()
    }
}

/// `value` as a JSON object, with `null` standing for an empty one.
///
/// It is text because a `RawValue` is shrunk to fit, which costs a call more than writing it.
fn object(value: &impl Serialize, what: &str) -> Result<String, Error> {
    match serde_json::to_string(value) {
        Ok(json) if json.starts_with('{') => Ok(json),
        Ok(json) if json == "null" => Ok("{}".to_owned()),
        _ => Err(Error::new(ErrorKind::Usage, format!("{what} must be a JSON object"))),
    }
}
