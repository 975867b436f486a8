//! The regular expressions of one file. A few bytes of one can compile to a megabyte, so each is
//! compiled once, and all of them together are held to the limits.

use crate::Limits;
use crate::diagnostic::Diagnostic;
use crate::limits::size;
use regex_automata::meta;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

const LARGEST: usize = 1 << 20;
/// Under `(?i)`, a class is folded character by character, which takes milliseconds for a wide one.
const MOST_FOLDED_CLASSES: usize = 32;

/// Two are equal when their texts are.
#[derive(Clone)]
pub(crate) struct Regex {
    text: Arc<str>,
    compiled: Arc<meta::Regex>,
}

impl Regex {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_match(&self, name: &str) -> bool {
        self.compiled.is_match(name)
    }
}

impl fmt::Debug for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Regex").field(&self.text).finish()
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Default)]
pub(crate) struct Regexes(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_text: HashMap<Arc<str>, Result<Regex, Diagnostic>>,
    text_bytes: usize,
    compiled_bytes: usize,
    folded_classes: usize,
}

impl Regexes {
    pub(crate) fn get(&self, text: &str, limits: Limits) -> Result<Regex, Diagnostic> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(regex) = known.by_text.get(text) {
            return regex.clone();
        }
        known.check_room(text, limits)?;
        let text = Arc::from(text);
        let regex = known.compile(Arc::clone(&text));
        known.by_text.insert(text, regex.clone());
        regex
    }
}

impl Known {
    fn check_room(&self, text: &str, limits: Limits) -> Result<(), Diagnostic> {
        if self.folded_classes + folded_classes(text) > MOST_FOLDED_CLASSES {
            let cause = format!(
                "the file's regular expressions have more classes under `(?i)` than the limit of {MOST_FOLDED_CLASSES}"
            );
            return Err(Diagnostic::error(cause).with_help("write `[a-zA-Z]` without `(?i)`"));
        }
        let (excess, limit) = if self.text_bytes + text.len() > limits.regex_bytes {
            ("are longer", limits.regex_bytes)
        } else if self.compiled_bytes > limits.config_bytes {
            ("compile to more", limits.config_bytes)
        } else {
            return Ok(());
        };
        let limit = size(limit);
        let cause = format!("the file's regular expressions {excess} than the limit of {limit}");
        Err(Diagnostic::error(cause).with_help("use names and `*` globs where they will do"))
    }

    fn compile(&mut self, text: Arc<str>) -> Result<Regex, Diagnostic> {
        let settings = meta::Config::new().nfa_size_limit(Some(LARGEST));
        self.text_bytes += text.len();
        self.folded_classes += folded_classes(&text);
        match meta::Builder::new().configure(settings).build(&text) {
            Ok(compiled) => {
                self.compiled_bytes += compiled.memory_usage();
                Ok(Regex { text, compiled: Arc::new(compiled) })
            }
            Err(cause) if cause.size_limit().is_some() => {
                // It took as long as one of that size.
                self.compiled_bytes += LARGEST;
                let limit = size(LARGEST);
                let cause = format!("this regular expression compiles to more than {limit}");
                Err(Diagnostic::error(cause).with_help("use smaller counts, or `[a-z]` for `\\w`"))
            }
            Err(_) => Err(Diagnostic::error("this is not a valid regular expression")
                .with_help("look-around is not supported")),
        }
    }
}

/// No fewer than the classes that compiling `text` would fold.
fn folded_classes(text: &str) -> usize {
    // With `(?x)`, blanks and comments may stand anywhere in a group of flags.
    let sets_flag =
        |group: &str| group.split([':', ')']).next().is_some_and(|it| it.contains(['i', 'x']));
    if !text.split("(?").skip(1).any(sets_flag) {
        return 0;
    }
    ["[", "\\p", "\\P", "&&", "--", "~~"].iter().map(|opener| text.matches(opener).count()).sum()
}
