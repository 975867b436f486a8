//! Entries that run our own gateway, which must not find and serve itself.

use crate::ServerSpec;

/// Programs that run the rest of their line on this machine.
const LAUNCHERS: [&str; 8] = ["sh", "bash", "zsh", "dash", "cmd", "powershell", "pwsh", "env"];

impl ServerSpec {
    /// Whether it runs `mcp-host serve`. Discovery passes over such an entry.
    pub fn runs_gateway(&self) -> bool {
        let local = self.entry.local();
        let texts = local.command.iter().chain(&local.args);
        let texts: Vec<_> = texts.filter_map(|text| text.render(|_| Some("")).ok()).collect();
        let Some(command) = texts.first().filter(|_| !self.has_url()) else { return false };
        let words: Vec<_> =
            texts.iter().flat_map(|text| text.split_whitespace()).map(name).collect();
        let is_launched = words.first().is_some_and(|first| LAUNCHERS.contains(&&**first));
        // The program's path may hold blanks.
        let reach = if is_launched { words.len() } else { command.split_whitespace().count() };
        let is_remote =
            words.first().is_some_and(|first| matches!(&**first, "ssh" | "docker" | "podman"));
        let program = words[..reach].iter().position(|word| word == "mcp-host");
        !is_remote && program.is_some_and(|at| words[at..].iter().any(|word| word == "serve"))
    }
}

/// A word without its quotes, its folder and `.exe`.
fn name(word: &str) -> String {
    let word = word.trim_matches(['"', '\'']).rsplit(['/', '\\']).next().unwrap_or_default();
    word.to_ascii_lowercase().trim_end_matches(".exe").to_owned()
}
