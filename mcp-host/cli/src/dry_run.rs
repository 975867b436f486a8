//! `call --dry-run`.

use mcp_host::{BoxFuture, Error, ErrorKind, Interceptor, Invocation, Outcome, ToolResult};
use mcp_host_control::{Control, Effect};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::failure::Problem;
use crate::ui;

/// Answers each call with what would be decided, as its structured content.
pub(crate) struct DryRun(pub(crate) Control);

#[derive(Deserialize, Serialize)]
struct Decided {
    decision: String,
    rule: String,
    #[serde(skip_serializing)]
    reason: Option<String>,
}

impl Interceptor for DryRun {
    fn intercept<'a>(&'a self, mut call: Invocation<'a>) -> BoxFuture<'a, Result<Outcome, Error>> {
        if call.method() != "tools/call" {
            return self.0.intercept(call);
        }
        Box::pin(async move {
            let decided = match self.0.dry_run(&mut call).await {
                Ok(Some(it)) => {
                    json!({"decision": it.effect.as_str(), "rule": it.rule, "reason": it.reason})
                }
                Ok(None) => json!({"decision": Effect::Allow.as_str(), "rule": "default"}),
                Err(error) if error.kind() == ErrorKind::Denied => {
                    json!({"decision": Effect::Deny.as_str(), "rule": error.rule()})
                }
                Err(error) => return Err(error),
            };
            Outcome::new(json!({"content": [], "structuredContent": decided}))
        })
    }
}

/// What to print of such an answer.
pub(crate) fn report(result: &ToolResult, as_json: bool) -> Result<String, Problem> {
    let json = result.structured_content().map_or("", |json| json.get());
    let decided: Decided = serde_json::from_str(json).map_err(Problem::usage)?;
    if as_json {
        return Ok(ui::json(&decided));
    }
    let reason = decided.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    Ok(ui::inline(&format!("{}, by rule `{}`{reason}", decided.decision, decided.rule)) + "\n")
}
