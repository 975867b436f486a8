//! Single values.

use std::time::Duration;

use mcp_config::{Pattern, Setting};

/// So that no clock overflows.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// As `collect`, but it goes on after a `None`, so that each problem is reported.
pub(super) fn all<T>(values: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    values.collect::<Vec<_>>().into_iter().collect()
}

/// `Some(None)` if `map` has no such key.
pub(super) fn optional<'f, T>(
    map: Setting<'f>,
    key: &'f str,
    read: impl FnOnce(Setting<'f>) -> Option<T>,
) -> Option<Option<T>> {
    map.get(key).map_or(Some(None), |setting| read(setting).map(Some))
}

/// One value or a list of them. An empty list would switch a restriction off unseen.
pub(super) fn some<'f, T>(
    setting: Setting<'f>,
    read: impl FnMut(Setting<'f>) -> Option<T>,
) -> Option<Vec<T>> {
    let items = setting.items();
    if items.is_empty() {
        return setting.fail("the list is empty, so nothing would match", "remove the entry");
    }
    all(items.into_iter().map(read))
}

/// Text that is not empty, without blanks around it.
pub(super) fn word(setting: Setting) -> Option<String> {
    match setting.text()?.trim() {
        "" => setting.fail("the value is empty", "write a value, or set its variable to one"),
        word => Some(word.to_owned()),
    }
}

/// The position of the value among `words`.
pub(super) fn one_of(setting: Setting, words: &[&str]) -> Option<usize> {
    let word = word(setting)?;
    let found = words.iter().position(|known| known.eq_ignore_ascii_case(&word));
    found.or_else(|| setting.fail("the value is unknown", format!("use {}", words.join(", "))))
}

pub(super) fn switch(setting: Setting) -> Option<bool> {
    Some(one_of(setting, &["true", "false", "yes", "no", "on", "off"])? % 2 == 0)
}

pub(super) fn count(setting: Setting) -> Option<u32> {
    match word(setting)?.replace('_', "").parse::<f64>() {
        Ok(count @ 1.0..=1e9) if count.fract() == 0.0 => Some(count as u32),
        _ => setting.fail(
            "expected a whole number from 1 to 1000000000",
            "to allow no calls at all, use a rule that denies",
        ),
    }
}

pub(super) fn duration(setting: Setting) -> Option<Duration> {
    let mut text = word(setting)?.to_ascii_lowercase();
    if text.parse::<f64>().is_ok() {
        text.push('s');
    }
    match humantime::parse_duration(&text) {
        Ok(time) if !time.is_zero() && time <= LONGEST => Some(time),
        _ => setting.fail(
            "expected a time above zero, of at most a year",
            "write it as \"90s\", \"5m\" or \"1d\"",
        ),
    }
}

/// In a restriction `.` matches a line end too, or one line end would get a call past it.
pub(super) fn regex(setting: Setting, text: &str, restricts: bool) -> Option<Pattern> {
    setting.regex(&format!("{}{text}", if restricts { "(?s)" } else { "" }))
}

/// The steps of a JSON pointer, or the one step of a name.
pub(super) fn path(name: &str) -> Vec<String> {
    match name.strip_prefix('/') {
        Some(steps) => {
            steps.split('/').map(|it| it.replace("~1", "/").replace("~0", "~")).collect()
        }
        None => vec![name.to_owned()],
    }
}
