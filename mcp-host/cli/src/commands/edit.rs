//! `add`, `remove` and `export`: the commands that write a config.

use std::io::IsTerminal;
use std::path::Path;

use clap::Args;
use mcp_config::{Diagnostic, EditError, Level, NewServer};
use mcp_host::ErrorKind;
use serde_json::json;

use crate::context::{Context, Search};
use crate::failure::{DiagnosticJson, Exit, Failure, Outcome, Problem};
use crate::options::Options;
use crate::ui;

#[derive(Args)]
pub(crate) struct AddArgs {
    /// The new server's name
    name: String,
    /// The address of an HTTP server. -H gives its headers
    url: Option<String>,
    /// Replace a server of that name
    #[arg(long)]
    force: bool,
    /// The program to start, and its arguments. --env gives its variables
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub(super) fn add(context: &Context, args: &AddArgs) -> Outcome {
    let (file, server) = (file(&context.options, "add")?, new_server(context, args)?);
    let added = context.loader().add_server(file, &args.name, &server, args.force);
    let warnings = added.map_err(|error| refusal(context, file, &args.name, error))?;
    warnings.iter().for_each(ui::warn_briefly);
    done(context, ("Added", "to"), file, &args.name, &warnings)
}

pub(super) fn remove(context: &Context, name: &str) -> Outcome {
    let file = file(&context.options, "remove")?;
    context
        .loader()
        .remove_server(file, name)
        .map_err(|error| refusal(context, file, name, error))?;
    done(context, ("Removed", "from"), file, name, &[])
}

pub(super) fn export(context: &Context) -> Outcome {
    let config = context.load_config(Search::User)?;
    let export = context.loader().export(&config, &context.agent_scope()?);
    let diagnostics = || config.file_diagnostics().iter().chain(&export.diagnostics);
    diagnostics().for_each(ui::warn_briefly);
    let is_terminal = std::io::stdout().is_terminal();
    ui::print(if is_terminal { ui::json_for_terminal(&export.json) } else { export.json.clone() })?;
    Ok(if diagnostics().any(|it| it.level() == Level::Error) { Exit::Invalid } else { Exit::Done })
}

fn file<'a>(options: &'a Options, command: &str) -> Result<&'a Path, Problem> {
    match &options.config[..] {
        [file] => Ok(file),
        _ => Err(Problem::usage(format!("`{command}` edits the one file that -c names"))
            .with_help("give -c FILE once; MCP_HOST_CONFIG and files that are found don't count")),
    }
}

fn new_server(
    context: &Context,
    AddArgs { url, command, .. }: &AddArgs,
) -> Result<NewServer, Problem> {
    let Options { env, header, stdio, timeout, .. } = &context.options;
    let forms = "write `add NAME URL`, or `add NAME -- COMMAND ARG…`";
    let wrong = |message| Err(Problem::usage(message).with_help(forms));
    match (url, &command[..]) {
        _ if stdio.is_some() || timeout.is_some() => wrong("`add` takes no --stdio or --timeout"),
        (Some(url), []) if !url.contains("://") && !url.contains(['$', '{']) => {
            wrong("that is not a URL")
        }
        (Some(_), []) if !env.is_empty() => wrong("--env is for a command, and a URL takes -H"),
        (Some(url), []) => {
            let headers =
                context.headers()?.into_iter().map(|(name, value)| (name.into(), value.into()));
            Ok(NewServer::http(url.clone(), headers.collect()))
        }
        (None, [_, ..]) if !header.is_empty() => {
            wrong("-H is for a URL, and a command takes --env")
        }
        (None, [program, args @ ..]) => {
            let mut variables: Vec<(String, String)> = Vec::new();
            for pair in env {
                let (name, value) = match pair.split_once('=') {
                    Some((name, value)) => (name, value.to_owned()),
                    None => (pair.as_str(), format!("${{{pair}}}")),
                };
                if variables.iter().any(|(earlier, _)| earlier == name) {
                    return Err(Problem::usage("--env gives one variable twice"));
                }
                variables.push((name.to_owned(), value));
            }
            // Other hosts would look for a program by the name of a whole quoted line.
            let is_line = args.is_empty()
                && program.split(' ').next().is_some_and(|it| !it.contains(['/', '\\']));
            Ok(match shlex::split(program).as_deref() {
                Some([first, rest @ ..]) if is_line => {
                    NewServer::stdio(first.clone(), rest.into(), variables)
                }
                _ => NewServer::stdio(program.clone(), args.into(), variables),
            })
        }
        (None, []) => wrong("the server's URL or command is missing"),
        (Some(_), _) => wrong("a server has a URL or a command, and not both"),
    }
}

fn refusal(context: &Context, file: &Path, name: &str, error: EditError) -> Failure {
    let message = format!("{} is left as it is: {error}", ui::short_path(&file.to_string_lossy()));
    let problem = |kind| Problem::new(kind, &message).of_server(name);
    match (error.snippet(), &error) {
        (Some(snippet), _) if context.options.json => problem(ErrorKind::Config).with_help(snippet),
        (Some(snippet), _) => {
            _ = ui::print(&*ui::for_stdout(snippet));
            problem(ErrorKind::Config).with_help("paste the entry into it by hand")
        }
        (_, EditError::Config(error)) => error.clone().into(),
        (_, EditError::Taken) => problem(ErrorKind::Usage).with_help("--force replaces it"),
        (_, EditError::Unknown(_)) => problem(ErrorKind::NotFound),
        _ => problem(ErrorKind::Config),
    }
    .into()
}

fn done(
    context: &Context,
    words: (&str, &str),
    file: &Path,
    name: &str,
    warnings: &[Diagnostic],
) -> Outcome {
    let file = file.to_string_lossy();
    ui::print(if context.options.json {
        let diagnostics: Vec<_> = warnings.iter().map(DiagnosticJson::from).collect();
        ui::json(&json!({"server": name, "file": file, "diagnostics": diagnostics}))
    } else {
        format!("{} `{}` {} {}.\n", words.0, ui::inline(name), words.1, ui::short_path(&file))
    })?;
    Ok(Exit::Done)
}
