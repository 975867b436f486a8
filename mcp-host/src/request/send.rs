//! One attempt, on a connection that has been checked out.

use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::RawObject;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::route::Routed;
use super::{Action, Response, TaskUse};
use crate::client::{Failure, Hook, PendingRequest, Request, Signed, timed_out};
use crate::identity::HeaderSource;
use crate::model::json::member;
use crate::model::{Error, ErrorKind, Item, ItemKind, Step, Task, Tool, classify};
use crate::pool::Pooled;
use crate::upstream::{Connection, Freshness, Sender, Subscribed};

pub(super) async fn send(
    routed: &mut Routed<'_>,
    sender: &Arc<Sender>,
    connection: &Pooled<Connection>,
) -> Result<Response, Failure> {
    Ok(match routed.operation.action.clone() {
        Action::Send { is_raw } => {
            let result = send_message(routed, sender, connection).await;
            if result.as_ref().err().is_none_or(|failure| failure.error.kind() == ErrorKind::Rpc) {
                connection.note_served();
            }
            let result = result?;
            if let Some(task) = created_task(routed, connection, &result) {
                let task = Task::parse(routed.upstream.id(), task, &sender.scrubber())?;
                connection.client.claim_task(task.id(), routed.caller.party());
                return Ok(Response::Task(Box::new(task)));
            }
            let is_final = is_raw && member(&result, "resultType") != Some("input_required");
            Response::Result(if is_final { Step::Complete(result) } else { classify(result)? })
        }
        Action::List(kind) => Response::List(connection.list(kind, sender).await?),
        Action::Find { kind, freshness, by_catalogue_name } => Response::Item(
            find(routed, sender, connection, kind, freshness, by_catalogue_name).await?,
        ),
        Action::Resume(task) => {
            connection.client.claim_task(task.id(), routed.caller.party());
            Response::Task(task)
        }
        Action::Connect => {
            if connection.is_watched() {
                connection.follow_changes().await;
            }
            Response::Connected(Box::pin(connection.own_info(sender)).await?)
        }
        Action::Ping => {
            let (client, params) = (&connection.client, RawObject::default());
            let (request, timeouts) =
                (Request::new(client.revision().ping, &params), routed.timeouts());
            Response::Result(Step::Complete(
                Box::pin(client.request(&request, sender.clone(), timeouts)).await?,
            ))
        }
        Action::Subscribe(updates) => {
            let subscribed =
                Box::pin(Subscribed::open(connection, sender, routed.name(), &updates));
            Response::Subscribed(Box::new(subscribed.await?))
        }
    })
}

async fn send_message(
    routed: &mut Routed<'_>,
    sender: &Arc<Sender>,
    connection: &Connection,
) -> Result<Box<RawValue>, Failure> {
    let tool = match routed.operation.called_tool() {
        Some(_) => Some(Tool(
            find(routed, sender, connection, ItemKind::Tool, Freshness::Any, false).await?,
        )),
        None => None,
    };
    check_sendable(routed, tool.as_ref())?;
    if !routed.record.is_sent() {
        record_sending(routed, sender);
    }
    // In two steps, so that what goes into the message is not kept in the future of every call.
    let signed = connection.client.sign(connection.client.revision(), &**sender).await?;
    let mut pending = start(routed, sender, connection, tool, signed);
    pending.result(routed.timeouts()).await
}

/// Whether what was judged still holds, now that the tool's definition is at hand.
fn check_sendable(routed: &Routed<'_>, tool: Option<&Tool>) -> Result<(), Error> {
    // The list has the filters that are in force now, and the request's own snapshot may have others.
    if tool.is_some_and(|it| !routed.server.allows_tool(it.name(), it.raw().get())) {
        return Err(routed.not_listed(ItemKind::Tool, None, false));
    }
    if let Some((judged, tool)) = routed.judged_tool.as_ref().zip(tool)
        && judged.raw().get() != tool.raw().get()
    {
        let message =
            "the tool's definition changed after the call was checked, so it was not sent";
        return Err(routed.upstream.error(ErrorKind::Protocol, message));
    }
    if let Some((check, tool)) = routed.operation.tool_check.as_ref().zip(tool)
        && let Err(objection) = check(tool)
    {
        let error = routed.upstream.error(ErrorKind::Usage, objection.message());
        return Err(error.with(|details| details.rpc = Some(objection)));
    }
    if routed.upstream.retired.is_cancelled() && !routed.is_answering {
        return Err(Error::replaced());
    }
    Ok(())
}

