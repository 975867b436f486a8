//! Runs the `console` examples of the manual, on the config that it shows.

use std::process::Command;

use mcp_host_testkit::Script;

use crate::support::{BINARY, Running, Sandbox, blocks};

/// Spacing does not count, and `…` stands for any text.
fn matches(shown: &str, actual: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let (shown, actual) = (squeezed(shown), squeezed(actual));
    let mut parts = shown.split('…');
    let rest = actual.strip_prefix(parts.next().unwrap());
    let rest =
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.is_empty() || shown.ends_with('…'))
}

#[test]
fn the_examples_of_the_manual_print_what_it_shows() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/command-line.md");
    let page = std::fs::read_to_string(page).unwrap();
    let (sandbox, server) = (Sandbox::new(), Script::modern().name("calc").stdio());
    sandbox.write("mcp.json", blocks(&page, "json")[0]);
    let words = [vec![server.command().display().to_string()], server.args()].concat();
    let words = shlex::try_join(words.iter().map(String::as_str)).unwrap();
    sandbox.write_script("calc-server", &format!("exec {words} \"$@\""));
    std::os::unix::fs::symlink(BINARY, sandbox.path("mcp-host")).unwrap();
    let path = format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap());

    let examples = format!("\n{}", blocks(&page, "console").concat());
    let examples: Vec<_> = examples.split("\n$ ").skip(1).collect();
    assert!(examples.len() > 5);
    for example in examples {
        let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{line} 2>&1")]).current_dir(sandbox.path("")).env_clear();
        shell.env("PATH", &path).env("HOME", sandbox.home()).env("MCP_HOST_CONFIG", "mcp.json");
        let actual = Running::start(&mut shell).finish().stdout;
        assert!(matches(shown, &actual), "$ {line}\n{actual}");
    }
}
