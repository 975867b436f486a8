//! The demo's denied call, and its audit record.

use std::io::{self, Read};
use std::sync::Arc;

use console::style;
use mcp_host::config::Scope;
use mcp_host::{ErrorKind, Host, Reload, User};
use mcp_host_control::{AuditLog, Control, Rules};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Role;
use crate::failure::Problem;

const RULES: &str = "\
default: allow
rules:
  - {id: keep-customers, effect: deny, servers: crm, tools: delete, reason: Ask sales.}
";
const TOOL: &str = "crm__delete";

#[derive(Serialize)]
pub(super) struct Denial {
    rules: &'static str,
    agent: &'static str,
    tool: &'static str,
    error: String,
    audit: Box<RawValue>,
}

impl Denial {
    /// Puts the rules into force, and has the agent of `role` run into them.
    pub(super) async fn provoke(host: &Host, role: Role) -> Result<Self, Problem> {
        let (mut reader, writer) = io::pipe().map_err(Problem::no_room)?;
        let log = AuditLog::to_writer(writer).map_err(Problem::no_room)?;
        let control = Control::new().rules(Rules::parse(RULES, &Scope::new())?).audit(log);
        host.prepare(Reload::new().interceptors(vec![Arc::new(control)]))?.commit();
        let unexpected = |what| Problem::new(ErrorKind::Protocol, what);
        let agent = host.find_agent(role.id).ok_or_else(|| unexpected("the agent is gone"))?;
        let call = agent.with_user(User::new(role.user)).call(TOOL, json!({"name": role.customer}));
        let error = call.await.err().ok_or_else(|| unexpected("the call was not denied"))?;

        // The pipe ends with the interceptor.
        host.prepare(Reload::new().interceptors(Vec::new()))?.commit();
        let mut record = String::new();
        reader.read_to_string(&mut record).map_err(Problem::no_room)?;
        let audit = serde_json::from_str(&record).or(Err(unexpected("the call has no record")))?;
        Ok(Self { rules: RULES, agent: role.id, tool: TOOL, error: error.to_string(), audit })
    }

    pub(super) fn tell(&self) -> String {
        let Self { rules, agent, tool, error, audit } = self;
        let (agent, tool) = (style(agent).bold(), style(tool).cyan());
        format!("{rules}\n{agent}  {tool}\n  -> {error}\n\n{}\n", style(audit).dim())
    }
}
