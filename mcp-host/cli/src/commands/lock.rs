//! `lock`: records the servers' tools, or compares them with their record.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Args, ValueHint};
use futures_util::future::try_join_all;
use mcp_host::config::State;
use mcp_host::{ErrorKind, Server};
use mcp_host_control::Lock;
use serde_json::json;

use crate::args::Servers;
use crate::client::{self, Governance, Needs};
use crate::context::{Context, NO_SERVERS};
use crate::failure::{Exit, Outcome, Problem};
use crate::ui::{self, Progress};

#[derive(Args)]
pub(crate) struct LockArgs {
    /// The lock file
    #[arg(value_hint = ValueHint::FilePath)]
    pub(crate) file: PathBuf,
    #[command(flatten)]
    pub(crate) servers: Servers,
    /// Write nothing, show the differences, and exit 1 if there are any
    #[arg(long)]
    check: bool,
}

pub(super) fn run(context: &Context, args: &LockArgs) -> Outcome {
    let is_new = args.file.metadata().map_or_else(
        |error| error.kind() == io::ErrorKind::NotFound,
        |found| found.is_file() && found.len() == 0,
    );
    let old = if is_new && !args.check { Lock::default() } else { Lock::load(&args.file)? };
    let needs = Needs { governance: Governance::None, ..Needs::lists(&args.servers.names) };
    client::run(context, needs, async |client| {
        client.warn_of_files();
        let mut servers = client.servers(&args.servers.names)?;
        if args.servers.names.is_empty() {
            servers.retain(|server| server.resolution().state() != State::Disabled);
        }
        if servers.is_empty() {
            return Err(Problem::usage(format!("no servers were found: {NO_SERVERS}")).into());
        }
        let new = updated(old.clone(), &servers).await?;
        let changes = old.changes_to(&new);
        if !args.check {
            replace(&args.file, &new.to_text()).map_err(|error| {
                Problem::usage(format!("can't write {}: {error}", args.file.display()))
            })?;
        }
        let (count, file) = (ui::counted(changes.len(), "change"), args.file.display());
        let shown: String = changes.iter().map(|change| format!("{change}\n")).collect();
        let output = if context.options.json {
            ui::json(&json!({"changes": changes}))
        } else if args.check {
            format!("{shown}{count} since {file} was written\n")
        } else if is_new {
            format!("recorded {} in {file}\n", ui::counted(servers.len(), "server"))
        } else {
            format!("{shown}recorded {count} in {file}\n")
        };
        ui::print_async(output).await?;
        Ok(if args.check && !changes.is_empty() { Exit::ServerError } else { Exit::Done })
    })
}

async fn updated(mut lock: Lock, servers: &[Server]) -> Result<Lock, Problem> {
    let _progress = Progress::start("Listing");
    let lists = try_join_all(servers.iter().map(|server| async move {
        Ok::<_, mcp_host::Error>((server.id(), server.connect().await?, server.tools().await?))
    }));
    for (id, info, tools) in lists.await? {
        let unfit = |cause: String| Problem::new(ErrorKind::Protocol, cause).of_server(id);
        if !tools.is_complete() {
            return Err(unfit("only a part of its list of tools could be read".into()));
        }
        let tools = tools.items().iter().map(|tool| (tool.name(), tool.raw()));
        let recorded = lock.record(id, info.instructions(), tools);
        recorded.map_err(|error| unfit(format!("a definition can't be recorded: {error}")))?;
    }
    Ok(lock)
}

/// In one step, since a gateway may be watching the file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let replaced = fs::write(&draft, text).and_then(|()| {
        if let Ok(old) = path.metadata() {
            fs::set_permissions(&draft, old.permissions())?;
        }
        fs::rename(&draft, &path)
    });
    replaced.inspect_err(|_| drop(fs::remove_file(&draft)))
}
