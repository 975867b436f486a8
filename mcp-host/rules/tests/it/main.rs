//! Rules as a user of this crate meets them.

mod deciding;
mod limits;
mod properties;
mod reading;

use mcp_config::Scope;
use mcp_host_rules::Rules;

fn scope() -> Scope {
    Scope::new().environment([("DB", "db"), ("EMPTY", ""), ("KEY", "s3cret-key")])
}

#[track_caller]
fn rules(text: &str) -> Rules {
    Rules::parse(text, &scope()).unwrap()
}
