//! The commands and their arguments. Help, completions and the man page all come from here.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, ValueHint};

use crate::commands::{AddArgs, LockArgs};
use crate::failure::{Exit, Outcome, Problem};
use crate::help::{self, EXAMPLES, STYLES};
use crate::input;
use crate::options::{Options, duration};
use crate::serve::ServeArgs;

/// Check, call and serve the MCP servers in the config you already have
#[derive(Parser)]
#[command(name = "mcp-host", version, styles = STYLES, after_help = EXAMPLES, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) options: Options,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Show each server's state and why, without starting anything
    Check {
        /// Let skipped servers pass, for a CI without secrets
        #[arg(long)]
        allow_missing: bool,
        /// Check each agent of this file, as `serve --agents` would serve it
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        agents: Option<PathBuf>,
    },
    /// Show what would be run or sent, and where each value comes from
    Explain {
        /// A server's name, or an http(s) URL
        server: String,
        /// Show the values, secrets included
        #[arg(long)]
        reveal: bool,
    },
    /// Connect to servers, and show what they are or why they fail
    Status(Servers),
    /// List tools with their signatures
    Tools(ToolsArgs),
    /// Find the tools that best fit some words
    Search(SearchArgs),
    /// Show all that a tool says of itself, and a call to copy
    Describe(ToolName),
    /// Call a tool
    Call(CallArgs),
    /// Call, read and prompt from JSON Lines on stdin, over open connections
    Batch(BatchArgs),
    /// List resources and resource templates
    Resources(ListArgs),
    /// Read a resource
    Read(ReadArgs),
    /// List prompts with their arguments
    Prompts(ListArgs),
    /// Fill in a prompt
    Prompt(PromptArgs),
    /// Send any request, and print its result
    Request(RequestArgs),
    /// Print a server's notifications as they come
    Watch {
        /// A server's name, or an http(s) URL
        server: String,
        /// Resources to subscribe to
        #[arg(value_name = "URI")]
        uris: Vec<String>,
    },
    /// Log in to a server with OAuth
    Login {
        /// A server's name, or an http(s) URL
        server: String,
        /// Only print the address, and accept the pasted callback URL
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's OAuth tokens
    Logout {
        /// A server's name, or an http(s) URL
        server: String,
    },
    /// Record the servers' tool definitions for --lock, or compare them with the record
    Lock(LockArgs),
    /// Keep servers up, so that later commands share them and their state
    Start {
        #[command(flatten)]
        servers: Servers,
        /// Close them after this long without use [default: 1h]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        idle: Option<Duration>,
    },
    /// List the servers that are kept
    Ps,
    /// Close this config's kept servers of these names, or all that are kept
    Stop(Servers),
    /// Add a server to the file that -c names
    Add(AddArgs),
    /// Remove a server from the file that -c names
    Remove {
        /// The server's name
        server: String,
    },
    /// Print the merged config as one file
    Export,
    /// Serve the config as one MCP server, on stdio or HTTP
    Serve(Box<ServeArgs>),
    /// See it work, on servers that are built in
    Demo,
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(hide = true)]
    Man,
    /// The background process of `start`
    #[command(hide = true)]
    KeepServers,
    /// The child process of `demo`
    #[command(hide = true)]
    DemoServer {
        /// Any words, which it records
        words: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct Servers {
    /// Servers' names, or one http(s) URL [default: all]
    #[arg(value_name = "SERVER")]
    pub(crate) names: Vec<String>,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    pub(crate) servers: Servers,
    /// Only those whose name or description has every word of TEXT
    #[arg(long, value_name = "TEXT")]
    pub(crate) search: Option<String>,
}

#[derive(Args)]
pub(crate) struct ToolsArgs {
    #[command(flatten)]
    pub(crate) list: ListArgs,
    /// Print a JSON array for the `tools` of this API
    #[arg(long, value_name = "API")]
    pub(crate) format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Openai,
    Anthropic,
    Gemini,
}

#[derive(Args)]
pub(crate) struct SearchArgs {
    /// What the tool should do, or its name
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
    /// Show at most this many
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub(crate) limit: usize,
    /// Ask every server again, rather than read the lists that are cached
    #[arg(long)]
    pub(crate) refresh: bool,
}

#[derive(Args)]
pub(crate) struct ToolName {
    /// A server's name or an http(s) URL, or else a tool's catalogue name such as crm__search
    pub(crate) server: String,
    /// The tool's name, unless a catalogue name was given
    pub(crate) tool: Option<String>,
}

impl ToolName {
    fn may_be_in_catalogue(&self) -> bool {
        self.server.contains("__") && !self.server.contains("://")
    }

    /// What was typed for the tool itself.
    pub(crate) fn label(&self) -> &str {
        self.tool.as_deref().unwrap_or(&self.server)
    }

    /// The server, as far as the words alone tell.
    pub(crate) fn likely_server(&self) -> Result<String, Problem> {
        match (&self.tool, self.server.split_once("__")) {
            (Some(_), _) => Ok(self.server.clone()),
            (None, Some((server, _))) if self.may_be_in_catalogue() => Ok(server.to_owned()),
            _ => Err(Problem::usage("<TOOL> is missing")
                .with_help("give SERVER TOOL, or a catalogue name such as crm__search")),
        }
    }
}

#[derive(Args)]
pub(crate) struct CallArgs {
    #[command(flatten)]
    pub(crate) name: ToolName,
    #[command(flatten)]
    pub(crate) arguments: Arguments,
    #[command(flatten)]
    pub(crate) saving: Saving,
    /// Show what the rules decide, and call nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Args)]
pub(crate) struct PromptArgs {
    /// A server's name, or an http(s) URL
    pub(crate) server: String,
    /// The prompt's name
    pub(crate) name: String,
    #[command(flatten)]
    pub(crate) arguments: Arguments,
    #[command(flatten)]
    pub(crate) saving: Saving,
}

#[derive(Args)]
pub(crate) struct ReadArgs {
    /// A server's name, or an http(s) URL
    pub(crate) server: String,
    /// The resource's URI
    pub(crate) uri: String,
    #[command(flatten)]
    pub(crate) saving: Saving,
}

#[derive(Args)]
pub(crate) struct RequestArgs {
    /// A server's name, or an http(s) URL
    pub(crate) server: String,
    /// The method, such as completion/complete
    pub(crate) method: String,
    /// Its parameters as a JSON object, from a file, or from stdin
    #[arg(long, value_name = "JSON|@FILE|-")]
    pub(crate) params: Option<String>,
}

#[derive(Args)]
pub(crate) struct Arguments {
    /// Arguments, typed as the schema says. A.B=VALUE sets a nested field, KEY=@FILE reads a file,
    /// KEY=@- reads stdin, and @@ is a literal @
    #[arg(value_name = "KEY=VALUE")]
    pub(crate) pairs: Vec<String>,
    /// Arguments as a JSON object, from a file, or from stdin. KEY=VALUE wins over them
    #[arg(long = "args", value_name = "JSON|@FILE|-")]
    pub(crate) object: Option<String>,
}

#[derive(Args)]
pub(crate) struct Saving {
    /// Save images and other binary content in DIR
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct BatchArgs {
    /// How many calls may be in flight at once
    #[arg(long, value_name = "N", default_value = "1")]
    pub(crate) concurrency: NonZeroU16,
}

impl Cli {
    pub(crate) fn from_process() -> Result<Self, clap::Error> {
        let words = command_first(std::env::args_os().collect());
        let with_all = || help::grouped(Self::command()).try_get_matches_from(&words);
        let matches = with_own_command(&words).map_or_else(with_all, Ok);
        let mut cli = Self::from_arg_matches(&matches.map_err(without_hidden)?)?;
        // After a catalogue name, the word in the tool's place is the first argument.
        if let Command::Call(CallArgs { name, arguments, .. }) = &mut cli.command
            && name.may_be_in_catalogue()
            && let Some(pair) = name.tool.take_if(|word| word.contains('='))
        {
            arguments.pairs.insert(0, pair);
        }
        Ok(cli)
    }
}

/// Clap copies the global options into every command that it knows, which takes a fifth of a quick
/// call's time. So it gets only the one that is named, and all of them for help and errors.
fn with_own_command(words: &[OsString]) -> Option<clap::ArgMatches> {
    let commands = Command::augment_subcommands(clap::Command::new(""));
    let command = commands.find_subcommand(words.get(1)?)?.clone();
    let cli = Options::augment_args(clap::Command::new("")).subcommand(command);
    cli.try_get_matches_from(words).ok()
}

/// Clap would name the hidden commands where it lists or suggests commands.
fn without_hidden(mut error: clap::Error) -> clap::Error {
    let cli = Cli::command();
    for kind in [ContextKind::ValidSubcommand, ContextKind::SuggestedSubcommand] {
        let Some(ContextValue::Strings(mut names)) = error.get(kind).cloned() else { continue };
        names.retain(|name| !cli.find_subcommand(name).is_some_and(clap::Command::is_hide_set));
        if names.is_empty() {
            error.remove(kind);
        } else {
            error.insert(kind, ContextValue::Strings(names));
        }
    }
    error
}

/// Moves the command before the options. Of a repeatable option that stands on both sides of a
/// command, clap would keep only the later values.
pub(crate) fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let probe = Options::augment_args(clap::Command::new("")).allow_external_subcommands(true);
    let matches = probe.try_get_matches_from(&words).ok();
    let command = matches.as_ref().and_then(|matches| matches.subcommand());
    if let Some((_, rest)) = command.filter(|(name, _)| *name != "help") {
        let end = words.len() - rest.get_raw("").map_or(0, Iterator::count);
        words[1..end].rotate_right(1);
    }
    words
}

/// What becomes of a command line that clap did not accept, and whether JSON was asked for.
pub(crate) fn rejected(error: &clap::Error) -> (Outcome, bool) {
    let as_json = std::env::args_os().any(|word| word == "--json");
    if as_json && error.use_stderr() {
        let text = error.render().to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let message = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        return (Err(Problem::usage(message).into()), true);
    }
    _ = error.print();
    (Ok(if error.use_stderr() { Exit::Invalid } else { Exit::Done }), false)
}

impl Command {
    /// The files that the command's own arguments name for reading.
    pub(crate) fn input_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Call(CallArgs { arguments, .. }) | Self::Prompt(PromptArgs { arguments, .. }) => {
                arguments.files()
            }
            Self::Request(args) => {
                Vec::from_iter(args.params.as_deref().and_then(input::named_file))
            }
            Self::Check { agents, .. } => Vec::from_iter(agents.clone()),
            Self::Lock(args) => vec![args.file.clone()],
            Self::Serve(args) => Vec::from_iter(args.agents.clone()),
            _ => Vec::new(),
        }
    }

    /// What stands for SERVER on the command line.
    pub(crate) fn servers(&self) -> Vec<&str> {
        match self {
            Self::Explain { server, .. }
            | Self::Describe(ToolName { server, .. })
            | Self::Call(CallArgs { name: ToolName { server, .. }, .. })
            | Self::Read(ReadArgs { server, .. })
            | Self::Prompt(PromptArgs { server, .. })
            | Self::Request(RequestArgs { server, .. })
            | Self::Watch { server, .. }
            | Self::Login { server, .. }
            | Self::Logout { server } => vec![server],
            Self::Status(servers)
            | Self::Lock(LockArgs { servers, .. })
            | Self::Tools(ToolsArgs { list: ListArgs { servers, .. }, .. })
            | Self::Start { servers, .. }
            | Self::Stop(servers)
            | Self::Resources(ListArgs { servers, .. })
            | Self::Prompts(ListArgs { servers, .. }) => {
                servers.names.iter().map(String::as_str).collect()
            }
            Self::Serve(args) => args.server().into_iter().collect(),
            _ => Vec::new(),
        }
    }
}
