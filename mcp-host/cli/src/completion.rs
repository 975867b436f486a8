//! Shell completion. The shell runs this program for each Tab, which reads the config and the
//! cached lists, and starts nothing.

use std::ffi::OsString;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};
use mcp_host::{Host, Tool};

use crate::args::{self, Cli};
use crate::cache::CachedList;
use crate::context::{Context, Search};
use crate::failure::Problem;
use crate::options::Options;
use crate::schema::{Field, Parameters};
use crate::ui;

/// The script sets this variable when it asks.
const VARIABLE: &str = "MCP_HOST_COMPLETE";
const PROGRAM: &str = "mcp-host";

pub(crate) fn script(shell: Shell) -> Result<Vec<u8>, Problem> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let shell = shells
        .completer(&shell.to_string())
        .ok_or(Problem::usage("that shell has no completions"))?;
    shell
        .write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)
        .map_err(Problem::usage)?;
    Ok(script)
}

/// Prints the candidates and exits, if it is the script that runs the program.
pub(crate) fn answer_shell() {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

fn command() -> clap::Command {
    // What is hidden is offered only where nothing else fits, so options don't drown the names.
    let cli = Cli::command().disable_help_flag(true).disable_version_flag(true);
    let mut cli = cli.mut_args(|option| option.hide(true));
    cli.build();
    cli.mut_subcommands(|command| {
        let is_call = command.get_name() == "call";
        command.mut_args(|arg| {
            let is_option = !arg.is_positional();
            let arg = arg.hide(is_option);
            let source: fn(&Line) -> Option<Vec<CompletionCandidate>> = match arg.get_id().as_str()
            {
                "server" | "names" => Line::servers,
                "tool" => Line::tools,
                "pairs" if is_call => Line::parameters,
                _ => return arg,
            };
            arg.add(ArgValueCandidates::new(move || {
                Line::read().and_then(|line| source(&line)).unwrap_or_default()
            }))
        })
    })
}

/// The command line so far.
struct Line {
    context: Context,
    arguments: ArgMatches,
}

impl Line {
    fn read() -> Option<Self> {
        let words = std::env::args_os().skip_while(|word| word != "--").skip(1).map(as_run);
        let words = args::command_first(words.collect());
        let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).ok()?;
        let context = Context::without_records(Options::from_arg_matches(&matches).ok()?);
        Some(Self { context, arguments: matches.subcommand()?.1.clone() })
    }

    fn word(&self, id: &str) -> Option<&str> {
        self.arguments.try_get_one::<String>(id).ok()?.map(String::as_str)
    }

    fn servers(&self) -> Option<Vec<CompletionCandidate>> {
        let config = self.context.load_config(Search::User).ok()?;
        Some(config.servers().iter().filter_map(|spec| candidate(spec.id(), None)).collect())
    }

    fn cached_tools(&self) -> Option<Vec<Tool>> {
        let context = &self.context;
        let scope = context.scope(context.variables().ok()?).ok()?;
        let host = Host::builder(context.load_config(Search::User).ok()?).scope(scope).build();
        let metadata = context.metadata().ok()?;
        let server =
            context.caller(&host, metadata.as_ref()).ok()?.server(self.word("server")?).ok()?;
        CachedList::of(context, metadata.as_ref(), &server)?.load()
    }

    fn tools(&self) -> Option<Vec<CompletionCandidate>> {
        let offer = |tool: &Tool| candidate(tool.name(), tool.description().as_deref());
        Some(self.cached_tools()?.iter().filter_map(offer).collect())
    }

    fn parameters(&self) -> Option<Vec<CompletionCandidate>> {
        let name = self.word("tool")?;
        let tool = self.cached_tools()?.into_iter().find(|tool| tool.name() == name)?;
        let parameters = Parameters::of_schema(&tool.input_schema());
        let key = |prefix: &str, field: &Field<'_>| {
            candidate(&format!("{prefix}{}=", field.name), field.schema.text("description"))
        };
        let mut keys = Vec::new();
        for field in parameters.fields() {
            keys.extend(key("", &field));
            keys.extend(
                field
                    .schema
                    .fields()
                    .iter()
                    .filter_map(|inner| key(&format!("{}.", field.name), inner)),
            );
        }
        Some(keys)
    }
}

/// A word as the program will get it. Shells hand it over with its quotes and its `~`.
fn as_run(word: OsString) -> OsString {
    let Some(text) = word.to_str() else { return word };
    if let Some((rest, home)) = text.strip_prefix("~/").zip(std::env::home_dir()) {
        return home.join(rest).into();
    }
    match shlex::split(text).as_deref() {
        Some([unquoted]) if text.contains(['"', '\'']) => unquoted.into(),
        _ => word,
    }
}

/// Bash puts a candidate on the command line as it is, so a name that needs quotes is left out.
fn candidate(name: &str, description: Option<&str>) -> Option<CompletionCandidate> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:@=".contains(c);
    if name.starts_with(['-', '=']) || !name.chars().all(is_plain) {
        return None;
    }
    let summary = description.and_then(|text| text.trim().lines().next()).map(ui::inline);
    let summary = summary.map(|text| console::truncate_str(&text, 80, "…").into_owned().into());
    Some(CompletionCandidate::new(name).help(summary))
}
