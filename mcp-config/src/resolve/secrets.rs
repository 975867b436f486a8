//! Tells likely credentials from other text.

pub(crate) use mcp_host_core::is_credential_name;

const TOKEN_PREFIXES: &[&str] = &[
    "sk-",
    "sk_live_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "eyJ",
];

/// Whether `value` starts as the tokens of some well-known service do.
pub(crate) fn is_known_token(value: &str) -> bool {
    value.len() >= 20
        && !value.contains([' ', '/', '@'])
        && TOKEN_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

/// Whether a header's `value` is a token, whatever the header is called.
pub(super) fn is_token(value: &str) -> bool {
    let scheme = value.split_once(' ').map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("bearer") || is_known_token(value)
}

/// Whether the path or the query of `url` holds a likely credential.
pub(super) fn url_has_credential(url: &str) -> bool {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let is_credential = |(name, value): (&str, &str)| {
        !value.is_empty() && (is_credential_name(name) || is_known_token(value))
    };
    path.split('/').skip(3).any(is_known_token)
        || query.split('&').filter_map(|pair| pair.split_once('=')).any(is_credential)
}

/// The password in `scheme://user:password@host`.
pub(crate) fn url_password(text: &str) -> Option<&str> {
    let (login, _) = text.split_once("://")?.1.split(['?', ' ']).next()?.rsplit_once('@')?;
    login.split_once(':').filter(|(user, _)| !user.contains('/')).map(|(_, password)| password)
}

/// The likely credentials in an argument. The rest stays readable in a launcher's errors.
pub(crate) fn in_argument<'a>(
    previous: Option<&str>,
    arg: &'a str,
) -> impl Iterator<Item = &'a str> {
    let is_flag =
        |flag: &str| flag.starts_with('-') && !flag.contains('=') && is_credential_name(flag);
    let whole = (previous.is_some_and(is_flag) && !arg.starts_with("--")) || is_known_token(arg);
    let named = |pair: &'a str| {
        let pair = pair
            .split_once('=')
            .filter(|(flag, _)| matches!(*flag, "--header" | "--env"))
            .map_or(pair, |it| it.1);
        let at = memchr::memchr2(b'=', b':', pair.as_bytes())?;
        let (name, value) = (&pair[..at], &pair[at + 1..]);
        (is_credential_name(name.trim()) || is_known_token(value)).then_some(value.trim())
    };
    let query =
        arg.split_once('?').filter(|(before, _)| before.contains("://")).map(|(_, query)| query);
    let pairs = [arg].into_iter().chain(query.into_iter().flat_map(|query| query.split('&')));
    whole.then_some(arg).into_iter().chain(url_password(arg)).chain(pairs.filter_map(named))
}

/// The parts of a URL that a server might repeat alone.
pub(super) fn in_url(url: &str) -> impl Iterator<Item = &str> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let target = rest.find(['/', '?']).map_or("", |start| &rest[start..]);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    // A short segment of plain letters is a word, such as `messages`, and would match ordinary text.
    let is_opaque = |segment: &&str| {
        segment.len() >= 16 || !segment.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    [target]
        .into_iter()
        .chain(path.split('/').filter(is_opaque))
        .chain(values)
        .chain(url_password(url))
}
