//! Near misses of known names.

/// `name` without regard to case, `-` and `_`.
pub(crate) fn fold(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '-' | '_')).map(|c| c.to_ascii_lowercase()).collect()
}

/// The candidate that `name` most likely misspells.
pub(crate) fn nearest<'c>(
    name: &str,
    candidates: impl IntoIterator<Item = &'c str>,
) -> Option<&'c str> {
    let name = fold(name.trim());
    let allowed = match name.len() {
        0..3 | 128.. => 0,
        3..9 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .filter(|candidate| folded_len(candidate).abs_diff(name.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&name, &fold(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

fn folded_len(name: &str) -> usize {
    name.bytes().filter(|byte| !matches!(byte, b'-' | b'_')).count()
}
