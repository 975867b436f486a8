//! Calls, prompts, reads and completions: the requests that go to one server.

use mcp_host::protocol::RpcError;
use mcp_host::{ErrorKind, PromptResult, RawObject, ResourceResult, Server, Step, ToolResult};
use serde_json::json;
use serde_json::value::RawValue;

use super::client::Client;
use super::resources;
use crate::protocol::{Failure, Method, Request, mirrored, results, wire};
use crate::state::{Ending, Event, RequestState, Resumed, State, UpstreamCall};

pub(super) async fn call(request: &Request, client: &Client) -> Result<String, Failure> {
    let (State { parking, limits, .. }, caller) = (&*client.state, &client.caller);
    let state = request.request_state.as_deref().filter(|_| request.is_modern);
    let mut call = match state.map(RequestState::read) {
        Some(RequestState::Parked(ticket)) => match parking.resume(ticket, request, caller)? {
            Resumed::Answered(call) => call,
            Resumed::AskAgain(result) => return Ok(result),
        },
        Some(RequestState::Upstream(state)) => send(request, Some(state), client).await?,
        None => send(request, None, client).await?,
    };
    loop {
        match (call.next().await, &client.session) {
            (Event::End(ending), _) => return conclude(ending, request),
            (Event::Notification(message), _) => drop(client.outbox.send(message).await),
            (Event::Question(question, answerer, keeper), Some(session)) if !request.is_modern => {
                // Boxed, to keep the future of every call small.
                if let Some(open) = Box::pin(session.ask(&client.outbox, &question, answerer)).await
                {
                    let _ = keeper.send(open);
                }
            }
            (Event::Question(question, answerer, _), _) => {
                return parking.park(call, (&question, answerer), request, caller, limits);
            }
        }
    }
}

async fn send(
    request: &Request,
    state: Option<&str>,
    client: &Client,
) -> Result<UpstreamCall, Failure> {
    let (subject, arguments) = (request.subject()?, &request.arguments);
    Ok(match request.method {
        Method::CallTool => {
            let server = client.sole_server()?;
            check_parameters(request, server.as_ref(), client).await?;
            let call = match server {
                Some(server) => server.call(subject, arguments),
                None => client.caller.call(subject, arguments),
            };
            UpstreamCall::new(call, ToolResult::into_raw, request, state)
        }
        Method::GetPrompt => {
            let (server, name) = Box::pin(locate_prompt(subject, client)).await?;
            UpstreamCall::new(
                server.get_prompt(&name, arguments),
                PromptResult::into_raw,
                request,
                state,
            )
        }
        _ => {
            let server = Box::pin(resources::locate(subject, client)).await?;
            UpstreamCall::new(
                server.read_resource(subject),
                ResourceResult::into_raw,
                request,
                state,
            )
        }
    })
}

/// The server of a prompt, and the name that it knows it by.
async fn locate_prompt(name: &str, client: &Client) -> Result<(Server, String), Failure> {
    if let Some(server) = client.sole_server()? {
        return Ok((server, name.to_owned()));
    }
    let prompt = client.caller.prompt(name).await?;
    Ok((client.caller.server(prompt.server_id())?, prompt.name().to_owned()))
}

pub(super) async fn complete(request: &Request, client: &Client) -> Result<String, Failure> {
    let mut params: RawObject = request.params()?;
    let unnamed = || Failure::invalid_params("`ref` must name a prompt or a resource");
    let mut reference: serde_json::Map<_, _> = params.get_as("ref").ok_or_else(unnamed)?;
    let member = |key| reference.get(key).and_then(serde_json::Value::as_str);
    let server = match (member("type"), member("name"), member("uri")) {
        (Some("ref/prompt"), Some(name), _) => {
            let (server, name) = locate_prompt(name, client).await?;
            reference.insert("name".into(), name.into());
            server
        }
        (Some("ref/resource"), _, Some(uri)) => resources::locate(uri, client).await?,
        _ => return Err(unnamed()),
    };
    wire::set(&mut params, "ref", &reference);
    // The gateway declares completions for all its servers.
    let result = if server.connect().await?.offers("completions") {
        server.complete(params).await?.into_raw()
    } else {
        wire::raw(&json!({"completion": {"values": []}}))
    };
    conclude(Ok(Step::Complete(result)), request)
}

async fn check_parameters(
    request: &Request,
    server: Option<&Server>,
    client: &Client,
) -> Result<(), Failure> {
    let Some(stated) = &request.mirrored else { return Ok(()) };
    let tool = match server {
        Some(server) => server.tool(request.subject()?).await,
        None => client.caller.tool(request.subject()?).await,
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
    let result = match ending? {
        Step::Complete(result) => result,
        Step::InputRequired(input) => return Ok(RequestState::relay(&input)),
        _ => {
            let message = "its result is of an unknown type";
            return Err(Failure::of_kind(ErrorKind::Protocol, RpcError::INTERNAL_ERROR, message)
                .after_start());
        }
    };
    let result = RawObject::parse(&result).unwrap_or_default();
    Ok(match request.method {
        _ if !request.is_modern => results::for_legacy(result),
        Method::ReadResource => results::cacheable(result),
        _ => results::complete(result),
    })
}
