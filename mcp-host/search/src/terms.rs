//! Turns text into the terms that are indexed and looked up.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Longer runs are data, such as a hash or Base64, and no words.
const WORD_BYTES: usize = 64;

/// English function words, and what is left of contractions.
const STOP_WORDS: &str = "\
    a about above after again against all also am an and any are as at be because been before \
    being below between both but by can could d did do does doing don during each either else few \
    for from further had has have having he her here hers him his how i if in into is it its \
    itself just let ll m may me might more most much must my myself no nor not of on once only \
    onto or other our ours ourselves own please re s same shall she should so some such t than \
    that the their theirs them then there these they this those through to too until upon us ve \
    very via was we were what when where whether which while who whom whose why will with within \
    without would you your yours yourself";

pub(crate) struct Term {
    pub(crate) text: String,
    pub(crate) is_stop_word: bool,
}

/// The words of `text` in lower case and without accents. Identifiers count whole and in parts.
pub(crate) fn words(text: &str, mut emit: impl FnMut(String)) {
    let text = without_accents(text);
    for run in text.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c)) {
        let characters: Vec<char> = run.chars().collect();
        for script in characters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
            if is_unspaced(script[0]) {
                script.chunks(1).chain(script.windows(2)).for_each(|it| emit(it.iter().collect()));
            } else {
                identifier(script, &mut emit);
            }
        }
    }
}

impl Term {
    pub(crate) fn of(word: &str) -> Self {
        static STOP: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
        let text = Stemmer::create(Algorithm::English).stem(word).into_owned();
        Self { text, is_stop_word: STOP.contains(word) }
    }
}

/// Also turns full-width letters and ligatures into plain ones.
fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).nfc().collect::<String>().into()
}

/// Scripts whose words no space sets apart. They are read as single characters and as pairs.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}' // Thai, Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3040}'..='\u{9fff}' // Kana, Han
        | '\u{ac00}'..='\u{d7af}' // Hangul, which joins particles to words
        | '\u{20000}'..='\u{3ffff}' // Rare Han
    )
}

fn identifier(letters: &[char], emit: &mut impl FnMut(String)) {
    let mut emit = |part: &[char]| {
        let word = part.iter().collect::<String>().to_lowercase();
        if word.len() <= WORD_BYTES {
            emit(word);
        }
    };
    let mut start = 0;
    for at in (1..letters.len()).filter(|&at| starts_part(letters, at)) {
        emit(&letters[start..at]);
        start = at;
    }
    emit(&letters[start..]);
    if start > 0 {
        emit(letters);
    }
}

/// As in `get|URL`, `HTTP|Server` and `utf|8`, but not in `URLs`.
fn starts_part(letters: &[char], at: usize) -> bool {
    let (before, letter) = (letters[at - 1], letters[at]);
    let is_lower = |at: usize| letters.get(at).is_some_and(|c| c.is_lowercase());
    let is_plural = letters.get(at + 1) == Some(&'s') && !is_lower(at + 2);
    before.is_numeric() != letter.is_numeric()
        || (letter.is_uppercase() && (before.is_lowercase() || (is_lower(at + 1) && !is_plural)))
}
