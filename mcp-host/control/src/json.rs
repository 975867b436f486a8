//! JSON as it is shown to people and kept in records.

use std::fmt::Write;

use serde_json::Value;
use serde_json::value::RawValue;

/// Hangul's fillers.
const BLANK_LETTERS: [char; 4] = ['\u{115f}', '\u{1160}', '\u{3164}', '\u{ffa0}'];

/// `json` with a `\u` escape for each character that shows as nothing or turns the line around. A
/// server or a model could hide text in those from the person who reviews it.
pub(crate) fn visible(json: &str) -> String {
    let mut visible = String::with_capacity(json.len());
    for char in json.chars() {
        // `Debug` escapes what is not printable, and marks that combine.
        let shows = char.escape_debug().len() == 1 || char.is_alphabetic();
        if char < '\u{7f}' || (shows && !BLANK_LETTERS.contains(&char)) {
            visible.push(char);
        } else {
            for unit in char.encode_utf16(&mut [0; 2]) {
                let _ = write!(visible, "\\u{unit:04x}");
            }
        }
    }
    visible
}

/// `json` on one line, with each string and number passed through `change`. Strings get their
/// plainest spelling. Unlike parsing, this keeps repeated keys and every digit, at any depth.
pub(crate) fn respell(json: &RawValue, change: impl Fn(&str) -> String) -> String {
    let is_between = |char: char| "{}[]:,".contains(char) || char.is_ascii_whitespace();
    let (mut rest, mut respelled) = (json.get(), String::new());
    while let Some(start) = rest.find(|char| !is_between(char)) {
        respelled.extend(rest[..start].split_ascii_whitespace());
        let mut tokens = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
        let Some(Ok(token)) = tokens.next() else { break };
        let token = RawValue::get(token);
        rest = &rest[start + token.len()..];
        let decoded = serde_json::from_str::<String>(token).ok();
        let changed = change(decoded.as_deref().unwrap_or(token));
        if decoded.is_none() && changed == token {
            respelled.push_str(token);
        } else {
            let _ = write!(respelled, "{}", Value::String(changed));
        }
    }
    respelled.extend(rest.split_ascii_whitespace());
    respelled
}
