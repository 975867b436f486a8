use std::fmt;

use foldhash::HashMap;

use crate::bm25::Bm25;
use crate::document::Document;
use crate::ranker::Ranker;

/// Finds the best of a fixed list of documents. Equal lists and queries give equal hits.
pub struct Index {
    ranker: Box<dyn Ranker>,
    documents: usize,
    /// The positions of the documents, by each of their names in lower case.
    names: HashMap<String, Vec<usize>>,
}

/// One match.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// The document's place in the list that was indexed.
    pub position: usize,
    /// Higher is better. It compares only with the other scores of the same search.
    pub score: f32,
}

impl Index {
    /// An index that ranks with [`Bm25`].
    pub fn new(documents: &[Document]) -> Self {
        Self::with_ranker(documents, Bm25::new(documents))
    }

    /// An index that ranks with `ranker`, which must have been made for the same documents.
    pub fn with_ranker(documents: &[Document], ranker: impl Ranker) -> Self {
        let mut names = HashMap::<_, Vec<_>>::default();
        for (position, document) in documents.iter().enumerate() {
            for name in [&document.name, &document.catalogue_name] {
                let holders = names.entry(name.to_lowercase()).or_default();
                if !name.is_empty() && holders.last() != Some(&position) {
                    holders.push(position);
                }
            }
        }
        Self { ranker: Box::new(ranker), documents: documents.len(), names }
    }

    /// At most `limit` matches, best first. A tool whose name is the query comes before all others,
    /// and equal scores keep the documents' order.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Hit> {
        let mut scores = self.ranker.scores(query);
        scores.resize(self.documents, 0.0);
        for score in &mut scores {
            *score = if *score > 0.0 { score.min(f32::MAX / 4.0) } else { 0.0 };
        }
        if let Some(named) = self.names.get(&query.trim().to_lowercase()) {
            let lead = 2.0 * scores.iter().copied().fold(0.5, f32::max);
            named.iter().for_each(|&position| scores[position] += lead);
        }
        let matches = scores.into_iter().enumerate().filter(|(_, score)| *score > 0.0);
        let mut hits: Vec<_> = matches.map(|(position, score)| Hit { position, score }).collect();
        let order =
            |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(a.position.cmp(&b.position));
        if limit < hits.len() {
            hits.select_nth_unstable_by(limit, order);
            hits.truncate(limit);
        }
        hits.sort_unstable_by(order);
        hits
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").field("documents", &self.documents).finish_non_exhaustive()
    }
}
