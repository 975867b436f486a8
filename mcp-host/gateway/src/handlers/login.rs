//! Sends a user who has no login at a server to where they can connect their account.

use std::time::Duration;

use mcp_host::{Error, ErrorKind, LoginKind, ProtocolVersion, RpcError, Server};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::client::Client;
use crate::protocol::{Failure, Method, Request, results, url_elicitation, wire};
use crate::state::{Elicitation, RequestState};

/// The tool that is listed for a server whose own tools can't be, until the user has connected.
const STAND_IN: &str = "connect_account";
/// The official clients wait 60 s for an answer, and come back ten times.
const ROUND_TIME: Duration = Duration::from_secs(40);
const ROUNDS: u8 = 8;
const POLL: Duration = Duration::from_millis(500);
/// Sets our elicitations apart from a server's.
const ID_PREFIX: &str = "mcp-host.connect.";

/// The `requestState` of a call whose user is at the connect page. It needs no seal, since it says
/// only how long to wait.
#[derive(Serialize, Deserialize)]
struct Waiting {
    server_id: String,
    /// See [`login_mark`].
    mark: Option<String>,
    round: u8,
}

impl Waiting {
    fn of(request: &Request) -> Option<Self> {
        let state = request.request_state.as_deref().filter(|_| request.is_modern())?;
        let RequestState::Connecting(state) = RequestState::read(state) else { return None };
        serde_json::from_str(state).ok()
    }
}

/// Whether [`before_call`] may have something to do.
pub(super) fn concerns(request: &Request, client: &Client) -> bool {
    client.caller.identity().user().is_some()
        && (request.request_state.is_some() || may_call_stand_in(request))
}

/// Whether `error` is for want of a login, and the user has somewhere to go for it.
pub(super) fn can_be_mended(error: &Error, client: &Client) -> bool {
    error.needs_user_login() && (error.login_url().is_some() || client.connect_page.is_ok())
}

/// Waits while the user is at the connect page, and gives the result if the call is of a stand-in.
pub(super) async fn before_call(
    request: &Request,
    client: &Client,
) -> Result<Option<String>, Failure> {
    if let Some(Waiting { server_id, mark, .. }) = Waiting::of(request) {
        let server = client.caller.server(&server_id)?;
        if request.input_responses.as_deref().is_some_and(url_elicitation::is_declined) {
            let message = "the user declined to connect their account";
            let failure = Failure::of_kind(ErrorKind::Auth, RpcError::INTERNAL_ERROR, message);
            let url = login_url(&server_id, None, client).await;
            return Err(explain(failure.with_member("server", server_id), url));
        }
        let logging_in = async {
            while login_mark(&server, client).await == mark {
                sleep(POLL).await;
            }
        };
        let _ = client.draining.run_until_cancelled(timeout(ROUND_TIME, logging_in)).await;
    }
    let Some(server) = stand_in_server(request, client) else { return Ok(None) };
    if server.tools().await?.iter().any(|tool| tool.name() == STAND_IN) {
        return Ok(None);
    }
    let text = format!("Nothing is left to connect at `{}`. List the tools again.", server.id());
    Ok(Some(results::for_model(
        &wire::raw(&json!({"content": [{"type": "text", "text": text}]})),
        request.version,
    )))
}