fn start(
    routed: &mut Routed<'_>,
    sender: &Arc<Sender>,
    connection: &Connection,
    tool: Option<Tool>,
    signed: Signed,
) -> PendingRequest {
    let (operation, caller) = (&*routed.operation, routed.caller.details());
    let of_handlers =
        operation.observer.handlers.as_ref().filter(|_| operation.capabilities.is_none());
    let of_handlers = of_handlers.map(|handlers| handlers.capabilities());
    let (client, is_legacy) = (&connection.client, connection.client.revision().has_session);
    let mut params = &operation.params;
    let mut capabilities = operation
        .capabilities
        .as_deref()
        .or(of_handlers.as_deref())
        .or(caller.capabilities.as_deref());
    let (mut as_task, with_tasks);
    let allows_task = allows_task(routed, connection);
    let asks_for_task = is_legacy
        && allows_task
        && match tool.as_ref().and_then(Tool::task_support).as_deref() {
            Some("required") => true,
            Some("optional") => operation.task_use != TaskUse::IfRequired,
            _ => false,
        };
    if asks_for_task {
        as_task = params.clone();
        as_task.set("task", RawObject::default().to_raw());
        params = &as_task;
    } else if !is_legacy && (allows_task || operation.task_id.is_some()) {
        with_tasks = client.with_tasks(capabilities);
        capabilities = Some(&with_tasks);
    }
    let request = Request {
        subject: operation.subject(),
        arguments: operation.arguments.as_deref(),
        meta: Some(&routed.meta),
        tool: tool.as_ref(),
        capabilities,
        log_level: operation.observer.on_log.as_ref().map(|(level, _)| *level),
        party: Some(routed.caller.party()),
        ..Request::new(&operation.method, params)
    };
    let pending =
        PendingRequest::start(client, client.revision(), &request, signed, sender.clone());
    if asks_for_task {
        routed.task_progress = Some(pending.keep_progress());
    }
    pending
}

fn allows_task(routed: &Routed<'_>, connection: &Connection) -> bool {
    let operation = &routed.operation;
    operation.called_tool().is_some()
        && operation.task_use != TaskUse::Never
        && connection.info.has_tasks()
}

/// The task, if the server has answered with one in place of a result.
fn created_task<'a>(
    routed: &Routed<'_>,
    connection: &Connection,
    result: &'a RawValue,
) -> Option<&'a RawValue> {
    if routed.task_progress.is_some() {
        member(result, "task").flatten()
    } else if allows_task(routed, connection) && member(result, "resultType") == Some("task") {
        Some(result)
    } else {
        None
    }
}

/// The item that the request names. One that the server does not list is refused.
async fn find(
    routed: &Routed<'_>,
    sender: &Sender,
    connection: &Connection,
    kind: ItemKind,
    freshness: Freshness,
    by_catalogue_name: bool,
) -> Result<Arc<Item>, Failure> {
    let name = routed.name();
    let lookup = connection.look_up(kind, freshness, sender, |list| match by_catalogue_name {
        true => list.items.iter().find(|item| item.catalogue_name == name),
        false => list.get(name),
    });
    let found = match routed.operation.timeout {
        None => lookup.await?,
        Some(limit) => timeout(limit, lookup).await.map_err(|_| late(routed, kind, limit))??,
    };
    Ok(found.map_err(|list| routed.not_listed(kind, Some(&list), by_catalogue_name))?)
}

fn late(routed: &Routed<'_>, kind: ItemKind, limit: Duration) -> Error {
    timed_out(routed.upstream.id(), kind.terms().method, limit, "timeout")
}

fn record_sending(routed: &mut Routed<'_>, sender: &Sender) {
    let (server, changes) = (routed.upstream.id(), &sender.headers.changes);
    for name in &changes.dropped {
        tracing::warn!(
            "server `{server}`: header `{name}` was left out, since the caller gave no value for it"
        );
    }
    if routed.caller.details().headers.source != HeaderSource::None
        && routed.server.endpoint().url().is_some()
    {
        routed.upstream.agent.tracer.headers_applied(server, routed.record, changes);
    }
    routed.record.sending(routed.operation.arguments.as_deref());
}
