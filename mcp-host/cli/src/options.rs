//! The options that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ValueHint};
use mcp_host::config::Dialect;

use crate::context::ControlOptions;

const CONFIG: &str = "Config";
const AGENT: &str = "Agent and caller";
const QUESTIONS: &str = "What servers ask";
const OUTPUT: &str = "Output";

// Values that may be secret are taken as plain text and checked later, since clap would repeat
// one that it rejects.
#[derive(Args, Clone)]
pub(crate) struct Options {
    /// A config file. Repeat it to layer several [env: MCP_HOST_CONFIG]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = CONFIG)]
    pub(crate) config: Vec<PathBuf>,

    /// Also use the config files of the current directory
    #[arg(long, global = true, help_heading = CONFIG)]
    pub(crate) project: bool,

    /// Run a server named `stdio`, with no config
    #[arg(long, value_name = "'COMMAND ARG…'", global = true, help_heading = CONFIG)]
    pub(crate) stdio: Option<String>,

    /// A variable for the server of --stdio or `add`. A bare NAME passes ours on
    #[arg(long, value_name = "NAME[=VALUE]", global = true, help_heading = CONFIG)]
    pub(crate) env: Vec<String>,

    /// Read configs in this host's dialect, whatever their path and shape suggest
    #[arg(long, value_name = "NAME", global = true, help_heading = CONFIG)]
    pub(crate) dialect: Option<Dialect>,

    /// More variables for placeholders. The environment wins over them
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = CONFIG)]
    pub(crate) env_file: Vec<PathBuf>,

    /// The value of ${input:ID}
    #[arg(long, value_name = "ID=VALUE", global = true, help_heading = CONFIG)]
    pub(crate) input: Vec<String>,

    /// Override every server's timeout, as in 500ms, 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    #[arg(global = true, help_heading = CONFIG)]
    pub(crate) timeout: Option<Duration>,

    /// The agent's id, for {agent_id}
    #[arg(long, value_name = "ID", global = true, help_heading = AGENT)]
    pub(crate) agent_id: Option<String>,

    /// The agent's directory, for {agent_dir}. Its name is the default id
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(global = true, help_heading = AGENT)]
    pub(crate) agent_dir: Option<PathBuf>,

    /// Let the caller's headers reach servers
    #[arg(long, global = true, help_heading = AGENT)]
    pub(crate) passthrough: bool,

    /// A header of the caller, or a configured header of a URL that stands for SERVER or is added
    #[arg(short = 'H', long, value_name = "'Name: value'", global = true, help_heading = AGENT)]
    pub(crate) header: Vec<String>,

    /// The caller's metadata, with _mcp_headers and _mcp_headers_by_server
    #[arg(long, value_name = "JSON|@FILE", global = true, help_heading = AGENT)]
    pub(crate) metadata: Option<String>,

    /// Accept a form with this content. Repeat it for more forms
    #[arg(long, value_name = "JSON|@FILE", global = true, help_heading = QUESTIONS)]
    pub(crate) answer: Vec<String>,

    /// Offer this directory as a root. Repeat it for more
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(global = true, help_heading = QUESTIONS)]
    pub(crate) root: Vec<PathBuf>,

    #[command(flatten)]
    pub(crate) control: ControlOptions,

    /// Write one JSON document to stdout, errors too
    #[arg(long, global = true, help_heading = OUTPUT)]
    pub(crate) json: bool,

    /// Write the trace to FILE, or for - to stderr. A .jsonl file gets one event a line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = OUTPUT)]
    pub(crate) trace: Option<PathBuf>,

    /// Write every message and the children's stderr to FILE, or for - to stderr
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = OUTPUT)]
    pub(crate) wire: Option<PathBuf>,

    /// Say more on stderr. -vv says still more
    #[arg(short, long, action = ArgAction::Count, global = true, help_heading = OUTPUT)]
    pub(crate) verbose: u8,

    /// Say nothing on stderr but errors
    #[arg(short, long, overrides_with = "verbose", global = true, help_heading = OUTPUT)]
    pub(crate) quiet: bool,
}

/// A time with a unit, or a number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let year = Duration::from_secs(365 * 24 * 3600);
    time.filter(|time| !time.is_zero() && *time <= year).ok_or_else(|| {
        "expected a time above zero and within a year, as in 500ms, 90s or 5m".into()
    })
}