/// Answers a request that has failed with `error`, for want of its user's login.
pub(super) async fn ask(
    error: Error,
    request: &Request,
    client: &Client,
) -> Result<String, Failure> {
    let server = client.caller.server(error.server_id().unwrap_or_default())?;
    let server_id = server.id();
    let has_rounds =
        matches!(request.method, Method::CallTool | Method::GetPrompt | Method::ReadResource);
    // After an elicitation, the client sends the request again.
    let may_elicit = request.capabilities.url && !error.may_have_run();
    let mut state = None;
    if may_elicit && request.is_modern() && has_rounds {
        let mark = login_mark(&server, client).await;
        let earlier =
            Waiting::of(request).filter(|it| it.server_id == server_id && it.mark == mark);
        let round = earlier.map_or(0, |earlier| earlier.round.saturating_add(1));
        let waiting = Waiting { server_id: server_id.into(), mark, round };
        let waiting = RequestState::connecting(&wire::text(&waiting));
        match round {
            0 => state = Some(waiting),
            1..ROUNDS => return Ok(results::input_required(&waiting, &[])),
            _ => {}
        }
    }

    let url = login_url(server_id, error.login_url(), client).await;
    let failure = explain(Failure::from(error.clone()), url.clone());
    if let Ok(url) = url {
        let message = format!("Connect your account at {server_id}, so that it can be used.");
        let mut page = json!({"mode": "url", "url": url, "message": message});
        if let Some(state) = state {
            return Ok(results::input_required(
                &state,
                &[("elicitation/create", wire::raw(&page))],
            ));
        }
        if let Some(session) = &client.session
            && may_elicit
            && request.version == ProtocolVersion::V2025_11_25
        {
            let id = format!("{ID_PREFIX}{}", wire::random_id());
            page["elicitationId"] = id.as_str().into();
            session.expect_completion(Elicitation::new(&client.caller, server_id, id));
            let failure = failure.with_code(url_elicitation::REQUIRED);
            return Err(failure.with_member("elicitations", [page]));
        }
    }
    // Clients show a model results, and often keep errors from it.
    let is_search = client.state.search.is_some() && request.is_for_search();
    if is_search || stand_in_server(request, client).is_some() {
        return Ok(results::for_model(
            &results::tool_error(failure.into_error().message()),
            request.version,
        ));
    }
    Err(failure)
}

/// Tells a legacy client of the logins that it has sent its user to, and that are now there.
pub(super) async fn announce_completions(client: &Client) {
    let Some(session) = &client.session else { return };
    for elicitation in session.open_elicitations() {
        if elicitation.id.starts_with(ID_PREFIX)
            && let Ok(server) = client.caller.server(&elicitation.server_id)
            && server.is_logged_in().await.unwrap_or(false)
            && session.take_completion(&elicitation)
        {
            let _ = client.outbox.send(url_elicitation::completion(&elicitation.id)).await;
        }
    }
}

/// The definition of a server's stand-in. Every word is in a model's context.
pub(super) fn stand_in(server_id: &str, name: &str) -> Box<RawValue> {
    let description = format!(
        "The tools of `{server_id}` appear once the user has connected their account there. Call \
         this when they are needed, and give the user any link that it returns."
    );
    wire::raw(&json!({
        "name": name,
        "title": format!("Connect {server_id}"),
        "description": description,
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": true},
    }))
}

pub(super) fn stand_in_name(server: &Server, client: &Client) -> String {
    match client.state.only_server {
        Some(_) => STAND_IN.into(),
        None => server.catalogue_name(STAND_IN),
    }
}

fn may_call_stand_in(request: &Request) -> bool {
    request.method == Method::CallTool && request.subject().is_ok_and(|it| it.contains(STAND_IN))
}

fn stand_in_server(request: &Request, client: &Client) -> Option<Server> {
    let name = request.subject().ok().filter(|_| may_call_stand_in(request))?;
    let server = client.sole_server().ok()?.or_else(|| client.caller.server_of(name).ok())?;
    let has_one = server.login_kind() != LoginKind::None && name == stand_in_name(&server, client);
    has_one.then_some(server)
}

/// `None` while there is no login. Otherwise it changes with a new one, as for a further scope.
async fn login_mark(server: &Server, client: &Client) -> Option<String> {
    if !server.is_logged_in().await.ok()? {
        return None;
    }
    client.state.logins.mark(&client.caller).await.ok()
}

/// The application's own address if it has one, or else a link. The error says why there is none.
async fn login_url(server_id: &str, own: Option<&str>, client: &Client) -> Result<String, String> {
    if let Some(own) = own {
        return Ok(own.to_owned());
    }
    let (page, caller) = (client.connect_page.clone()?, &client.caller);
    let Some((agent_id, user)) = caller.agent_id().zip(caller.identity().user()) else {
        return Ok(page.to_string());
    };
    match client.state.logins.make_link(agent_id, user, server_id).await {
        Ok(Some(id)) => Ok(format!("{page}/link/{id}")),
        Ok(None) => Ok(page.to_string()),
        Err(error) => Err(format!("no link can be made now: {error}")),
    }
}

fn explain(failure: Failure, url: Result<String, String>) -> Failure {
    match url {
        Ok(url) => failure.and(&format!("to connect, open {url}")).with_member("login_url", url),
        Err(reason) => failure.and(&reason),
    }
}
