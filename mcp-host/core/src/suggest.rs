//! Near misses of known names.

/// `name` without regard to case, `-` and `_`.
pub fn fold(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '-' | '_')).map(|c| c.to_ascii_lowercase()).collect()
}

/// The candidate that `name` most likely misspells.
///
/// Case, `-` and `_` aside, the two may differ by one slip from three letters on, and by two from
/// nine. A slip is a letter that is added, left out, changed or swapped with the next.
pub fn nearest<'c>(name: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let name = fold(name.trim());
    let allowed = match name.len() {
        0..3 | 128.. => 0,
        3..9 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .filter(|candidate| folded_len(candidate).abs_diff(name.len()) <= allowed)
        .map(|candidate| (slips(&name, &fold(candidate), allowed), candidate))
        .filter(|(slips, _)| *slips <= allowed)
        .min_by_key(|(slips, _)| *slips)
        .map(|(_, candidate)| candidate)
}

/// The distance takes quadratic time, so it is not worked out where only equality would do.
fn slips(name: &str, candidate: &str, allowed: usize) -> usize {
    if allowed == 0 {
        usize::from(name != candidate)
    } else {
        strsim::osa_distance(name, candidate)
    }
}

fn folded_len(name: &str) -> usize {
    name.bytes().filter(|byte| !matches!(byte, b'-' | b'_')).count()
}
