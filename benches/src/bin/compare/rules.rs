//! What a rules file costs to load and to decide by, at ten times its size.

use anyhow::{Result, ensure};
use mcp_config::Scope;
use mcp_host_rules::{Request, Rules, Subject};
use serde_json::json;

use crate::measure::Side;
use crate::report::Report;
use crate::scale::{LINEAR, ROUNDS, tenfold};

/// A file of `count` rules of the usual kinds, all for the server `bench`, of which only the last
/// matches `echo`. It has a limit that no benchmark reaches.
pub(crate) fn file(count: usize) -> String {
    let missing = (1..count).map(|n| match n % 5 {
        0 => json!({"effect": "deny", "tools": format!("/drop_{n}_[a-z]+/")}),
        1 => json!({"effect": "deny", "tools": [format!("alter_{n}_*"), format!("*_{n}")]}),
        2 => json!({"effect": "ask", "claims": {"groups": format!("team-{n}")}}),
        3 => json!({"effect": "allow", "agents": format!("agent-{n}")}),
        _ => json!({"effect": "allow", "tools": format!("read_{n}"),
            "arguments": {"path": {"under": "/srv/docs"}}}),
    });
    let mut rules: Vec<_> = missing.chain([json!({"effect": "allow", "tools": "echo"})]).collect();
    rules.iter_mut().for_each(|rule| rule["servers"] = "bench".into());
    let limit = json!({"per": ["agent", "user"], "calls": 100_000_000, "every": "1m"});
    json!({"default": "deny", "rules": rules, "limits": [limit]}).to_string()
}

pub(crate) fn run(report: &mut Report) -> Result<()> {
    tenfold(report, "rules: load", 100, (LINEAR, ROUNDS), |name, size| {
        let text = file(size);
        let load = move || Ok(Rules::parse(&text, &Scope::new())?);
        Ok(Side::repeating(name, 5_000 / size as u64, load))
    })?;
    tenfold(report, "rules: decide", 100, (LINEAR, ROUNDS), |name, size| {
        let (rules, last) = (Rules::parse(&file(size), &Scope::new())?, format!("#{size}"));
        Ok(Side::repeating(name, 1_000_000 / size as u64, move || {
            let decision = rules.decide(&Request::new("bench", Subject::Tool("echo")))?;
            ensure!(decision.rule == last, "{} decided, and not the last rule", decision.rule);
            Ok(())
        }))
    })
}
