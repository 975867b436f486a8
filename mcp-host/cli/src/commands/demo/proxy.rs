//! Keeps the demo's requests on this machine, whatever proxy the environment names.

use std::env;
use std::process::Command;

use crate::failure::{Exit, Outcome, Problem};

const EXEMPTIONS: &str = "NO_PROXY";

/// Runs this program again with every address exempt, if a proxy would be used. A process can't
/// safely change its own variables.
pub(crate) fn rerun_without_proxy() -> Option<Outcome> {
    let is_set = |name| env::var_os(name).is_some();
    let has_proxy = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].into_iter().any(is_set);
    if !has_proxy || env::var(EXEMPTIONS).is_ok_and(|list| list == "*") {
        return None;
    }
    let mut again = Command::new(env::current_exe().ok()?);
    Some(match again.args(env::args_os().skip(1)).env(EXEMPTIONS, "*").status() {
        Ok(status) => Ok(if status.success() { Exit::Done } else { Exit::Unavailable }),
        Err(error) => Err(Problem::usage(format!("the demo can't start: {error}")).into()),
    })
}
