//! The tool that a command names, by `SERVER TOOL` or by its catalogue name.

use mcp_host::{Caller, Error, Request, Server, Tool, ToolResult};
use serde_json::value::RawValue;

use crate::args::ToolName;
use crate::client::Client;
use crate::failure::Problem;

pub(super) struct ToolTarget<'a> {
    pub(super) server: Server,
    caller: Caller,
    name: &'a ToolName,
}

impl<'a> ToolTarget<'a> {
    pub(super) fn find(client: &Client<'_>, name: &'a ToolName) -> Result<Self, Problem> {
        let caller = client.caller()?;
        let server = match name.tool {
            Some(_) => client.server(&caller, &name.server)?,
            None => client.server(&caller, caller.server_of(&name.server)?.id())?,
        };
        Ok(Self { server, caller, name })
    }

    pub(super) async fn tool(&self) -> Result<Tool, Error> {
        match &self.name.tool {
            Some(tool) => self.server.tool(tool).await,
            None => self.caller.tool(&self.name.server).await,
        }
    }

    pub(super) fn call(&self, arguments: Box<RawValue>) -> Request<ToolResult> {
        match &self.name.tool {
            Some(tool) => self.server.call(tool, arguments),
            None => self.caller.call(&self.name.server, arguments),
        }
    }
}
