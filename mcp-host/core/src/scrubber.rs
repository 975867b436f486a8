use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use smol_str::SmolStr;

use crate::{Secret, is_credential_name};

/// Shorter values occur in ordinary text by chance, and replacing them would garble it.
const MIN_SECRET_BYTES: usize = 8;
/// A credential that is shorter than this is replaced only where it stands as a word.
const MIN_EMBEDDED_BYTES: usize = 4;
/// Switches and schemes, which stand under names such as `USE_AUTH` and are no secret.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null", "auto", "basic", "bearer", "token", "oauth",
];
const EXCERPT_BYTES: usize = 2048;
const URL_COMPONENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Replaces known secrets in text from outside, such as a child's stderr or a server's error.
///
/// A value is found as it is, escaped for JSON or a URL, and by the parts that programs repeat
/// alone: the token behind `Bearer`, one cookie, one line of a key. One of less than 8 bytes counts
/// only if it is a credential.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scrubber {
    secrets: Vec<Known>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Known {
    name: SmolStr,
    value: Secret,
    is_credential: bool,
}

impl Scrubber {
    /// A scrubber that knows no secret yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a secret, which is a credential if `name` says so. Its marker shows `name`; a value
    /// added twice keeps its first name.
    pub fn add(&mut self, name: &str, value: Secret) {
        self.insert(name, value, is_credential_name(name));
    }

    /// Adds a value that is known to be a credential, however short it is and whatever its name.
    pub fn add_credential(&mut self, name: &str, value: Secret) {
        self.insert(name, value, true);
    }

    fn insert(&mut self, name: &str, value: Secret, is_credential: bool) {
        if !is_worth_hiding(value.expose(), is_credential) {
            return;
        }
        // Repeats are harmless and mostly adjacent, so a short look back keeps adding linear.
        match self.secrets.iter_mut().rev().take(32).find(|known| known.value == value) {
            Some(known) => known.is_credential |= is_credential,
            None => self.secrets.push(Known { name: name.into(), value, is_credential }),
        }
    }

    /// Adds each value that is marked sensitive, under its header's name.
    pub fn add_headers(&mut self, headers: &HeaderMap) {
        for (name, value) in headers.iter().filter(|(_, value)| value.is_sensitive()) {
            self.add(name.as_str(), String::from_utf8_lossy(value.as_bytes()).as_ref().into());
        }
    }

    /// The whole text, with a marker in place of each secret.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found: Vec<(Range<usize>, &str)> = Vec::new();
        for Known { name, value, is_credential } in &self.secrets {
            for form in forms(value.expose(), *is_credential) {
                let starts = memchr::memmem::find_iter(text.as_bytes(), form.as_bytes());
                let ranges = starts
                    .map(|start| start..start + form.len())
                    .filter(|range| range.len() >= MIN_EMBEDDED_BYTES || is_word(text, range));
                found.extend(ranges.map(|range| (range, &**name)));
            }
        }
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        found.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        let mut clean = String::with_capacity(text.len());
        let mut covered = 0;
        for (range, name) in found {
            // Overlapping secrets share a marker, so that no part of either is left.
            if range.start >= covered {
                clean.push_str(&text[covered..range.start]);
                clean.push_str("[redacted: ");
                // The marker may land inside a JSON string.
                clean.extend(name.chars().filter(|c| !c.is_control() && !matches!(c, '"' | '\\')));
                clean.push(']');
            }
            covered = covered.max(range.end);
        }
        clean.push_str(&text[covered..]);
        Cow::Owned(clean)
    }

    /// The text made fit for a message: scrubbed, safe for a terminal, and at most 2 KiB.
    ///
    /// The cut is in the middle, since a reply gives its cause first and a crash gives it last.
    pub fn excerpt(&self, text: &str) -> String {
        const GAP: &str = " […] ";
        let scrubbed = self.scrub(text);
        let clean = escape_controls(scrubbed.trim());
        if clean.len() <= EXCERPT_BYTES {
            return clean.into_owned();
        }
        let half = (EXCERPT_BYTES - GAP.len()) / 2;
        let head = &clean[..clean.floor_char_boundary(half)];
        let tail = &clean[clean.ceil_char_boundary(clean.len() - half)..];
        format!("{head}{GAP}{tail}")
    }
}

/// Escapes what could steer a terminal. Line feeds and tabs stay, and CRLF becomes a line feed.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

fn is_worth_hiding(value: &str, is_credential: bool) -> bool {
    value.len() >= MIN_SECRET_BYTES
        || (is_credential
            && value.contains(char::is_alphanumeric)
            && !SETTINGS.iter().any(|word| word.eq_ignore_ascii_case(value)))
}

fn is_word(text: &str, range: &Range<usize>) -> bool {
    let before = &text[..range.start];
    let follows_escape = ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape));
    (follows_escape || !before.ends_with(char::is_alphanumeric))
        && !text[range.end..].starts_with(char::is_alphanumeric)
}

/// The spellings in which another program may repeat `value`.
fn forms(value: &str, is_credential: bool) -> Vec<String> {
    let mut forms = Vec::new();
    for part in parts(value).into_iter().filter(|part| is_worth_hiding(part, is_credential)) {
        let json = json_escaped(&part, false);
        forms.extend([
            // A result often holds JSON inside a JSON string.
            json_escaped(&json, false),
            json_escaped(&part, true),
            json.replace('/', "\\/"),
            json,
            utf8_percent_encode(&part, URL_COMPONENT).to_string(),
            percent_decode_str(&part).decode_utf8_lossy().into_owned(),
            // Many servers read a header's bytes as Latin-1.
            part.bytes().map(char::from).collect(),
            part,
        ]);
    }
    forms.retain(|form| is_worth_hiding(form, is_credential));
    forms.sort_unstable();
    forms.dedup();
    forms
}

fn parts(value: &str) -> Vec<String> {
    let mut parts = vec![value.to_owned()];
    parts.extend(value.lines().map(|line| line.trim().to_owned()));
    if let Some((scheme, token)) = value.split_once(' ').filter(|(_, rest)| !rest.contains(' ')) {
        parts.push(token.to_owned());
        if scheme.eq_ignore_ascii_case("basic") {
            let login = BASE64_STANDARD.decode(token).unwrap_or_default();
            let login = String::from_utf8_lossy(&login);
            parts.extend(login.split_once(':').map(|(_, password)| password.to_owned()));
        }
    }
    let cookies = value.split(';').filter_map(|pair| pair.split_once('='));
    // A jar also holds the likes of `lang=en`.
    let cookies = cookies.map(|(_, cookie)| cookie.trim().to_owned());
    parts.extend(cookies.filter(|cookie| cookie.len() >= MIN_EMBEDDED_BYTES));
    parts.sort_unstable();
    parts.dedup();
    parts
}

fn json_escaped(text: &str, ascii_only: bool) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    let mut escaped = String::with_capacity(quoted.len());
    for c in quoted[1..quoted.len() - 1].chars() {
        if c.is_ascii() || !ascii_only {
            escaped.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(escaped, "\\u{unit:04x}");
        }
    }
    escaped
}
