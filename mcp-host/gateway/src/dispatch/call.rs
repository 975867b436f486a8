//! Calls, prompts and reads: the requests during which a server may report and ask.

use std::sync::Arc;

use mcp_host::protocol::RpcError;
use mcp_host::{
    Caller, ErrorKind, PromptResult, RawObject, ResourceResult, Server, Step, ToolResult,
};
use serde_json::json;
use serde_json::value::RawValue;

use super::parking::{self, State};
use super::relay::{Ending, Event, Flight};
use super::{Client, Dispatcher, Failure, Method, Request, asking, mirrored, results, wire};

impl Dispatcher {
    pub(super) async fn call(
        self: &Arc<Self>,
        request: Request,
        client: &Client,
    ) -> Result<String, Failure> {
        let caller = &client.caller;
        let mut flight =
            match request.request_state.as_deref().filter(|_| request.is_modern).map(State::read) {
                Some(State::Parked(ticket)) => {
                    match self.parking.resume(ticket, &request, caller)? {
                        parking::Resumed::Answered(flight) => flight,
                        parking::Resumed::AskAgain(result) => return Ok(result),
                    }
                }
                Some(State::Upstream(state)) => self.launch(&request, Some(state), caller).await?,
                None => self.launch(&request, None, caller).await?,
            };
        loop {
            let message = match flight.next().await {
                Event::End(ending) => return conclude(ending, &request),
                Event::Question(question, answerer, _) if request.is_modern => {
                    return self.park(flight, &question, answerer, &request, caller);
                }
                Event::Question(question, answerer, keeper) => {
                    // Boxed, to keep the future of every call small.
                    if let Some(asked) = Box::pin(asking::ask(client, &question, answerer)).await {
                        let _ = keeper.send(asked);
                    }
                    continue;
                }
                Event::Progress(progress) => request.progress_token.as_deref().map(|token| {
                    let params = Tokened { progress_token: token, progress };
                    wire::notification("notifications/progress", &params)
                }),
                Event::Log(message) => {
                    let is_wanted = request.log_level.is_some_and(|level| message.level() >= level);
                    is_wanted.then(|| wire::notification("notifications/message", &message))
                }
            };
            if let Some(message) = message {
                let _ = client.outbox.send(message).await;
            }
        }
    }

    async fn launch(
        &self,
        request: &Request,
        state: Option<&str>,
        caller: &Caller,
    ) -> Result<Flight, Failure> {
        let (subject, arguments) = (request.subject()?, &request.arguments);
        Ok(match request.method {
            Method::CallTool => {
                let server = self.sole_server(caller)?;
                check_parameters(request, server.as_ref(), caller).await?;
                let call = match server {
                    Some(server) => server.call(subject, arguments),
                    None => caller.call(subject, arguments),
                };
                Flight::new(resumed(call, state, request), ToolResult::into_raw, request)
            }
            Method::GetPrompt => {
                let (server, name) = Box::pin(self.locate_prompt(subject, caller)).await?;
                let get = server.get_prompt(&name, arguments);
                Flight::new(resumed(get, state, request), PromptResult::into_raw, request)
            }
            _ => {
                let read =
                    Box::pin(self.locate_resource(subject, caller)).await?.read_resource(subject);
                Flight::new(resumed(read, state, request), ResourceResult::into_raw, request)
            }
        })
    }

    /// The server of a prompt, and the name that it knows it by.
    async fn locate_prompt(
        &self,
        name: &str,
        caller: &Caller,
    ) -> Result<(Server, String), Failure> {
        if let Some(server) = self.sole_server(caller)? {
            return Ok((server, name.to_owned()));
        }
        let prompt = caller.prompt(name).await?;
        Ok((caller.server(prompt.server_id())?, prompt.name().to_owned()))
    }

    pub(super) async fn complete(
        &self,
        request: &Request,
        caller: &Caller,
    ) -> Result<String, Failure> {
        let mut params: RawObject = request.params()?;
        let unnamed = || Failure::invalid_params("`ref` must name a prompt or a resource");
        let mut reference: serde_json::Map<_, _> = params.get_as("ref").ok_or_else(unnamed)?;
        let member = |key| reference.get(key).and_then(serde_json::Value::as_str);
        let server = match (member("type"), member("name"), member("uri")) {
            (Some("ref/prompt"), Some(name), _) => {
                let (server, name) = self.locate_prompt(name, caller).await?;
                reference.insert("name".into(), name.into());
                server
            }
            (Some("ref/resource"), _, Some(uri)) => self.locate_resource(uri, caller).await?,
            _ => return Err(unnamed()),
        };
        params.insert("ref", &reference).map_err(|_| unnamed())?;
        // The gateway declares completions for all its servers.
        let result = match server.connect().await?.offers("completions") {
            true => server.complete(params).await?.into_raw(),
            false => wire::raw(&json!({"completion": {"values": []}})),
        };
        Ok(if request.is_modern { results::complete(result) } else { wire::into_text(result) })
    }
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Tokened<'a> {
    progress_token: &'a RawValue,
    #[serde(flatten)]
    progress: mcp_host::Progress,
}

fn resumed<T>(
    upstream: mcp_host::Request<T>,
    state: Option<&str>,
    request: &Request,
) -> mcp_host::Request<T> {
    if request.is_modern && (state.is_some() || request.input_responses.is_some()) {
        return upstream.resume(state, &request.input_responses);
    }
    upstream
}

async fn check_parameters(
    request: &Request,
    server: Option<&Server>,
    caller: &Caller,
) -> Result<(), Failure> {
    let Some(stated) = &request.mirrored else { return Ok(()) };
    let tool = match server {
        Some(server) => server.tool(request.subject()?).await,
        None => caller.tool(request.subject()?).await,
    };
    match tool {
        Ok(tool) => {
            let arguments = request.arguments.as_deref().unwrap_or(RawValue::NULL);
            mirrored::check_parameters(stated, &tool, arguments)
        }
        // The call fails in the same way, and then the trace has it.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Refused) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn conclude(ending: Ending, request: &Request) -> Result<String, Failure> {
    Ok(match (ending?, request.is_modern, request.method) {
        (Step::InputRequired(input), ..) => parking::relayed(&input),
        (Step::Complete(result), true, Method::ReadResource) => results::cacheable(result),
        (Step::Complete(result), true, _) => results::complete(result),
        (Step::Complete(result), false, _) => results::for_legacy(result),
        _ => {
            let message = "its result is of an unknown type";
            return Err(Failure::of_kind(ErrorKind::Protocol, RpcError::INTERNAL_ERROR, message)
                .after_start());
        }
    })
}
