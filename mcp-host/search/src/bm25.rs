//! BM25F: BM25 in which each field has a weight and a usual length of its own.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;

use crate::document::Document;
use crate::ranker::Ranker;
use crate::terms::{Term, words};

/// The textbook values.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// What a term counts for if it only begins the query's, or the other way round, as `repo` does
/// `repository`. Shorter beginnings than `PREFIX_LETTERS` say too little.
const PREFIX_WEIGHT: f32 = 0.5;
const PREFIX_LETTERS: usize = 4;
const LONGER_TERMS: usize = 32;

/// A stop word in a name only settles the order, as between `turn_on` and `turn_off`.
const STOP_WORD_WEIGHT: f32 = 0.05;

struct Field {
    text: fn(&Document) -> &str,
    weight: f32,
    keeps_stop_words: bool,
}

const FIELDS: [Field; 5] = [
    Field { text: |it| &it.name, weight: 3.0, keeps_stop_words: true },
    Field { text: |it| &it.title, weight: 2.0, keeps_stop_words: false },
    Field { text: |it| &it.server, weight: 1.0, keeps_stop_words: false },
    Field { text: |it| &it.description, weight: 1.0, keeps_stop_words: false },
    Field { text: |it| &it.parameters, weight: 0.25, keeps_stop_words: false },
];

/// The built-in ranker. Use it by itself to blend its scores with your own.
pub struct Bm25 {
    documents: usize,
    /// Sorted by term.
    terms: Vec<Postings>,
}

struct Postings {
    term: String,
    rarity: f32,
    /// Each document that has the term, and how strongly, from 0 to 1.
    documents: Vec<(u32, f32)>,
}

impl Bm25 {
    /// Indexes the documents.
    pub fn new(documents: &[Document]) -> Self {
        let mut vocabulary = Vocabulary::default();
        let mut read = |document| FIELDS.each_ref().map(|field| vocabulary.read(field, document));
        let fields: Vec<_> = documents.iter().map(&mut read).collect();
        let usual_lengths: [f32; FIELDS.len()] = std::array::from_fn(|field| {
            let lengths = fields.iter().map(|it| it[field].len()).filter(|length| *length > 0);
            lengths.clone().sum::<usize>() as f32 / lengths.count().max(1) as f32
        });

        let mut counts = vec![Vec::<(u32, f32)>::new(); vocabulary.terms.len()];
        for (document, fields) in (0..).zip(&fields) {
            for ((terms, field), usual) in fields.iter().zip(&FIELDS).zip(usual_lengths) {
                let count = field.weight / (1.0 - B + B * terms.len() as f32 / usual);
                for &term in terms {
                    match counts[term].last_mut() {
                        Some((last, sum)) if *last == document => *sum += count,
                        _ => counts[term].push((document, count)),
                    }
                }
            }
        }

        let postings = |(term, id): (String, usize)| {
            let (all, holders) = (documents.len() as f32, counts[id].len() as f32);
            let documents = counts[id].iter().map(|&(it, count)| (it, count / (count + K1)));
            let rarity = ((all - holders + 0.5) / (holders + 0.5)).ln_1p();
            Postings { term, rarity, documents: documents.collect() }
        };
        let mut terms: Vec<_> = vocabulary.terms.into_iter().map(postings).collect();
        terms.retain(|it| !it.documents.is_empty());
        terms.sort_unstable_by(|a, b| a.term.cmp(&b.term));
        Self { documents: documents.len(), terms }
    }

    fn get(&self, term: &str) -> Option<&Postings> {
        let at = self.terms.binary_search_by(|it| it.term.as_str().cmp(term)).ok()?;
        Some(&self.terms[at])
    }

    /// The terms that begin `term`, and those that it begins.
    fn relatives(&self, term: &str) -> Vec<&Postings> {
        let ends = term.char_indices().skip(PREFIX_LETTERS);
        let mut found: Vec<_> = ends.filter_map(|(end, _)| self.get(&term[..end])).collect();
        if term.chars().count() >= PREFIX_LETTERS {
            let later = &self.terms[self.terms.partition_point(|it| it.term.as_str() <= term)..];
            found
                .extend(later.iter().take_while(|it| it.term.starts_with(term)).take(LONGER_TERMS));
        }
        found
    }

    /// Adds each document's best match for one term of the query. `best` is all zeros before and after.
    fn add(&self, term: &str, weight: f32, scores: &mut [f32], best: &mut [f32]) {
        let exact = self.get(term);
        // A rare relative must not outweigh the word that was asked for.
        let highest = exact.map_or(f32::MAX, |it| it.rarity);
        let relatives = self.relatives(term).into_iter().map(|it| (it, PREFIX_WEIGHT));
        let matches: Vec<_> = relatives.chain(exact.map(|it| (it, 1.0))).collect();
        for (postings, share) in &matches {
            let worth = weight * share * postings.rarity.min(highest);
            for &(document, strength) in &postings.documents {
                best[document as usize] = best[document as usize].max(worth * strength);
            }
        }
        for &(document, _) in matches.iter().flat_map(|(postings, _)| &postings.documents) {
            scores[document as usize] += std::mem::take(&mut best[document as usize]);
        }
    }
}

impl Ranker for Bm25 {
    fn scores(&self, query: &str) -> Vec<f32> {
        // Ordered, since the order of additions shows in a float. Stop words come last.
        let mut terms = BTreeMap::<_, f32>::new();
        words(query, |word| {
            let Term { text, is_stop_word } = Term::of(&word);
            *terms.entry((is_stop_word, text)).or_default() += 1.0;
        });
        let has_other_words = terms.keys().any(|(is_stop_word, _)| !is_stop_word);
        let (mut scores, mut best) = (vec![0.0; self.documents], vec![0.0; self.documents]);
        for ((is_stop_word, term), count) in terms {
            if !is_stop_word {
                // A repeated word counts for up to twice as much.
                self.add(&term, 2.0 * count / (count + 1.0), &mut scores, &mut best);
            } else if let Some(postings) = self.get(&term) {
                for &(document, strength) in &postings.documents {
                    let score = &mut scores[document as usize];
                    if *score > 0.0 || !has_other_words {
                        *score += STOP_WORD_WEIGHT * postings.rarity * strength;
                    }
                }
            }
        }
        scores
    }
}

impl fmt::Debug for Bm25 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bm25").field("documents", &self.documents).finish_non_exhaustive()
    }
}

/// Numbers the terms, and stems each word once.
#[derive(Default)]
struct Vocabulary {
    /// Each word's term, and whether it is a stop word.
    words: HashMap<String, (usize, bool)>,
    terms: HashMap<String, usize>,
}

impl Vocabulary {
    fn read(&mut self, field: &Field, document: &Document) -> Vec<usize> {
        let mut ids = Vec::new();
        words((field.text)(document), |word| {
            let &mut (id, is_stop_word) = self.words.entry(word).or_insert_with_key(|word| {
                let (term, next_id) = (Term::of(word), self.terms.len());
                (*self.terms.entry(term.text).or_insert(next_id), term.is_stop_word)
            });
            if field.keeps_stop_words || !is_stop_word {
                ids.push(id);
            }
        });
        ids
    }
}
