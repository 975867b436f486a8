//! One request, as approvers and the audit log know it.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use mcp_host::{Invocation, RawObject};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{respell, visible};

/// A call that waits for approval. It serialises to what `approval.url` is sent. `Display` shows it
/// whole to a person, and is safe for a terminal.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// Its id in the audit log.
    pub call_id: String,
    /// The agent's id, unless it is anonymous.
    pub agent: Option<String>,
    /// The user's id.
    pub user: Option<String>,
    /// The server's id.
    pub server: String,
    /// Such as `tools/call`.
    pub method: String,
    /// The tool's or prompt's name, or the resource's URI.
    pub name: Option<String>,
    /// The arguments, as they will be sent.
    pub arguments: Option<Box<RawValue>>,
    /// The rule that asks.
    pub rule: String,
}

impl Call {
    pub(crate) fn new(invocation: &Invocation, call_id: &str, rule: &str) -> Self {
        let identity = invocation.identity();
        Self {
            call_id: call_id.to_owned(),
            agent: identity.agent_id().map(str::to_owned),
            user: identity.user().map(|user| user.id().to_owned()),
            server: invocation.server_id().to_owned(),
            method: invocation.method().to_owned(),
            name: invocation.name().map(str::to_owned),
            arguments: invocation.arguments().map(ToOwned::to_owned),
            rule: rule.to_owned(),
        }
    }
}

/// Unique among processes too, since several may append to one file.
pub(crate) fn new_id() -> String {
    static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{:016x}-{}", *PROCESS, NEXT.fetch_add(1, Ordering::Relaxed))
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| visible(&Value::from(text).to_string());
        let what = match &*self.method {
            "tools/call" => "Call the tool",
            "prompts/get" => "Get the prompt",
            "resources/read" => "Read",
            method => &format!("Send {method}"),
        };
        let name = self.name.as_deref().map(|name| format!(" {}", quoted(name)));
        write!(f, "{what}{} on the server {}", name.unwrap_or_default(), quoted(&self.server))?;
        let arguments = self.arguments.as_deref().and_then(RawObject::parse);
        match (arguments, &self.arguments) {
            (Some(arguments), _) => {
                f.write_char('?')?;
                arguments.iter().try_for_each(|(key, value)| {
                    write!(f, "\n  {}: {}", quoted(key), visible(&respell(value, str::to_owned)))
                })
            }
            (None, Some(odd)) => write!(f, "?\n  {}", visible(&respell(odd, str::to_owned))),
            (None, None) => f.write_char('?'),
        }
    }
}

/// It leaves out the arguments.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("call_id", &self.call_id).finish_non_exhaustive()
    }
}
