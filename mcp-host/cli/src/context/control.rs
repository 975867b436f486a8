//! The options that say who is calling and what they may do.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use mcp_host::config::{Diagnostic, Network, Policy, Scope};
use mcp_host::{Config, User};
use mcp_host_control::{AuditLog, Control, Lock, Rules};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::Context;
use crate::failure::Problem;
use crate::{questions, ui};

const CONTROL: &str = "Control";

#[derive(Args, Clone)]
pub(crate) struct ControlOptions {
    /// Allow, deny, limit or ask about each call, by this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = CONTROL)]
    rules: Option<PathBuf>,

    /// Use only the tool definitions that `lock` has recorded in this file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = CONTROL)]
    lock: Option<PathBuf>,

    /// Append each decision and outcome to FILE. With serve --listen, - is stdout
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(global = true, help_heading = CONTROL)]
    pub(crate) audit: Option<PathBuf>,

    /// Record the calls' arguments too, with secrets replaced
    #[arg(long, global = true, help_heading = CONTROL)]
    audit_arguments: bool,

    /// The id of the user who is calling
    #[arg(long, value_name = "ID", global = true, help_heading = CONTROL)]
    pub(crate) user: Option<String>,

    /// A claim of that user. Repeat a name for an array
    #[arg(long, value_name = "NAME=VALUE", global = true, help_heading = CONTROL)]
    claim: Vec<String>,

    /// Connect to no loopback, private or otherwise non-public address
    #[arg(long, global = true, help_heading = CONTROL)]
    deny_private: bool,

    /// With --deny-private, let this network or proxy through
    #[arg(long, value_name = "CIDR", global = true, help_heading = CONTROL)]
    allow_address: Vec<Network>,
}

impl ControlOptions {
    /// Clap's `requires` does not see a global option on the other side of the command.
    pub(crate) fn check(&self) -> Result<(), Problem> {
        let (given, needed) = if self.audit_arguments && self.audit.is_none() {
            ("--audit-arguments", "--audit FILE")
        } else if !self.claim.is_empty() && self.user.is_none() {
            ("--claim", "--user ID")
        } else if !self.allow_address.is_empty() && !self.deny_private {
            ("--allow-address", "--deny-private")
        } else {
            return self.user().map(drop);
        };
        Err(Problem::usage(format!("{given} needs {needed}")))
    }

    /// The files that are read.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.rules.iter().chain(&self.lock).cloned().collect()
    }

    pub(crate) fn policy(&self) -> Policy {
        match self.deny_private {
            true => Policy::new().deny_private(self.allow_address.clone()),
            false => Policy::new(),
        }
    }

    pub(crate) fn user(&self) -> Result<Option<User>, Problem> {
        let Some(id) = &self.user else { return Ok(None) };
        if id.is_empty() {
            return Err(Problem::usage("--user is empty"));
        }
        let mut claims = Map::new();
        for pair in &self.claim {
            let (name, value) = claim(pair)?;
            match claims.entry(name) {
                Entry::Vacant(absent) => drop(absent.insert(value)),
                Entry::Occupied(mut earlier) => match earlier.get_mut() {
                    Value::Array(values) => values.push(value),
                    first => *first = Value::Array(vec![first.take(), value]),
                },
            }
        }
        Ok(Some(User::new(id).with_claims(claims)))
    }

    /// The log of `--audit`. Stdout can take it only where nothing else is written there.
    pub(crate) fn open_audit(&self, is_stdout_free: bool) -> Result<Option<AuditLog>, Problem> {
        let log = match &self.audit {
            None => return Ok(None),
            Some(path) if path != Path::new("-") => AuditLog::open(path).map_err(|error| {
                Problem::usage(format!("can't open the audit file {}: {error}", path.display()))
            })?,
            Some(_) if is_stdout_free => {
                AuditLog::to_writer(std::io::stdout()).map_err(Problem::no_room)?
            }
            Some(_) => return Err(Problem::usage("--audit - is only for `serve --listen`")),
        };
        Ok(Some(log.with_arguments(self.audit_arguments)))
    }

    /// Reads the rules and the lock afresh. The rules' warnings are for `check` to show.
    pub(crate) fn read(&self, config: &Config, scope: &Scope) -> Result<ControlFiles, Problem> {
        let rules = self.rules.as_ref().map(|path| Rules::load(path, scope)).transpose()?;
        let warnings = match &rules {
            Some(rules) => rules.check_servers(|id| config.server(id).is_some())?,
            None => Vec::new(),
        };
        let lock = self.lock.as_ref().map(Lock::load).transpose()?;
        Ok(ControlFiles { rules, lock, warnings })
    }
}

fn claim(pair: &str) -> Result<(&str, Value), Problem> {
    match pair.split_once('=') {
        None | Some(("", _)) => Err(Problem::usage("--claim takes NAME=VALUE")),
        Some((name, json)) if json.starts_with(['[', '{']) => match serde_json::from_str(json) {
            Ok(value) => Ok((name, value)),
            Err(error) => Err(Problem::usage(format!("--claim {name} is not valid JSON: {error}"))),
        },
        Some((name, text)) => Ok((name, text.into())),
    }
}

pub(crate) struct ControlFiles {
    rules: Option<Rules>,
    lock: Option<Lock>,
    warnings: Vec<Diagnostic>,
}

impl ControlFiles {
    pub(crate) fn into_warnings(self) -> Vec<Diagnostic> {
        self.warnings.into_iter().chain(self.rules.iter().flat_map(Rules::lint)).collect()
    }

    /// `control` with these files, or `None` if there is nothing to enforce or record.
    pub(crate) fn apply(self, control: Control, audit: Option<AuditLog>) -> Option<Control> {
        if self.rules.is_none() && self.lock.is_none() && audit.is_none() {
            return None;
        }
        let control = self.rules.into_iter().fold(control, Control::rules);
        let control = self.lock.into_iter().fold(control, Control::lock);
        Some(audit.into_iter().fold(control, Control::audit))
    }
}

impl Context {
    /// What governs a command other than `serve`. With `asks`, a person is at the terminal.
    pub(crate) fn control(
        &self,
        config: &Config,
        scope: &Scope,
        asks: bool,
    ) -> Result<Option<Control>, Problem> {
        let (options, mut control) = (&self.options.control, Control::new());
        let files = options.read(config, scope)?;
        files.warnings.iter().for_each(ui::warn_briefly);
        if asks && files.rules.as_ref().is_some_and(|rules| rules.approval().url.is_none()) {
            control = control.approver(questions::approve);
        }
        Ok(files.apply(control, options.open_audit(false)?))
    }
}
