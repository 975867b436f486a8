//! Suggests what a mistyped name may have meant.

use mcp_host_core::Scrubber;

/// "no tool named `serch`; did you mean `search`?"
pub(crate) fn unknown_name<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
    scrubber: &Scrubber,
) -> String {
    let typed = name.chars().take(128).collect::<String>().to_lowercase();
    let nearest = known
        .map(|known| (strsim::jaro_winkler(&typed, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map(|(_, known)| format!("; did you mean `{known}`?")).unwrap_or_default();
    scrubber.excerpt(&format!("no {what} named `{name}`{hint}"))
}
