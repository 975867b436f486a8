//! Compares the identifiers of authorization servers.

/// Entra's metadata for many tenants has this in its issuer's path.
const TENANT: &str = "/{tenantid}";

/// Whether the two differ by a trailing slash at most.
pub(crate) fn same(one: &str, other: &str) -> bool {
    without_slash(one) == without_slash(other)
}

/// Whether `issuer`, which may be a template, stands for `other`. A trailing slash does not count.
pub(crate) fn covers(issuer: &str, other: &str) -> bool {
    covers_exactly(without_slash(issuer), without_slash(other))
}

/// Whether `other` is `issuer` to the letter, or with a tenant in the place of its template.
pub(crate) fn covers_exactly(issuer: &str, other: &str) -> bool {
    issuer == other || tenant_in(issuer, other).is_some_and(is_tenant)
}

fn tenant_in<'a>(template: &str, issuer: &'a str) -> Option<&'a str> {
    let (before, after) = template.split_once(TENANT)?;
    // In the place of the host, it would match anybody.
    if before.ends_with('/') {
        return None;
    }
    issuer.strip_prefix(before)?.strip_prefix('/')?.strip_suffix(after)
}

fn is_tenant(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

fn without_slash(issuer: &str) -> &str {
    issuer.strip_suffix('/').unwrap_or(issuer)
}

#[cfg(test)]
mod tests {
    use super::{covers, covers_exactly};

    #[test]
    fn only_a_slash_or_one_tenant_may_differ() {
        let template = "https://id.invalid/{tenantid}/v2.0";
        for (issuer, other, expected) in [
            ("https://id.invalid", "https://id.invalid/", (true, false)),
            ("https://id.invalid", "https://id.invalid//", (false, false)),
            ("https://id.invalid", "https://ID.invalid", (false, false)),
            (template, "https://id.invalid/contoso.example/v2.0", (true, true)),
            (template, "https://id.invalid/common/v2.0/", (true, false)),
            (template, "https://id.invalid/a/b/v2.0", (false, false)),
            (template, "https://id.invalid/../v2.0", (false, false)),
            (template, "https://id.invalid//v2.0", (false, false)),
            (template, "https://id.invalid.example/a/v2.0", (false, false)),
            ("https://{tenantid}/v2.0", "https://id.invalid/v2.0", (false, false)),
            ("https://id.invalid/a/v2.0", template, (false, false)),
        ] {
            assert_eq!((covers(issuer, other), covers_exactly(issuer, other)), expected, "{other}");
        }
    }
}
