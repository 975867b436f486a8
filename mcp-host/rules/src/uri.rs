//! URIs in one spelling. Servers have URIs that no parser accepts, with spaces for one, and the
//! `url` crate would rewrite more than RFC 3986 allows, so this works on the text.

/// `uri` normalised as in RFC 3986 section 6.2.2: letter case, percent-encoding and dot segments.
///
/// ```
/// assert_eq!(mcp_host_rules::normalize_uri("FILE:///a/%2e%2E/%7eb%2f"), "file:///~b%2F");
/// ```
pub fn normalize_uri(uri: &str) -> String {
    let uri = normalize_escapes(uri);
    let (scheme, authority, path, tail) = split(&uri);
    let (user, host) = authority.split_at(authority.rfind('@').unwrap_or(0));
    let host = normalize_escapes(&host.to_ascii_lowercase());
    let path = remove_dot_segments(path);
    // Without an authority, `a:/.//b` must not turn into the host `b`.
    let guard = if authority.is_empty() && path.starts_with("//") { "/." } else { "" };
    [&scheme.to_ascii_lowercase(), user, &host, guard, &path, tail].concat()
}

/// Whether a server may find a way up in a normalised `uri` where RFC 3986 has none: by decoding
/// `%2F`, by taking `\` for `/`, or by dropping blanks as the WHATWG parser does.
pub(crate) fn is_ambiguous(uri: &str) -> bool {
    let (_, authority, path, _) = split(uri);
    let path = [authority, path].concat().replace("%2F", "/").replace("%5C", "/");
    uri.contains(|c: char| c.is_ascii_control())
        || uri.trim_matches(' ') != uri
        || path.contains("%00")
        || path.split(['/', '\\']).any(|segment| segment == "..")
}

/// The scheme with its `:`, the authority with its `//`, the path, and the query and fragment.
fn split(uri: &str) -> (&str, &str, &str, &str) {
    let (rest, tail) = uri.split_at(uri.find(['?', '#']).unwrap_or(uri.len()));
    let (scheme, rest) = match rest.find([':', '/']) {
        Some(colon) if rest[colon..].starts_with(':') => rest.split_at(colon + 1),
        _ => ("", rest),
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(after) => rest.split_at(after.find('/').map_or(rest.len(), |slash| slash + 2)),
        None => ("", rest),
    };
    (scheme, authority, path, tail)
}

fn normalize_escapes(text: &str) -> String {
    let mut parts = text.split('%');
    let mut normal = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let digits = part.get(..2).filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            // After a stray `%`, a decoded digit would make a new escape, as in `%%32%65`.
            Some(byte) if is_unreserved(byte) && !ends_in_stray_percent(&normal) => {
                normal.extend([char::from(byte)].into_iter().chain(part[2..].chars()));
            }
            Some(_) => normal.extend(["%", &part[..2].to_ascii_uppercase(), &part[2..]]),
            None => normal.extend(["%", part]),
        }
    }
    normal
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

fn ends_in_stray_percent(text: &str) -> bool {
    matches!(text.as_bytes(), [.., b'%'] | [.., b'%', _])
}

fn remove_dot_segments(path: &str) -> String {
    let (root, relative) = path.split_at(usize::from(path.starts_with('/')));
    let mut kept = Vec::new();
    for segment in relative.split('/') {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if matches!(relative.rsplit('/').next(), Some("." | "..")) {
        kept.push("");
    }
    format!("{root}{}", kept.join("/"))
}
