//! The caller of `-H` and `--metadata`.

use mcp_host::{Caller, Host, User};
use serde_json::{Value, json};

use super::Context;
use crate::failure::Problem;
use crate::input;

const HEADERS: &str = "_mcp_headers";

impl Context {
    /// The agent of the options on `host`, working for the caller of `metadata` if there is one.
    pub(crate) fn caller(&self, host: &Host, metadata: Option<&Value>) -> Result<Caller, Problem> {
        let wanted = self.agent()?;
        let known = host.agents().into_iter().find(|it| it.agent_id() == wanted.id());
        let agent = known.map_or_else(|| host.agent(wanted), Ok)?;
        let user = self.options.control.user()?;
        let Some(metadata) = metadata else { return Ok(as_user(Caller::clone(&agent), user)) };
        if !self.options.passthrough {
            tracing::warn!("without --passthrough, the caller's headers reach no server");
        }
        Ok(as_user(agent.caller(metadata)?, user))
    }

    /// For a command that sends nothing, and so has no use for a caller.
    pub(crate) fn warn_of_caller(&self) -> Result<(), Problem> {
        if self.metadata()?.is_some() {
            tracing::warn!("this command sends nothing, so the caller's headers have no effect");
        }
        Ok(())
    }

    /// The caller's metadata, if the options give a caller. `-H` wins over `--metadata`.
    pub(crate) fn metadata(&self) -> Result<Option<Value>, Problem> {
        let headers = if self.url.is_some() { Vec::new() } else { self.headers()? };
        let mut metadata = match &self.options.metadata {
            Some(source) => input::json(source, "--metadata")?,
            None if headers.is_empty() => return Ok(None),
            None => Value::Null,
        };
        if !headers.is_empty() {
            add_headers(&mut metadata, &headers);
        }
        Ok(Some(metadata))
    }

    pub(crate) fn headers(&self) -> Result<Vec<(&str, &str)>, Problem> {
        let mut headers: Vec<(&str, &str)> = Vec::new();
        for line in &self.options.header {
            let (name, value) =
                line.split_once(':').ok_or_else(|| Problem::usage("-H takes 'Name: value'"))?;
            let (name, value) = (name.trim(), value.trim_matches(' '));
            if headers.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
                return Err(Problem::usage("-H gives one header twice"));
            }
            headers.push((name, value));
        }
        Ok(headers)
    }
}

pub(crate) fn as_user(caller: Caller, user: Option<User>) -> Caller {
    match user {
        Some(user) => caller.with_user(user),
        None => caller,
    }
}

/// Metadata of the wrong shape stays as it is, for the host to refuse.
fn add_headers(metadata: &mut Value, headers: &[(&str, &str)]) {
    if !metadata.is_null() && !metadata.is_object() {
        return;
    }
    if metadata[HEADERS].is_null() {
        metadata[HEADERS] = json!({});
    }
    let Some(block) = metadata[HEADERS].as_object_mut() else { return };
    for &(name, value) in headers {
        block.retain(|known, _| !known.eq_ignore_ascii_case(name));
        block.insert(name.to_owned(), value.into());
    }
}
