use mcp_host_core::Scrubber;
use mcp_host_core::suggest::nearest;

/// "no tool named `serch`; did you mean `search`?"
pub(crate) fn unknown_name<'a>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
    scrubber: &Scrubber,
) -> String {
    let hint =
        nearest(name, known).map(|known| format!("; did you mean `{known}`?")).unwrap_or_default();
    scrubber.excerpt(&format!("no {what} named `{name}`{hint}"))
}
