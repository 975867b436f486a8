//! `call`, `read`, `prompt` and `request`: one request to one server.

use std::io::IsTerminal;
use std::time::Instant;

use console::style;
use mcp_host::config::Diagnostic;
use mcp_host::{ErrorKind, PromptMessage, RawObject, Request, Server, ServerState, ToolResult};
use serde::de::IgnoredAny;
use tracing::Level;

use super::target::ToolTarget;
use crate::args::{CallArgs, PromptArgs, ReadArgs, RequestArgs};
use crate::arguments::Untyped;
use crate::client::{self, Governance, Needs};
use crate::content::{self, Renderer};
use crate::context::Context;
use crate::dry_run;
use crate::failure::{Exit, Outcome, Problem};
use crate::input;
use crate::schema::Parameters;
use crate::ui::{self, Label, Progress};

pub(super) fn call(context: &Context, args: &CallArgs) -> Outcome {
    let arguments = Untyped::read(&args.arguments)?;
    let (likely_server, label) = (args.name.likely_server()?, args.name.label());
    let mut renderer = Renderer::new(&args.saving, label)?;
    let governance = if args.dry_run { Governance::DryRun } else { Governance::Enforced };
    client::run(context, Needs { governance, ..Needs::server(&likely_server) }, async |client| {
        let target = ToolTarget::find(client, &args.name)?;
        let parameters = match arguments.needs_types() {
            true => parameters(&target).await?,
            false => Parameters::default(),
        };
        let server = &target.server;
        let arguments = arguments.typed(&parameters).map_err(|cause| mistyped(server, cause))?;
        let result =
            send(context, server, target.call(arguments), format!("Calling {label}")).await?;
        let output = if args.dry_run {
            dry_run::report(&result, context.options.json)?
        } else if context.options.json {
            renderer.save_all(|| result.content());
            ui::json(&result)
        } else {
            text_of(&result, &mut renderer)
        };
        ui::print_async(output).await?;
        if result.is_error() && !context.options.json {
            ui::tell(Label::Error, &format!("tool `{label}` reported a failure"));
        }
        Ok(renderer.finish().max(if result.is_error() { Exit::ServerError } else { Exit::Done }))
    })
}

fn text_of(result: &ToolResult, renderer: &mut Renderer<'_>) -> String {
    let text = renderer.text(&result.content());
    if !text.is_empty() {
        return text;
    }
    if let Some(structured) = result.structured_content() {
        return ui::json(&structured);
    }
    let content =
        RawObject::parse(result.raw()).and_then(|it| it.get_as::<Vec<IgnoredAny>>("content"));
    if content.is_some() {
        return text;
    }
    tracing::warn!("the result has no `content` array, so it is shown as it was sent");
    ui::json(result)
}

/// A tool that can't be called has none. The call is left to be refused by the host, which knows
/// the cause and records it.
async fn parameters(target: &ToolTarget<'_>) -> Result<Parameters, Problem> {
    let _progress = Progress::start("Connecting");
    match target.tool().await {
        Ok(tool) => Ok(Parameters::of_schema(&tool.input_schema())),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::Denied | ErrorKind::Skipped | ErrorKind::Config => {
                Ok(Parameters::default())
            }
            _ => Err(error.into()),
        },
    }
}

pub(super) fn read(context: &Context, args: &ReadArgs) -> Outcome {
    let name = args.uri.rsplit(['/', ':']).find(|part| !part.is_empty()).unwrap_or_default();
    let mut renderer = Renderer::new(&args.saving, name.split(['.', '?']).next().unwrap_or(name))?;
    client::run(context, Needs::server(&args.server), async |client| {
        let server = client.server(&client.caller()?, &args.server)?;
        let result =
            send(context, &server, server.read_resource(&args.uri), "Reading".to_owned()).await?;
        let is_copy = args.saving.out.is_none() && !std::io::stdout().is_terminal();
        let output = match &result.contents()[..] {
            _ if context.options.json => {
                renderer.save_all(|| result.contents());
                ui::json(&result).into_bytes()
            }
            [only] if is_copy && let Some(bytes) = content::bytes(only)? => bytes,
            contents => renderer.text(contents).into_bytes(),
        };
        ui::print_async(output).await?;
        Ok(renderer.finish())
    })
}

pub(super) fn prompt(context: &Context, args: &PromptArgs) -> Outcome {
    let arguments = Untyped::read(&args.arguments)?;
    let mut renderer = Renderer::new(&args.saving, &args.name)?;
    client::run(context, Needs::server(&args.server), async |client| {
        let server = client.server(&client.caller()?, &args.server)?;
        let parameters = match server.prompt(&args.name).await {
            Ok(prompt) => Parameters::of_prompt(&prompt),
            // The request is denied too, and then the audit log has it.
            Err(error) if error.kind() == ErrorKind::Denied => Parameters::default(),
            Err(error) => return Err(explained(error, &server).into()),
        };
        let arguments = arguments.typed(&parameters).map_err(|cause| mistyped(&server, cause))?;
        let request = server.get_prompt(&args.name, arguments);
        let result = send(context, &server, request, format!("Getting {}", args.name)).await?;
        let output = if context.options.json {
            renderer.save_all(|| result.messages().iter().map(PromptMessage::content).collect());
            ui::json(&result)
        } else {
            let messages = result.messages().into_iter().map(|message| {
                let role = style(ui::inline(message.role()) + ":").cyan().bold();
                format!("{role}\n{}", renderer.text(&[message.content()]))
            });
            messages.collect::<Vec<_>>().join("\n")
        };
        ui::print_async(output).await?;
        Ok(renderer.finish())
    })
}

pub(super) fn any(context: &Context, args: &RequestArgs) -> Outcome {
    let params = args.params.as_deref().map(|source| input::object_or_stdin(source, "--params"));
    let params = params.transpose()?;
    client::run(context, Needs::server(&args.server), async |client| {
        let server = client.server(&client.caller()?, &args.server)?;
        let request = server.request(&args.method, params);
        let result = send(context, &server, request, format!("Sending {}", args.method)).await?;
        ui::print_async(ui::json(&result)).await?;
        let is_error = RawObject::parse(result.raw()).and_then(|it| it.get_as("isError"));
        Ok(if is_error == Some(true) { Exit::ServerError } else { Exit::Done })
    })
}

async fn send<T: 'static>(
    context: &Context,
    server: &Server,
    request: Request<T>,
    doing: String,
) -> Result<T, Problem> {
    let (_progress, start) = (Progress::start(&doing), Instant::now());
    let outcome = context.logged(request).on_progress(Progress::report).await;
    if tracing::enabled!(Level::INFO)
        && let ServerState::Connected(info) = server.state()
    {
        let (transport, revision) = (info.transport(), info.protocol_version());
        let millis = start.elapsed().as_millis();
        tracing::info!(
            server = server.id(),
            "{transport}, revision {revision}, {millis} ms in all"
        );
    }
    outcome.map_err(|error| explained(error, server))
}

fn mistyped(server: &Server, cause: String) -> Problem {
    Problem::usage(cause).of_server(server.id())
}

/// Adds what to do about an entry that is skipped or invalid.
pub(super) fn explained(error: mcp_host::Error, server: &Server) -> Problem {
    let is_about_entry = matches!(error.kind(), ErrorKind::Skipped | ErrorKind::Config);
    let help = server.resolution().diagnostics().iter().find_map(Diagnostic::help);
    help.filter(|_| is_about_entry).into_iter().fold(error.into(), Problem::with_help)
}
